/* A job that only starts and ends; the driver times all of it. The first argument is the size that
 * the world must have. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, ranks, length;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0) {
        MPI_Get_library_version(version, &length);
        printf("library %.*s\n", (int)strcspn(version, "\n"), version);
    }
    MPI_Finalize();
    return argc < 2 || ranks != atoi(argv[1]);
}
