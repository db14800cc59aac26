/* What each kind of synchronization guarantees, and that a waiting or spinning rank holds no one up. */
#include "window.h"

enum { ROUNDS = 40 };

static void pass_along(const struct window *w)
{
    const int from = previous_rank(), to = next_rank();
    MPI_Group origins = group_of(1, &from), targets = group_of(1, &to);
    int *own = w->base;
    for (int round = 1; round <= ROUNDS; round++) {
        int value = 100 * round + rank, done = 0, assertion = round % 4 == 0 ? MPI_MODE_NOCHECK : 0;
        if (rank == 0 && round == 2)
            nap(30);
        *own = -1;
        MPI_Win_post(origins, assertion, w->win);
        if (assertion)
            MPI_Barrier(WORLD);
        MPI_Win_start(targets, assertion, w->win);
        MPI_Put(&value, 1, MPI_INT, to, w->at[to], 1, MPI_INT, w->win);
        MPI_Win_complete(w->win);
        if (round % 2)
            MPI_Win_wait(w->win);
        while (round % 2 == 0 && !done)
            MPI_Win_test(w->win, &done);
        EXPECT_EQ(*own, 100 * round + from);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

CASE(an_access_falls_between_post_and_wait, .ranks = {1, 2, 5}, EVERY_PATH)
{
    on_every_flavor(sizeof(int), pass_along);
}

/* One rank after another is so late that the others fall asleep. */
static void arrive_late(const struct window *w)
{
    const int from = previous_rank(), to = next_rank();
    MPI_Group origins = group_of(1, &from), targets = group_of(1, &to);
    for (int late = 0; late < size; late++) {
        const int pause = rank == late ? 10 : 0, values[] = {2 * late + 1, 2 * late + 2};
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
        nap(pause);
        MPI_Put(&values[0], 1, MPI_INT, to, w->at[to], 1, MPI_INT, w->win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
        EXPECT_EQ(*(int *)w->base, values[0]);
        nap(pause);
        MPI_Win_post(origins, 0, w->win);
        MPI_Win_start(targets, 0, w->win);
        nap(pause);
        MPI_Put(&values[1], 1, MPI_INT, to, w->at[to], 1, MPI_INT, w->win);
        MPI_Win_complete(w->win);
        MPI_Win_wait(w->win);
        EXPECT_EQ(*(int *)w->base, values[1]);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

CASE(a_late_rank_is_waited_for, .ranks = {2, 3}, EVERY_PATH)
{
    on_every_flavor(sizeof(int), arrive_late);
}

static void gather_at_first(const struct window *w)
{
    const int first = 0, value = rank + 1;
    MPI_Group everyone, target = group_of(1, &first);
    MPI_Win_get_group(w->win, &everyone);
    MPI_Win_post(rank == 0 ? everyone : MPI_GROUP_EMPTY, 0, w->win);
    MPI_Win_start(target, 0, w->win);
    MPI_Accumulate(&value, 1, MPI_INT, 0, w->at[0], 1, MPI_INT, MPI_SUM, w->win);
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
    EXPECT_EQ(*(int *)w->base, rank == 0 ? size * (size + 1) / 2 : 0);
    MPI_Group_free(&everyone);
    MPI_Group_free(&target);
}

CASE(wait_waits_for_every_origin, .ranks = {9}, EVERY_PATH)
{
    on_every_flavor(sizeof(int), gather_at_first);
}

/* Writers raise two counts one after the other, and readers must find them equal. */
static void count_under_locks(const struct window *w)
{
    int counts[2];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Get(counts, 2, MPI_INT, 0, w->at[0], 2, MPI_INT, w->win);
        MPI_Win_flush(0, w->win);
        for (int i = 0; i < 2; i++) {
            counts[i]++;
            MPI_Put(&counts[i], 1, MPI_INT, 0, w->at[0] + i * (MPI_Aint)sizeof i, 1, MPI_INT, w->win);
            MPI_Win_flush(0, w->win);
            /* Long enough for the others to fall asleep. */
            if (round == rank)
                nap(5);
        }
        MPI_Win_unlock(0, w->win);

        round % 2 ? MPI_Win_lock_all(0, w->win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        MPI_Get(counts, 2, MPI_INT, 0, w->at[0], 2, MPI_INT, w->win);
        round % 2 ? MPI_Win_unlock_all(w->win) : MPI_Win_unlock(0, w->win);
        EXPECT_EQ(counts[0], counts[1]);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, w->win);
    MPI_Get(counts, 2, MPI_INT, 0, w->at[0], 2, MPI_INT, w->win);
    MPI_Win_unlock(0, w->win);
    EXPECT_EQ(counts[0], ROUNDS * size);
}

CASE(an_exclusive_lock_shuts_out_all_others, .ranks = {2, 6}, EVERY_PATH)
{
    on_every_flavor(2 * sizeof(int), count_under_locks);
}

/* Rank 0 spins on a flag that rank 1 sets only once rank 0 has made progress on a message. */
static void spin_on_flags(const struct window *w)
{
    for (int way = 1; way <= 3; way++) {
        int seen = 0, message = 0;
        MPI_Request request, get;
        if (rank == 1) {
            MPI_Ssend(&way, 1, MPI_INT, 0, 0, WORLD);
            MPI_Accumulate(&way, 1, MPI_INT, 0, w->at[0], 1, MPI_INT, MPI_REPLACE, w->win);
            MPI_Win_flush(0, w->win);
        } else {
            MPI_Irecv(&message, 1, MPI_INT, 1, 0, WORLD, &request);
            while (seen != way) {
                if (way == 1) {
                    MPI_Win_sync(w->win);
                    seen = *(volatile int *)w->base;
                } else if (way == 2) {
                    MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, w->at[0], MPI_NO_OP, w->win);
                    MPI_Win_flush_local(0, w->win);
                } else {
                    MPI_Rget_accumulate(NULL, 0, MPI_INT, &seen, 1, MPI_INT, 0, w->at[0], 1, MPI_INT, MPI_NO_OP,
                                        w->win, &get);
                    MPI_Wait(&get, MPI_STATUS_IGNORE);
                }
            }
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            EXPECT_EQ(message, way);
        }
        MPI_Barrier(WORLD);
    }
}

CASE(spinning_on_a_window_makes_progress, .ranks = {2}, .ferrule_only = true, EVERY_PATH)
{
    on_every_flavor_locked(sizeof(int), spin_on_flags);
}

enum { SPREAD = 500 };

/* Rank 1 stays out of MPI from before rank 0's epoch until after it. */
static void access_an_absent_target(enum flavor flavor)
{
    struct window w = open_window(flavor, (2 + 2 * SPREAD) * sizeof(int64_t));
    int64_t *own = w.base, put = 11, add = 5, old = -1, many[SPREAD];
    char away[16], done[16];
    snprintf(away, sizeof away, "away-%d", flavor);
    snprintf(done, sizeof done, "done-%d", flavor);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w.win);
    own[0] = own[1] = 100;
    MPI_Win_unlock(rank, w.win);
    if (rank == 1) {
        raise_flag(away);
        await_flag(done);
        EXPECT(own[0] == 11 && own[1] == 105);
        for (int i = 0; i < 2 * SPREAD; i++)
            EXPECT_EQ(own[2 + i], i % 2 ? 0 : i / 2);
    } else {
        MPI_Datatype evens = strided(SPREAD, 1, 2, MPI_INT64_T);
        for (int i = 0; i < SPREAD; i++)
            many[i] = i;
        await_flag(away);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
        MPI_Put(&put, 1, MPI_INT64_T, 1, w.at[1], 1, MPI_INT64_T, w.win);
        MPI_Fetch_and_op(&add, &old, MPI_INT64_T, 1, w.at[1] + 8, MPI_SUM, w.win);
        MPI_Put(many, SPREAD, MPI_INT64_T, 1, w.at[1] + 16, 1, evens, w.win);
        MPI_Win_unlock(1, w.win);
        EXPECT_EQ(old, 100);
        raise_flag(done);
        MPI_Type_free(&evens);
    }
    close_window(&w);
}

CASE(an_epoch_on_library_memory_needs_no_help_from_the_target, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm", .variants = {"nocma"})
{
    access_an_absent_target(ALLOCATE);
    access_an_absent_target(SHARED);
}

CASE(an_epoch_on_private_memory_needs_no_help_from_the_target, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm", EVERY_PATH)
{
    access_an_absent_target(CREATE);
    access_an_absent_target(DYNAMIC);
}
