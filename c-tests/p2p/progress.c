/* What happens while one side is outside MPI: a waiting rank rests, and a receive does not need its sender. */
#include "message.h"

#include <time.h>
#include <unistd.h>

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

/* Only a rank of the same host can call on an absent sender. */
static bool ranks_share_memory(void)
{
    const char *transports = getenv("FERRULE_BTL");
    return !transports || strstr(transports, "sm");
}

/* The sender stays outside MPI until the receiver has the data, so a receive that needs it never ends. */
static void receive_from_absent_sender(enum layout layout, bool receiver_polls)
{
    const int longest = ranks_share_memory() ? 16 * MIB : KIB;

    for (int bytes = 1; bytes <= longest; bytes *= 4) {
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

CASE(a_receive_completes_while_its_sender_is_away, .ranks = {2}, .variants = {"nocma"}, .ferrule_only = true)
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
    const int bytes = ranks_share_memory() ? 4 * MIB : KIB;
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
