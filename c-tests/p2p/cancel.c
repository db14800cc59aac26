/* A cancelled operation either happens wholly or does not happen at all, and its status says which. */
#include "message.h"

static bool cancel(MPI_Request *request)
{
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, dirty(&status));
    return was_cancelled(&status);
}

CASE(a_cancelled_receive_leaves_the_message_to_the_next, .ranks = {1, 2})
{
    const int other = size - 1 - rank;

    for (int kind = 0; kind < 4; kind++) {
        int cells[] = {-1, -1, -1};
        MPI_Request requests[3];

        context("wildcards %d", kind);
        for (int i = 0; i < 3; i++)
            MPI_Irecv(&cells[i], 1, MPI_INT, kind & 1 ? MPI_ANY_SOURCE : other, kind & 2 ? MPI_ANY_TAG : 4, WORLD,
                      &requests[i]);
        EXPECT(cancel(&requests[1]));
        EXPECT_EQ(requests[1], MPI_REQUEST_NULL);
        MPI_Barrier(WORLD);
        for (int value = 10; value <= 11; value++)
            MPI_Send(&value, 1, MPI_INT, other, 4, WORLD);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQ(cells[0], 10);
        EXPECT_EQ(cells[1], -1);
        EXPECT_EQ(cells[2], 11);
    }
}

CASE(a_matched_transfer_can_no_longer_be_cancelled, .ranks = {1, 2}, .variants = {"nocma"})
{
    const int other = size - 1 - rank;

    for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++) {
        struct message out = message_filled(PROTOCOL_SIZES[i], CONTIGUOUS, i);
        struct message in = message_blank(out.bytes, CONTIGUOUS);
        MPI_Request receiving, sending;

        context("%d bytes", out.bytes);
        MPI_Irecv(BUFFER(in), other, 0, WORLD, &receiving);
        MPI_Isend(BUFFER(out), other, 0, WORLD, &sending);
        /* Messages match in order, so this exchange shows that the first has matched. */
        MPI_Sendrecv(NULL, 0, MPI_BYTE, other, 0, NULL, 0, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(!cancel(&receiving));
        expect_message(&in, in.bytes, i);
        MPI_Barrier(WORLD);
        EXPECT(!cancel(&sending));
        message_free(&out);
        message_free(&in);
    }
}

CASE(a_cancelled_persistent_receive_can_start_again, .ranks = {1, 2})
{
    int cell = -1;
    MPI_Request request;
    MPI_Status status;

    MPI_Recv_init(&cell, 1, MPI_INT, size - 1 - rank, 0, WORLD, &request);
    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        EXPECT(cancel(&request));
        MPI_Barrier(WORLD);
        MPI_Start(&request);
        MPI_Send(&round, 1, MPI_INT, size - 1 - rank, 0, WORLD);
        MPI_Wait(&request, dirty(&status));
        EXPECT(!was_cancelled(&status));
        EXPECT_EQ(cell, round);
        MPI_Barrier(WORLD);
    }
    MPI_Request_free(&request);
}

/* Cancels a send between two others with the same tag, after the receiver has seen all three. */
static void cancel_middle_send(__typeof__(MPI_Isend) *send, int bytes, bool must_succeed)
{
    struct message out[] = {message_filled(8, CONTIGUOUS, 0), message_filled(bytes, CONTIGUOUS, 1),
                            message_filled(8, CONTIGUOUS, 2)};
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int cancelled = -1;

    context("%d bytes", bytes);
    for (int i = 0; rank == SENDER && i < 3; i++)
        send(BUFFER(out[i]), RECEIVER, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    if (rank == SENDER)
        cancelled = cancel(&requests[1]);
    MPI_Bcast(&cancelled, 1, MPI_INT, SENDER, WORLD);
    EXPECT(cancelled || !must_succeed);
    for (int i = 0; rank == RECEIVER && i < 3; i++)
        if (i != 1 || !cancelled)
            expect_arrival(out[i].bytes, i, SENDER, 0, WORLD);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    EXPECT(!is_waiting(SENDER, 0, WORLD));
    MPI_Barrier(WORLD);
    for (int i = 0; i < 3; i++)
        message_free(&out[i]);
}

/* Both peers ignore the cancellation of a send, and then wait for ever. */
CASE(an_unmatched_synchronous_send_is_cancelled, .ranks = {1, 2}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++)
        cancel_middle_send(MPI_Issend, PROTOCOL_SIZES[i], true);
}

CASE(a_standard_send_is_cancelled_or_delivered, .ranks = {1, 2}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++)
        cancel_middle_send(MPI_Isend, PROTOCOL_SIZES[i], false);
}

CASE(a_send_to_the_own_rank_is_cancelled_at_once, .ranks = {1}, .ferrule_only = true)
{
    for (int probed = 0; probed < 2; probed++) {
        MPI_Request request;
        MPI_Status status;
        int done = 0;

        MPI_Issend(NULL, 0, MPI_BYTE, 0, 5, WORLD, &request);
        if (probed)
            MPI_Probe(0, 5, WORLD, MPI_STATUS_IGNORE);
        MPI_Cancel(&request);
        MPI_Test(&request, &done, &status);
        EXPECT(done && was_cancelled(&status));
        EXPECT(!is_waiting(0, 5, WORLD));
    }
}
