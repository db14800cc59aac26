/* What happens while one side is outside MPI: a waiting rank rests, and a receive does not need its sender. */
#include "message.h"

#include <sys/uio.h>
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

/* Whether the kernel lets the receiver read the sender's memory. */
static bool single_copy_is_allowed(void)
{
    struct { pid_t process; void *address; } sender = {getpid(), &rank};
    int cell, allowed;

    const char *transports = getenv("FERRULE_BTL");
    if (transports && !strstr(transports, "sm"))
        return false;
    MPI_Bcast(&sender, sizeof sender, MPI_BYTE, SENDER, WORLD);
    const struct iovec here = {&cell, sizeof cell}, there = {sender.address, sizeof cell};
    allowed = process_vm_readv(sender.process, &here, 1, &there, 1, 0) == sizeof cell;
    MPI_Bcast(&allowed, 1, MPI_INT, RECEIVER, WORLD);
    return allowed;
}

/* The sender stays outside MPI until the receiver has the data, so a receive that needs it never ends. Where
 * single-copy is refused, only eager messages are promised this. */
CASE(a_receive_completes_while_its_sender_is_away, .ranks = {2}, .variants = {"nocma"}, .ferrule_only = true,
     .seconds = 20)
{
    const int longest = single_copy_is_allowed() ? 16 * MIB : KIB;

    for (int bytes = 1; bytes <= longest; bytes *= 4) {
        char flag[32];

        snprintf(flag, sizeof flag, "received-%d", bytes);
        MPI_Barrier(WORLD);
        if (rank == SENDER) {
            struct message out = message_filled(bytes, CONTIGUOUS, bytes);
            MPI_Request request;
            MPI_Isend(BUFFER(out), RECEIVER, 0, WORLD, &request);
            await_flag(flag);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            message_free(&out);
        } else {
            expect_arrival(bytes, bytes, SENDER, 0, WORLD);
            raise_flag(flag);
        }
    }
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
}
