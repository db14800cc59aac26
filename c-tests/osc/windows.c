/* Making windows, and what they say about themselves. */
#include <dirent.h>

#include "window.h"

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    EXPECT(found);
    return value;
}

static void describe(const struct window *w)
{
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED,
                           MPI_WIN_FLAVOR_DYNAMIC};
    MPI_Group group, world;
    int relation;
    EXPECT_EQ(attribute(w->win, MPI_WIN_BASE), w->flavor == DYNAMIC ? MPI_BOTTOM : w->base);
    EXPECT_EQ(*(MPI_Aint *)attribute(w->win, MPI_WIN_SIZE), w->flavor == DYNAMIC ? 0 : 24);
    EXPECT_EQ(*(int *)attribute(w->win, MPI_WIN_DISP_UNIT), 1);
    EXPECT_EQ(*(int *)attribute(w->win, MPI_WIN_CREATE_FLAVOR), flavors[w->flavor]);
    EXPECT(!on_ferrule || *(int *)attribute(w->win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    MPI_Win_get_group(w->win, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_compare(group, world, &relation);
    EXPECT_EQ(relation, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

CASE(a_window_describes_itself, .ranks = {1, 3}, EVERY_PATH)
{
    on_every_flavor(24, describe);
}

CASE(each_target_has_its_own_unit_and_outlives_the_communicator, .ranks = {3}, EVERY_PATH)
{
    MPI_Comm reversed;
    MPI_Win win;
    int own[8] = {0}, value = rank + 1;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Win_create(own, sizeof own, (rank + 1) * (int)sizeof *own, MPI_INFO_NULL, reversed, &win);
    MPI_Comm_free(&reversed);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&value, 1, MPI_INT, size - 1 - next_rank(), 2, 1, MPI_INT, win);
    MPI_Put(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < LENGTH(own); i++)
        EXPECT_EQ(own[i], i == 2 * (rank + 1) ? previous_rank() + 1 : 0);
    MPI_Win_free(&win);
}

CASE(shared_parts_follow_each_other, .ranks = {2, 4}, EVERY_PATH)
{
    char *own, *first, *part;
    MPI_Aint bytes, before = 0;
    MPI_Win win;
    int unit;
    MPI_Win_allocate_shared(rank * 1001, rank + 1, MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_fence(0, win);
    fill(own, rank * 1001, rank);
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    EXPECT(bytes == 1001 && unit == 2);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &part);
    EXPECT(bytes == 0 && (part == NULL || !on_ferrule));
    for (int other = 1; other < size; before += bytes, other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &part);
        EXPECT(bytes == other * 1001 && unit == other + 1 && part == first + before);
        EXPECT_FILLED(part, bytes, other);
    }
    MPI_Win_free(&win);
}

CASE(another_ranks_private_memory_is_not_shared, .ranks = {2}, .ferrule_only = true, EVERY_PATH)
{
    struct window w = open_window(CREATE, 10);
    const int ranks[] = {0, MPI_PROC_NULL};
    for (int i = 0; i < LENGTH(ranks); i++) {
        MPI_Aint bytes;
        void *base;
        int unit;
        MPI_Win_shared_query(w.win, ranks[i], &bytes, &unit, &base);
        EXPECT_EQ(bytes, rank == 0 ? 10 : 0);
        EXPECT_EQ(base, rank == 0 ? w.base : NULL);
    }
    close_window(&w);
}

CASE(one_rank_holds_a_large_shared_window, .ranks = {1, 4})
{
    const size_t total = 128 * MIB;
    MPI_Aint bytes;
    MPI_Win win;
    char *base;
    int unit;
    MPI_Win_allocate_shared(rank == 0 ? (MPI_Aint)total : 0, 8, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_fence(0, win);
    fill(base, rank == 0 ? total : 0, 7);
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &base);
    EXPECT_EQ(bytes, total);
    EXPECT_FILLED(base, total, 7);
    MPI_Win_free(&win);
}

CASE(a_window_that_cannot_be_had_is_an_error_on_every_rank, .ranks = {1, 3}, .ferrule_only = true, EVERY_PATH)
{
    const MPI_Aint sizes[] = {(MPI_Aint)1 << 45, INTPTR_MAX};
    MPI_Win win;
    void *base;
    errors_return();
    for (int i = 0; i < LENGTH(sizes); i++) {
        EXPECT_ERROR(MPI_Win_allocate(rank == size - 1 ? sizes[i] : 8, 1, MPI_INFO_NULL, WORLD, &base, &win),
                     MPI_ERR_NO_MEM, "cannot get the window's memory", "left");
        EXPECT_CLASS(MPI_Win_allocate_shared(sizes[i], 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    }
    expect_usable(WORLD);
    on_every_flavor(24, describe);
}

CASE(a_window_that_is_never_freed_does_not_hold_up_the_end, .ranks = {2}, .ferrule_only = true, EVERY_PATH,
     .env = "FERRULE_MPI_CHECK=0")
{
    struct window w = open_window(CREATE, sizeof size);
    MPI_Win_fence(0, w.win);
    MPI_Put(&size, 1, MPI_INT, next_rank(), 0, 1, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    EXPECT_EQ(*(int *)w.base, size);
}

/* Windows of nearly one size follow each other, now among all ranks and now within each half. */
CASE(a_new_window_keeps_nothing_of_a_freed_one, .ranks = {2, 4}, .ferrule_only = true)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    for (int round = 0; round < 24; round++) {
        const MPI_Comm comm = round % 8 < 5 ? WORLD : half;
        const int step = comm == WORLD ? 1 : 2, bytes = 40000 - (round + rank) % 3 * 5000;
        int own_rank, members;
        MPI_Win win;
        char *own;
        MPI_Comm_rank(comm, &own_rank);
        MPI_Comm_size(comm, &members);
        (round % 3 ? MPI_Win_allocate : MPI_Win_allocate_shared)(bytes, 1, MPI_INFO_NULL, comm, &own, &win);
        EXPECT_BYTES(own, bytes, 0);
        memset(own, 1 + rank, bytes);
        MPI_Win_fence(0, win);
        MPI_Put(&(char){(char)(50 + rank)}, 1, MPI_CHAR, (own_rank + 1) % members, 0, 1, MPI_CHAR, win);
        MPI_Win_fence(0, win);
        EXPECT_EQ(own[0], 50 + (rank + size - step) % size);
        EXPECT_BYTES(own + 1, bytes - 1, 1 + rank);
        MPI_Win_free(&win);
    }
    MPI_Comm_free(&half);
}

static int descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

CASE(windows_keep_no_descriptors, .ranks = {2}, .ferrule_only = true, EVERY_PATH)
{
    struct window windows[100];
    on_every_flavor(24, describe);
    /* The pool of the collectives has a descriptor, which it gets within so many calls. */
    for (int i = 0; i < 20; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    int before = descriptors();
    for (int i = 0; i < LENGTH(windows); i++)
        windows[i] = open_window(i % FLAVORS, 24);
    EXPECT_EQ(descriptors(), before);
    for (int i = 0; i < LENGTH(windows); i++)
        close_window(&windows[i]);
}

static void expect_hint(MPI_Win win, const char *key, const char *want)
{
    char value[64] = "unset";
    MPI_Info info;
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    EXPECT_STR_EQ(value, want);
    MPI_Info_free(&info);
}

CASE(hints_are_kept_and_shape_the_memory, .ranks = {3}, .ferrule_only = true, EVERY_PATH)
{
    MPI_Info info;
    MPI_Win win;
    char *own;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "1048576");
    MPI_Info_set(info, "accumulate_ordering", "rar,waw");
    MPI_Info_set(info, "accumulate_ops", "nonsense");
    MPI_Info_set(info, "unknown", "1");
    MPI_Win_allocate_shared(10, 1, info, WORLD, &own, &win);
    EXPECT_EQ((uintptr_t)own % MIB, 0);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, next_rank(), 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT_EQ(*(int *)own, previous_rank());

    expect_hint(win, "no_locks", "false");
    expect_hint(win, "accumulate_ops", "same_op_no_op");
    expect_hint(win, "unknown", "unset");
    expect_hint(win, "mpi_memory_alloc_kinds", "mpi,system");
    MPI_Info_set(info, "no_locks", "true");
    MPI_Info_set(info, "alloc_shared_noncontig", "false");
    MPI_Info_delete(info, "accumulate_ordering");
    MPI_Win_set_info(win, info);
    expect_hint(win, "no_locks", "true");
    expect_hint(win, "alloc_shared_noncontig", "true");
    expect_hint(win, "accumulate_ordering", "rar,waw");
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

CASE(one_type_spans_several_attached_regions, .ranks = {1, 2}, EVERY_PATH)
{
    enum { REGIONS = 20 };
    int cells[REGIONS][4] = {{0}}, values[REGIONS];
    MPI_Aint own[REGIONS], theirs[REGIONS];
    MPI_Datatype scattered;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    for (int i = 0; i < REGIONS; i++) {
        MPI_Win_attach(win, cells[i * 7 % REGIONS], sizeof(int));
        MPI_Get_address(cells[i], &own[i]);
        values[i] = i + 1;
    }
    MPI_Sendrecv(own, REGIONS, MPI_AINT, previous_rank(), 0, theirs, REGIONS, MPI_AINT, next_rank(), 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_create_hindexed_block(REGIONS, 1, theirs, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    MPI_Win_fence(0, win);
    MPI_Put(values, REGIONS, MPI_INT, next_rank(), 0, 1, scattered, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < REGIONS; i++) {
        EXPECT(cells[i][0] == i + 1 && cells[i][1] == 0);
        MPI_Win_detach(win, cells[i]);
    }
    MPI_Type_free(&scattered);
    MPI_Win_free(&win);
}

#if MPI_VERSION >= 4
CASE(large_count_forms_make_windows, .ranks = {2}, EVERY_PATH)
{
    int private[2] = {0}, *own[3] = {private}, *theirs;
    MPI_Aint bytes, unit;
    MPI_Win wins[3];
    MPI_Win_create_c(private, 8, 4, MPI_INFO_NULL, WORLD, &wins[0]);
    MPI_Win_allocate_c(8, 4, MPI_INFO_NULL, WORLD, &own[1], &wins[1]);
    MPI_Win_allocate_shared_c(8, 4, MPI_INFO_NULL, WORLD, &own[2], &wins[2]);
    for (int i = 0; i < 3; i++) {
        int value = 10 + rank;
        MPI_Win_fence(0, wins[i]);
        MPI_Put(&value, 1, MPI_INT, next_rank(), 1, 1, MPI_INT, wins[i]);
        MPI_Win_fence(0, wins[i]);
        EXPECT_EQ(own[i][1], 10 + previous_rank());
    }
    MPI_Win_shared_query_c(wins[2], next_rank(), &bytes, &unit, &theirs);
    EXPECT(bytes == 8 && unit == 4 && theirs[1] == 10 + rank);
    for (int i = 0; i < 3; i++)
        MPI_Win_free(&wins[i]);
}
#endif
