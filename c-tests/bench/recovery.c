/* Times one recovery with ULFM: from the instant before the last rank kills itself, until the slowest survivor has
 * finished a reduction on the shrunk communicator. The ranks share a host, and so a clock and a file. */
#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { REDUCTIONS_BEFORE = 200 };

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "recovery: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, ranks, length, one = 1, sum;
    double killed, recovered;
    MPI_Comm shrunk;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc > 1 && ranks == atoi(argv[1]), "the world has the wrong size");
    const int record = open("time-of-death", O_RDWR | O_CREAT, 0600);

    for (int i = 0; MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS; i++)
        if (i == REDUCTIONS_BEFORE && rank == ranks - 1) {
            killed = microseconds();
            require(pwrite(record, &killed, sizeof killed, 0) == sizeof killed, "cannot write the time of death");
            raise(SIGKILL);
        }
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    require(MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunk) == MPI_SUCCESS, "cannot shrink");
    require(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, shrunk) == MPI_SUCCESS && sum == ranks - 1, "a wrong sum");
    recovered = microseconds();

    MPI_Allreduce(MPI_IN_PLACE, &recovered, 1, MPI_DOUBLE, MPI_MAX, shrunk);
    if (rank == 0) {
        require(pread(record, &killed, sizeof killed, 0) == sizeof killed, "cannot read the time of death");
        MPI_Get_library_version(version, &length);
        printf("library %.*s\n", (int)strcspn(version, "\n"), version);
        printf("probe %s %.1f\n", argv[argc - 1], recovered - killed);
        fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
