/* Calls that need no other rank. */
#include "probes.h"

/* Times `call` if the probe is that variant. `holds` is checked after each call. */
#define QUERY(name, call, holds)                 \
    if (has(name)) {                             \
        int right = 1;                           \
        start_clock();                           \
        for (long i = 0; i < iterations; i++) {  \
            call;                                \
            right &= (holds);                    \
        }                                        \
        seconds = stop_clock();                  \
        require(right, "the answer is wrong");   \
    }

static double about_communicators(long iterations)
{
    double seconds = 0;
    int value, other, *bound, period = 1;
    MPI_Comm grid;
    MPI_Group group, copy;
    MPI_Cart_create(WORLD, 1, &ranks, &period, 0, &grid);
    MPI_Comm_group(WORLD, &group);
    QUERY("comm-rank", MPI_Comm_rank(WORLD, &value), value == rank)
    QUERY("comm-size", MPI_Comm_size(grid, &value), value == ranks)
    QUERY("test-inter", MPI_Comm_test_inter(grid, &value), !value)
    QUERY("comm-compare", MPI_Comm_compare(WORLD, grid, &value), value == MPI_CONGRUENT)
    QUERY("get-attr", MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &value), value && *bound >= 32767)
    QUERY("comm-group", (MPI_Comm_group(grid, &copy), MPI_Group_free(&copy)), copy == MPI_GROUP_NULL)
    QUERY("translate-ranks", MPI_Group_translate_ranks(group, 1, &rank, group, &value), value == rank)
    QUERY("cart-shift", MPI_Cart_shift(grid, 0, 1, &other, &value), value == (rank + 1) % ranks)
    QUERY("cart-rank", MPI_Cart_rank(grid, &rank, &value), value == rank)
    QUERY("cart-coords", MPI_Cart_coords(grid, rank, 1, &value), value == rank)
    MPI_Group_free(&group);
    MPI_Comm_free(&grid);
    return seconds;
}

static double about_data(long iterations)
{
    double seconds = 0, terms[2] = {1, 0};
    int value;
    MPI_Aint low, extent;
    MPI_Datatype column;
    MPI_Status status;
    MPI_Type_vector(4, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(&terms[0], 1, MPI_DOUBLE, rank, 0, &terms[1], 1, MPI_DOUBLE, rank, 0, WORLD, &status);
    QUERY("type-size", MPI_Type_size(MPI_DOUBLE, &value), value == 8)
    QUERY("derived-size", MPI_Type_size(column, &value), value == 16)
    QUERY("type-extent", MPI_Type_get_extent(column, &low, &extent), extent == 40)
    QUERY("pack-size", MPI_Pack_size(2, column, WORLD, &value), value >= 32)
    QUERY("get-count", MPI_Get_count(&status, MPI_INT, &value), value == 2)
    QUERY("get-address", MPI_Get_address(terms, &low), low == (MPI_Aint)terms)
    QUERY("reduce-local", MPI_Reduce_local(&terms[0], &terms[1], 1, MPI_DOUBLE, MPI_SUM), terms[1] == i + 2.0)
    MPI_Type_free(&column);
    return seconds;
}

static double about_requests(long iterations)
{
    double seconds = 0;
    int value, word;
    MPI_Request request, none = MPI_REQUEST_NULL;
    QUERY("idle-iprobe", MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &value, MPI_STATUS_IGNORE), !value)
    QUERY("wait-null", MPI_Wait(&none, MPI_STATUS_IGNORE), none == MPI_REQUEST_NULL)
    QUERY("proc-null", value = MPI_Sendrecv(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, &word, 1, MPI_INT, MPI_PROC_NULL, 0,
                                            WORLD, MPI_STATUS_IGNORE), value == MPI_SUCCESS)
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &request);
    QUERY("idle-test", MPI_Test(&request, &value, MPI_STATUS_IGNORE), !value)
    MPI_Send(&rank, 1, MPI_INT, rank, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return seconds;
}

static double about_the_library(long iterations)
{
    double seconds = 0, time, start = MPI_Wtime();
    int value;
    void *memory;
    MPI_Info info;
    QUERY("wtime", time = MPI_Wtime(), time >= start)
    QUERY("initialized", MPI_Initialized(&value), value)
    QUERY("query-thread", MPI_Query_thread(&value), value <= MPI_THREAD_MULTIPLE)
    QUERY("alloc-mem", (MPI_Alloc_mem(256, MPI_INFO_NULL, &memory), value = MPI_Free_mem(memory)), value == MPI_SUCCESS)
    QUERY("info", (MPI_Info_create(&info), MPI_Info_set(info, "key", "value"), MPI_Info_get_nkeys(info, &value),
                   MPI_Info_free(&info)), value == 1)
    return seconds;
}

double query(size_t bytes, long iterations)
{
    (void)bytes;
    double seconds = about_communicators(iterations);
    seconds += about_data(iterations);
    seconds += about_requests(iterations);
    seconds += about_the_library(iterations);
    require(seconds > 0, "no such query");
    return seconds / iterations;
}
