/* Two ranks meet. The first says so once their connection is idle, and both then wait for a message that never comes. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    sleep(1);
    if (rank == 0) {
        puts("met");
        fflush(stdout);
        /* It is busy, so the job is not taken to be deadlocked. */
        for (int found = 0; !found; usleep(1000))
            MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return 2;
}
