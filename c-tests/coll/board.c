/* When a communicator gets shared memory for its collectives, and how it does without. */
#include <sys/resource.h>

#include "check.h"

#define WITH_SM .env = "FERRULE_BTL=self,sm"

static int boards(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    int found = 0;

    while (fgets(line, sizeof line, maps))
        found += strstr(line, "ferrule-board") != NULL;
    fclose(maps);
    return found;
}

static void use(MPI_Comm comm, int times)
{
    for (int i = 0; i < times; i++)
        expect_usable(comm);
}

CASE(a_board_comes_with_use_and_goes_with_its_communicator, .ranks = {2, 3}, WITH_SM, .ferrule_only = true)
{
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    use(comm, 3);
    EXPECT_EQ(boards(), 0);
    use(comm, 20);
    EXPECT_EQ(boards(), 1);
    MPI_Comm_free(&comm);
    EXPECT_EQ(boards(), 0);
}

CASE(the_tunable_turns_boards_off, .ranks = {2}, .env = "FERRULE_COLL_SM_ENABLE=0", .ferrule_only = true)
{
    use(WORLD, 200);
    EXPECT_EQ(boards(), 0);
}

CASE(many_busy_communicators_get_few_boards, .ranks = {2}, WITH_SM, .ferrule_only = true)
{
    MPI_Comm comms[50];

    for (int i = 0; i < LENGTH(comms); i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        use(comms[i], 20);
    }
    EXPECT_EQ(boards(), 32);
    for (int i = 0; i < LENGTH(comms); i++)
        MPI_Comm_free(&comms[i]);
}

CASE(if_one_rank_cannot_have_the_board_none_has_it_until_later, .ranks = {3}, WITH_SM, .ferrule_only = true)
{
    struct rlimit usual;
    MPI_Comm comm;

    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
    for (int unlucky = 0; unlucky < size; unlucky++) {
        MPI_Comm_dup(WORLD, &comm);
        /* Every pair connects while it still can. */
        MPI_Alltoallv((char[]){0}, (int[3]){0}, (int[3]){0}, MPI_CHAR, (char[]){0}, (int[3]){0}, (int[3]){0}, MPI_CHAR,
                      comm);
        if (rank == unlucky)
            EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
        use(comm, 30);
        EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
        EXPECT_EQ(boards(), 0);
        use(comm, 150);
        EXPECT_EQ(boards(), 1);
        MPI_Comm_free(&comm);
    }
}

/* The standard lets a broadcast wait for everyone, but programs exist that need a short one not to. */
CASE(a_short_broadcast_or_reduction_does_not_wait_for_the_others, .ranks = {2}, WITH_SM, .ferrule_only = true)
{
    for (int round = 0; round < 100; round++) {
        int value = round, sum = 0;
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 1, WORLD);
        EXPECT_EQ(sum, rank == 1 ? 2 * round : 0);
        if (rank == 0)
            MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
        if (round == 50)
            MPI_Barrier(WORLD);
    }
    EXPECT_EQ(boards(), 1);
}
