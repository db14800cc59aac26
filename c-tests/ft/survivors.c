/* What the survivors of a dead rank see. */
#include "ulfm.h"

#include <unistd.h>

#define TRANSPORTS .variants = {TCP}

CASE(what_was_sent_before_a_death_arrives_and_no_more, .ranks = {2}, LOSING(1), TRANSPORTS)
{
    enum { MESSAGES = 20, BYTES = 1000 };
    char data[BYTES];
    int flag;

    errors_return();
    for (int i = 0; i < MESSAGES && rank == 1; i++) {
        fill(data, BYTES, i);
        EXPECT_OK(MPI_Send(data, BYTES, MPI_BYTE, 0, i, WORLD));
    }
    die_if(rank == 1);
    nap(100);
    await_failure_of(1);
    for (int i = MESSAGES; i-- > 0;) {
        EXPECT_OK(MPI_Recv(data, BYTES, MPI_BYTE, i % 2 ? 1 : MPI_ANY_SOURCE, i, WORLD, MPI_STATUS_IGNORE));
        EXPECT_FILLED(data, BYTES, i);
    }
    EXPECT_ERROR(MPI_Recv(data, 1, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED,
                 "rank 1 has failed");
    EXPECT_CLASS(MPI_Send(data, 1, MPI_BYTE, 1, 0, WORLD), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Iprobe(1, 0, WORLD, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

CASE(a_later_message_does_not_stand_in_for_one_that_died_with_its_sender, .ranks = {2}, LOSING(1), TRANSPORTS)
{
    int first = 1, second = 2, got = 0;
    MPI_Request request;

    errors_return();
    if (rank == 1) {
        EXPECT_OK(MPI_Issend(&first, 1, MPI_INT, 0, 0, WORLD, &request));
        EXPECT_OK(MPI_Send(&second, 1, MPI_INT, 0, 0, WORLD));
    }
    die_if(rank == 1);
    await_failure_of(1);
    EXPECT_CLASS(MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_OK(MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
    EXPECT_EQ(got, 2);
}

CASE(every_kind_of_wait_on_a_dead_rank_ends, .ranks = {7}, LOSING(1), TRANSPORTS)
{
    char *data = zeroed(4, MIB);
    MPI_Request request;
    MPI_Message message;
    int code = MPI_SUCCESS;

    errors_return();
    if (rank == 0) {
        nap(100);
        _exit(0);
    } else if (rank == 1) {
        code = MPI_Recv(data, 1, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        code = MPI_Send(data, 4 * MIB, MPI_BYTE, 0, 0, WORLD);
    } else if (rank == 3) {
        code = MPI_Mprobe(0, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
    } else if (rank == 4) {
        while (code == MPI_SUCCESS)
            code = MPI_Send(data, 8, MPI_BYTE, 0, 0, WORLD);
    } else if (rank == 5) {
        EXPECT_OK(MPI_Ssend_init(data, 1, MPI_BYTE, 0, 0, WORLD, &request));
        EXPECT_OK(MPI_Start(&request));
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
#if MPI_VERSION >= 4
        EXPECT_OK(MPI_Precv_init(data, 2, 8, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &request));
        EXPECT_OK(MPI_Start(&request));
#else
        EXPECT_OK(MPI_Irecv(data, 1, MPI_BYTE, 0, 0, WORLD, &request));
#endif
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    EXPECT_CLASS(code, MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(failed_in(WORLD), 1);
    free(data);
    if (rank == 5 || (rank == 6 && MPI_VERSION >= 4))
        EXPECT_OK(MPI_Request_free(&request));
}

CASE(a_wildcard_receive_stays_active_until_the_failure_is_acknowledged, .ranks = {3}, LOSING(1), TRANSPORTS)
{
    int value = 42, got = 0, flag = -1, index = -1, count = -1;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Group group;

    errors_return();
    die_if(rank == 2);
    if (rank == 1) {
        EXPECT_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        EXPECT_OK(MPI_Send(&value, 1, MPI_INT, 0, 1, WORLD));
        EXPECT_OK(MPI_Send(NULL, 0, MPI_INT, 0, 2, WORLD));
        return;
    }
    EXPECT_OK(MPI_Irecv(NULL, 0, MPI_INT, 1, 2, WORLD, &requests[0]));
    EXPECT_OK(MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[1]));
    EXPECT_ERROR(MPI_Wait(&requests[1], statuses), MPIX_ERR_PROC_FAILED_PENDING, "MPIX_Comm_ack_failed");
    EXPECT_CLASS(MPI_Test(&requests[1], &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_EQ(flag, 0);
    EXPECT_CLASS(MPI_Waitany(2, requests, &index, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_EQ(index, 1);
    EXPECT_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT_EQ(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
    EXPECT_EQ(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, statuses), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Probe(MPI_ANY_SOURCE, 1, WORLD, statuses), MPIX_ERR_PROC_FAILED);

    EXPECT_OK(MPIX_Comm_ack_failed(WORLD, 0, &count));
    EXPECT_EQ(count, 0);
    EXPECT_OK(MPIX_Comm_failure_ack(WORLD));
    EXPECT_OK(MPIX_Comm_failure_get_acked(WORLD, &group));
    EXPECT_EQ(world_ranks(group), 1 << 2);
    EXPECT_OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
    EXPECT_OK(MPI_Waitall(2, requests, statuses));
    EXPECT_EQ(got, 42);
    EXPECT_EQ(statuses[1].MPI_SOURCE, 1);
}

/* A generalized request's query runs inside MPI_Waitall, after its wait and before the later requests are finished. */
static int call_for_the_message(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    EXPECT_OK(MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 3, WORLD, MPI_STATUS_IGNORE));
    return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

CASE(waitall_goes_on_if_a_stalled_receive_gets_its_message_after_all, .ranks = {3}, LOSING(1))
{
    int value = 42, got[2] = {0, 0};
    MPI_Request requests[3];
    MPI_Status statuses[3];

    errors_return();
    die_if(rank == 2);
    if (rank == 1) {
        EXPECT_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        EXPECT_OK(MPI_Send(&value, 1, MPI_INT, 0, 1, WORLD));
        EXPECT_OK(MPI_Send(NULL, 0, MPI_INT, 0, 3, WORLD));
        nap(100);
        EXPECT_OK(MPI_Send(&value, 1, MPI_INT, 0, 2, WORLD));
        return;
    }
    await_failure_of(2);
    EXPECT_OK(MPI_Grequest_start(call_for_the_message, free_nothing, cancel_nothing, NULL, &requests[0]));
    EXPECT_OK(MPI_Grequest_complete(requests[0]));
    EXPECT_OK(MPI_Irecv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[1]));
    EXPECT_OK(MPI_Irecv(&got[1], 1, MPI_INT, 1, 2, WORLD, &requests[2]));
    EXPECT_OK(MPI_Waitall(3, requests, statuses));
    EXPECT_EQ(got[0], 42);
    EXPECT_EQ(got[1], 42);
}

CASE(a_collective_that_the_victim_finished_succeeds_and_the_next_fails_everywhere, .ranks = {3, 8}, LOSING(1),
     TRANSPORTS)
{
    MPI_Comm comm, others, never;
    int one = 1, sum;

    errors_return();
    EXPECT_OK(MPI_Comm_split(WORLD, rank == 1, 0, &others));
    EXPECT_OK(MPI_Comm_dup(WORLD, &comm));
    die_if(rank == 1);
    EXPECT_CLASS(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Comm_split(WORLD, 0, 0, &never), MPIX_ERR_PROC_FAILED);
    expect_usable(others);
    EXPECT_OK(MPI_Comm_free(&comm));
    EXPECT_OK(MPI_Comm_free(&others));
}

CASE(an_agreement_fails_everywhere_until_all_have_acknowledged, .ranks = {4}, LOSING(1), TRANSPORTS)
{
    errors_return();
    die_if(rank == 0);
    for (int acknowledging = 0; acknowledging < size; acknowledging++) {
        int flag = ~(1 << rank), count = -1;
        if (rank == acknowledging) {
            EXPECT_OK(MPIX_Comm_ack_failed(WORLD, size, &count));
            EXPECT_EQ(count, 1);
        }
        EXPECT_CLASS(MPIX_Comm_agree(WORLD, &flag), acknowledging == size - 1 ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED);
        EXPECT_EQ(flag, ~0xe);
    }
}

CASE(a_revocation_outlives_its_author, .ranks = {5}, LOSING(1), TRANSPORTS)
{
    errors_return();
    if (rank == 0)
        EXPECT_OK(MPIX_Comm_revoke(WORLD));
    die_if(rank == 0);
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, rank % 4 + 1, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
}

CASE(an_intercommunicator_agrees_across_and_shrinks_on_both_sides, .ranks = {6}, LOSING(2))
{
    MPI_Comm side, inter, shrunk, merged;
    MPI_Group remote;
    int flag = ~(1 << rank);

    errors_return();
    EXPECT_OK(MPI_Comm_split(WORLD, rank / 3, 0, &side));
    EXPECT_OK(MPI_Intercomm_create(side, 0, WORLD, rank < 3 ? 3 : 0, 0, &inter));
    die_if(rank == 0 || rank == 4);
    EXPECT_CLASS(MPI_Barrier(inter), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPIX_Comm_agree(inter, &flag), MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(~flag, rank < 3 ? 050 : 006);
    EXPECT_OK(MPIX_Comm_shrink(inter, &shrunk));
    MPI_Comm_remote_group(shrunk, &remote);
    EXPECT_EQ(world_ranks(remote), ~flag);
    EXPECT_OK(MPI_Intercomm_merge(shrunk, 0, &merged));
    EXPECT_EQ(members_of(merged), 056);
    expect_usable(merged);
    EXPECT_OK(MPI_Comm_free(&side));
    EXPECT_OK(MPI_Comm_free(&inter));
    EXPECT_OK(MPI_Comm_free(&shrunk));
    EXPECT_OK(MPI_Comm_free(&merged));
}

CASE(a_lock_that_a_dead_rank_holds_is_an_error, .ranks = {3}, LOSING(1), TRANSPORTS)
{
    MPI_Win window;
    int *base;

    errors_return();
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 2)
        EXPECT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    EXPECT_OK(MPI_Barrier(WORLD));
    if (rank == 2)
        nap(50);
    die_if(rank == 2);
    EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window), MPIX_ERR_PROC_FAILED);
    EXPECT_OK(MPI_Win_free(&window));
}

/* The file stays open on purpose: closing it would release rank 0 by itself. */
CASE(a_file_that_has_lost_a_member_releases_those_who_wait, .ranks = {5}, .env = CONTINUE " FERRULE_MPI_CHECK=0",
     .victims = 1, .ferrule_only = true)
{
    MPI_File file;

    errors_return();
    EXPECT_OK(MPI_File_open(WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    MPIX_Comm_agree(WORLD, &(int){0});
    die_if(rank == 2);
    /* Rank 0 waits first for rank 1, which makes no call on the file. */
    if (rank == 0)
        EXPECT_CLASS(MPI_File_set_size(file, 100), MPIX_ERR_PROC_FAILED);
}

CASE(a_spawned_replacement_joins_in_and_its_death_is_heard, .ranks = {3}, .env = CONTINUE, .victims = 1,
     .spawned_victims = 1, .ferrule_only = true)
{
    MPI_Comm shrunk, inter, merged;

    errors_return();
    MPI_Comm_get_parent(&inter);
    const bool is_child = inter != MPI_COMM_NULL;
    if (!is_child) {
        die_if(rank == 1);
        EXPECT_OK(MPIX_Comm_shrink(WORLD, &shrunk));
        EXPECT_OK(MPI_Comm_spawn(own_program, own_arguments, 2, MPI_INFO_NULL, 0, shrunk, &inter, MPI_ERRCODES_IGNORE));
        EXPECT_OK(MPI_Comm_free(&shrunk));
    }
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    EXPECT_OK(MPI_Intercomm_merge(inter, is_child, &merged));
    expect_usable(merged);
    die_if(is_child && rank == 0);
    EXPECT_CLASS(MPI_Barrier(merged), MPIX_ERR_PROC_FAILED);
    EXPECT_OK(MPIX_Comm_shrink(merged, &shrunk));
    MPI_Comm_size(shrunk, &size);
    EXPECT_EQ(size, 3);
    expect_usable(shrunk);
    EXPECT_OK(MPI_Comm_free(&shrunk));
    EXPECT_OK(MPI_Comm_free(&merged));
    EXPECT_OK(MPI_Comm_free(&inter));
}

CASE(an_abort_still_ends_the_job, .ranks = {3}, .env = CONTINUE, .ferrule_only = true,
     .dies_saying = "rank 1 aborted the job with code 7")
{
    if (rank == 1)
        MPI_Abort(MPI_COMM_SELF, 7);
    pause();
}

CASE(a_death_before_init_ends_the_job, .ranks = {3}, .env = CONTINUE, .ferrule_only = true, .own_init = true,
     .dies_saying = "rank 1 was killed by")
{
    die_if(atoi(getenv("PMI_RANK")) == 1);
    MPI_Init(NULL, NULL);
    FAIL("MPI_Init returned");
}

CASE(a_job_without_survivors_fails, .ranks = {2}, .env = CONTINUE, .ferrule_only = true,
     .dies_saying = "no rank survived")
{
    die_if(true);
}
