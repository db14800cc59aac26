/* The life of a request beyond one completion: restarting it, and freeing it early. */
#include "message.h"

CASE(startall_drives_a_ring_for_many_rounds, .ranks = {1, 2, 5})
{
    const int left = (rank + size - 1) % size, right = (rank + 1) % size;
    int out[2], in[2];
    MPI_Request requests[4];
    MPI_Status statuses[4];

    MPI_Recv_init(&in[0], 1, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Recv_init(&in[1], 1, MPI_INT, right, 1, WORLD, &requests[1]);
    MPI_Send_init(&out[0], 1, MPI_INT, right, 0, WORLD, &requests[2]);
    MPI_Ssend_init(&out[1], 1, MPI_INT, left, 1, WORLD, &requests[3]);
    for (int round = 0; round < 50; round++) {
        out[0] = 100 * round + rank;
        out[1] = -out[0];
        MPI_Startall(4, requests);
        MPI_Waitall(4, requests, statuses);
        EXPECT_EQ(in[0], 100 * round + left);
        EXPECT_EQ(in[1], -(100 * round + right));
        expect_envelope(&statuses[1], right, 1, sizeof(int));
    }
    EXPECT_OK(MPI_Startall(0, requests));
    for (int i = 0; i < 4; i++)
        MPI_Request_free(&requests[i]);
}

CASE(a_persistent_wildcard_receive_stays_wild, .ranks = {4})
{
    int cell = rank;
    MPI_Request request;
    MPI_Status status;

    MPI_Recv_init(&cell, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    for (int source = 1; source < size; source++) {
        if (rank == source)
            MPI_Send(&cell, 1, MPI_INT, 0, 10 * rank, WORLD);
        if (rank == 0) {
            MPI_Start(&request);
            MPI_Wait(&request, dirty(&status));
            expect_envelope(&status, source, 10 * source, sizeof cell);
            EXPECT_EQ(cell, source);
        }
        MPI_Barrier(WORLD);
    }
    MPI_Request_free(&request);
}

CASE(a_persistent_request_outlives_its_communicator_and_datatype, .ranks = {1, 2})
{
    struct message out = message_blank(5000, SHORT_BLOCKS), in = message_blank(5000, LONG_BLOCKS);
    MPI_Request requests[2];
    MPI_Comm comm, successor;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Recv_init(BUFFER(in), size - 1 - rank, 0, comm, &requests[0]);
    MPI_Send_init(BUFFER(out), size - 1 - rank, 0, comm, &requests[1]);
    MPI_Type_free(&in.type);
    MPI_Type_free(&out.type);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &successor);
    for (int round = 0; round < 3; round++) {
        message_write(&out, round);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        expect_message(&in, in.bytes, round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Comm_free(&successor);
}

CASE(a_freed_send_is_still_delivered, .ranks = {1, 2}, .variants = {"nocma"})
{
    for (int i = 0; i < 2 * LENGTH(PROTOCOL_SIZES); i++) {
        struct message out = message_filled(PROTOCOL_SIZES[i / 2], CONTIGUOUS, i);
        MPI_Request request;

        context("%d bytes", out.bytes);
        if (rank == SENDER) {
            (i % 2 ? MPI_Send_init : MPI_Isend)(BUFFER(out), RECEIVER, 0, WORLD, &request);
            if (i % 2)
                MPI_Start(&request);
            MPI_Request_free(&request);
            EXPECT_EQ(request, MPI_REQUEST_NULL);
        }
        if (rank == RECEIVER)
            expect_arrival(out.bytes, i, SENDER, 0, WORLD);
        MPI_Barrier(WORLD);
        message_free(&out);
    }
}

CASE(a_freed_receive_still_takes_its_message, .ranks = {1, 2})
{
    const int first = 1, second = 2;
    int in[2] = {0};
    MPI_Request request = MPI_REQUEST_NULL;

    if (rank == RECEIVER) {
        MPI_Irecv(&in[0], 1, MPI_INT, SENDER, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Irecv(&in[1], 1, MPI_INT, SENDER, 0, WORLD, &request);
    }
    if (rank == SENDER) {
        MPI_Ssend(&first, 1, MPI_INT, RECEIVER, 0, WORLD);
        MPI_Ssend(&second, 1, MPI_INT, RECEIVER, 0, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(in[0], rank == RECEIVER ? first : 0);
    EXPECT_EQ(in[1], rank == RECEIVER ? second : 0);
}

/* MPICH hangs. */
CASE(finalize_completes_a_freed_send, .ranks = {2}, .variants = {"nocma"}, .wrong_peers = PEER_MPICH)
{
    if (rank == SENDER) {
        struct message out = message_filled(MIB, SHORT_BLOCKS, 9);
        MPI_Request request;
        MPI_Isend(BUFFER(out), RECEIVER, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Type_free(&out.type);
        raise_flag("finalizing");
    } else {
        await_flag("finalizing");
        nap(30);
        expect_arrival(MIB, 9, SENDER, 0, WORLD);
    }
}

CASE(finalize_completes_a_transfer_that_both_sides_freed, .ranks = {2, 5}, .variants = {"nocma"}, .own_init = true,
     .ferrule_only = true)
{
    struct message message = message_blank(8 * MIB, CONTIGUOUS);
    MPI_Request request;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (rank == SENDER) {
        message_write(&message, 3);
        MPI_Isend(BUFFER(message), RECEIVER, 0, WORLD, &request);
        MPI_Request_free(&request);
        raise_flag("sent");
    } else if (rank == RECEIVER) {
        await_flag("sent");
        nap(30);
        MPI_Irecv(BUFFER(message), SENDER, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    EXPECT_OK(MPI_Finalize());
    if (rank == RECEIVER)
        expect_message(&message, 8 * MIB, 3);
}
