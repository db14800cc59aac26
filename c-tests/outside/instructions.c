/* Sends 8-byte messages from rank 0 to rank 1 for callgrind, which counts what counted_send and
 * counted_receive call. The ranks take turns through two named pipes, outside MPI, so that each
 * message has arrived but has not been polled when its receive starts, and no call ever waits. */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Enough to wrap any ring several times, so that the average includes the return of credits. */
enum { UNCOUNTED = 1024, COUNTED = 2048, TAG = 5 };

static void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "instructions: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static inline void send_one(uint64_t number)
{
    require(MPI_Send(&number, 8, MPI_BYTE, 1, TAG, MPI_COMM_WORLD) == MPI_SUCCESS, "the send failed");
}

static inline void receive_one(uint64_t number)
{
    uint64_t received = ~number;
    MPI_Recv(&received, 8, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(received == number, "wrong data arrived");
}

__attribute__((noinline)) void counted_send(uint64_t number)
{
    send_one(number);
}

__attribute__((noinline)) void counted_receive(uint64_t number)
{
    receive_one(number);
}

int main(int argc, char **argv)
{
    int rank;
    char token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int sent = open("sent", O_RDWR), received = open("received", O_RDWR);
    require(sent >= 0 && received >= 0, "the pipes 'sent' and 'received' are missing");

    /* First contact may need both ranks inside MPI at once. */
    (rank == 0 ? send_one : receive_one)(0);
    MPI_Barrier(MPI_COMM_WORLD);
    require(write(rank == 0 ? sent : received, &token, 1) == 1, "a pipe broke");
    require(read(rank == 0 ? received : sent, &token, 1) == 1, "a pipe broke");

    for (uint64_t number = 0; number < UNCOUNTED + COUNTED; number++) {
        if (rank == 0) {
            (number < UNCOUNTED ? send_one : counted_send)(number);
            require(write(sent, &token, 1) == 1 && read(received, &token, 1) == 1, "a pipe broke");
        } else {
            require(read(sent, &token, 1) == 1, "a pipe broke");
            (number < UNCOUNTED ? receive_one : counted_receive)(number);
            require(write(received, &token, 1) == 1, "a pipe broke");
        }
    }
    MPI_Finalize();
    return 0;
}
