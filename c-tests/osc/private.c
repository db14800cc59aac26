/* The program's own memory, which either the target or the origin accesses, whichever gets to it first. */
#include "window.h"

#include <time.h>

/* Keeps out of MPI without giving up the core. */
static void compute(long nanoseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000L + now.tv_nsec - start.tv_nsec < nanoseconds);
}

/* Enters and leaves MPI for uneven times, until every other rank has made the same call. */
static void come_and_go(void)
{
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    for (int turn = 0, is_over = false; !is_over; turn++) {
        for (uint64_t polls = 1 + mix(turn) % 300; polls > 0 && !is_over; polls--)
            MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        compute((long)(mix(~turn) % (turn % 8 ? 8000 : 300000)));
    }
}

static void on_private_flavors(size_t bytes, bool is_locked, void (*body)(const struct window *))
{
    for (int i = 0; i < 2; i++) {
        struct window w = open_window(i ? DYNAMIC : CREATE, bytes);
        if (is_locked)
            MPI_Win_lock_all(0, w.win);
        body(&w);
        if (is_locked)
            MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}

enum { WORDS = 80000, TURNS = 400 };

/* Mostly short, and now and then longer than a queue. */
static int draw_count(uint64_t seed, int most) { return 1 + (int)(mix(seed) % (uint64_t)(most >> mix(~seed) % 14)); }

/* Each origin has a part of rank 0's memory, and keeps a model of it. */
static void follow_a_model(const struct window *w)
{
    static long model[WORDS], data[WORDS], got[WORDS];
    const MPI_Aint part = w->at[0] + rank * (MPI_Aint)sizeof model;
    memset(model, 0, sizeof model);
    for (uint64_t turn = 0, seed = (uint64_t)rank << 32; rank > 0 && turn < TURNS; turn++, seed += 8) {
        const int kind = mix(seed) % 5, stride = 1 + mix(seed + 1) % 2, count = draw_count(seed + 2, WORDS / 2 / stride);
        const int first = mix(seed + 3) % (WORDS / 2);
        /* An accumulate that fetches may have fewer operands than results. */
        const int operands = kind == 4 ? count / 2 : count;
        const MPI_Aint at = part + first * (MPI_Aint)sizeof(long);
        MPI_Datatype vector = strided(count, 1, stride, MPI_LONG), type = stride == 1 ? MPI_LONG : vector;
        const int items = stride == 1 ? count : 1;
        context("flavour %d, turn %d: kind %d, %d words at stride %d", w->flavor, (int)turn, kind, count, stride);
        for (int i = 0; i < count; i++)
            data[i] = (long)(turn * WORDS) + i;
        if (kind < 2)
            MPI_Win_flush(0, w->win);
        if (kind == 0)
            MPI_Put(data, count, MPI_LONG, 0, at, items, type, w->win);
        else if (kind == 1)
            MPI_Get(got, count, MPI_LONG, 0, at, items, type, w->win);
        else if (kind == 2)
            MPI_Accumulate(data, count, MPI_LONG, 0, at, items, type, MPI_SUM, w->win);
        else
            MPI_Get_accumulate(data, operands, MPI_LONG, got, count, MPI_LONG, 0, at, items, type, MPI_SUM, w->win);
        MPI_Type_free(&vector);
        /* Accumulates are ordered, so they need complete only here. */
        kind < 2 ? MPI_Win_flush(0, w->win) : MPI_Win_flush_local(0, w->win);
        for (int i = 0; i < count; i++) {
            long *word = &model[first + i * stride];
            if (kind != 0 && kind != 2)
                EXPECT_EQ(got[i], *word);
            *word = kind == 0 ? data[i] : *word + (kind > 1 && i < operands ? data[i] : 0);
        }
    }
    come_and_go();
    meet(w);
    long *models = zeroed((size_t)size, sizeof model);
    MPI_Gather(model, WORDS, MPI_LONG, models, WORDS, MPI_LONG, 0, WORLD);
    EXPECT(rank > 0 || memcmp(models, w->base, size * sizeof model) == 0);
    free(models);
}

CASE(accesses_are_exact_while_the_target_comes_and_goes, .ranks = {2, 3})
{
    on_private_flavors(size * WORDS * sizeof(long), true, follow_a_model);
}

enum { ADDITIONS = 6000, CELLS = 64 };

/* All add to the same cells of rank 0, which itself is now inside MPI and now not. */
static void add_together(const struct window *w)
{
    long ones[CELLS], old, seen = -1;
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    for (int turn = 0; turn < ADDITIONS; turn++) {
        if (turn % 3 == 0) {
            MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, w->at[0], MPI_SUM, w->win);
            MPI_Win_flush(0, w->win);
            EXPECT_GE(old, seen + 1);
            seen = old;
        } else {
            MPI_Accumulate(ones, CELLS, MPI_LONG, 0, w->at[0], CELLS, MPI_LONG, MPI_SUM, w->win);
        }
        if (rank == 0 && mix(turn) % 16 == 0)
            compute((long)(mix(~turn) % 40000));
    }
    MPI_Win_flush(0, w->win);
    come_and_go();
    meet(w);
    for (int i = 0; rank == 0 && i < CELLS; i++)
        EXPECT_EQ(((long *)w->base)[i], size * (i == 0 ? ADDITIONS : ADDITIONS / 3 * 2));
}

