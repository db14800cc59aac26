/* Communicators neither run out nor leak. */
#include "check.h"

/* The last one must work, and a new one must be had once they are freed. */
static void keep_alive(int count)
{
    MPI_Comm *comms = zeroed(count, sizeof *comms);

    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    expect_usable(comms[count - 1]);
    expect_usable(comms[0]);
    while (count > 0)
        MPI_Comm_free(&comms[--count]);
    MPI_Comm_dup(WORLD, &comms[0]);
    expect_usable(comms[0]);
    MPI_Comm_free(&comms[0]);
    free(comms);
}

CASE(a_thousand_live_at_once, .ranks = {2})
{
    keep_alive(1000);
}

CASE(a_hundred_thousand_live_at_once, .ranks = {1, 2}, .ferrule_only = true, .seconds = 180)
{
    keep_alive(100000);
}

static void cycle(int count)
{
    for (int i = 0; i < count; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        expect_usable(comm);
        MPI_Comm_free(&comm);
    }
}

/* More cycles than 16 bits can count. A leak of 32 bytes in each would pass the limit. */
CASE(duplicating_and_freeing_leaks_nothing, .ranks = {1, 2}, .seconds = 180)
{
    cycle(2000);
    const long before = peak_kib();
    cycle(70000);
    EXPECT_LE(peak_kib() - before, 2 * KIB);
}
