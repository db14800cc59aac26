/* Cartesian topologies. */
#include "../comm/members.h"

#define EXPECT_INTS(got, ...) EXPECT(!memcmp(got, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})))

static const int DIMS[] = {2, 3}, PERIODS[] = {0, 1};

CASE(a_grid_is_row_major_and_leaves_out_spare_ranks, .ranks = {7})
{
    int dims[2], periods[2], coords[2], number, ends[2];
    MPI_Comm grid, copy;

    MPI_Cart_map(WORLD, 2, DIMS, PERIODS, &number);
    EXPECT_EQ(number, rank < 6 ? rank : MPI_UNDEFINED);
    MPI_Topo_test(WORLD, &number);
    EXPECT_EQ(number, MPI_UNDEFINED);
    MPI_Cart_create(WORLD, 2, DIMS, PERIODS, 0, &grid);
    if (rank == 6) {
        EXPECT_EQ(grid, MPI_COMM_NULL);
        return;
    }
    MPI_Comm_dup(grid, &copy);
    expect_and_free(grid, "012345");
    MPI_Topo_test(copy, &number);
    EXPECT_EQ(number, MPI_CART);
    MPI_Cartdim_get(copy, &number);
    EXPECT_EQ(number, 2);
    MPI_Cart_get(copy, 2, dims, periods, coords);
    EXPECT_INTS(dims, 2, 3);
    EXPECT_INTS(periods, 0, 1);
    EXPECT_INTS(coords, rank / 3, rank % 3);
    MPI_Cart_coords(copy, 5, 2, coords);
    EXPECT_INTS(coords, 1, 2);
    MPI_Cart_rank(copy, (int[]){1, -5}, &number);
    EXPECT_EQ(number, 4);
    MPI_Cart_shift(copy, 0, 1, &ends[0], &ends[1]);
    EXPECT_INTS(ends, rank < 3 ? MPI_PROC_NULL : rank - 3, rank < 3 ? rank + 3 : MPI_PROC_NULL);
    MPI_Cart_shift(copy, 1, -7, &ends[0], &ends[1]);
    EXPECT_INTS(ends, rank / 3 * 3 + (rank + 1) % 3, rank / 3 * 3 + (rank + 2) % 3);
    MPI_Comm_free(&copy);
}

CASE(a_slice_keeps_its_axes, .ranks = {6})
{
    const char *columns[] = {"03", "14", "25"};
    int dims, periods, coords;
    MPI_Comm grid, slice;

    MPI_Cart_create(WORLD, 2, DIMS, PERIODS, 0, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &slice);
    MPI_Cart_get(slice, 1, &dims, &periods, &coords);
    EXPECT(dims == 3 && periods && coords == rank % 3);
    expect_and_free(slice, rank < 3 ? "012" : "345");
    MPI_Cart_sub(grid, (int[]){1, 0}, &slice);
    expect_and_free(slice, columns[rank % 3]);
    MPI_Comm_free(&grid);
}

/* MPICH gives the slice to rank 0 alone, though every process lies in one. */
CASE(a_slice_of_no_axes_is_a_point, .ranks = {2}, .wrong_peers = PEER_MPICH)
{
    MPI_Comm line, point;
    int number;

    MPI_Cart_create(WORLD, 1, &size, PERIODS, 0, &line);
    MPI_Cart_sub(line, (int[]){0}, &point);
    EXPECT_NE(point, MPI_COMM_NULL);
    MPI_Cartdim_get(point, &number);
    EXPECT_EQ(number, 0);
    MPI_Cart_rank(point, &number, &number);
    EXPECT_EQ(number, 0);
    expect_and_free(point, rank ? "1" : "0");
    MPI_Comm_free(&line);
}

/* Open MPI's dimensions are not the closest, and MPICH dies of SIGFPE. */
CASE(free_dimensions_descend_around_the_given_ones, .ranks = {1}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    int dims[] = {0, 5, 0, 0}, prime[] = {0, 0}, tied[] = {0, 0, 0};

    MPI_Dims_create(5 * 72, 4, dims);
    EXPECT_INTS(dims, 6, 5, 4, 3);
    MPI_Dims_create(5040, 3, tied);
    EXPECT_INTS(tied, 21, 16, 15);
    MPI_Dims_create(INT32_MAX, 2, prime);
    EXPECT_INTS(prime, INT32_MAX, 1);
}

CASE(bad_grids_are_refused, .ranks = {2}, .ferrule_only = true)
{
    MPI_Comm grid;
    int out[2];

    errors_return();
    EXPECT_ERROR(MPI_Cart_create(WORLD, 2, DIMS, PERIODS, 0, &grid), MPI_ERR_ARG, "6 processes", "only 2");
    EXPECT_ERROR(MPI_Cart_create(WORLD, 2, (int[]){-1, -2}, PERIODS, 0, &grid), MPI_ERR_DIMS, "dims[0] is -1");
    EXPECT_CLASS(MPI_Cart_create(WORLD, 2, (int[]){1 << 16, 1 << 16}, PERIODS, 0, &grid), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Cartdim_get(WORLD, out), MPI_ERR_TOPOLOGY, "no Cartesian topology");
    EXPECT_ERROR(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS, "nnodes is 7");
    EXPECT_ERROR(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS, "product of dims is 4");
    MPI_Cart_create(WORLD, 1, &size, PERIODS, 0, &grid);
    EXPECT_ERROR(MPI_Cart_rank(grid, (int[]){2}, out), MPI_ERR_ARG, "coords[0] is 2");
    EXPECT_ERROR(MPI_Cart_coords(grid, 2, 1, out), MPI_ERR_RANK, "rank is 2");
    EXPECT_ERROR(MPI_Cart_coords(grid, 0, 0, out), MPI_ERR_ARG, "maxdims is 0");
    EXPECT_ERROR(MPI_Cart_shift(grid, 1, 1, &out[0], &out[1]), MPI_ERR_ARG, "direction is 1");
    expect_and_free(grid, "01");
}
