/* Probes of making a communicator and freeing it. The last of each batch must carry a sum. */
#include "collectives.h"

/* What a constructor is given, made before the clock starts. */
static MPI_Group evens;
static MPI_Comm grid, half;

static int lower_half(void)
{
    return rank < ranks / 2;
}

static int other_leader(void)
{
    return lower_half() ? ranks / 2 : 0;
}

MPI_Comm between_halves(void)
{
    static MPI_Comm inter;
    static int is_made;
    if (!is_made) {
        MPI_Comm_split(WORLD, lower_half(), 0, &half);
        MPI_Intercomm_create(half, 0, WORLD, other_leader(), 0, &inter);
    }
    is_made = 1;
    return inter;
}

/* `partners` is how many ranks give to this rank's sum, or 0 if it is to get no communicator. */
static double make_and_free(void (*make)(MPI_Comm *), int partners, long iterations)
{
    MPI_Comm comm;
    int one = 1, sum = 0;

    start_clock();
    for (long i = 1; i <= iterations; i++) {
        make(&comm);
        if (i < iterations && comm != MPI_COMM_NULL)
            MPI_Comm_free(&comm);
    }
    double seconds = stop_clock();
    if (comm != MPI_COMM_NULL) {
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
        MPI_Comm_free(&comm);
    }
    require(sum == partners, "the communicator has the wrong members");
    return seconds / iterations;
}

#define CONSTRUCTOR(name, before, made, partners, after)                    \
    static void make_##name(MPI_Comm *comm)                                 \
    {                                                                       \
        made;                                                               \
    }                                                                       \
    double name(size_t bytes, long iterations)                              \
    {                                                                       \
        (void)bytes;                                                        \
        before;                                                             \
        double seconds = make_and_free(make_##name, partners, iterations);  \
        after;                                                              \
        return seconds;                                                     \
    }

static void duplicate_and_wait(MPI_Comm *comm)
{
    MPI_Request request;
    MPI_Comm_idup(WORLD, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Two ranks are both taken, so that the group always has someone to meet. */
static int stride(void)
{
    return ranks > 2 ? 2 : 1;
}

static int in_group(void)
{
    return rank % stride() == 0 ? (ranks + stride() - 1) / stride() : 0;
}

static void make_group(void)
{
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{0, ranks - 1, stride()}}, &evens);
    MPI_Group_free(&all);
}

static void create_in_group(MPI_Comm *comm)
{
    *comm = MPI_COMM_NULL;
    if (in_group())
        MPI_Comm_create_group(WORLD, evens, 0, comm);
}

static void make_grid(MPI_Comm *comm)
{
    MPI_Cart_create(WORLD, 2, (int[]){ranks, 1}, (int[]){1, 0}, 0, comm);
}

static void make_ring(MPI_Comm *comm, int is_adjacent)
{
    int ends[2], weights[2] = {1, 1}, degree = ring_neighbours(ends);
    if (is_adjacent)
        MPI_Dist_graph_create_adjacent(WORLD, degree, ends, weights, degree, ends, weights, MPI_INFO_NULL, 0, comm);
    else
        MPI_Dist_graph_create(WORLD, 1, &rank, &degree, ends, weights, MPI_INFO_NULL, 0, comm);
}

CONSTRUCTOR(comm_dup, , MPI_Comm_dup(WORLD, comm), ranks, )
CONSTRUCTOR(comm_idup, , duplicate_and_wait(comm), ranks, )
CONSTRUCTOR(comm_split, , MPI_Comm_split(WORLD, rank % 2, -rank, comm), (ranks + 1 - rank % 2) / 2, )
CONSTRUCTOR(comm_split_type, , MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, comm), ranks, )
CONSTRUCTOR(comm_create, make_group(), MPI_Comm_create(WORLD, evens, comm), in_group(), MPI_Group_free(&evens))
CONSTRUCTOR(comm_create_group, make_group(), create_in_group(comm), in_group(), MPI_Group_free(&evens))
CONSTRUCTOR(cart_create, , make_grid(comm), ranks, )
CONSTRUCTOR(cart_sub, make_grid(&grid), MPI_Cart_sub(grid, (int[]){1, 0}, comm), ranks, MPI_Comm_free(&grid))
CONSTRUCTOR(dist_graph_create, , make_ring(comm, 0), ranks, )
CONSTRUCTOR(dist_graph_create_adjacent, , make_ring(comm, 1), ranks, )
CONSTRUCTOR(intercomm_create, between_halves(), MPI_Intercomm_create(half, 0, WORLD, other_leader(), 1, comm),
            lower_half() ? ranks - ranks / 2 : ranks / 2, )
CONSTRUCTOR(intercomm_merge, between_halves(), MPI_Intercomm_merge(between_halves(), !lower_half(), comm), ranks, )
