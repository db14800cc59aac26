/* ring BYTES COUNT: each rank sends the next one COUNT messages at once, and checks those that it gets. */
#include <mpi.h>
#include <stdlib.h>

static unsigned char pattern(int rank, size_t at)
{
    return (unsigned char)(rank + at % 251);
}

int main(int argc, char **argv)
{
    int rank, size;
    if (argc != 3)
        return 2;
    int bytes = atoi(argv[1]), count = atoi(argv[2]);
    size_t total = (size_t)bytes * count;
    unsigned char *out = malloc(total), *in = calloc(total, 1);
    MPI_Request *sends = malloc(count * sizeof *sends);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (size_t at = 0; at < total; at++)
        out[at] = pattern(rank, at);
    for (int i = 0; i < count; i++)
        MPI_Isend(out + (size_t)i * bytes, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD, &sends[i]);
    for (int i = 0; i < count; i++)
        MPI_Recv(in + (size_t)i * bytes, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
    for (size_t at = 0; at < total; at++)
        if (in[at] != pattern(previous, at))
            MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Finalize();
    return 0;
}
