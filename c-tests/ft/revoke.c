/* Revocation, agreement and shrinking in jobs in which no one dies. */
#include "ulfm.h"

#define EITHER_POLICY .ferrule_only = true, .variants = {CONTINUE, TCP}

static bool is_revoked(MPI_Comm comm)
{
    int flag = -1;
    EXPECT_OK(MPIX_Comm_is_revoked(comm, &flag));
    return flag;
}

CASE(revocation_ends_what_waits_and_spares_other_communicators, .ranks = {6}, EITHER_POLICY)
{
    char *data = zeroed(MIB, 1);
    MPI_Comm comm, shrunk;
    MPI_Request request;
    int one = 1;

    errors_return();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        nap(50);
        EXPECT(!is_revoked(comm));
        EXPECT_OK(MPIX_Comm_revoke(comm));
    } else if (rank == 1) {
        EXPECT_ERROR(MPI_Recv(data, 1, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED, "revoked");
    } else if (rank == 2) {
        EXPECT_CLASS(MPI_Ssend(data, MIB, MPI_BYTE, 0, 0, comm), MPIX_ERR_REVOKED);
    } else if (rank == 3) {
        EXPECT_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    } else if (rank == 4) {
        EXPECT_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    } else {
        EXPECT_OK(MPI_Irecv(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &request));
        EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    }
    EXPECT(is_revoked(comm) && !is_revoked(WORLD));
    expect_usable(WORLD);
    EXPECT_CLASS(MPI_Send(&one, 1, MPI_INT, (rank + 1) % size, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Send(&one, 1, MPI_INT, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Comm_dup(comm, &shrunk), MPIX_ERR_REVOKED);
    EXPECT_OK(MPI_Ibarrier(comm, &request));
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_OK(MPIX_Comm_shrink(comm, &shrunk));
    EXPECT_EQ(members_of(shrunk), members_of(WORLD));
    expect_usable(shrunk);
    free(data);
    EXPECT_OK(MPI_Comm_free(&comm));
    EXPECT_OK(MPI_Comm_free(&shrunk));
}

CASE(a_later_message_does_not_stand_in_for_a_revoked_one, .ranks = {2}, EITHER_POLICY)
{
    int values[3] = {1, 2, 3}, got = 0;
    MPI_Request request;

    errors_return();
    if (rank == 1) {
        EXPECT_OK(MPI_Send(&values[0], 1, MPI_INT, 0, 0, WORLD));
        EXPECT_OK(MPI_Issend(&values[1], 1, MPI_INT, 0, 0, WORLD, &request));
        EXPECT_OK(MPI_Send(&values[2], 1, MPI_INT, 0, 1, WORLD));
        await_flag("tried");
        EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
        return;
    }
    EXPECT_OK(MPI_Probe(1, 1, WORLD, MPI_STATUS_IGNORE));
    EXPECT_OK(MPIX_Comm_revoke(WORLD));
    raise_flag("tried");
    EXPECT_CLASS(MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_EQ(got, 0);
}

CASE(collectives_in_shared_memory_are_right_or_revoked, .ranks = {2, 4}, .ferrule_only = true,
     .env = "FERRULE_COLL_SM_THRESHOLD=0")
{
    enum { COUNT = 100000 };
    int *data = zeroed(COUNT, sizeof(int));

    errors_return();
    for (int round = 0; round < 12; round++) {
        const int count = round % 4 < 2 ? 1 : COUNT;
        int code = MPI_SUCCESS;
        MPI_Comm comm;

        MPI_Comm_dup(WORLD, &comm);
        for (int step = 0; code == MPI_SUCCESS; step++) {
            if (rank == round % size && step == 3 + round)
                EXPECT_OK(MPIX_Comm_revoke(comm));
            for (int i = 0; i < count; i++)
                data[i] = round % 2 || rank == 0 ? step + i : -1;
            code = round % 2 ? MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm)
                             : MPI_Bcast(data, count, MPI_INT, 0, comm);
            for (int i = 0; i < count && code == MPI_SUCCESS; i++)
                EXPECT_EQ(data[i], (step + i) * (round % 2 ? size : 1));
        }
        EXPECT_CLASS(code, MPIX_ERR_REVOKED);
        EXPECT(is_revoked(comm));
        MPI_Comm_free(&comm);
    }
    free(data);
}

CASE(the_halves_of_a_split_are_revoked_apart, .ranks = {4}, EITHER_POLICY)
{
    MPI_Comm halves[2];
    MPI_Group group;
    int flag = 1;

    errors_return();
    MPI_Comm_split(WORLD, rank % 2, 0, &halves[0]);
    MPI_Comm_group(halves[0], &group);
    MPI_Comm_create(WORLD, group, &halves[1]);
    for (int i = 0; i < 2; i++) {
        if (rank == 0)
            EXPECT_OK(MPIX_Comm_revoke(halves[i]));
        EXPECT_OK(MPIX_Comm_agree(halves[i], &flag));
        MPI_Barrier(WORLD);
        nap(20);
        EXPECT_EQ(is_revoked(halves[i]), rank % 2 == 0);
    }
    EXPECT_OK(MPI_Comm_free(&halves[0]));
    EXPECT_OK(MPI_Comm_free(&halves[1]));
    MPI_Group_free(&group);
}

CASE(a_job_finalizes_with_its_world_revoked, .ranks = {1, 3}, EITHER_POLICY)
{
    errors_return();
    if (rank == size - 1)
        EXPECT_OK(MPIX_Comm_revoke(WORLD));
    if (rank != 1)
        EXPECT_CLASS(MPI_Barrier(WORLD), MPIX_ERR_REVOKED);
}

CASE(agreements_overlap_each_other_and_collectives, .ranks = {1, 2, 5}, EITHER_POLICY)
{
    enum { MANY = 20 };
    MPI_Request requests[MANY + 1];
    MPI_Comm shrunk;
    int flags[MANY], acknowledged = -1;

    if (rank % 2)
        expect_usable(WORLD);
    for (int i = 0; i < MANY; i++) {
        flags[i] = ~(1 << (rank + i));
        EXPECT_OK(MPIX_Comm_iagree(WORLD, &flags[i], &requests[i]));
    }
    EXPECT_OK(MPIX_Comm_ishrink(WORLD, &shrunk, &requests[MANY]));
    if (rank % 2 == 0)
        expect_usable(WORLD);
    EXPECT_OK(MPI_Waitall(MANY + 1, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < MANY; i++)
        EXPECT_EQ(flags[i], ~(((1 << size) - 1) << i));
    expect_usable(shrunk);
    EXPECT_EQ(failed_in(WORLD), 0);
    EXPECT_OK(MPIX_Comm_ack_failed(WORLD, size, &acknowledged));
    EXPECT_EQ(acknowledged, 0);
    EXPECT_OK(MPI_Comm_free(&shrunk));
}

CASE(bad_arguments_are_named, .ranks = {1}, .ferrule_only = true)
{
    int count;

    errors_return();
    EXPECT_CLASS(MPIX_Comm_revoke(MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_ERROR(MPIX_Comm_agree(WORLD, NULL), MPI_ERR_ARG, "flag is a null pointer");
    EXPECT_ERROR(MPIX_Comm_ack_failed(WORLD, -1, &count), MPI_ERR_ARG, "num_to_ack is -1");
}

#ifdef MPIX_FT
CASE(an_attribute_tells_the_policy, .ranks = {1}, EITHER_POLICY)
{
    int *value, flag = 0;

    EXPECT_OK(MPI_Comm_get_attr(WORLD, MPIX_FT, &value, &flag));
    EXPECT(flag);
    EXPECT_EQ(*value, getenv("FERRULE_FT_ON_FAILURE") != NULL);
}
#endif
