/* Corners of topologies that MPI libraries have got wrong. */
#include "check.h"

/* Dimensions must be as close to each other as possible. With two of them, that has only one meaning.
 * Open MPI makes 72 into 12 by 6. */
CASE(two_dimensions_are_as_close_as_possible, .ranks = {1}, .wrong_peers = PEER_OPEN_MPI)
{
    for (int nodes = 1; nodes <= 400; nodes++) {
        int dims[2] = {0, 0}, narrow = 1;

        context("%d nodes", nodes);
        for (int divisor = 2; divisor * divisor <= nodes; divisor++)
            if (nodes % divisor == 0)
                narrow = divisor;
        MPI_Dims_create(nodes, 2, dims);
        EXPECT_EQ(dims[0], nodes / narrow);
        EXPECT_EQ(dims[1], narrow);
    }
}

/* Open MPI's nonblocking form swaps the two. */
CASE(what_is_sent_left_arrives_from_the_right_even_from_one_rank, .ranks = {2}, .wrong_peers = PEER_OPEN_MPI)
{
    const int dims[] = {1, 2, 1}, periods[] = {1, 1, 1};
    int out[6], blocking[6] = {0}, nonblocking[6] = {0};
    MPI_Request request;
    MPI_Comm torus;

    MPI_Cart_create(WORLD, 3, dims, periods, 0, &torus);
    for (int face = 0; face < 6; face++)
        out[face] = 10 * (rank + 1) + face;
    MPI_Neighbor_alltoall(out, 1, MPI_INT, blocking, 1, MPI_INT, torus);
    MPI_Ineighbor_alltoall(out, 1, MPI_INT, nonblocking, 1, MPI_INT, torus, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int face = 0; face < 6; face++) {
        const int sender = dims[face / 2] == 2 ? 1 - rank : rank;
        context("face %d", face);
        EXPECT_EQ(blocking[face], 10 * (sender + 1) + (face ^ 1));
        EXPECT_EQ(nonblocking[face], 10 * (sender + 1) + (face ^ 1));
    }
    MPI_Comm_free(&torus);
}
