/* chaos STEPS EVERY CODE: a program whose output does not depend on timing, though its messages do. It takes a checkpoint
 * after each EVERY steps unless that is 0, and its last rank exits with CODE.
 *
 * CHAOS_KILLS lists words RANK:INCARNATION:MICROSECONDS, each of which has that incarnation killed so long after
 * its start. Every incarnation adds a byte to the file named by CHAOS_LIVES and its rank. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LONG = 50000, ASK = 1, ANSWER, BULK, PROBED, LATE, LATE_BULK, NEVER };

static int rank, size;
static MPI_Comm ring;

static struct {
    int step;
    uint64_t result;  /* The same in every run. */
    uint64_t chain;   /* Depends on every order and every miss that this rank has seen. */
    uint64_t balance; /* What it has told others of its chain, less what it has been told. The sum over ranks is 0. */
    uint64_t field[LONG];
} state;

static uint64_t mix(uint64_t a, uint64_t b)
{
    a = (a ^ b) * 0x9e3779b97f4a7c15u + 1;
    return a ^ a >> 29;
}

static void arrange_death(void)
{
    int me = atoi(getenv("PMI_RANK")), victim, incarnation, used;
    long delay;
    char path[4096];
    snprintf(path, sizeof path, "%s%d", getenv("CHAOS_LIVES"), me);
    int incarnations = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (write(incarnations, "x", 1) != 1)
        exit(99);
    for (char *word = getenv("CHAOS_KILLS"); sscanf(word, "%d:%d:%ld%n", &victim, &incarnation, &delay, &used) == 3;
         word += used)
        if (victim == me && incarnation == lseek(incarnations, 0, SEEK_CUR)) {
            timer_t timer;
            timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
            timer_settime(timer, 0, &(struct itimerspec){.it_value = {delay / 1000000, delay % 1000000 * 1000 + 1}}, NULL);
        }
}

/* Each rank in turn serves the others in the order that they ask. */
static void serve_wildcards(void)
{
    int server = state.step % size;
    uint64_t word = state.chain;
    if (rank != server) {
        MPI_Ssend(&word, 1, MPI_UINT64_T, server, ASK, MPI_COMM_WORLD);
        state.balance += word;
        MPI_Recv(&word, 1, MPI_UINT64_T, server, ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        state.balance -= word;
        return;
    }
    for (int served = 1; served < size; served++) {
        MPI_Status status;
        MPI_Recv(&word, 1, MPI_UINT64_T, MPI_ANY_SOURCE, ASK, MPI_COMM_WORLD, &status);
        state.chain = mix(mix(state.chain, status.MPI_SOURCE), MPI_Wtime() * 1e6);
        MPI_Send(&state.chain, 1, MPI_UINT64_T, status.MPI_SOURCE, ANSWER, MPI_COMM_WORLD);
        state.balance += state.chain - word;
    }
}

/* Long messages and two nonblocking collectives, completed in whatever order they end. */
static void overlap(void)
{
    static uint64_t incoming[LONG];
    uint64_t sum, first = state.result;
    int count = state.step % 3 ? 1 + state.step * 977 % 9000 : LONG, left = 4, done, indices[4];
    MPI_Request requests[4];
    MPI_Irecv(incoming, count, MPI_UINT64_T, MPI_ANY_SOURCE, BULK, ring, &requests[0]);
    MPI_Isend(state.field, count, MPI_UINT64_T, (rank + 1) % size, BULK, ring, &requests[1]);
    MPI_Iallreduce(&state.result, &sum, 1, MPI_UINT64_T, MPI_SUM, ring, &requests[2]);
    MPI_Ibcast(&first, 1, MPI_UINT64_T, state.step % size, MPI_COMM_WORLD, &requests[3]);
    for (; left > 0; left -= done) {
        if (state.step % 3 == 0)
            MPI_Testsome(4, requests, &done, indices, MPI_STATUSES_IGNORE);
        else if (state.step % 3 == 1)
            MPI_Waitsome(4, requests, &done, indices, MPI_STATUSES_IGNORE);
        else
            MPI_Testany(4, requests, indices, &done, MPI_STATUS_IGNORE);
        state.chain = mix(state.chain, done ? done * 4 + indices[0] : 0);
    }
    for (int i = 0; i < count; i++)
        state.result += state.field[i] = mix(state.field[i], incoming[i] + sum + first);
}

static void probe_and_cancel(void)
{
    uint64_t told = state.chain, heard, nothing;
    int found = 0;
    MPI_Request send, never;
    MPI_Message message;
    MPI_Irecv(&nothing, 1, MPI_UINT64_T, MPI_ANY_SOURCE, NEVER, ring, &never);
    MPI_Issend(&told, 1, MPI_UINT64_T, (rank + size - 1) % size, PROBED, ring, &send);
    for (; !found; state.chain++)
        MPI_Improbe(MPI_ANY_SOURCE, PROBED, ring, &found, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&heard, 1, MPI_UINT64_T, &message, MPI_STATUS_IGNORE);
    for (found = 0; !found; state.chain++)
        MPI_Test(&send, &found, MPI_STATUS_IGNORE);
    MPI_Cancel(&never);
    MPI_Wait(&never, MPI_STATUS_IGNORE);
    state.balance += told - heard;
}

static void use_a_new_communicator(void)
{
    uint64_t out[64], in[64], largest;
    int members;
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, (rank + state.step / 2) % 3 == 0, -rank, &part);
    MPI_Comm_size(part, &members);
    memcpy(out, state.field, sizeof out);
    MPI_Alltoall(out, 1, MPI_UINT64_T, in, 1, MPI_UINT64_T, part);
    MPI_Allreduce(&in[members - 1], &largest, 1, MPI_UINT64_T, MPI_MAX, part);
    MPI_Comm_free(&part);
    state.result = mix(state.result, largest + in[0]);
}

