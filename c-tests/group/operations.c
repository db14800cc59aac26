/* Groups are ordered sets, and each operation gives the order that the standard says. */
#include "check.h"

static MPI_Group world_group(void)
{
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    return group;
}

/* A group is written as its members' digits in MPI_COMM_WORLD. */
static MPI_Group group_of(const char *digits)
{
    MPI_Group world = world_group(), group;
    int ranks[10], count = 0;

    for (; digits[count]; count++)
        ranks[count] = digits[count] - '0';
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* Frees the group. */
static void expect_members(MPI_Group group, const char *digits)
{
    const int all[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    const char *mine = strchr(digits, '0' + rank);
    MPI_Group world = world_group();
    int in_world[10], count, own;
    char found[11] = "";

    MPI_Group_size(group, &count);
    MPI_Group_translate_ranks(group, count, all, world, in_world);
    for (int i = 0; i < count; i++)
        found[i] = (char)('0' + in_world[i]);
    EXPECT_STR_EQ(found, digits);
    MPI_Group_rank(group, &own);
    EXPECT_EQ(own, mine ? mine - digits : MPI_UNDEFINED);
    if (count == 0)
        EXPECT_EQ(group, MPI_GROUP_EMPTY);
    MPI_Group_free(&group);
    EXPECT_EQ(group, MPI_GROUP_NULL);
    MPI_Group_free(&world);
}

CASE(set_operations_keep_the_order_of_the_first_group, .ranks = {5})
{
    const struct {
        const char *first, *second, *either, *both, *only;
        int comparison;
    } rows[] = {
        {"310", "4123", "31042", "31", "0", MPI_UNEQUAL}, {"024", "420", "024", "024", "", MPI_SIMILAR},
        {"13", "13", "13", "13", "", MPI_IDENT},          {"", "21", "21", "", "", MPI_UNEQUAL},
        {"40", "12", "4012", "", "40", MPI_UNEQUAL},      {"", "", "", "", "", MPI_IDENT},
    };
    for (int i = 0; i < LENGTH(rows); i++) {
        MPI_Group first = group_of(rows[i].first), second = group_of(rows[i].second), result;
        int comparison;

        context("\"%s\" and \"%s\"", rows[i].first, rows[i].second);
        MPI_Group_union(first, second, &result);
        expect_members(result, rows[i].either);
        MPI_Group_intersection(first, second, &result);
        expect_members(result, rows[i].both);
        MPI_Group_difference(first, second, &result);
        expect_members(result, rows[i].only);
        MPI_Group_compare(first, second, &comparison);
        EXPECT_EQ(comparison, rows[i].comparison);
        expect_members(first, rows[i].first);
        expect_members(second, rows[i].second);
    }
}

CASE(ranges_run_either_way_and_may_overshoot, .ranks = {5})
{
    int ranges[][3] = {{4, 1, -2}, {0, 0, 7}}, overshooting[][3] = {{1, 4, 2}};
    MPI_Group reversed = group_of("43210"), result;

    MPI_Group_range_incl(reversed, 2, ranges, &result);
    expect_members(result, "024");
    MPI_Group_range_excl(reversed, 2, ranges, &result);
    expect_members(result, "31");
    MPI_Group_range_incl(reversed, 1, overshooting, &result);
    expect_members(result, "31");
    MPI_Group_excl(reversed, 2, (int[]){3, 0}, &result);
    expect_members(result, "320");
    MPI_Group_free(&reversed);
}

CASE(translation_passes_proc_null_and_marks_outsiders, .ranks = {3})
{
    MPI_Group from = group_of("012"), to = group_of("20");
    int ranks[4];

    MPI_Group_translate_ranks(from, 4, (int[]){0, MPI_PROC_NULL, 1, 2}, to, ranks);
    EXPECT(!memcmp(ranks, (int[]){1, MPI_PROC_NULL, MPI_UNDEFINED, 0}, sizeof ranks));
    MPI_Group_free(&from);
    MPI_Group_free(&to);
}

CASE(groups_that_are_asked_for_again_and_again_stay_those_of_their_communicators, .ranks = {3})
{
    MPI_Comm comms[3] = {WORLD, MPI_COMM_SELF};
    const int sizes[] = {3, 1, 3}, ranks[] = {rank, 0, 2 - rank};

    MPI_Comm_split(WORLD, 0, -rank, &comms[2]);
    for (int turn = 0; turn < 27; turn++) {
        const int chosen[] = {turn % 3, turn / 3 % 3, turn / 9};
        MPI_Group groups[3];
        for (int i = 0; i < 3; i++)
            MPI_Comm_group(comms[chosen[i]], &groups[i]);
        for (int i = 0, found; i < 3; i++) {
            MPI_Group_size(groups[i], &found);
            EXPECT_EQ(found, sizes[chosen[i]]);
            MPI_Group_translate_ranks(groups[i], 1, &ranks[chosen[i]], groups[2], &found);
            EXPECT_EQ(found, ranks[chosen[2]]);
            MPI_Group_free(&groups[i]);
        }
    }
    MPI_Comm_free(&comms[2]);
}

CASE(bad_ranks_and_ranges_are_refused, .ranks = {3}, .ferrule_only = true)
{
    MPI_Group world = world_group(), result, stale = group_of("1"), copy = stale;
    int out;

    errors_return();
    EXPECT_ERROR(MPI_Group_incl(world, 2, (int[]){1, 1}, &result), MPI_ERR_RANK, "ranks holds 1 twice");
    EXPECT_ERROR(MPI_Group_excl(world, 1, (int[]){3}, &result), MPI_ERR_RANK, "ranks holds 3");
    EXPECT_ERROR(MPI_Group_incl(world, -1, &out, &result), MPI_ERR_ARG, "n is -1");
    EXPECT_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 2, 0}}, &result), MPI_ERR_ARG, "stride");
    EXPECT_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{2, 0, 1}}, &result), MPI_ERR_ARG, "leads away");
    EXPECT_ERROR(MPI_Group_range_excl(world, 1, (int[][3]){{0, INT32_MAX, 1}}, &result), MPI_ERR_RANK, "2147483647");
    EXPECT_ERROR(MPI_Group_range_incl(world, 2, (int[][3]){{0, 2, 1}, {2, 2, 1}}, &result), MPI_ERR_RANK, "twice");
    EXPECT_ERROR(MPI_Group_translate_ranks(world, 1, (int[]){3}, world, &out), MPI_ERR_RANK, "ranks1 holds 3");
    MPI_Group_free(&copy);
    EXPECT_ERROR(MPI_Group_size(stale, &out), MPI_ERR_GROUP, "freed");
    EXPECT_ERROR(MPI_Group_rank(MPI_GROUP_NULL, &out), MPI_ERR_GROUP, "MPI_GROUP_NULL");
    MPI_Group_free(&world);
}
