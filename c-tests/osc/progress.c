/* A window's target serves each origin apart from the others, and also while its own program is outside MPI. */
#include "window.h"

#include <unistd.h>

#define TCP "FERRULE_BTL=self,tcp"

enum { TARGET, SLOW, QUICK };

/* Rank SLOW starts a long access and takes no part in it, until rank QUICK has had an answer from the same target. */
CASE(a_slow_origin_holds_up_no_other, .ranks = {3}, .env = "FERRULE_MPI_PROGRESS_THREAD=false", .ferrule_only = true,
     .variants = {TCP, "FERRULE_OSC_FORCE_MESSAGES=true FERRULE_BTL_SM_SINGLE_COPY=false"})
{
    enum { BYTES = 8 * MIB, KINDS = 3 };
    struct window w = open_window(ALLOCATE, BYTES + sizeof(int));
    char *data = zeroed(BYTES, 1), started[16], answered[16];

    MPI_Win_lock_all(0, w.win);
    MPI_Barrier(WORLD);
    for (int kind = 0; kind < KINDS; kind++) {
        int before = -1;
        sprintf(started, "started-%d", kind), sprintf(answered, "answered-%d", kind);
        if (rank == SLOW) {
            fill(data, BYTES, kind);
            if (kind == 0)
                MPI_Put(data, BYTES, MPI_BYTE, TARGET, sizeof(int), BYTES, MPI_BYTE, w.win);
            else if (kind == 1)
                MPI_Get(data, BYTES, MPI_BYTE, TARGET, sizeof(int), BYTES, MPI_BYTE, w.win);
            else
                MPI_Accumulate(data, BYTES, MPI_BYTE, TARGET, sizeof(int), BYTES, MPI_BYTE, MPI_REPLACE, w.win);
            raise_flag(started);
            await_flag(answered);
        } else if (rank == QUICK) {
            await_flag(started);
            nap(50);
            MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, TARGET, 0, MPI_SUM, w.win);
            MPI_Win_flush(TARGET, w.win);
            EXPECT_EQ(before, kind);
            raise_flag(answered);
        }
        meet(&w);
        if (rank != QUICK)
            EXPECT_FILLED(rank == SLOW ? data : (char *)w.base + sizeof(int), BYTES, kind == 1 ? 0 : kind);
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
    free(data);
}

CASE(an_epoch_completes_while_its_target_is_away, .ranks = {2}, .variants = {"nocma", TCP}, .ferrule_only = true)
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = open_window(flavor, MIB);
        char *data = zeroed(MIB, 1), flag[16];

        sprintf(flag, "done-%d", flavor);
        if (rank == TARGET) {
            await_flag(flag);
        } else {
            fill(data, MIB, flavor);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, w.win);
            MPI_Put(data, MIB, MPI_BYTE, TARGET, w.at[TARGET], MIB, MPI_BYTE, w.win);
            MPI_Win_flush(TARGET, w.win);
            memset(data, 0, MIB);
            MPI_Get(data, MIB, MPI_BYTE, TARGET, w.at[TARGET], MIB, MPI_BYTE, w.win);
            MPI_Win_unlock(TARGET, w.win);
            EXPECT_FILLED(data, MIB, flavor);
            raise_flag(flag);
        }
        close_window(&w);
        free(data);
    }
}

CASE(requests_on_one_target_complete_in_any_order, .ranks = {2}, EVERY_PATH)
{
    enum { MANY = 3000 };
    static MPI_Request requests[MANY];
    static int got[MANY];
    struct window w = open_window(CREATE, sizeof got);

    for (int i = 0; i < MANY; i++)
        ((int *)w.base)[i] = rank * MANY + i;
    MPI_Win_lock_all(0, w.win);
    meet(&w);
    for (int i = 0; i < MANY; i++)
        MPI_Rget(&got[i], 1, MPI_INT, next_rank(), i * sizeof(int), 1, MPI_INT, w.win, &requests[i]);
    for (int i = MANY - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        EXPECT_EQ(got[i], next_rank() * MANY + i);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

/* The target receives a stream that is always there, and must still answer for its window to end it. */
CASE(a_target_that_only_receives_still_serves, .ranks = {3}, .ferrule_only = true,
     .env = "FERRULE_OSC_FORCE_MESSAGES=true FERRULE_MPI_PROGRESS_THREAD=false")
{
    struct window w = open_window(ALLOCATE, sizeof(int));
    int is_last = false;

    if (rank == QUICK) {
        nap(20);
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, w.win);
        MPI_Win_unlock(TARGET, w.win);
        raise_flag("served");
    }
    for (int count = 0; rank != QUICK && !is_last; count++) {
        if (rank == TARGET) {
            MPI_Recv(&is_last, 1, MPI_INT, SLOW, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            is_last = count % 1000 == 0 && access("served", F_OK) == 0;
            MPI_Send(&is_last, 1, MPI_INT, TARGET, 0, WORLD);
        }
    }
    close_window(&w);
}
