/* Intercommunicators between the even and the odd ranks of five. */
#include "members.h"

static MPI_Comm evens_and_odds(void)
{
    MPI_Comm side, inter;

    /* The leaders are ranks 4 and 3. Nobody else's peer arguments count. */
    MPI_Comm_split(WORLD, rank % 2, 0, &side);
    MPI_Intercomm_create(side, 2 - rank % 2, rank >= 3 ? WORLD : MPI_COMM_NULL, 7 - rank, 9, &inter);
    MPI_Comm_free(&side);
    return inter;
}

CASE(ranks_name_the_remote_group, .ranks = {5}, .variants = {"FERRULE_BTL_SM_EAGER_LIMIT=0"})
{
    MPI_Comm inter = evens_and_odds(), copy;
    MPI_Group remote, expected = rank % 2 ? part_of(WORLD, 3, (int[]){0, 2, 4}) : part_of(WORLD, 2, (int[]){1, 3});
    MPI_Request request;
    int own, comparison;

    MPI_Comm_rank(inter, &own);
    EXPECT_EQ(own, rank / 2);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Group_compare(remote, expected, &comparison);
    EXPECT_EQ(comparison, MPI_IDENT);
    MPI_Comm_idup(inter, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(comparison_of(inter, copy), MPI_CONGRUENT);
    EXPECT_EQ(comparison_of(inter, WORLD), MPI_UNEQUAL);
    expect_and_free(copy, rank % 2 ? "024" : "13");
    expect_and_free(inter, rank % 2 ? "024" : "13");
    MPI_Group_free(&remote);
    MPI_Group_free(&expected);
}

CASE(a_merge_puts_the_high_side_last, .ranks = {5})
{
    MPI_Comm inter = evens_and_odds(), merged;
    int first = rank;

    MPI_Intercomm_merge(inter, rank % 2, &merged);
    expect_and_free(merged, "02413");
    MPI_Intercomm_merge(inter, rank % 2 ? 0 : 17, &merged);
    expect_and_free(merged, "13024");
    MPI_Intercomm_merge(inter, 1, &merged);
    MPI_Bcast(&first, 1, MPI_INT, 0, merged);
    expect_and_free(merged, first ? "13024" : "02413");
    MPI_Comm_free(&inter);
}

CASE(a_part_needs_members_on_both_sides, .ranks = {5})
{
    const char *after_split[] = {"3", "", "", "40", "3"}, *after_create[] = {"1", "40", "", "", "1"};
    MPI_Comm inter = evens_and_odds(), part;
    MPI_Group group = rank % 2 ? part_of(inter, 1, (int[]){0}) : part_of(inter, 2, (int[]){2, 0});

    MPI_Comm_split(inter, (int[]){0, MPI_UNDEFINED, 1, 0, 0}[rank], -rank, &part);
    expect_and_free(part, after_split[rank]);
    MPI_Comm_create(inter, group, &part);
    expect_and_free(part, after_create[rank]);
    MPI_Comm_create(inter, rank % 2 ? MPI_GROUP_EMPTY : group, &part);
    expect_and_free(part, "");
    MPI_Group_free(&group);
    MPI_Comm_free(&inter);
}

#if MPI_VERSION >= 4
CASE(two_groups_need_no_communicator, .ranks = {5})
{
    MPI_Group sides[] = {part_of(WORLD, 3, (int[]){4, 0, 2}), part_of(WORLD, 2, (int[]){1, 3})};
    const int own = rank % 2, leaders[] = {2, 1};
    MPI_Comm inter;

    MPI_Intercomm_create_from_groups(sides[own], leaders[own], sides[!own], leaders[!own], "sides", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    expect_and_free(inter, own ? "402" : "13");
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
}

/* The standard says so, but MPICH reads both arguments on every rank. */
CASE(only_the_leader_need_know_the_remote_group, .ranks = {5}, .wrong_peers = PEER_MPICH)
{
    MPI_Group sides[] = {part_of(WORLD, 3, (int[]){4, 0, 2}), part_of(WORLD, 2, (int[]){1, 3})};
    const int own = rank % 2, leaders[] = {2, 1};
    const bool leads = rank == 2 || rank == 3;
    MPI_Group ignored[] = {MPI_GROUP_NULL, sides[own], sides[!own]};
    MPI_Comm inter;

    for (int index = 0; index < LENGTH(ignored); index++) {
        context("with ignored group %d", index);
        EXPECT_OK(MPI_Intercomm_create_from_groups(sides[own], leaders[own], leads ? sides[!own] : ignored[index],
                                                   leads ? leaders[!own] : 0, "sides", MPI_INFO_NULL,
                                                   MPI_ERRORS_RETURN, &inter));
        expect_and_free(inter, own ? "402" : "13");
    }
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
}

CASE(a_leaders_wrong_remote_group_reaches_its_whole_group, .ranks = {3}, .ferrule_only = true)
{
    MPI_Group all = part_of(WORLD, 3, (int[]){0, 1, 2});
    MPI_Comm inter;

#define WITH_REMOTE(group, leader) \
    MPI_Intercomm_create_from_groups(all, 1, group, leader, "wrong", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter)
    EXPECT_ERROR(WITH_REMOTE(rank == 1 ? MPI_GROUP_NULL : all, 0), MPI_ERR_GROUP, "MPI_GROUP_NULL");
    EXPECT_ERROR(WITH_REMOTE(all, rank == 1 ? 3 : 0), MPI_ERR_RANK, "remote_leader is 3");
    EXPECT_ERROR(WITH_REMOTE(all, 0), MPI_ERR_GROUP, "must be disjoint");
    MPI_Group_free(&all);
}
#endif

CASE(a_leaders_mistake_reaches_its_whole_group, .ranks = {3}, .ferrule_only = true)
{
    MPI_Comm inter;

    errors_return();
    EXPECT_ERROR(MPI_Intercomm_create(WORLD, 1, WORLD, 3, 0, &inter), MPI_ERR_RANK, "remote_leader is 3");
    EXPECT_ERROR(MPI_Intercomm_create(WORLD, 1, WORLD, 2, 0, &inter), MPI_ERR_RANK, "member of local_comm");
    EXPECT_ERROR(MPI_Intercomm_create(WORLD, 1, MPI_COMM_NULL, 0, 0, &inter), MPI_ERR_COMM, "MPI_COMM_NULL");
    EXPECT_ERROR(MPI_Intercomm_create(WORLD, 3, WORLD, 0, 0, &inter), MPI_ERR_RANK, "local_leader is 3");
    expect_reaches(WORLD, "012");
}
