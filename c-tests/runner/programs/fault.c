/* `fault KIND`: every rank communicates for ever, except that rank 1 goes wrong. The launcher must end the job. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static void go_wrong(const char *kind, int size)
{
    volatile int *volatile nowhere = NULL;
    const struct rlimit no_core = {0, 0};

    setrlimit(RLIMIT_CORE, &no_core);
    if (strcmp(kind, "segv") == 0)
        *nowhere = 1;
    if (strcmp(kind, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(kind, "bad-rank") == 0)
        MPI_Send(&size, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
    if (strcmp(kind, "exit") == 0)
        exit(0);
}

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && argc > 1)
        go_wrong(argv[1], size);
    for (;;)
        MPI_Barrier(MPI_COMM_WORLD);
}
