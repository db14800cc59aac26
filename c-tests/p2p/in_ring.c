/* Calls that meet their message in the transport, before any round of progress has taken it in. The receiver waits for
 * a flag outside MPI, so the message is there and untouched. */
#include "message.h"

static const int SIZES[] = {0, 1, 35, 36, 37, 40, 41, 3000, 16379, 16380, 16381, 16385, 32764, 32765, 32769};

/* Opens both directions, and leaves them empty. */
static void make_contact(void)
{
    for (int round = 0; round < 3; round++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 1 - rank, 9, NULL, 0, MPI_BYTE, 1 - rank, 9, WORLD, MPI_STATUS_IGNORE);
}

/* The sender goes on at once, and the receiver when the sender has been here. */
static void hand_over(const char *step, int number)
{
    char name[32];
    snprintf(name, sizeof name, "%s-%d", step, number);
    (rank == SENDER ? raise_flag : await_flag)(name);
}

CASE(a_synchronous_message_arrives_in_any_layout_and_ends_its_send, .ranks = {2})
{
    make_contact();
    for (int i = 0; i < 4 * LENGTH(SIZES); i++) {
        const int bytes = SIZES[i / 4];
        struct message message = message_blank(bytes, (rank == SENDER ? i : i / 2) % 2 ? SHORT_BLOCKS : CONTIGUOUS);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;

        context("round %d, %d bytes", i, bytes);
        if (rank == SENDER) {
            message_write(&message, i);
            MPI_Issend(BUFFER(message), RECEIVER, i, WORLD, &request);
        }
        hand_over("sent", i);
        if (rank == RECEIVER) {
            MPI_Probe(SENDER, MPI_ANY_TAG, WORLD, dirty(&status));
            expect_envelope(&status, SENDER, i, bytes);
            MPI_Recv(BUFFER(message), SENDER, i, WORLD, dirty(&status));
            expect_envelope(&status, SENDER, i, bytes);
            expect_message(&message, bytes, i);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_free(&message);
    }
}

/* A ring needs nothing more from a rank that has written to it, whereas a device may hold a frame until the next call. */
CASE(a_synchronous_send_ends_while_its_receiver_stays_away, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm")
{
    for (int round = 0; round < 4; round++) {
        int cell = rank == SENDER ? round : -1;
        char name[32];

        snprintf(name, sizeof name, "ended-%d", round);
        if (rank == SENDER) {
            MPI_Ssend(&cell, 1, MPI_INT, RECEIVER, 1, WORLD);
            raise_flag(name);
        } else {
            MPI_Recv(&cell, 1, MPI_INT, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(cell, round);
            await_flag(name);
        }
        make_contact();
    }
}

CASE(a_truncated_synchronous_message_fills_only_its_buffer, .ranks = {2}, .ferrule_only = true)
{
    errors_return();
    make_contact();
    for (int round = 0; round < 2; round++) {
        struct message message = rank == SENDER ? message_filled(300, CONTIGUOUS, 4) : message_blank(100, CONTIGUOUS);
        MPI_Request request = MPI_REQUEST_NULL;

        if (rank == SENDER)
            MPI_Issend(BUFFER(message), RECEIVER, 1, WORLD, &request);
        if (round == 0)
            hand_over("sent", round);
        else
            MPI_Barrier(WORLD);
        if (rank == RECEIVER) {
            EXPECT_CLASS(MPI_Recv(BUFFER(message), SENDER, 1, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
            expect_message(&message, 100, 4);
        }
        EXPECT_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        message_free(&message);
    }
}

CASE(a_probe_sees_the_message_that_the_next_receive_takes, .ranks = {2})
{
    int cells[3] = {10, 11, 12}, got = 0;
    MPI_Request earlier;
    MPI_Status status;

    make_contact();
    if (rank == RECEIVER)
        MPI_Irecv(&got, 1, MPI_INT, SENDER, MPI_ANY_TAG, WORLD, &earlier);
    for (int tag = 0; rank == SENDER && tag < 3; tag++)
        MPI_Send(cells, tag + 1, MPI_INT, RECEIVER, tag, WORLD);
    hand_over("sent", 0);
    if (rank == RECEIVER) {
        MPI_Probe(SENDER, MPI_ANY_TAG, WORLD, &status);
        expect_envelope(&status, SENDER, 1, 2 * sizeof(int));
        MPI_Wait(&earlier, MPI_STATUS_IGNORE);
        EXPECT_EQ(got, 10);
        MPI_Probe(SENDER, 2, WORLD, &status);
        expect_envelope(&status, SENDER, 2, 3 * sizeof(int));
        for (int tag = 1; tag < 3; tag++) {
            MPI_Probe(SENDER, MPI_ANY_TAG, WORLD, &status);
            EXPECT_EQ(status.MPI_TAG, tag);
            memset(cells, 0, sizeof cells);
            MPI_Recv(cells, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            expect_envelope(&status, SENDER, tag, (tag + 1) * sizeof(int));
            EXPECT_EQ(cells[tag], 10 + tag);
        }
        EXPECT(!is_waiting(SENDER, MPI_ANY_TAG, WORLD));
    }
}
