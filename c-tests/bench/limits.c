/* Probes of what a library does when it is pushed: floods, long queues, many communicators and busy ranks.
 * Each runs once. Those whose names end in -kib give memory, and the others microseconds. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static const double POLLING_SECONDS = 0.5, BUSY_SECONDS = 0.1;

static double kib_in(const char *path, const char *key)
{
    char line[256];
    double kib = -1;
    FILE *file = fopen(path, "r");
    require(file != NULL, "cannot read /proc");
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            kib = atof(line + strlen(key));
    fclose(file);
    require(kib >= 0, "/proc lacks a figure");
    return kib;
}

static double resident_kib(void)
{
    return kib_in("/proc/self/status", "VmRSS:");
}

static double over_ranks(double figure, MPI_Op op)
{
    MPI_Allreduce(MPI_IN_PLACE, &figure, 1, MPI_DOUBLE, op, WORLD);
    return figure;
}

/* The receiver's peak memory, when it first polls for the message that follows the flood. */
static double flood(size_t messages, long once)
{
    (void)once;
    enum { DATA, DONE };
    MPI_Barrier(WORLD);
    if (rank == 0) {
        for (uint64_t i = 0; i < messages; i++)
            MPI_Send(&i, 1, MPI_UINT64_T, 1, DATA, WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 1, DONE, WORLD);
    } else {
        MPI_Request done;
        int is_done = 0;
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, DONE, WORLD, &done);
        for (double end = now() + POLLING_SECONDS; !is_done && now() < end;)
            MPI_Test(&done, &is_done, MPI_STATUS_IGNORE);
        for (uint64_t i = 0, got; i < messages; i++) {
            MPI_Recv(&got, 1, MPI_UINT64_T, 0, DATA, WORLD, MPI_STATUS_IGNORE);
            require(got == i, "a message came out of order");
        }
        MPI_Wait(&done, MPI_STATUS_IGNORE);
    }
    return over_ranks(rank == 1 ? kib_in("/proc/self/status", "VmHWM:") : 0, MPI_MAX);
}

/* Rank `first` queues its halves of the messages by rising tag, and then the other matches them by falling tag. */
static double match_in_reverse(int count, int first)
{
    int *values = buffer(0, (count + 1) * sizeof *values);
    MPI_Request *requests = buffer(1, count * sizeof *requests);
    for (int tag = 1; tag <= count; tag++)
        values[tag] = rank == 0 ? tag : 0;
    start_clock();
    if (rank == first) {
        for (int tag = 1; tag <= count; tag++)
            if (rank == 0)
                MPI_Isend(&values[tag], 1, MPI_INT, 1, tag, WORLD, &requests[tag - 1]);
            else
                MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, WORLD, &requests[tag - 1]);
        MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, WORLD);
        for (int i = 0; i < count; i++)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, first, 0, WORLD, MPI_STATUS_IGNORE);
        for (int tag = count; tag > 0; tag--)
            if (rank == 0)
                MPI_Send(&values[tag], 1, MPI_INT, 1, tag, WORLD);
            else
                MPI_Recv(&values[tag], 1, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
    }
    double seconds = stop_clock();
    for (int tag = 1; tag <= count; tag++)
        require(values[tag] == tag, "a message met the wrong receive");
    return seconds * 1e6;
}

static double posted(size_t count, long once)
{
    (void)once;
    return match_in_reverse((int)count, 1);
}

static double unexpected(size_t count, long once)
{
    (void)once;
    return match_in_reverse((int)count, 0);
}

static void use(MPI_Comm comm)
{
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    require(sum == ranks, "a communicator does not work");
}

/* The growth over cycles of duplicating, using and freeing, after the first hundred. */
static double dup_free(size_t cycles, long once)
{
    (void)once;
    double before = 0;
    for (size_t i = 0; i < 100 + cycles; i++) {
        MPI_Comm comm;
        if (i == 100)
            before = resident_kib();
        MPI_Comm_dup(WORLD, &comm);
        use(comm);
        MPI_Comm_free(&comm);
    }
    double growth = over_ranks(resident_kib() - before, MPI_MAX);
    return growth > 0 ? growth : 0;
}

