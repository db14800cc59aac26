/* Windows of every flavour behind one interface, so that a case runs on each of them and on each path. */
#ifndef WINDOW_H
#define WINDOW_H

#include "check.h"

#define EVERY_PATH .variants = {"nocma", "FERRULE_OSC_FORCE_MESSAGES=true"}

enum flavor { CREATE, ALLOCATE, SHARED, DYNAMIC, FLAVORS };

struct window {
    enum flavor flavor;
    MPI_Win win;
    void *base;
    /* The displacement of each rank's first byte. The unit is 1. */
    MPI_Aint *at;
};

static inline int next_rank(void) { return (rank + 1) % size; }
static inline int previous_rank(void) { return (rank + size - 1) % size; }

/* Every rank's memory is zeros when this returns. */
static inline struct window open_window(enum flavor flavor, size_t bytes)
{
    struct window w = {.flavor = flavor, .at = zeroed((size_t)size, sizeof *w.at)};
    MPI_Aint own = 0;
    context("flavour %d", flavor);
    if (flavor == CREATE) {
        MPI_Win_create(w.base = zeroed(bytes, 1), (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &w.win);
    } else if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.base = zeroed(bytes, 1), (MPI_Aint)bytes);
        MPI_Get_address(w.base, &own);
    } else {
        if (flavor == SHARED)
            MPI_Win_allocate_shared((MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &w.base, &w.win);
        else
            MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &w.base, &w.win);
        memset(w.base, 0, bytes);
    }
    MPI_Allgather(&own, 1, MPI_AINT, w.at, 1, MPI_AINT, WORLD);
    return w;
}

static inline void close_window(struct window *w)
{
    MPI_Barrier(WORLD);
    if (w->flavor == DYNAMIC)
        MPI_Win_detach(w->win, w->base);
    EXPECT_OK(MPI_Win_free(&w->win));
    EXPECT_EQ(w->win, MPI_WIN_NULL);
    if (w->flavor == CREATE || w->flavor == DYNAMIC)
        free(w->base);
    free(w->at);
}

/* Inside MPI_Win_lock_all: makes all that any rank has done so far visible to all. */
static inline void meet(const struct window *w)
{
    MPI_Win_flush_all(w->win);
    MPI_Win_sync(w->win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(w->win);
}

static inline void on_every_flavor(size_t bytes, void (*body)(const struct window *))
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = open_window(flavor, bytes);
        body(&w);
        close_window(&w);
    }
}

/* The same, with the body inside MPI_Win_lock_all. */
static inline void on_every_flavor_locked(size_t bytes, void (*body)(const struct window *))
{
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = open_window(flavor, bytes);
        MPI_Win_lock_all(0, w.win);
        body(&w);
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}

static inline MPI_Group group_of(int count, const int ranks[])
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

static inline MPI_Datatype strided(int blocks, int length, int stride, MPI_Datatype item)
{
    MPI_Datatype type;
    MPI_Type_vector(blocks, length, stride, item, &type);
    MPI_Type_commit(&type);
    return type;
}

#endif
