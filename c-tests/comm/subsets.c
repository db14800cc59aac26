/* Communicators of some of another's members: by colour, by group and by hardware. */
#include "members.h"

#include <sched.h>

CASE(a_split_orders_by_key_and_then_by_rank, .ranks = {5})
{
    const int colours[] = {7, INT32_MAX, 7, MPI_UNDEFINED, 7}, keys[] = {3, 0, INT32_MIN, 0, 3};
    const char *members[] = {"204", "1", "204", "", "204"};
    MPI_Comm comm;

    MPI_Comm_split(WORLD, colours[rank], keys[rank], &comm);
    expect_and_free(comm, members[rank]);
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    EXPECT_EQ(comparison_of(comm, WORLD), MPI_SIMILAR);
    expect_and_free(comm, "43210");
}

CASE(members_may_pass_different_disjoint_groups, .ranks = {5})
{
    MPI_Group group = rank % 2 ? part_of(WORLD, 2, (int[]){3, 1}) : part_of(WORLD, rank == 2 ? 0 : 2, (int[]){4, 0});
    MPI_Comm comm;

    MPI_Comm_create(WORLD, group, &comm);
    expect_and_free(comm, rank % 2 ? "31" : rank == 2 ? "" : "40");
    MPI_Group_free(&group);
}

/* Rank 1 leads its group and may be done before rank 0 has begun, and rank 2 must not take one for the other. */
CASE(overlapping_groups_may_use_one_tag_in_turn, .ranks = {3})
{
    MPI_Comm comms[2];

    if (rank == 0)
        nap(50);
    for (int leader = 0; leader < 2; leader++) {
        MPI_Group pair = part_of(WORLD, 2, (int[]){leader, 2});
        MPI_Comm_create_group(WORLD, rank == 1 - leader ? MPI_GROUP_EMPTY : pair, 5, &comms[leader]);
        MPI_Group_free(&pair);
    }
    expect_and_free(comms[0], rank == 1 ? "" : "02");
    expect_and_free(comms[1], rank == 0 ? "" : "12");
}

CASE(ranks_of_one_host_share_memory, .ranks = {4}, .env = "FERRULE_BTL=self,sm")
{
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, rank == 1 ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    expect_and_free(comm, rank == 1 ? "" : "320");
}

CASE(ranks_that_use_only_a_network_share_none, .ranks = {2}, .env = "FERRULE_BTL=self,tcp", .ferrule_only = true)
{
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    expect_and_free(comm, rank ? "1" : "0");
}

#if MPI_VERSION >= 5
static MPI_Comm guided(int type, const char *key, const char *value)
{
    MPI_Info info = info_with(key, value);
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, type, 0, info, &comm);
    MPI_Info_free(&info);
    return comm;
}

CASE(a_guided_split_follows_its_hint, .ranks = {2}, .env = "FERRULE_BTL=self,sm")
{
    const char *key = "mpi_hw_resource_type";

    expect_and_free(guided(MPI_COMM_TYPE_HW_GUIDED, key, "mpi_shared_memory"), "01");
    expect_and_free(guided(MPI_COMM_TYPE_HW_GUIDED, key, "abacus"), "");
    expect_and_free(guided(MPI_COMM_TYPE_HW_GUIDED, "other", "mpi_shared_memory"), "");
    expect_and_free(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, key, "mpi_shared_memory"), "01");
}

CASE(a_resource_may_be_a_process_set, .ranks = {2}, .ferrule_only = true)
{
    expect_and_free(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD"), "01");
    expect_and_free(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF"), rank ? "1" : "0");
    expect_and_free(guided(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://NONE"), "");
}

CASE(hardware_splits_follow_the_affinity_mask, .ranks = {3}, .env = "FERRULE_BTL=self,sm", .ferrule_only = true)
{
    int cpus[3], cpu = sched_getcpu();
    char beside[4] = "";
    cpu_set_t mask;
    MPI_Info facts;
    MPI_Comm comm;

    CPU_ZERO(&mask);
    CPU_SET(cpu, &mask);
    EXPECT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    MPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, WORLD);
    for (int i = 0; i < size; i++)
        if (cpus[i] == cpu)
            beside[strlen(beside)] = (char)('0' + i);
    MPI_Get_hw_resource_info(&facts);
    EXPECT_STR_EQ(value_in(facts, "hwloc://PU"), "true");
    MPI_Info_free(&facts);
    expect_and_free(guided(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", "hwloc://PU"), beside);

    /* An unguided split gives a strict subset, and names the resource that would give the same. */
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
    EXPECT_EQ(comm == MPI_COMM_NULL, strlen(beside) == 3);
    if (comm != MPI_COMM_NULL) {
        MPI_Comm same = guided(MPI_COMM_TYPE_HW_GUIDED, "mpi_hw_resource_type", hint_of(comm, "mpi_hw_resource_type"));
        EXPECT_EQ(comparison_of(comm, WORLD), MPI_UNEQUAL);
        EXPECT_EQ(comparison_of(comm, same), MPI_CONGRUENT);
        MPI_Comm_free(&same);
        MPI_Comm_free(&comm);
    }
}
#endif

CASE(a_refused_call_leaves_the_communicator_usable, .ranks = {2}, .ferrule_only = true, .env = "FERRULE_MPI_CHECK=0")
{
    MPI_Group both = part_of(WORLD, 2, (int[]){0, 1});
    MPI_Comm comm = WORLD;
    int count;

    errors_return();
    if (rank == 0) {
        EXPECT_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM, "MPI_COMM_WORLD, which cannot be freed");
        EXPECT_ERROR(MPI_Comm_split(WORLD, -7, 0, &comm), MPI_ERR_ARG, "color is -7");
        EXPECT_ERROR(MPI_Comm_split_type(WORLD, 12345, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG, "split_type is 12345");
        EXPECT_ERROR(MPI_Comm_create(MPI_COMM_SELF, both, &comm), MPI_ERR_GROUP, "rank 1 of group");
        EXPECT_ERROR(MPI_Comm_create_group(WORLD, both, -5, &comm), MPI_ERR_TAG, "tag is -5");
        EXPECT_ERROR(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG, "newcomm is a null pointer");
        EXPECT_ERROR(MPI_Comm_remote_size(WORLD, &count), MPI_ERR_COMM, "must be an intercommunicator");
        EXPECT_ERROR(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM, "must be an intercommunicator");
    }
    MPI_Comm_create(WORLD, both, &comm);
    expect_and_free(comm, "01");
    MPI_Group_free(&both);
}
