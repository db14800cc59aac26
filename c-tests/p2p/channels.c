/* Communicators that lie in different channels, as those of a program with MPI_THREAD_MULTIPLE do. */
#include "../ft/ulfm.h"
#include "message.h"
#include "networks.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define EVERY_WAY .threads = MPI_THREAD_MULTIPLE, .variants = {OVER_TCP, OVER_MX}

enum { THREADS = 4 };

static MPI_Comm comms[THREADS];
static void (*work)(int number, MPI_Comm comm);

static void make_comms(void)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
}

static void free_comms(void)
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

static void *run_thread(void *comm)
{
    work((int)((MPI_Comm *)comm - comms), *(MPI_Comm *)comm);
    return NULL;
}

/* Each thread has a communicator of its own. The main thread is number 0. */
static void in_threads(void (*body)(int number, MPI_Comm comm))
{
    pthread_t threads[THREADS];

    work = body;
    make_comms();
    for (int i = 1; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, run_thread, &comms[i]), 0);
    run_thread(&comms[0]);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    free_comms();
}

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

/* All threads use one tag, so only the communicator keeps their messages apart. */
static void pass_every_size(int number, MPI_Comm comm)
{
    for (int i = 0; i < 2 * LENGTH(PROTOCOL_SIZES); i++) {
        const int bytes = PROTOCOL_SIZES[(i + number) % LENGTH(PROTOCOL_SIZES)];
        struct message out = message_filled(bytes, i % 2 ? SHORT_BLOCKS : CONTIGUOUS, 10 * i + number);
        MPI_Request request;

        (i % 3 ? MPI_Isend : MPI_Issend)(BUFFER(out), NEXT, 0, comm, &request);
        expect_arrival(bytes, 10 * i + number, PREVIOUS, 0, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_free(&out);
    }
}

CASE(threads_use_every_protocol, .ranks = {1, 3}, .threads = MPI_THREAD_MULTIPLE,
     .variants = {OVER_TCP, OVER_MX, "nocma", "FERRULE_PML_CHANNELS=2"})
{
    in_threads(pass_every_size);
}

static void stream_numbers(int number, MPI_Comm comm)
{
    for (int i = 0; i < 3000; i++) {
        int value = THREADS * i + number;
        if (rank == 0)
            MPI_Send(&value, 1, MPI_INT, 1, 0, comm);
        else
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        EXPECT_EQ(value, THREADS * i + number);
    }
}

CASE(each_stream_keeps_its_order, .ranks = {2}, EVERY_WAY)
{
    in_threads(stream_numbers);
}

static void reduce_in_each_form(int number, MPI_Comm comm)
{
    for (int round = 0; round < 30; round++) {
        int own = number * round + rank, sum = -1;
        MPI_Request request = MPI_REQUEST_NULL;

        if (round % 2)
            MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
        else
            MPI_Iallreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(sum, size * number * round + size * (size - 1) / 2);
        MPI_Bcast(&own, 1, MPI_INT, round % size, comm);
        EXPECT_EQ(own, number * round + round % size);
    }
}

CASE(threads_run_collectives, .ranks = {3}, EVERY_WAY)
{
    in_threads(reduce_in_each_form);
}

static void probe_and_restart(int number, MPI_Comm comm)
{
    int out = 0, in;
    MPI_Request send, receive;
    MPI_Message message;
    MPI_Status status;

    MPI_Send_init(&out, 1, MPI_INT, NEXT, number, comm, &send);
    MPI_Recv_init(&in, 1, MPI_INT, PREVIOUS, number, comm, &receive);
    for (int round = 0; round < 20; round++) {
        out = THREADS * round + number;
        MPI_Start(&send);
        if (round % 2) {
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, dirty(&status));
            MPI_Start(&receive);
            MPI_Wait(&receive, MPI_STATUS_IGNORE);
        } else {
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, dirty(&status));
            MPI_Mrecv(&in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        }
        expect_envelope(&status, PREVIOUS, number, sizeof(int));
        EXPECT_EQ(in, out);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
}

CASE(threads_probe_and_use_persistent_requests, .ranks = {2}, EVERY_WAY)
{
    in_threads(probe_and_restart);
}

#if MPI_VERSION >= 4
static void pass_partitions(int number, MPI_Comm comm)
{
    enum { PARTS = 4, EACH = 50 * KIB };
    char *out = zeroed(PARTS, EACH), *in = zeroed(PARTS, EACH);
    MPI_Request requests[2];

    MPI_Psend_init(out, PARTS, EACH, MPI_BYTE, NEXT, 0, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, PARTS, EACH, MPI_BYTE, PREVIOUS, 0, comm, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 3; round++) {
        fill(out, PARTS * EACH, THREADS * round + number);
        MPI_Startall(2, requests);
        for (int part = PARTS - 1; part >= 0; part--)
            MPI_Pready(part, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_FILLED(in, PARTS * EACH, THREADS * round + number);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(out);
    free(in);
}

CASE(threads_pass_partitions, .ranks = {2}, EVERY_WAY)
{
    in_threads(pass_partitions);
}
#endif

CASE(one_wait_watches_several_communicators, .ranks = {2}, EVERY_WAY)
{
    int values[THREADS];
    MPI_Request requests[THREADS];

    make_comms();
    for (int i = 0; i < THREADS && rank == 1; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, comms[i], &requests[i]);
    for (int i = THREADS - 1, index = -1; i >= 0; i--) {
        if (rank == 0) {
            /* Long enough for the other rank to fall asleep. */
            nap(20);
            MPI_Send(&i, 1, MPI_INT, 1, 0, comms[i]);
        } else {
            MPI_Waitany(THREADS, requests, &index, MPI_STATUS_IGNORE);
            EXPECT_EQ(index, i);
            EXPECT_EQ(values[i], i);
        }
        MPI_Barrier(WORLD);
    }
    free_comms();
}

CASE(a_wait_on_one_communicator_moves_the_messages_of_another, .ranks = {2}, .env = "FERRULE_MPI_PROGRESS_THREAD=0",
     EVERY_WAY)
{
    struct message out = message_filled(4 * MIB, SHORT_BLOCKS, 5);
    MPI_Request request;

    make_comms();
    if (rank == 0) {
        MPI_Isend(BUFFER(out), 1, 0, comms[0], &request);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, comms[1], MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        expect_arrival(4 * MIB, 5, 0, 0, comms[0]);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, comms[1]);
    }
    message_free(&out);
    free_comms();
}

/* The receiver has not opened the channel when the messages come. */
CASE(messages_wait_for_a_communicator_that_is_not_made_yet, .ranks = {2}, .ferrule_only = true, EVERY_WAY)
{
    MPI_Comm comm;
    MPI_Request request;

    MPI_Barrier(WORLD);
    if (rank == 1)
        nap(100);
    MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    stream_numbers(0, comm);
    MPI_Comm_free(&comm);
}

static void await_revocation(int number, MPI_Comm comm)
{
    int value;
    if (number % 2)
        expect_usable(comm);
    else if (rank == number / 2)
        EXPECT_OK(MPIX_Comm_revoke(comm));
    else
        EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, number / 2, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

CASE(revocation_reaches_one_thread_and_spares_the_others, .ranks = {3}, .ferrule_only = true, EVERY_WAY)
{
    errors_return();
    in_threads(await_revocation);
}

static int count_ring_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    int count = 0;

    while (fgets(line, sizeof line, maps))
        count += strstr(line, "memfd:ferrule ") != NULL;
    fclose(maps);
    return count;
}

/* How many of the communicators need new rings for their first messages. */
static int count_channels(void)
{
    int channels = 0;

    pass_every_size(0, WORLD);
    make_comms();
    for (int i = 0; i < THREADS; i++) {
        const int before = count_ring_mappings();
        probe_and_restart(i, comms[i]);
        channels += count_ring_mappings() > before;
    }
    free_comms();
    return channels;
}

#define ON_ONE_HOST .ranks = {2}, .ferrule_only = true, .env = "FERRULE_BTL=self,sm FERRULE_MPI_CHECK=0"

CASE(each_communicator_of_a_threaded_program_has_its_own_rings, ON_ONE_HOST, .threads = MPI_THREAD_MULTIPLE)
{
    EXPECT_EQ(count_channels(), THREADS);
}

CASE(the_communicators_of_other_programs_share_their_rings, ON_ONE_HOST, .threads = MPI_THREAD_SERIALIZED)
{
    EXPECT_EQ(count_channels(), 0);
}

static void start_with_level_of_rank(int threaded_rank)
{
    const int level = atoi(getenv("PMI_RANK")) == threaded_rank ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;

    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    make_comms();
    for (int i = 0; i < THREADS; i++) {
        pass_every_size(i, comms[i]);
        reduce_in_each_form(i, comms[i]);
    }
    free_comms();
    MPI_Finalize();
}

CASE(only_the_first_rank_asks_for_threads, .ranks = {2}, .own_init = true, .ferrule_only = true,
     .variants = {OVER_TCP, OVER_MX})
{
    start_with_level_of_rank(0);
}

CASE(only_the_last_rank_asks_for_threads, .ranks = {2}, .own_init = true, .ferrule_only = true)
{
    start_with_level_of_rank(1);
}

CASE(a_forked_child_reaches_only_itself_on_any_communicator, .ranks = {1, 2}, .ferrule_only = true, EVERY_WAY)
{
    int status = -1;

    errors_return();
    make_comms();
    for (int i = 0; i < THREADS; i++)
        probe_and_restart(i, comms[i]);
    const pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < THREADS; i++)
            if (size == 1)
                pass_every_size(i, comms[i]);
            else
                EXPECT_ERROR(MPI_Send(&i, 1, MPI_INT, NEXT, 0, comms[i]), MPI_ERR_OTHER, "forked");
        _exit(0);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    for (int i = 0; i < THREADS; i++)
        pass_every_size(i, comms[i]);
    free_comms();
}

CASE(a_message_to_oneself_may_land_on_its_own_data, .ranks = {1}, .ferrule_only = true, .env = "FERRULE_MPI_CHECK=0")
{
    unsigned char data[300];
    MPI_Request request;

    for (int bytes = 0; bytes < LENGTH(data) - 1; bytes++) {
        fill(data, bytes, bytes);
        MPI_Irecv(data + 1, bytes, MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Send(data, bytes, MPI_BYTE, 0, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_FILLED(data + 1, bytes, bytes);
    }
}
