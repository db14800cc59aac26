/* What happens while one side is outside MPI: a waiting rank rests, and a transfer needs only one of its ends. */
#include "message.h"

#include <time.h>
#include <unistd.h>

#define TCP "FERRULE_BTL=self,tcp"

static long cpu_milliseconds(void)
{
    struct timespec used;
    EXPECT_EQ(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used), 0);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* Rank 0 is late for each call, so the others wait in a receive, a synchronous send and a collective. */
CASE(a_waiting_rank_uses_almost_no_processor_time, .ranks = {2, 5}, .ferrule_only = true)
{
    enum { LATE_MS = 200 };
    const char *const calls[] = {"MPI_Recv", "MPI_Ssend", "MPI_Barrier"};

    MPI_Barrier(WORLD);
    for (int call = 0; call < LENGTH(calls); call++) {
        const long before = cpu_milliseconds();

        context("%s", calls[call]);
        if (rank == 0)
            nap(LATE_MS);
        for (int other = 1; call < 2 && other < size; other++) {
            const int from = call == 0 ? 0 : other, to = other - from;
            if (rank == from)
                MPI_Ssend(NULL, 0, MPI_BYTE, to, call, WORLD);
            if (rank == to)
                expect_arrival(0, 0, from, call, WORLD);
        }
        if (call == 2)
            MPI_Barrier(WORLD);
        EXPECT_LE(cpu_milliseconds() - before, LATE_MS / 5);
    }
}

/* The sender stays outside MPI until the receiver has the data, so a receive that needs it never ends. */
static void receive_from_absent_sender(enum layout layout, bool receiver_polls)
{
    for (int bytes = 1; bytes <= 16 * MIB; bytes *= 4) {
        struct message message = rank == SENDER ? message_filled(bytes, layout, bytes) : message_blank(bytes, layout);
        MPI_Request request;
        char flag[48];

        snprintf(flag, sizeof flag, "received-%d-%d-%d", layout, receiver_polls, bytes);
        MPI_Barrier(WORLD);
        if (rank == SENDER) {
            MPI_Isend(BUFFER(message), RECEIVER, 0, WORLD, &request);
            await_flag(flag);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Irecv(BUFFER(message), SENDER, 0, WORLD, &request);
            for (int done = !receiver_polls; !done;)
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            raise_flag(flag);
        }
        expect_message(&message, bytes, bytes);
        message_free(&message);
    }
}

CASE(a_receive_completes_while_its_sender_is_away, .ranks = {2}, .variants = {"nocma", TCP}, .ferrule_only = true)
{
    receive_from_absent_sender(CONTIGUOUS, false);
    receive_from_absent_sender(CONTIGUOUS, true);
}

CASE(a_strided_receive_completes_while_its_sender_is_away, .ranks = {2}, .variants = {"nocma"}, .ferrule_only = true)
{
    receive_from_absent_sender(LONG_BLOCKS, false);
    receive_from_absent_sender(SHORT_BLOCKS, true);
}

CASE(a_buffered_message_leaves_while_its_sender_is_away, .ranks = {2}, .variants = {"nocma"}, .ferrule_only = true)
{
    const int bytes = 4 * MIB;
    int room = bytes + MPI_BSEND_OVERHEAD;

    MPI_Barrier(WORLD);
    if (rank == SENDER) {
        struct message out = message_filled(bytes, SHORT_BLOCKS, 5);
        void *space = zeroed(room, 1);
        MPI_Buffer_attach(space, room);
        MPI_Bsend(BUFFER(out), RECEIVER, 0, WORLD);
        await_flag("received");
        MPI_Buffer_detach(&space, &room);
        message_free(&out);
    } else {
        expect_arrival(bytes, 5, SENDER, 0, WORLD);
        raise_flag("received");
    }
}

enum receive_form { NONBLOCKING, PERSISTENT, MATCHED, RECEIVE_FORMS };

