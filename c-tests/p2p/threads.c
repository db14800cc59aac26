/* Several threads of a rank in MPI at once. */
#include "message.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4 };

struct worker {
    pthread_t thread;
    int number;
    void (*work)(int number);
};

static void *run_worker(void *argument)
{
    const struct worker *worker = argument;
    worker->work(worker->number);
    return NULL;
}

/* The main thread is number 0. */
static void in_threads(void (*work)(int number))
{
    struct worker workers[THREADS];

    for (int i = 1; i < THREADS; i++) {
        workers[i] = (struct worker){.number = i, .work = work};
        EXPECT_EQ(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]), 0);
    }
    work(0);
    for (int i = 1; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
}

static void ping_pong(int tag)
{
    for (int round = 0; round < 100; round++) {
        int ball = THREADS * round + tag, got = -1;
        if (rank == 0)
            MPI_Send(&ball, 1, MPI_INT, 1, tag, WORLD);
        MPI_Recv(&got, 1, MPI_INT, 1 - rank, tag, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQ(got, ball);
        if (rank == 1)
            MPI_Send(&got, 1, MPI_INT, 0, tag, WORLD);
    }
}

CASE(each_thread_plays_its_own_ping_pong, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE)
{
    in_threads(ping_pong);
}

static void exchange_every_protocol(int tag)
{
    for (int i = 0; i < 3 * LENGTH(PROTOCOL_SIZES); i++) {
        const int bytes = PROTOCOL_SIZES[(i + tag) % LENGTH(PROTOCOL_SIZES)], other = size - 1 - rank;
        struct message out = message_filled(bytes, tag % 2 ? SHORT_BLOCKS : CONTIGUOUS, 10 * i + tag);
        MPI_Request request;

        context("thread %d, %d bytes", tag, bytes);
        MPI_Isend(BUFFER(out), other, tag, WORLD, &request);
        expect_arrival(bytes, 10 * i + tag, other, tag, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_free(&out);
    }
}

CASE(threads_share_every_protocol, .ranks = {1, 2}, .threads = MPI_THREAD_MULTIPLE, .variants = {"nocma"})
{
    in_threads(exchange_every_protocol);
}

/* The pause lets the other threads fall asleep inside their receives. */
static void pass_the_token(int number)
{
    int token = 0;

    if (number == 0)
        nap(50);
    else
        MPI_Recv(&token, 1, MPI_INT, rank, number, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(token, number);
    if (++token < THREADS)
        MPI_Ssend(&token, 1, MPI_INT, rank, token, WORLD);
}

CASE(a_thread_wakes_another_of_its_own_rank, .ranks = {1, 2}, .threads = MPI_THREAD_MULTIPLE)
{
    in_threads(pass_the_token);
}

enum { MESSAGES_EACH = 100 };
static atomic_int times_received[THREADS * MESSAGES_EACH];

/* A message's tag is also its length and its seed. */
static void share_one_stream(int number)
{
    unsigned char data[LENGTH(times_received)];

    for (int i = 0; i < MESSAGES_EACH; i++) {
        MPI_Message claimed;
        MPI_Status status;

        if (rank == SENDER) {
            const int tag = THREADS * i + number;
            fill(data, tag, tag);
            MPI_Send(data, tag, MPI_BYTE, RECEIVER, tag, WORLD);
        } else {
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &claimed, &status);
            MPI_Mrecv(data, count_of(&status, MPI_BYTE), MPI_BYTE, &claimed, MPI_STATUS_IGNORE);
            EXPECT_FILLED(data, status.MPI_TAG, status.MPI_TAG);
            times_received[status.MPI_TAG]++;
        }
    }
}

CASE(matched_probes_give_each_message_to_one_thread, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE)
{
    in_threads(share_one_stream);
    for (int tag = 0; rank == RECEIVER && tag < LENGTH(times_received); tag++)
        EXPECT_EQ(atomic_load(&times_received[tag]), 1);
}

static MPI_Request handed_over[THREADS];
static int cells[THREADS];

static void finish_handed_over(int number)
{
    MPI_Send(&number, 1, MPI_INT, 1 - rank, number, WORLD);
    MPI_Wait(&handed_over[number], MPI_STATUS_IGNORE);
    EXPECT_EQ(cells[number], number);
}

CASE(one_thread_completes_what_another_started, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE)
{
    for (int i = 0; i < THREADS; i++) {
        cells[i] = -1;
        MPI_Irecv(&cells[i], 1, MPI_INT, 1 - rank, i, WORLD, &handed_over[i]);
    }
    in_threads(finish_handed_over);
}

static void take_turn(int number)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    exchange_every_protocol(number);
    pthread_mutex_unlock(&turn);
}

CASE(serialized_threads_take_turns, .ranks = {1}, .threads = MPI_THREAD_SERIALIZED)
{
    in_threads(take_turn);
}

/* The first message opens the way for the later ones, which leave no trace but themselves. */
static void send_short_messages_to_sleepers(int number)
{
    for (int round = 0; round < 3; round++) {
        int got = -1;
        if (number > 0) {
            MPI_Recv(&got, 1, MPI_INT, rank, number, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(got, round);
            continue;
        }
        nap(50);
        for (int tag = 1; tag < THREADS; tag++)
            MPI_Send(&round, 1, MPI_INT, rank, tag, WORLD);
    }
}

CASE(a_short_send_to_the_own_rank_wakes_its_receiver, .ranks = {1, 2}, .threads = MPI_THREAD_MULTIPLE)
{
    in_threads(send_short_messages_to_sleepers);
}

static void ping_pong_with_pauses(int tag)
{
    for (int round = 0; round < 10; round++) {
        ping_pong(tag);
        nap(tag);
    }
}

CASE(threads_that_sleep_at_once_miss_no_message, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE,
     .env = "FERRULE_MPI_SPIN_TIME=0")
{
    in_threads(ping_pong_with_pauses);
}