/* These are in flight between two steps, and so at every checkpoint. */
static void send_late(void)
{
    MPI_Send(&state.result, 1, MPI_UINT64_T, (rank + 1) % size, LATE, MPI_COMM_WORLD);
    MPI_Bsend(state.field, LONG / 2, MPI_UINT64_T, (rank + 2) % size, LATE_BULK, ring);
}

static void receive_late(void)
{
    static uint64_t bulk[LONG / 2];
    uint64_t word;
    MPI_Recv(&word, 1, MPI_UINT64_T, (rank + size - 1) % size, LATE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(bulk, LONG / 2, MPI_UINT64_T, (rank + 2 * size - 2) % size, LATE_BULK, ring, MPI_STATUS_IGNORE);
    state.result = mix(state.result, word + bulk[0] + bulk[LONG / 2 - 1]);
}

int main(int argc, char **argv)
{
    static char buffered[8 * sizeof state.field];
    arrange_death();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &ring);
    MPI_Buffer_attach(buffered, sizeof buffered);
    int steps = atoi(argv[1]), every = atoi(argv[2]), restored;
    for (int i = 0; i < LONG; i++)
        state.field[i] = mix(rank, i);
    printf("rank %d starts\n", rank);
    send_late();
    if (every) {
        MPIX_Checkpoint_register("state", &state, sizeof state, MPI_BYTE);
        MPIX_Checkpoint_restore(&restored);
    }
    while (state.step < steps) {
        receive_late();
        serve_wildcards();
        overlap();
        probe_and_cancel();
        use_a_new_communicator();
        send_late();
        printf("rank %d step %d: %016llx\n", rank, ++state.step, (unsigned long long)state.result);
        if (state.step % 5 == 0)
            fflush(stdout);
        if (every && state.step % every == 0)
            MPIX_Checkpoint_save();
    }
    receive_late();
    MPI_Allreduce(MPI_IN_PLACE, &state.balance, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_free(&ring);
    MPI_Finalize();
    usleep(5000);
    printf("rank %d ends: %016llx, balance %lld\n", rank, (unsigned long long)state.result, (long long)state.balance);
    return rank == size - 1 ? atoi(argv[3]) : 0;
}