static MPI_Request start_receive(enum receive_form form, struct message *message)
{
    MPI_Request request;
    MPI_Message matched;
    if (form == NONBLOCKING) {
        MPI_Irecv(BUFFER(*message), SENDER, 0, WORLD, &request);
    } else if (form == PERSISTENT) {
        MPI_Recv_init(BUFFER(*message), SENDER, 0, WORLD, &request);
        MPI_Start(&request);
    } else {
        MPI_Mprobe(SENDER, 0, WORLD, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(BUFFER(*message), &matched, &request);
    }
    return request;
}

CASE(a_long_send_completes_while_its_receiver_is_away, .ranks = {2}, .variants = {"nocma", TCP}, .ferrule_only = true)
{
    for (int turn = 0; turn < 2 * RECEIVE_FORMS; turn++) {
        const enum layout layout = turn % 2 ? CONTIGUOUS : LONG_BLOCKS;
        struct message message = rank == SENDER ? message_filled(4 * MIB, layout, turn) : message_blank(4 * MIB, layout);
        char flag[16];

        sprintf(flag, "sent-%d", turn);
        if (rank == SENDER) {
            MPI_Send(BUFFER(message), RECEIVER, 0, WORLD);
            raise_flag(flag);
        } else {
            MPI_Request request = start_receive(turn / 2, &message);
            await_flag(flag);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (request != MPI_REQUEST_NULL)
                MPI_Request_free(&request);
        }
        expect_message(&message, 4 * MIB, turn);
        message_free(&message);
    }
}

/* Posting a receive makes no progress, so only the progress thread can take the message before the receives run out. */
CASE(calls_that_only_start_something_do_not_hold_up_a_long_send, .ranks = {2}, .ferrule_only = true)
{
    enum { MOST = 40000 };
    static MPI_Request others[MOST];
    static char room[16 * KIB];
    struct message message = rank == SENDER ? message_filled(MIB, CONTIGUOUS, 3) : message_blank(MIB, CONTIGUOUS);
    MPI_Request request;
    int count = 0;

    if (rank == SENDER) {
        await_flag("posted");
        MPI_Send(BUFFER(message), RECEIVER, 0, WORLD);
        raise_flag("sent");
        return;
    }
    MPI_Irecv(BUFFER(message), SENDER, 0, WORLD, &request);
    raise_flag("posted");
    for (; count < MOST && access("sent", F_OK) != 0; usleep(200))
        MPI_Irecv(room, sizeof room, MPI_BYTE, SENDER, 1, WORLD, &others[count++]);
    EXPECT(count < MOST);
    for (int i = 0; i < count; i++)
        MPI_Cancel(&others[i]);
    MPI_Waitall(count, others, MPI_STATUSES_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_message(&message, MIB, 3);
}

CASE(sends_that_found_no_room_leave_while_their_sender_is_away, .ranks = {2}, .variants = {TCP}, .ferrule_only = true)
{
    enum { MESSAGES = 4000, BYTES = 2 * KIB };
    static MPI_Request requests[MESSAGES];
    static char data[MESSAGES][BYTES];

    if (rank == RECEIVER)
        await_flag("started");
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == SENDER) {
            fill(data[i], BYTES, i);
            MPI_Isend(data[i], BYTES, MPI_BYTE, RECEIVER, 0, WORLD, &requests[i]);
        } else {
            expect_arrival(BYTES, i, SENDER, 0, WORLD);
        }
    }
    raise_flag(rank == SENDER ? "started" : "received");
    if (rank == SENDER) {
        await_flag("received");
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    }
}

/* Senders come back after pauses around the time at which the library takes over, and so meet it at every stage. */
CASE(a_sender_may_return_at_any_moment, .ranks = {2, 5}, .variants = {"nocma"})
{
    enum { BYTES = 2 * MIB, ROUNDS = 60 };
    struct message out = message_blank(BYTES, SHORT_BLOCKS);

    for (int round = 0; round < ROUNDS; round++) {
        const int sender = round % size, receiver = (sender + 1) % size;
        MPI_Request request;

        if (rank == sender) {
            message_write(&out, round);
            MPI_Isend(BUFFER(out), receiver, 0, WORLD, &request);
            for (int done = 0, pause = 0; !done; pause++) {
                usleep(mix(round * ROUNDS + pause) % 6000);
                MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            }
        } else if (rank == receiver) {
            expect_arrival(BYTES, round, sender, 0, WORLD);
        }
    }
    message_free(&out);
}

CASE(a_rank_in_a_collective_still_moves_its_messages, .ranks = {2}, .variants = {"nocma"})
{
    struct message message = message_blank(4 * MIB, SHORT_BLOCKS);
    MPI_Request request = MPI_REQUEST_NULL;

    if (rank == RECEIVER) {
        MPI_Irecv(BUFFER(message), SENDER, 0, WORLD, &request);
    } else {
        message_write(&message, 3);
        MPI_Ssend(BUFFER(message), RECEIVER, 0, WORLD);
    }
    MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_message(&message, message.bytes, 3);
    message_free(&message);
}