/* The growth when all are alive at once. */
static double dup_max(size_t count, long once)
{
    (void)once;
    MPI_Comm *comms = buffer(0, count * sizeof *comms);
    double before = resident_kib();
    size_t live = 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    while (live < count && MPI_Comm_dup(WORLD, &comms[live]) == MPI_SUCCESS)
        live++;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    double growth = live < count ? REFUSED : over_ranks(resident_kib() - before, MPI_MAX);
    require(live > 0, "there is no communicator to be had");
    use(comms[live - 1]);
    while (live > 0)
        MPI_Comm_free(&comms[--live]);
    return growth;
}

static void compute(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        continue;
}

/* A receive whose sender has started a send of 1 KiB blocks, and then computes. */
static double busy_strided(size_t bytes, long once)
{
    (void)once;
    enum { BLOCK = 128 };
    const size_t words = bytes / sizeof(uint64_t);
    uint64_t *data = buffer(0, 2 * bytes);
    MPI_Datatype blocks;
    double seconds = 0;
    MPI_Type_vector((int)(words / BLOCK), BLOCK, 2 * BLOCK, MPI_UINT64_T, &blocks);
    MPI_Type_commit(&blocks);
    for (size_t i = 0; i < words; i++)
        data[i / BLOCK * 2 * BLOCK + i % BLOCK] = pattern(rank, i);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Request request;
        MPI_Isend(data, 1, blocks, 0, 0, WORLD, &request);
        compute(BUSY_SECONDS);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        double start = now();
        MPI_Recv(data, (int)words, MPI_UINT64_T, 1, 0, WORLD, MPI_STATUS_IGNORE);
        seconds = now() - start;
        verify((struct message){data, words, 1}, 1, 0);
    }
    MPI_Type_free(&blocks);
    return over_ranks(seconds, MPI_MAX) * 1e6;
}

/* A lock, a put, a fetch-and-add and an unlock, on the private memory of a rank that computes. */
static double busy_window(size_t unused, long once)
{
    int64_t own[2] = {100, 100}, put = 11, add = 5, old = 100;
    double seconds = 0;
    MPI_Win win;
    (void)unused, (void)once;
    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, WORLD, &win);
    MPI_Barrier(WORLD);
    compute(rank == 1 ? BUSY_SECONDS : BUSY_SECONDS / 20);
    if (rank == 0) {
        double start = now();
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Put(&put, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win);
        MPI_Fetch_and_op(&add, &old, MPI_INT64_T, 1, 1, MPI_SUM, win);
        MPI_Win_unlock(1, win);
        seconds = now() - start;
    }
    MPI_Barrier(WORLD);
    MPI_Win_free(&win);
    require(old == 100 && (rank == 0 || (own[0] == 11 && own[1] == 105)), "the epoch left wrong data");
    return over_ranks(seconds, MPI_MAX) * 1e6;
}

/* A rank's mean share of memory, in which pages that ranks have in common count once. */
static double proportional_memory(size_t unused, long once)
{
    (void)unused, (void)once;
    MPI_Barrier(WORLD);
    return over_ranks(kib_in("/proc/self/smaps_rollup", "Pss:"), MPI_SUM) / ranks;
}

const struct probe probes[] = {
    {"flood-1m-kib", flood, 1000000},
    {"flood-10m-kib", flood, 10000000},
    {"posted-20k", posted, 20000},
    {"posted-200k", posted, 200000},
    {"unexpected-20k", unexpected, 20000},
    {"unexpected-200k", unexpected, 200000},
    {"dup-free-kib", dup_free, 100000},
    {"dup-max-kib", dup_max, 100000},
    {"busy-strided-16m", busy_strided, 16 * MIB},
    {"busy-window", busy_window, 0},
    {"init-64-kib", proportional_memory, 0},
    {NULL, NULL, 0},
};
