/* Long queues of messages and of receives, and senders that run far ahead of their receiver. */
#include "message.h"

enum { DATA, DONE };

static void sleep_outside_mpi(void)
{
    nap(100);
}

static void poll_for_something_else(void)
{
    for (double end = MPI_Wtime() + 0.2; MPI_Wtime() < end;)
        EXPECT(!is_waiting(SENDER, DONE, WORLD));
}

/* The library may buffer the messages or hold the sender back. */
static void flood(int messages, int bytes, void (*dawdle)(void))
{
    unsigned char *data = zeroed(bytes, 1);

    MPI_Barrier(WORLD);
    if (rank == RECEIVER)
        dawdle();
    for (int i = 0; i < messages; i++) {
        if (rank == SENDER) {
            fill(data, bytes, i);
            MPI_Send(data, bytes, MPI_BYTE, RECEIVER, DATA, WORLD);
        } else {
            MPI_Recv(data, bytes, MPI_BYTE, SENDER, DATA, WORLD, MPI_STATUS_IGNORE);
            EXPECT_FILLED(data, bytes, i);
        }
    }
    free(data);
}

CASE(a_flood_reaches_a_sleeping_receiver_in_order, .ranks = {2})
{
    flood(200000, 8, sleep_outside_mpi);
}

CASE(a_flood_reaches_a_polling_receiver_in_order, .ranks = {2}, .variants = {SMALL_BACKLOG})
{
    flood(200000, 8, poll_for_something_else);
}

CASE(a_flood_is_held_back_before_it_fills_memory, .ranks = {2}, .ferrule_only = true)
{
    enum { BYTES = 2 * KIB, FLOOD_KIB = 400 * KIB };
    const long before = peak_kib();

    flood(FLOOD_KIB / (BYTES / KIB), BYTES, poll_for_something_else);
    EXPECT_LE(peak_kib() - before, FLOOD_KIB / 3);
}

CASE(the_last_message_of_a_flood_can_be_matched_first, .ranks = {2}, .variants = {SMALL_BACKLOG " nocma"})
{
    enum { BYTES = 2 * KIB, MESSAGES = 50000, PATTERNS = 7 };
    static unsigned char data[PATTERNS][BYTES];
    static MPI_Request requests[MESSAGES];

    if (rank == SENDER) {
        for (int i = 0; i < PATTERNS; i++)
            fill(data[i], BYTES, i);
        for (int i = 0; i < MESSAGES; i++)
            MPI_Isend(data[i % PATTERNS], BYTES, MPI_BYTE, RECEIVER, DATA, WORLD, &requests[i]);
        MPI_Send(data[1], BYTES, MPI_BYTE, RECEIVER, DONE, WORLD);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    } else {
        expect_arrival(BYTES, 1, SENDER, DONE, WORLD);
        unsigned char (*in)[BYTES] = zeroed(MESSAGES, BYTES);
        for (int i = 0; i < MESSAGES; i++)
            MPI_Irecv(in[i], BYTES, MPI_BYTE, SENDER, DATA, WORLD, &requests[i]);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < MESSAGES; i++)
            EXPECT_FILLED(in[i], BYTES, i % PATTERNS);
    }
}

/* One side queues tags 1 to QUEUED in rising order. After a marker, the other matches them in falling order. */
enum { QUEUED = 20000, MARKER = 0 };
static int values[QUEUED + 1];
static MPI_Request requests[QUEUED];

static void finish_queue(int other)
{
    MPI_Send(NULL, 0, MPI_BYTE, other, MARKER, WORLD);
    MPI_Waitall(QUEUED, requests, MPI_STATUSES_IGNORE);
}

static void expect_each_value_under_its_tag(void)
{
    for (int tag = 1; tag <= QUEUED; tag++)
        EXPECT_EQ(values[tag], tag);
}

CASE(many_posted_receives_match_in_reverse, .ranks = {2})
{
    if (rank == RECEIVER) {
        for (int tag = 1; tag <= QUEUED; tag++)
            MPI_Irecv(&values[tag], 1, MPI_INT, SENDER, tag, WORLD, &requests[tag - 1]);
        finish_queue(SENDER);
        expect_each_value_under_its_tag();
    } else {
        expect_arrival(0, 0, RECEIVER, MARKER, WORLD);
        for (int tag = QUEUED; tag > 0; tag--)
            MPI_Send(&tag, 1, MPI_INT, RECEIVER, tag, WORLD);
    }
}

CASE(many_unexpected_messages_match_in_reverse, .ranks = {2})
{
    if (rank == SENDER) {
        for (int tag = 1; tag <= QUEUED; tag++) {
            values[tag] = tag;
            MPI_Isend(&values[tag], 1, MPI_INT, RECEIVER, tag, WORLD, &requests[tag - 1]);
        }
        finish_queue(RECEIVER);
    } else {
        expect_arrival(0, 0, SENDER, MARKER, WORLD);
        for (int tag = QUEUED; tag > 0; tag--)
            MPI_Recv(&values[tag], 1, MPI_INT, SENDER, tag, WORLD, MPI_STATUS_IGNORE);
        expect_each_value_under_its_tag();
    }
}
