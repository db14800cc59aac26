/* Each misuse of a window gets its class and a message that names the cause, and leaves the window as it was. */
#include "window.h"

enum { BYTES = 16 };
static int data[8] = {1, 2, 3, 4, 5, 6, 7, 8}, result[8];

static int put_one(const struct window *w, int to)
{
    return MPI_Put(data, 1, MPI_INT, to, w->at[to], 1, MPI_INT, w->win);
}

static void misuse_epochs(const struct window *w)
{
    const int to = next_rank();
    MPI_Group self = group_of(1, &rank);
    MPI_Win win = w->win;
    int flag;
    MPI_Request request;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    EXPECT_ERROR(put_one(w, to), MPI_ERR_RMA_SYNC, "MPI_Put", "no access epoch");
    EXPECT_CLASS(MPI_Fetch_and_op(data, result, MPI_INT, to, w->at[to], MPI_SUM, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_unlock(to, win), MPI_ERR_RMA_SYNC, "has not locked");
    EXPECT_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC, "MPI_Win_lock_all");
    EXPECT_ERROR(MPI_Win_flush(to, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock");
    EXPECT_CLASS(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    EXPECT_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    EXPECT_CLASS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);

    EXPECT_ERROR(MPI_Win_lock(-7, to, 0, win), MPI_ERR_LOCKTYPE, "lock_type is -7");
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK, "rank is 2", "0 to 1");
    EXPECT_ERROR(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT, "only MPI_MODE_NOCHECK");
    EXPECT_CLASS(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT);
    EXPECT_CLASS(MPI_Win_post(self, MPI_MODE_NOPRECEDE, win), MPI_ERR_ASSERT);
    EXPECT_CLASS(MPI_Win_start(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP);

    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC, "already locked");
    EXPECT_CLASS(put_one(w, to), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_flush(size, win), MPI_ERR_RANK);
    EXPECT_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_lock began is still open");
    EXPECT_OK(MPI_Win_unlock(rank, win));

    MPI_Win_post(self, 0, win);
    EXPECT_CLASS(MPI_Win_post(self, 0, win), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    MPI_Win_start(self, 0, win);
    EXPECT_CLASS(put_one(w, to), MPI_ERR_RMA_SYNC);
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    EXPECT_OK(MPI_Win_complete(win));
    EXPECT_OK(MPI_Win_wait(win));
    EXPECT_BYTES(w->base, BYTES, 0);

    MPI_Win_fence(0, win);
    EXPECT_CLASS(MPI_Rget(result, 1, MPI_INT, to, w->at[to], 1, MPI_INT, win, &request), MPI_ERR_RMA_SYNC);
    EXPECT_OK(put_one(w, to));
    EXPECT_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_fence");
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT_CLASS(put_one(w, to), MPI_ERR_RMA_SYNC);
    EXPECT_EQ(*(int *)w->base, 1);
    MPI_Group_free(&self);
}

CASE(wrong_synchronization_is_refused, .ranks = {2}, .ferrule_only = true, EVERY_PATH)
{
    on_every_flavor(BYTES, misuse_epochs);
}

static void ignore(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
}

/* A dynamic window's range may be checked only by the target, and then the flush reports it. */
static int or_flush(int code, const struct window *w)
{
    return code == MPI_SUCCESS && w->flavor == DYNAMIC ? MPI_Win_flush_all(w->win) : code;
}

static void misuse_accesses(const struct window *w)
{
    static char long_data[100000];
    const int to = next_rank();
    const MPI_Aint at = w->at[to];
    MPI_Datatype backwards = strided(2, 1, -1, MPI_INT), uncommitted;
    MPI_Win win = w->win;
    MPI_Op own_op;
    MPI_Op_create(ignore, 1, &own_op);
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);

    EXPECT_ERROR(or_flush(MPI_Put(data, 4, MPI_INT, to, at + 1, 4, MPI_INT, win), w), MPI_ERR_RMA_RANGE, "access",
                 "rank");
    EXPECT_CLASS(or_flush(MPI_Put(data, 2, MPI_INT, to, at, 1, backwards, win), w), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(or_flush(MPI_Put(long_data, 100000, MPI_CHAR, to, at, 100000, MPI_CHAR, win), w), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(or_flush(MPI_Get(result, 1, MPI_INT, to, INTPTR_MAX, 1, MPI_INT, win), w), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(or_flush(MPI_Fetch_and_op(data, result, MPI_INT, to, at + BYTES, MPI_SUM, win), w), MPI_ERR_RMA_RANGE);
    if (w->flavor != DYNAMIC)
        EXPECT_ERROR(MPI_Put(data, 1, MPI_INT, to, -1, 1, MPI_INT, win), MPI_ERR_DISP, "target_disp is -1");

    EXPECT_ERROR(MPI_Put(data, 1, MPI_INT, size, at, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank is 2");
    EXPECT_ERROR(MPI_Put(data, -1, MPI_INT, to, at, 1, MPI_INT, win), MPI_ERR_COUNT, "origin_count is -1");
    EXPECT_ERROR(MPI_Get(result, 1, MPI_INT, to, at, -1, MPI_INT, win), MPI_ERR_COUNT, "target_count is -1");
    EXPECT_ERROR(MPI_Put(NULL, 1, MPI_INT, to, at, 1, MPI_INT, win), MPI_ERR_BUFFER, "origin_addr");
    EXPECT_ERROR(MPI_Fetch_and_op(data, NULL, MPI_INT, to, at, MPI_SUM, win), MPI_ERR_BUFFER, "result_addr");
    EXPECT_ERROR(MPI_Compare_and_swap(data, NULL, result, MPI_INT, to, at, win), MPI_ERR_BUFFER, "compare_addr");
    EXPECT_CLASS(MPI_Put(data, 2, MPI_INT, to, at, 1, uncommitted, win), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Put(data, 2, MPI_INT, to, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE, "8 bytes", "only 4");
    EXPECT_CLASS(MPI_Get(result, 1, MPI_INT, to, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);

    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_INT, to, at, 1, MPI_INT, own_op, win), MPI_ERR_OP, "predefined");
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_INT, to, at, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP, "MPI_NO_OP");
    EXPECT_ERROR(MPI_Fetch_and_op(data, result, MPI_FLOAT, to, at, MPI_BOR, win), MPI_ERR_OP, "MPI_BOR", "MPI_FLOAT");
    EXPECT_ERROR(MPI_Accumulate(data, 1, MPI_INT, to, at, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE, "origin_datatype");
    EXPECT_CLASS(MPI_Fetch_and_op(data, result, backwards, to, at + 4, MPI_SUM, win), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Compare_and_swap(data, data, result, MPI_FLOAT, to, at, win), MPI_ERR_TYPE, "integer");

    EXPECT_OK(MPI_Win_flush_all(win));
    meet(w);
    EXPECT_BYTES(w->base, BYTES, 0);
    EXPECT_BYTES(result, sizeof result, 0);
    MPI_Op_free(&own_op);
    MPI_Type_free(&backwards);
    MPI_Type_free(&uncommitted);
}

CASE(a_bad_access_touches_nothing, .ranks = {2}, .ferrule_only = true, EVERY_PATH)
{
    on_every_flavor_locked(BYTES, misuse_accesses);
}

CASE(detached_memory_is_out_of_reach, .ranks = {2}, .ferrule_only = true, EVERY_PATH)
{
    struct window w = open_window(DYNAMIC, BYTES);
    char *own = w.base;
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_attach(w.win, own + 8, 4), MPI_ERR_RMA_ATTACH, "overlap");
    EXPECT_CLASS(MPI_Win_attach(w.win, data, -1), MPI_ERR_SIZE);
    EXPECT_ERROR(MPI_Win_detach(w.win, own + 8), MPI_ERR_BASE, "no memory is attached");
    EXPECT_OK(MPI_Win_attach(w.win, NULL, 0));
    EXPECT_OK(MPI_Win_detach(w.win, NULL));
    MPI_Win_lock_all(0, w.win);
    for (int attached = 1, round = 0; round < 3; round++, attached = !attached) {
        EXPECT_CLASS(or_flush(put_one(&w, next_rank()), &w), attached ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        meet(&w);
        EXPECT_EQ(*(int *)own, attached);
        memset(own, 0, BYTES);
        if (round < 2)
            EXPECT_OK(attached ? MPI_Win_detach(w.win, own) : MPI_Win_attach(w.win, own, BYTES));
        meet(&w);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

CASE(bad_windows_are_refused, .ranks = {2}, .ferrule_only = true)
{
    MPI_Group other = group_of(1, (int[]){next_rank()});
    MPI_Comm inter;
    MPI_Aint bytes;
    MPI_Win win, freed;
    void *base;
    int unit;
    errors_return();
    EXPECT_ERROR(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE, "size is -1");
    EXPECT_ERROR(MPI_Win_allocate(8, 0, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_DISP, "disp_unit is 0");
    EXPECT_ERROR(MPI_Win_create(NULL, 8, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_ARG, "base is a null pointer");
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, next_rank(), 0, &inter);
    EXPECT_ERROR(MPI_Win_create_dynamic(MPI_INFO_NULL, inter, &win), MPI_ERR_COMM, "intercommunicator");
    MPI_Comm_free(&inter);

    MPI_Win_create(data, 8, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Win_attach(win, result, 8), MPI_ERR_RMA_FLAVOR, "MPI_Win_create_dynamic");
    EXPECT_ERROR(MPI_Win_post(other, 0, win), MPI_ERR_GROUP, "not a member");
    EXPECT_CLASS(MPI_Win_shared_query(win, 1, &bytes, &unit, &base), MPI_ERR_RANK);
    freed = win;
    MPI_Win_free(&win);
    EXPECT_ERROR(MPI_Win_fence(0, freed), MPI_ERR_WIN, "freed");
    EXPECT_ERROR(MPI_Win_flush(0, win), MPI_ERR_WIN, "MPI_WIN_NULL");
    MPI_Group_free(&other);
}

CASE(a_window_starts_with_fatal_errors, .ranks = {1}, .ferrule_only = true,
     .dies_saying = "MPI_Put: the access covers bytes 14 to 17, but rank 0 exposes 16 bytes")
{
    errors_return();
    struct window w = open_window(ALLOCATE, BYTES);
    MPI_Win_fence(0, w.win);
    MPI_Put(data, 1, MPI_INT, 0, 14, 1, MPI_INT, w.win);
}
