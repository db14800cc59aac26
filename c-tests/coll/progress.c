/* Pending collectives go on while their rank computes, and rest while there is nothing to do. */
#include <time.h>

#include "forms.h"

/* Rank 0 starts first, and stays outside MPI until the others have their results. Each needs several steps of it. */
CASE(a_rank_that_computes_holds_up_no_one, .ranks = {2, 3}, .ferrule_only = true,
     .variants = {"FERRULE_COLL_SM_THRESHOLD=0", "FERRULE_COLL_SM_ENABLE=0", "FERRULE_BTL=self,tcp"})
{
    enum { COUNT = 300000, KINDS = 3 };
    int *values = zeroed(COUNT, sizeof(int)), total = rank;
    MPI_Request requests[KINDS];
    char flag[20];

    for (int i = 0; i < COUNT; i++)
        values[i] = i + rank;
    if (rank != 0)
        await_flag("started");
    MPI_Ibarrier(WORLD, &requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_MAX, WORLD, &requests[1]);
    MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD, &requests[2]);
    if (rank == 0)
        raise_flag("started");
    for (int other = 1; other < size && rank == 0; other++) {
        snprintf(flag, sizeof flag, "done-%d", other);
        await_flag(flag);
    }
    MPI_Waitall(KINDS, requests, MPI_STATUSES_IGNORE);
    snprintf(flag, sizeof flag, "done-%d", rank);
    raise_flag(flag);
    EXPECT_EQ(total, size * (size - 1) / 2);
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQ(values[i], i + size - 1);
    free(values);
}

static long cpu_milliseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Half are on one communicator, and half each on their own. */
CASE(pending_barriers_let_a_waiting_rank_sleep, .ranks = {2}, .ferrule_only = true, .env = "FERRULE_COLL_SM_THRESHOLD=0")
{
    enum { COMMS = 1000 };
    static MPI_Comm comms[COMMS];
    static MPI_Request requests[2 * COMMS];

    MPI_Barrier(WORLD);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    if (rank == 1) {
        await_flag("started");
        nap(600);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    for (int i = 0; i < COMMS; i++) {
        MPI_Ibarrier(WORLD, &requests[i]);
        MPI_Ibarrier(comms[i], &requests[COMMS + i]);
        MPI_Comm_free(&comms[i]);
    }
    if (rank == 0) {
        const long before = cpu_milliseconds();
        raise_flag("started");
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT_LE(cpu_milliseconds() - before, 150);
    }
    for (int i = 0; i < 2 * COMMS; i++)
        EXPECT_OK(MPI_Wait(&requests[rank ? i : 2 * COMMS - 1 - i], MPI_STATUS_IGNORE));
}