CASE(accumulates_are_atomic_whoever_carries_them_out, .ranks = {2, 4})
{
    on_private_flavors(CELLS * sizeof(long), true, add_together);
}

enum { EPOCHS = 600, BLOCK = 6000 };

/* What one rank puts in an epoch, another gets at once in the next. With two ranks, that is the origin itself. */
static void relay_across_fences(const struct window *w)
{
    static int data[BLOCK], got[BLOCK];
    const int to = next_rank(), from = size == 2 ? to : previous_rank(), writer = (from + size - 1) % size;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        const int count = epoch % 16 ? 1 + epoch % 40 : BLOCK, puts = epoch % 2 ? 1 : count < 40 ? count : 40;
        for (int i = 0; i < count; i++)
            data[i] = epoch * size + rank + i;
        for (int k = 0; k < puts; k++) {
            const int first = count * k / puts, n = count * (k + 1) / puts - first;
            MPI_Put(data + first, n, MPI_INT, to, w->at[to] + first * (MPI_Aint)sizeof(int), n, MPI_INT, w->win);
        }
        if (mix(epoch * size + rank) % 8 == 0)
            compute(20000);
        MPI_Win_fence(0, w->win);
        MPI_Get(got, count, MPI_INT, from, w->at[from], count, MPI_INT, w->win);
        for (int i = 0; i < count; i++)
            EXPECT_EQ(((int *)w->base)[i], epoch * size + previous_rank() + i);
        MPI_Win_fence(0, w->win);
        for (int i = 0; i < count; i++)
            EXPECT_EQ(got[i], epoch * size + writer + i);
    }
}

CASE(a_fence_completes_puts_for_every_rank, .ranks = {2, 3, 5})
{
    on_private_flavors(BLOCK * sizeof(int), false, relay_across_fences);
}

enum { LONGEST = 5 * MIB + 1 };

/* Rank 1 is outside MPI from its post until rank 0 has completed, or else waits all the while. */
static void put_before_wait(const struct window *w)
{
    const int lengths[] = {8, 3000, 15000, 70000, LONGEST};
    MPI_Group other = group_of(1, (int[]){!rank});
    char *data = zeroed(LONGEST, 1), flag[32];
    for (int round = 0; round < 4 * LENGTH(lengths); round++) {
        const int bytes = lengths[round / 4], is_away = round % 2, step = round % 4 < 2 ? bytes : 1000;
        sprintf(flag, "completed-%d-%d", w->flavor, round);
        if (rank == 0) {
            fill(data, bytes, round);
            MPI_Win_start(other, 0, w->win);
            for (int at = 0; at < bytes; at += step) {
                const int n = bytes - at < step ? bytes - at : step;
                MPI_Put(data + at, n, MPI_BYTE, 1, w->at[1] + at, n, MPI_BYTE, w->win);
            }
            MPI_Win_complete(w->win);
            memset(data, 0, bytes);
            raise_flag(flag);
        } else {
            MPI_Win_post(other, 0, w->win);
            if (is_away)
                await_flag(flag);
            MPI_Win_wait(w->win);
            EXPECT_FILLED(w->base, bytes, round);
        }
    }
    free(data);
    MPI_Group_free(&other);
}

CASE(complete_needs_no_help_and_wait_finds_the_data, .ranks = {2}, .ferrule_only = true, .env = "FERRULE_BTL=self,sm")
{
    on_private_flavors(LONGEST, false, put_before_wait);
}

static void copy_long_runs(const struct window *w)
{
    char *data = zeroed(LONGEST + 1, 1);
    for (int bytes = 9001, round = 0; rank == 1 && bytes <= LONGEST; bytes += bytes / 2, round++) {
        fill(data, bytes, round);
        MPI_Put(data, bytes, MPI_BYTE, 0, w->at[0] + 1, bytes, MPI_BYTE, w->win);
        MPI_Win_flush(0, w->win);
        memset(data, 7, bytes + 2);
        MPI_Get(data, bytes + 1, MPI_BYTE, 0, w->at[0] + 1, bytes + 1, MPI_BYTE, w->win);
        MPI_Win_flush_local(0, w->win);
        EXPECT_FILLED(data, bytes, round);
        EXPECT(data[bytes] == 0 && data[bytes + 1] == 7);
    }
    meet(w);
    free(data);
}

