/* A bad argument gives its own error class and a message that names it, and leaves the library usable. The standard
 * does not demand that a stale or made-up handle is noticed, so those cases are ours alone. */
#include "message.h"

static int cells[2];
static MPI_Request request;

static int isend(int count, MPI_Datatype type, MPI_Comm comm)
{
    return MPI_Isend(cells, count, type, 0, 0, comm, &request);
}

static void expect_no_harm(void)
{
    expect_usable(WORLD);
    EXPECT(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
}

CASE(a_rank_outside_the_communicator, .ranks = {4})
{
    int flag;
    MPI_Message message;

    errors_return();
    EXPECT_ERROR(MPI_Send(cells, 1, MPI_INT, 4, 0, WORLD), MPI_ERR_RANK,
                 "MPI_Send: dest is 4, but MPI_COMM_WORLD has ranks 0 to 3");
    EXPECT_ERROR(MPI_Isend(cells, 1, MPI_INT, -77, 0, WORLD, &request), MPI_ERR_RANK, "MPI_Isend: dest is -77");
    EXPECT_ERROR(MPI_Ssend(cells, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "MPI_Ssend: dest is ");
    EXPECT_ERROR(MPI_Send_init(cells, 1, MPI_INT, 1, 0, MPI_COMM_SELF, &request), MPI_ERR_RANK,
                 "MPI_Send_init: dest is 1", "MPI_COMM_SELF");
    EXPECT_ERROR(MPI_Recv(cells, 1, MPI_INT, 4, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK, "MPI_Recv: source is 4");
    EXPECT_ERROR(MPI_Irecv(cells, 1, MPI_INT, -77, 0, WORLD, &request), MPI_ERR_RANK, "MPI_Irecv: source is -77");
    EXPECT_ERROR(MPI_Iprobe(5, 0, WORLD, &flag, MPI_STATUS_IGNORE), MPI_ERR_RANK, "MPI_Iprobe: source is 5");
    EXPECT_ERROR(MPI_Mprobe(6, 0, WORLD, &message, MPI_STATUS_IGNORE), MPI_ERR_RANK, "MPI_Mprobe: source is 6");
    expect_no_harm();
}

CASE(a_negative_tag, .ranks = {1})
{
    errors_return();
    EXPECT_ERROR(MPI_Isend(cells, 1, MPI_INT, 0, -77, WORLD, &request), MPI_ERR_TAG, "MPI_Isend: tag is -77");
    EXPECT_ERROR(MPI_Send(cells, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "MPI_Send: tag is ");
    EXPECT_ERROR(MPI_Irecv(cells, 1, MPI_INT, 0, -77, WORLD, &request), MPI_ERR_TAG, "MPI_Irecv: tag is -77");
    EXPECT_ERROR(MPI_Probe(0, -77, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, "MPI_Probe: tag is -77");
    expect_no_harm();
}

CASE(a_negative_count, .ranks = {1})
{
    errors_return();
    EXPECT_ERROR(isend(-1, MPI_INT, WORLD), MPI_ERR_COUNT, "MPI_Isend: count is -1");
    EXPECT_ERROR(MPI_Recv(cells, -2, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_COUNT, "MPI_Recv: count is -2");
    expect_no_harm();
}

#if MPI_VERSION >= 4
CASE(a_large_count_that_is_negative_or_overflows, .ranks = {1}, .ferrule_only = true)
{
    errors_return();
    EXPECT_ERROR(MPI_Send_c(cells, -((MPI_Count)1 << 32), MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT,
                 "MPI_Send_c: count is -4294967296");
    EXPECT_ERROR(MPI_Send_c(cells, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "MPI_Send_c: ",
                 "4611686018427387904");
    expect_no_harm();
}
#endif

CASE(one_bad_half_of_an_exchange_starts_neither, .ranks = {1})
{
    errors_return();
    EXPECT_ERROR(MPI_Sendrecv(cells, 1, MPI_INT, 0, 0, cells + 1, -3, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_COUNT, "MPI_Sendrecv: recvcount is -3");
    EXPECT_ERROR(MPI_Sendrecv(cells, 1, MPI_INT, 0, -9, cells + 1, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_TAG, "MPI_Sendrecv: sendtag is -9");
    EXPECT_ERROR(MPI_Sendrecv_replace(cells, 1, MPI_INT, 0, 0, 1, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK,
                 "MPI_Sendrecv_replace: source is 1");
    expect_no_harm();
    MPI_Isend(NULL, 0, MPI_BYTE, 0, 0, WORLD, &request);
    expect_arrival(0, 0, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(a_null_buffer, .ranks = {1})
{
    errors_return();
    EXPECT_ERROR(MPI_Isend(NULL, 1, MPI_INT, 0, 0, WORLD, &request), MPI_ERR_BUFFER, "MPI_Isend: buf");
    EXPECT_ERROR(MPI_Irecv(NULL, 1, MPI_INT, 0, 0, WORLD, &request), MPI_ERR_BUFFER, "MPI_Irecv: buf");
    expect_no_harm();
}

CASE(a_null_pointer_for_a_result, .ranks = {1}, .ferrule_only = true)
{
    errors_return();
    request = MPI_REQUEST_NULL;
    EXPECT_ERROR(MPI_Isend(cells, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "MPI_Isend: request");
    EXPECT_ERROR(MPI_Test(&request, NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG, "MPI_Test: flag");
    EXPECT_ERROR(MPI_Iprobe(0, 0, WORLD, NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG, "MPI_Iprobe: flag");
    expect_no_harm();
}

CASE(a_null_communicator, .ranks = {1})
{
    errors_return();
    EXPECT_ERROR(isend(1, MPI_INT, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_Isend: comm", "MPI_COMM_NULL");
    expect_no_harm();
}

CASE(a_null_or_uncommitted_datatype, .ranks = {1})
{
    MPI_Datatype pair;

    errors_return();
    EXPECT_ERROR(isend(1, MPI_DATATYPE_NULL, WORLD), MPI_ERR_TYPE, "MPI_Isend: datatype", "MPI_DATATYPE_NULL");
    MPI_Type_contiguous(2, MPI_INT, &pair);
    EXPECT_ERROR(isend(1, pair, WORLD), MPI_ERR_TYPE, "MPI_Isend: datatype", "commit");
    expect_no_harm();
    MPI_Type_free(&pair);
}

CASE(an_empty_message_needs_no_datatype, .ranks = {1}, .ferrule_only = true)
{
    MPI_Status status;

    EXPECT_OK(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, 0, 4, WORLD));
    EXPECT_OK(MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, 0, MPI_ANY_TAG, WORLD, dirty(&status)));
    EXPECT(status.MPI_TAG == 4 && count_of(&status, MPI_BYTE) == 0);
}

CASE(a_zeroed_or_garbage_handle, .ranks = {1}, .ferrule_only = true)
{
    errors_return();
    for (int byte = 0; byte <= 0x5a; byte += 0x5a) {
        MPI_Comm comm;
        MPI_Datatype type;

        context("bytes of 0x%02x", byte);
        memset(&comm, byte, sizeof comm);
        memset(&type, byte, sizeof type);
        EXPECT_ERROR(isend(1, MPI_INT, comm), MPI_ERR_COMM, "MPI_Isend: comm");
        EXPECT_ERROR(isend(1, type, WORLD), MPI_ERR_TYPE, "MPI_Isend: datatype");
        memset(&request, byte, sizeof request);
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "MPI_Wait: request");
    }
    expect_no_harm();
}

CASE(a_freed_communicator_even_if_its_place_is_reused, .ranks = {1}, .ferrule_only = true)
{
    MPI_Comm comm;

    errors_return();
    MPI_Comm_dup(WORLD, &comm);
    const MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    EXPECT_ERROR(isend(1, MPI_INT, stale), MPI_ERR_COMM, "MPI_Isend: comm");
    MPI_Comm_dup(WORLD, &comm);
    EXPECT_ERROR(isend(1, MPI_INT, stale), MPI_ERR_COMM, "MPI_Isend: comm");
    expect_usable(comm);
    MPI_Comm_free(&comm);
}

CASE(a_freed_datatype, .ranks = {1}, .ferrule_only = true)
{
    MPI_Datatype pair;

    errors_return();
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    const MPI_Datatype stale = pair;
    MPI_Type_free(&pair);
    EXPECT_ERROR(isend(1, stale, WORLD), MPI_ERR_TYPE, "MPI_Isend: datatype");
    expect_no_harm();
}

CASE(a_completed_request, .ranks = {1}, .ferrule_only = true)
{
    errors_return();
    MPI_Irecv(cells, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Request stale = request;
    MPI_Send(cells + 1, 1, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "MPI_Wait: request");
    expect_no_harm();
}

CASE(a_request_in_the_wrong_state, .ranks = {1})
{
    MPI_Request null = MPI_REQUEST_NULL, requests[2];

    errors_return();
    EXPECT_ERROR(MPI_Start(&null), MPI_ERR_REQUEST, "MPI_Start: request");
    EXPECT_ERROR(MPI_Cancel(&null), MPI_ERR_REQUEST, "MPI_Cancel: request");
    EXPECT_ERROR(MPI_Request_free(&null), MPI_ERR_REQUEST, "MPI_Request_free: request");
    MPI_Irecv(&cells[0], 1, MPI_INT, 0, 0, WORLD, &requests[0]);
    EXPECT_ERROR(MPI_Start(&requests[0]), MPI_ERR_REQUEST, "MPI_Start: ", "persistent");
    MPI_Recv_init(&cells[1], 1, MPI_INT, 0, 0, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    EXPECT_ERROR(MPI_Start(&requests[1]), MPI_ERR_REQUEST, "MPI_Start: ", "active");
    for (int value = 1; value <= 2; value++)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    EXPECT_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    EXPECT_EQ(10 * cells[0] + cells[1], 12);
    MPI_Request_free(&requests[1]);
}

CASE(an_error_is_fatal_by_default, .ranks = {2}, .dies_saying = "ferrule: rank 1: MPI_Isend: count is -1")
{
    if (rank == 1)
        isend(-1, MPI_INT, WORLD);
    MPI_Barrier(WORLD);
}
