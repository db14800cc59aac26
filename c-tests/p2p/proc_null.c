/* Communication with MPI_PROC_NULL completes at once and moves nothing. */
#include "check.h"

static void expect_null_source(const MPI_Status *status)
{
    EXPECT_EQ(status->MPI_SOURCE, MPI_PROC_NULL);
    EXPECT_EQ(status->MPI_TAG, MPI_ANY_TAG);
    EXPECT_EQ(count_of(status, MPI_INT), 0);
}

CASE(blocking_calls_report_the_null_source, .ranks = {1})
{
    int cell = 77, other = 5, found = 0;
    MPI_Status status;

    MPI_Recv(&cell, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, dirty(&status));
    expect_null_source(&status);
    MPI_Probe(MPI_PROC_NULL, 5, WORLD, dirty(&status));
    expect_null_source(&status);
    MPI_Iprobe(MPI_PROC_NULL, 5, WORLD, &found, dirty(&status));
    EXPECT(found);
    expect_null_source(&status);
    MPI_Sendrecv(&other, 1, MPI_INT, MPI_PROC_NULL, 5, &cell, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, dirty(&status));
    expect_null_source(&status);
    MPI_Sendrecv_replace(&cell, 1, MPI_INT, MPI_PROC_NULL, 5, MPI_PROC_NULL, 5, WORLD, dirty(&status));
    expect_null_source(&status);
    EXPECT_EQ(cell, 77);
}

/* MPICH reports MPI_ANY_SOURCE for one of these. */
CASE(requests_report_the_null_source, .ranks = {1}, .wrong_peers = PEER_MPICH)
{
    int cell = 77;
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;

    MPI_Irecv(&cell, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, &request);
    MPI_Waitall(1, &request, dirty(&status));
    expect_null_source(&status);

    MPI_Mprobe(MPI_PROC_NULL, 5, WORLD, &message, dirty(&status));
    expect_null_source(&status);
    EXPECT_EQ(message, MPI_MESSAGE_NO_PROC);
    MPI_Imrecv(&cell, 1, MPI_INT, &message, &request);
    EXPECT_EQ(message, MPI_MESSAGE_NULL);
    MPI_Wait(&request, dirty(&status));
    expect_null_source(&status);

    MPI_Recv_init(&cell, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, dirty(&status));
        expect_null_source(&status);
    }
    MPI_Request_free(&request);
    EXPECT_EQ(cell, 77);
}

CASE(matched_probe_gives_the_no_proc_message, .ranks = {1})
{
    int cell = 77, found = 0;
    MPI_Message message;
    MPI_Status status;

    MPI_Improbe(MPI_PROC_NULL, 5, WORLD, &found, &message, dirty(&status));
    EXPECT(found);
    EXPECT_EQ(message, MPI_MESSAGE_NO_PROC);
    expect_null_source(&status);
    MPI_Mrecv(&cell, 1, MPI_INT, &message, dirty(&status));
    EXPECT_EQ(message, MPI_MESSAGE_NULL);
    expect_null_source(&status);
    EXPECT_EQ(cell, 77);
}
