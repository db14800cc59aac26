/* One checked MPI_Alltoall, after which rank 0 prints the world's size and that of its host. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, size, neighbours;
    MPI_Comm host;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int *out = calloc(size, sizeof *out), *in = calloc(size, sizeof *in);
    for (int to = 0; to < size; to++)
        out[to] = rank * size + to;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    for (int from = 0; from < size; from++)
        if (in[from] != from * size + rank)
            MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Finalize();
    if (rank == 0)
        printf("%d ranks, %d on the first host\n", size, neighbours);
    return 0;
}
