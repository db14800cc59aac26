/* Looking at a message before receiving it, with and without claiming it. */
#include "message.h"

CASE(probe_describes_a_message_and_leaves_it, .ranks = {1, 2})
{
    for (int tag = 0; tag < LENGTH(PROTOCOL_SIZES); tag++) {
        struct message out = message_filled(PROTOCOL_SIZES[tag], SHORT_BLOCKS, tag);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;

        context("%d bytes", out.bytes);
        if (rank == SENDER)
            MPI_Isend(BUFFER(out), RECEIVER, tag, WORLD, &request);
        if (rank == RECEIVER) {
            for (int found = 0; !found;)
                MPI_Iprobe(SENDER, tag, WORLD, &found, dirty(&status));
            expect_envelope(&status, SENDER, tag, out.bytes);
            /* Later messages may have come too: the wildcards must find the oldest. */
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, dirty(&status));
            expect_envelope(&status, SENDER, tag, out.bytes);
            EXPECT(!was_cancelled(&status));
            expect_arrival(out.bytes, tag, SENDER, tag, WORLD);
            EXPECT(!is_waiting(SENDER, tag, WORLD));
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_free(&out);
    }
}

CASE(probes_pass_over_what_does_not_match, .ranks = {2})
{
    int found = 1;
    MPI_Request request;
    MPI_Message message;

    MPI_Isend(NULL, 0, MPI_BYTE, 1 - rank, 1, WORLD, &request);
    MPI_Probe(1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    EXPECT(!is_waiting(1 - rank, 2, WORLD));
    EXPECT(!is_waiting(rank, 1, WORLD));
    EXPECT(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF));
    MPI_Improbe(1 - rank, 2, WORLD, &found, &message, MPI_STATUS_IGNORE);
    EXPECT(!found);
    expect_arrival(0, 0, 1 - rank, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(a_posted_receive_hides_its_message_from_probes, .ranks = {1, 2})
{
    const int other = size - 1 - rank, out[] = {1, 2};
    int in[2] = {0};
    MPI_Request requests[3];
    MPI_Status status;

    MPI_Irecv(in, 2, MPI_INT, other, 0, WORLD, &requests[0]);
    MPI_Isend(out, 2, MPI_INT, other, 0, WORLD, &requests[1]);
    MPI_Isend(NULL, 0, MPI_INT, other, 0, WORLD, &requests[2]);
    MPI_Probe(other, 0, WORLD, dirty(&status));
    expect_envelope(&status, other, 0, 0);
    expect_arrival(0, 0, other, 0, WORLD);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQ(in[1], 2);
}

typedef void matched_receive(struct message *, MPI_Message *, MPI_Status *);

/* Claims the first of two messages, receives the second as usual, and only then the first. */
static void claim_then_receive(matched_receive receive, int bytes, bool polls)
{
    struct message first = message_filled(bytes, CONTIGUOUS, 1), second = message_filled(bytes / 2, CONTIGUOUS, 2);
    struct message in = message_blank(bytes + 9, polls ? SHORT_BLOCKS : CONTIGUOUS);
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Message claimed;
    MPI_Status status;

    context("%d bytes, %s", bytes, polls ? "MPI_Improbe" : "MPI_Mprobe");
    if (rank == SENDER) {
        (polls ? MPI_Issend : MPI_Isend)(BUFFER(first), RECEIVER, 8, WORLD, &requests[0]);
        MPI_Isend(BUFFER(second), RECEIVER, 8, WORLD, &requests[1]);
    }
    if (rank == RECEIVER) {
        if (!polls)
            MPI_Mprobe(MPI_ANY_SOURCE, 8, WORLD, &claimed, dirty(&status));
        for (int found = !polls; !found;)
            MPI_Improbe(SENDER, MPI_ANY_TAG, WORLD, &found, &claimed, dirty(&status));
        expect_envelope(&status, SENDER, 8, bytes);
        EXPECT_NE(claimed, MPI_MESSAGE_NULL);
        expect_arrival(second.bytes, 2, SENDER, 8, WORLD);
        receive(&in, &claimed, dirty(&status));
        EXPECT_EQ(claimed, MPI_MESSAGE_NULL);
        expect_envelope(&status, SENDER, 8, bytes);
        expect_message(&in, bytes, 1);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    message_free(&first);
    message_free(&second);
    message_free(&in);
}

#define DEFINE_RECEIVES(blocking, nonblocking, c)                                          \
    static void blocking(struct message *in, MPI_Message *claimed, MPI_Status *status)     \
    {                                                                                      \
        MPI_Mrecv##c(BUFFER(*in), claimed, status);                                        \
    }                                                                                      \
    static void nonblocking(struct message *in, MPI_Message *claimed, MPI_Status *status)  \
    {                                                                                      \
        MPI_Request request;                                                               \
        MPI_Imrecv##c(BUFFER(*in), claimed, &request);                                     \
        MPI_Wait(&request, status);                                                        \
    }

static void claim_every_protocol(matched_receive blocking, matched_receive nonblocking)
{
    for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++)
        for (int way = 0; way < 4; way++)
            claim_then_receive(way & 1 ? nonblocking : blocking, PROTOCOL_SIZES[i], way & 2);
}

DEFINE_RECEIVES(mrecv, imrecv, )

CASE(a_matched_probe_keeps_its_message_from_other_receives, .ranks = {1, 2}, .variants = {"nocma"})
{
    claim_every_protocol(mrecv, imrecv);
}

#if MPI_VERSION >= 4
DEFINE_RECEIVES(mrecv_large, imrecv_large, _c)

CASE(large_count_receives_take_a_claimed_message, .ranks = {2})
{
    claim_every_protocol(mrecv_large, imrecv_large);
}
#endif

CASE(claimed_messages_may_be_received_in_any_order, .ranks = {4})
{
    int in = -1;
    MPI_Message claimed[4];
    MPI_Status probed[4], status;
    MPI_Request request;

    MPI_Isend(&rank, 1, MPI_INT, 0, 20 + rank, WORLD, &request);
    for (int i = 0; rank == 0 && i < size; i++)
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &claimed[i], &probed[i]);
    for (int i = size - 1; rank == 0 && i >= 0; i--) {
        MPI_Mrecv(&in, 1, MPI_INT, &claimed[i], dirty(&status));
        EXPECT_EQ(in, probed[i].MPI_SOURCE);
        expect_envelope(&status, in, 20 + in, sizeof in);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
