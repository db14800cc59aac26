/* Makes a fixed list of calls that a library might build out of other calls, and reports its place in the world. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size, left = -1, sum = -1, all[64];
    MPI_Comm twin, half;
    MPI_Request request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > 64)
        return 2;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Comm_split(twin, rank % 2, 0, &half);

    MPI_Irecv(&left, 1, MPI_INT, MPI_ANY_SOURCE, 0, twin, &request);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 0, twin);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&left, 1, MPI_INT, rank, 1, all, 1, MPI_INT, rank, 1, twin, MPI_STATUS_IGNORE);

    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, twin);
    MPI_Allreduce(&all[rank], &sum, 1, MPI_INT, MPI_SUM, twin);
    MPI_Bcast(&sum, 1, MPI_INT, 0, half);
    MPI_Barrier(twin);

    MPI_Comm_free(&half);
    MPI_Comm_free(&twin);
    MPI_Finalize();
    printf("rank %d of %d: left %d, sum %d\n", rank, size, left, sum);
    return 0;
}