CASE(long_runs_pass_through_a_waiting_target, .ranks = {2})
{
    on_private_flavors(LONGEST + 2, true, copy_long_runs);
}

#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
enum { PAIRS = 3000 };
struct pair {
    short value;
    long index;
};

static void locate_minima(const struct window *w)
{
    static struct pair data[PAIRS], old[PAIRS];
    const struct pair *own = w->base;
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_SHORT, MPI_LONG, &pair);
    for (int i = 0; i < PAIRS; i++)
        data[i] = (struct pair){(short)(i % 2 ? -i : i + 1), i};
    if (rank == 1)
        MPI_Get_accumulate(data, PAIRS, pair, old, PAIRS, pair, 0, w->at[0], PAIRS, pair, MPI_MINLOC, w->win);
    meet(w);
    for (int i = 0; i < PAIRS; i++) {
        const bool is_lower = rank == 0 && i % 2;
        EXPECT(own[i].value == (is_lower ? -i : 0) && own[i].index == (is_lower ? i : 0));
        EXPECT(old[i].value == 0 && old[i].index == 0);
    }
}

CASE(pairs_that_have_no_name_are_combined_whole, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_MPI_UNNAMED_PAIR_TYPES=true")
{
    on_private_flavors(PAIRS * sizeof(struct pair), true, locate_minima);
}
#endif

/* Between two accesses, the target changes its regions now a few times and now very often. */
CASE(an_origin_follows_any_number_of_attachments, .ranks = {2}, .ferrule_only = true, .env = "FERRULE_BTL=self,sm")
{
    static long cells[1000];
    const int changes[] = {1, 2, 3, 4, 5, 1, 40, 1, 130, 2, 700, 3};
    MPI_Aint theirs, own;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Get_address(cells, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, !rank, 0, &theirs, 1, MPI_AINT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_attach(win, &cells[0], sizeof(long));
    for (long round = 0, at = 0; round < LENGTH(changes); round++) {
        const long before = at;
        for (int i = 0; i < changes[round]; i++, at++) {
            MPI_Win_attach(win, &cells[at + 1], sizeof(long));
            MPI_Win_detach(win, &cells[at]);
        }
        MPI_Win_fence(0, win);
        EXPECT_CLASS(MPI_Put(&at, 1, MPI_LONG, !rank, theirs + before * 8, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE);
        EXPECT_OK(MPI_Put(&at, 1, MPI_LONG, !rank, theirs + at * 8, 1, MPI_LONG, win));
        MPI_Win_fence(0, win);
        EXPECT(cells[at] == at && cells[before] == before);
    }
    MPI_Win_free(&win);
}

/* More windows live at once than share one pool, and then others take their places. */
CASE(thousands_of_windows_keep_apart, .ranks = {2, 3})
{
    enum { MANY = 1500 };
    static MPI_Win wins[MANY];
    static int cells[MANY];
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < MANY; i++) {
            MPI_Win_create(&cells[i], sizeof(int), 1, MPI_INFO_NULL, WORLD, &wins[i]);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, wins[i]);
        }
        for (int i = 0; i < MANY; i++) {
            MPI_Accumulate(&i, 1, MPI_INT, next_rank(), 0, 1, MPI_INT, MPI_SUM, wins[i]);
            MPI_Win_unlock(next_rank(), wins[i]);
        }
        for (int i = 0; i < MANY; i++) {
            MPI_Win_free(&wins[i]);
            EXPECT_EQ(cells[i], round * i);
        }
    }
}

/* A process has queues for the ranks of its host and 16 others. The rest do all the work themselves. */
CASE(a_target_has_more_origins_than_queues, .ranks = {1}, .ferrule_only = true)
{
    enum { CHILDREN = 19 };
    MPI_Comm inter, all;
    MPI_Win win;
    MPI_Comm_get_parent(&inter);
    const bool is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(own_program, own_arguments, CHILDREN, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, is_child, &all);
    for (int round = 0; round < 2; round++) {
        int sums[20] = {0}, ones[LENGTH(sums)];
        for (int i = 0; i < LENGTH(sums); i++)
            ones[i] = 1;
        MPI_Win_create(sums, sizeof sums, 1, MPI_INFO_NULL, all, &win);
        MPI_Win_fence(0, win);
        for (int i = 0; is_child && i < 10; i++)
            MPI_Accumulate(ones, LENGTH(sums), MPI_INT, 0, 0, LENGTH(sums), MPI_INT, MPI_SUM, win);
        for (int i = 0; !is_child && i < CHILDREN; i++)
            MPI_Put(ones, 1, MPI_INT, 1 + i, 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        for (int i = 0; i < LENGTH(sums); i++)
            EXPECT_EQ(sums[i], is_child ? i == 0 : 10 * CHILDREN);
        MPI_Win_free(&win);
    }
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&inter);
}
