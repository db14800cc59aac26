/* `observed [leak | abort | segv]`: a job whose profile and trace are known. Each rank passes 10 messages of 1,000
 * bytes to its right from each of two threads, rank 0 sends 100,000 bytes to the last, and all sum 4 doubles. Then the
 * ranks leak some handles, or rank 1 ends the job while the others wait in MPI_Recv. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int rank, size;

static void *pass_messages(void *word)
{
    int tag = (int)(intptr_t)word, sent[250] = {0}, received[300];
    for (int round = 0; round < 10; round++) {
        MPI_Request request;
        MPI_Irecv(received, 300, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &request);
        MPI_Send(sent, 250, MPI_INT, (rank + 1) % size, tag, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void leak(void)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, comm, &request);
    for (int made = 0; rank == 1 && made < 3; made++)
        MPI_Type_contiguous(2, MPI_INT, &type);
}

static void fail(const char *how)
{
    if (rank != 1)
        MPI_Recv(NULL, 0, MPI_INT, 1, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(200 * 1000);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(SIGSEGV);
}

int main(int argc, char **argv)
{
    static char big[100000];
    double sums[4] = {0};
    int provided;
    pthread_t second;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pthread_create(&second, NULL, pass_messages, (void *)2);
    pass_messages((void *)1);
    pthread_join(second, NULL);
    if (rank == 0)
        MPI_Ssend(big, sizeof big, MPI_CHAR, size - 1, 3, MPI_COMM_WORLD);
    if (rank == size - 1)
        MPI_Recv(big, sizeof big, MPI_CHAR, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, sums, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (argc > 1 && strcmp(argv[1], "leak") == 0)
        leak();
    else if (argc > 1)
        fail(argv[1]);
    return MPI_Finalize();
}
