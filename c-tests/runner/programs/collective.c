/* collective NAME COUNT: runs one collective, on blocks of COUNT ints, with errors returned, and checks its result. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static void expect(const int *values, int count, int first, int step)
{
    for (int at = 0; at < count; at++)
        if (values[at] != first + at * step)
            MPI_Abort(MPI_COMM_WORLD, 3);
}

int main(int argc, char **argv)
{
    int rank, size;
    if (argc != 3)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    const char *name = argv[1];
    const int count = atoi(argv[2]), root = size - 1, sum_of_ranks = size * (size - 1) / 2;
    int *in = malloc(sizeof(int) * count * size), *out = calloc((size_t)count * size, sizeof(int));
    for (int at = 0; at < count * size; at++)
        in[at] = rank * count + at;

    if (strcmp(name, "bcast") == 0) {
        MPI_Bcast(in, count, MPI_INT, root, world);
        expect(in, count, root * count, 1);
    } else if (strcmp(name, "allgather") == 0) {
        MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, world);
        expect(out, count * size, 0, 1);
    } else if (strcmp(name, "gather") == 0) {
        MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, root, world);
        expect(out, rank == root ? count * size : 0, 0, 1);
    } else if (strcmp(name, "reduce") == 0) {
        MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, root, world);
        expect(out, rank == root ? count : 0, sum_of_ranks * count, size);
    } else if (strcmp(name, "allreduce") == 0) {
        MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, world);
        expect(out, count, sum_of_ranks * count, size);
    } else if (strcmp(name, "reduce_scatter") == 0) {
        MPI_Reduce_scatter_block(in, out, count, MPI_INT, MPI_SUM, world);
        expect(out, count, (sum_of_ranks + rank * size) * count, size);
    } else {
        MPI_Abort(world, 2);
    }
    MPI_Finalize();
    return 0;
}
