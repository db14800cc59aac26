/* Probes of the nonblocking and persistent forms of collectives, and of a communicator that is soon freed. */
#include "harness.h"

#define WORLD MPI_COMM_WORLD

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* The sum over the ranks of `base + rank`. */
static double sum_from(long base)
{
    return ranks * (base + (ranks - 1) / 2.0);
}

static double allreduce(size_t form, long iterations)
{
    MPI_Request request;
    double term = 0, sum = 0;
    int right = 1;
    if (form == PERSISTENT)
        MPI_Allreduce_init(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        term = (double)(i + rank);
        if (form == BLOCKING)
            MPI_Allreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        else if (form == NONBLOCKING)
            MPI_Iallreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request);
        else
            MPI_Start(&request);
        if (form != BLOCKING)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        right &= sum == sum_from(i);
    }
    double seconds = stop_clock();
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    require(right, "a sum is wrong");
    return seconds / iterations;
}

static double barrier(size_t form, long iterations)
{
    MPI_Request request;
    if (form == PERSISTENT)
        MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        if (form == BLOCKING)
            MPI_Barrier(WORLD);
        else if (form == NONBLOCKING)
            MPI_Ibarrier(WORLD, &request);
        else
            MPI_Start(&request);
        if (form != BLOCKING)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    double seconds = stop_clock();
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    return seconds / iterations;
}

static double allreduce_over_blocking(size_t form, long once)
{
    (void)once;
    double blocking = time_of(allreduce, BLOCKING);
    return time_of(allreduce, form) / blocking;
}

static double barrier_over_blocking(size_t form, long once)
{
    (void)once;
    double blocking = time_of(barrier, BLOCKING);
    return time_of(barrier, form) / blocking;
}

static double short_lived(size_t reductions, long iterations)
{
    int right = 1;
    start_clock();
    for (long i = 0; i < iterations; i++) {
        MPI_Comm copy;
        MPI_Comm_dup(WORLD, &copy);
        for (long k = 0; k < (long)reductions; k++) {
            double term = (double)(i + k + rank), sum = 0;
            MPI_Allreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, copy);
            right &= sum == sum_from(i + k);
        }
        MPI_Comm_free(&copy);
    }
    double seconds = stop_clock();
    require(right, "a sum is wrong");
    return seconds / iterations;
}

#define ALSO_CROWDED(name, run, argument) {name, run, argument}, {"crowded-" name, run, argument}

const struct probe probes[] = {
    ALSO_CROWDED("iallreduce-8", allreduce, NONBLOCKING),
    ALSO_CROWDED("ibarrier", barrier, NONBLOCKING),
    ALSO_CROWDED("persistent-allreduce-8", allreduce, PERSISTENT),
    ALSO_CROWDED("persistent-barrier", barrier, PERSISTENT),
    ALSO_CROWDED("iallreduce-8-over-blocking", allreduce_over_blocking, NONBLOCKING),
    ALSO_CROWDED("ibarrier-over-blocking", barrier_over_blocking, NONBLOCKING),
    ALSO_CROWDED("persistent-allreduce-8-over-blocking", allreduce_over_blocking, PERSISTENT),
    ALSO_CROWDED("persistent-barrier-over-blocking", barrier_over_blocking, PERSISTENT),
    ALSO_CROWDED("dup-20-allreduces", short_lived, 20),
    {NULL, NULL, 0},
};
