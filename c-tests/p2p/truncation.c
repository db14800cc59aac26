/* A message longer than its receive is an error that writes nothing past the buffer and harms no later message. */
#include "message.h"

enum receive { POSTED, BLOCKING, MATCHED, RECEIVES };

/* Returns the receive's error code. */
static int transfer(struct message *out, struct message *in, enum receive receive, MPI_Status *status)
{
    MPI_Request sending = MPI_REQUEST_NULL, receiving;
    MPI_Message matched;
    int code = MPI_SUCCESS;

    if (rank == RECEIVER && receive == POSTED)
        EXPECT_OK(MPI_Irecv(BUFFER(*in), SENDER, 6, WORLD, &receiving));
    MPI_Barrier(WORLD);
    if (rank == SENDER)
        EXPECT_OK(MPI_Isend(BUFFER(*out), RECEIVER, 6, WORLD, &sending));
    if (rank == RECEIVER && receive == POSTED) {
        code = MPI_Wait(&receiving, status);
        EXPECT_EQ(receiving, MPI_REQUEST_NULL);
    } else if (rank == RECEIVER && receive == BLOCKING) {
        code = MPI_Recv(BUFFER(*in), SENDER, 6, WORLD, status);
    } else if (rank == RECEIVER) {
        MPI_Mprobe(SENDER, 6, WORLD, &matched, MPI_STATUS_IGNORE);
        code = MPI_Mrecv(BUFFER(*in), &matched, status);
    }
    EXPECT_OK(MPI_Wait(&sending, MPI_STATUS_IGNORE));
    return code;
}

static void truncate_then_fit(int bytes, int room, enum layout layout, enum receive receive)
{
    struct message out = message_filled(bytes, CONTIGUOUS, room);
    struct message tight = message_blank(room, layout), roomy = message_blank(bytes, layout);
    MPI_Status status;

    context("%d bytes into %d, receive %d", bytes, room, receive);
    const int code = transfer(&out, &tight, receive, dirty(&status));
    if (rank == RECEIVER) {
        EXPECT_CLASS(code, MPI_ERR_TRUNCATE);
        EXPECT_EQ(status.MPI_SOURCE, SENDER);
        EXPECT_EQ(status.MPI_TAG, 6);
        free(message_payload(&tight));
        /* The standard leaves the buffer's contents open; we deliver what fits. */
        if (on_ferrule)
            expect_message(&tight, room, room);
    }
    message_write(&out, bytes);
    EXPECT_OK(transfer(&out, &roomy, receive, MPI_STATUS_IGNORE));
    if (rank == RECEIVER)
        expect_message(&roomy, bytes, bytes);
    message_free(&out);
    message_free(&tight);
    message_free(&roomy);
}

static void truncate_every_protocol(enum layout layout)
{
    errors_return();
    for (int i = 1; i < LENGTH(PROTOCOL_SIZES); i++) {
        const int bytes = PROTOCOL_SIZES[i], rooms[] = {0, bytes / 2, bytes - 1};
        for (int r = 0; r < LENGTH(rooms); r++)
            for (enum receive receive = 0; receive < RECEIVES; receive++)
                truncate_then_fit(bytes, rooms[r], layout, receive);
    }
}

/* Open MPI writes past the buffer. */
CASE(a_short_contiguous_buffer_is_an_error, .ranks = {1, 2}, .variants = {"nocma", PAST_CACHE},
     .wrong_peers = PEER_OPEN_MPI)
{
    truncate_every_protocol(CONTIGUOUS);
}

/* Open MPI misses the error in a message to self. */
CASE(a_short_strided_buffer_is_an_error, .ranks = {1, 2}, .variants = {"nocma"}, .wrong_peers = PEER_OPEN_MPI)
{
    truncate_every_protocol(SHORT_BLOCKS);
}

static int receive_300_bytes_into_200(void)
{
    char data[300] = {0};
    if (rank == SENDER)
        return MPI_Ssend(data, 300, MPI_BYTE, RECEIVER, 0, WORLD);
    return MPI_Recv(data, 200, MPI_BYTE, SENDER, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(the_error_gives_both_lengths_and_spares_the_sender, .ranks = {2})
{
    errors_return();
    const int code = receive_300_bytes_into_200();
    if (rank == SENDER) {
        EXPECT_OK(code);
    } else {
        EXPECT_ERROR(code, MPI_ERR_TRUNCATE, "MPI_Recv: ", "300");
        EXPECT_ERROR(code, MPI_ERR_TRUNCATE, "MPI_Recv: ", "200");
    }
}

CASE(truncation_is_fatal_by_default, .ranks = {2}, .dies_saying = "ferrule: rank 1: MPI_Recv: ")
{
    receive_300_bytes_into_200();
    MPI_Barrier(WORLD);
}

CASE(the_error_goes_to_the_handler_of_a_freed_communicator, .ranks = {1})
{
    int sent[2] = {7, 8}, received = 0;
    MPI_Comm comm;
    MPI_Request request;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Irecv(&received, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Send(sent, 2, MPI_INT, 0, 0, comm);
    MPI_Comm_free(&comm);
    for (int round = 0; round < 300; round++) {
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_free(&comm);
    }
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "MPI_Wait: ", "8");
}
