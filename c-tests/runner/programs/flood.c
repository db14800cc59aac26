/* flood BYTES COUNT KIB: every rank sends rank 0 COUNT messages, which it checks. Once a tenth have come, no rank's
 * peak of memory may grow by more than KIB. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(int argc, char **argv)
{
    int rank, size;
    if (argc != 4)
        return 2;
    int bytes = atoi(argv[1]), count = atoi(argv[2]);
    unsigned char *data = malloc(bytes), *wanted = malloc(bytes);
    long before = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < count; i++) {
        if (i == count / 10)
            before = peak_kib();
        for (int sender = 1; sender < size; sender++) {
            memset(wanted, sender + i % 251, bytes);
            if (rank == sender) {
                MPI_Send(wanted, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            } else if (rank == 0) {
                MPI_Recv(data, bytes, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                if (memcmp(data, wanted, bytes) != 0)
                    MPI_Abort(MPI_COMM_WORLD, 3);
            }
        }
    }
    long growth = peak_kib() - before;
    fprintf(stderr, "rank %d grew by %ld KiB\n", rank, growth);
    MPI_Finalize();
    return growth > atol(argv[3]);
}
