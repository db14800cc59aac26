/* Accumulates: their results on each kind of type, their order, and their atomicity against each other. */
#include <pthread.h>

#include "window.h"

enum { ITEMS = 3, ROOM = ITEMS * 16 };

/* Writes a small whole number as an item of a type. */
#define WRITER(name, ctype)                  \
    static void name(void *to, int value)    \
    {                                        \
        static ctype item;                   \
        item = (ctype)value;                 \
        memcpy(to, &item, sizeof item);      \
    }
WRITER(as_int8, int8_t)
WRITER(as_short, short)
WRITER(as_int, int)
WRITER(as_uint64, uint64_t)
WRITER(as_float, float)
WRITER(as_double, double)
WRITER(as_long_double, long double)
WRITER(as_complex, double _Complex)

static void combine_each_type(const struct window *w)
{
    enum { INTEGER, REAL, COMPLEX };
    const struct {
        MPI_Datatype type;
        void (*write)(void *, int);
        int class;
    } types[] = {{MPI_INT8_T, as_int8, INTEGER},          {MPI_SHORT, as_short, INTEGER},
                 {MPI_INT, as_int, INTEGER},              {MPI_UINT64_T, as_uint64, INTEGER},
                 {MPI_FLOAT, as_float, REAL},             {MPI_DOUBLE, as_double, REAL},
                 {MPI_LONG_DOUBLE, as_long_double, REAL}, {MPI_C_DOUBLE_COMPLEX, as_complex, COMPLEX}};
    /* Each combines 6 with 3. */
    const struct {
        MPI_Op op;
        int result, widest_class;
    } ops[] = {{MPI_SUM, 9, COMPLEX},  {MPI_PROD, 18, COMPLEX}, {MPI_REPLACE, 3, COMPLEX}, {MPI_NO_OP, 6, COMPLEX},
               {MPI_MAX, 6, REAL},     {MPI_MIN, 3, REAL},      {MPI_BAND, 2, INTEGER},    {MPI_BOR, 7, INTEGER},
               {MPI_BXOR, 5, INTEGER}, {MPI_LAND, 1, INTEGER},  {MPI_LOR, 1, INTEGER},     {MPI_LXOR, 0, INTEGER}};
    const int to = next_rank();
    for (int t = 0; t < LENGTH(types); t++) {
        for (int o = 0; o < LENGTH(ops); o++) {
            _Alignas(16) char six[ROOM], three[ROOM], want[ROOM], old[ROOM], new[ROOM];
            MPI_Datatype type = types[t].type;
            int bytes;
            if (types[t].class > ops[o].widest_class)
                continue;
            context("flavour %d, type %d, op %d", w->flavor, t, o);
            MPI_Type_size(type, &bytes);
            for (int i = 0; i < ITEMS; i++) {
                types[t].write(six + i * bytes, 6);
                types[t].write(three + i * bytes, 3);
            }
            types[t].write(want, ops[o].result);
            /* No flush comes between these, since accumulates are ordered. */
            MPI_Accumulate(six, ITEMS, type, to, w->at[to], ITEMS, type, MPI_REPLACE, w->win);
            MPI_Fetch_and_op(three, old, type, to, w->at[to], ops[o].op, w->win);
            MPI_Get_accumulate(three, ITEMS - 1, type, old + bytes, ITEMS - 1, type, to, w->at[to] + bytes, ITEMS - 1,
                               type, ops[o].op, w->win);
            MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, new, ITEMS, type, to, w->at[to], ITEMS, type, MPI_NO_OP,
                               w->win);
            MPI_Win_flush(to, w->win);
            for (int i = 0; i < ITEMS; i++) {
                if (type == MPI_LONG_DOUBLE)
                    EXPECT(((long double *)old)[i] == 6 && ((long double *)new)[i] == ops[o].result);
                else
                    EXPECT(memcmp(old + i * bytes, six, bytes) == 0 && memcmp(new + i * bytes, want, bytes) == 0);
            }
        }
    }
}

CASE(each_operation_combines_each_type_in_order, .ranks = {1, 2}, EVERY_PATH)
{
    on_every_flavor_locked(ROOM, combine_each_type);
}

static void swap_each_width(const struct window *w)
{
    const MPI_Datatype types[] = {MPI_INT64_T, MPI_INT, MPI_SHORT, MPI_BYTE};
    const int to = next_rank();
    for (int t = 0; t < LENGTH(types); t++) {
        const uint64_t zero = 0, ones = 0x0101010101010101, twos = 2 * ones;
        uint64_t old[3];
        int bytes;
        MPI_Type_size(types[t], &bytes);
        MPI_Compare_and_swap(&twos, &ones, &old[0], types[t], to, w->at[to] + 8 * t, w->win);
        MPI_Compare_and_swap(&ones, &zero, &old[1], types[t], to, w->at[to] + 8 * t, w->win);
        MPI_Compare_and_swap(&twos, &ones, &old[2], types[t], to, w->at[to] + 8 * t, w->win);
        meet(w);
        EXPECT_BYTES(&old[0], bytes, 0);
        EXPECT_BYTES(&old[1], bytes, 0);
        EXPECT_BYTES(&old[2], bytes, 1);
        EXPECT_BYTES((char *)w->base + 8 * t, bytes, 2);
        EXPECT_BYTES((char *)w->base + 8 * t + bytes, 8 - bytes, 0);
    }
}

CASE(compare_and_swap_swaps_only_on_a_match, .ranks = {2}, EVERY_PATH)
{
    on_every_flavor_locked(32, swap_each_width);
}

enum { PAIRS = 7000 };
struct pair {
    double value;
    int index;
};

static void locate_maxima(const struct window *w)
{
    static struct pair data[PAIRS];
    const struct pair *own = w->base;
    MPI_Datatype spread = strided(PAIRS, 1, 2, MPI_DOUBLE_INT);
    for (int i = 0; i < PAIRS; i++)
        data[i] = (struct pair){1 + (i % size == rank), rank};
    MPI_Accumulate(data, PAIRS, MPI_DOUBLE_INT, 0, w->at[0], 1, spread, MPI_MAXLOC, w->win);
    meet(w);
    for (int i = 0; rank == 0 && i < PAIRS; i++) {
        EXPECT(own[2 * i].value == 2 && own[2 * i].index == i % size);
        EXPECT_BYTES(&own[2 * i].index + 1, 4 + sizeof *own, 0);
    }
    MPI_Type_free(&spread);
}

CASE(pairs_combine_without_their_padding, .ranks = {3}, EVERY_PATH)
{
    on_every_flavor_locked(2 * PAIRS * sizeof(struct pair), locate_maxima);
}

enum { SPREAD = 9000 };

/* Blocks of several lengths, forward and backward, in more items than are combined at a time. */
static void add_to_blocks(const struct window *w)
{
    static int data[SPREAD], old[SPREAD];
    const int lengths[] = {1, 3, 15, 16, 100, SPREAD / 2}, to = next_rank();
    int *own = w->base;
    for (int i = 0; i < SPREAD; i++)
        data[i] = i + 1;
    for (int round = 0; round < 2 * LENGTH(lengths); round++) {
        const int length = lengths[round / 2], blocks = SPREAD / length, count = blocks * length;
        const int stride = (round % 2 ? -2 : 2) * length, first = round % 2 ? -stride * (blocks - 1) : 0;
        MPI_Datatype forward = strided(blocks, length, stride, MPI_INT), type;
        MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){first * (MPI_Aint)sizeof(int)}, forward, &type);
        MPI_Type_commit(&type);
        context("flavour %d, blocks of %d at stride %d", w->flavor, length, stride);
        memset(own, 0, 2 * sizeof data);
        meet(w);
        MPI_Accumulate(data, count, MPI_INT, to, w->at[to], 1, type, MPI_SUM, w->win);
        MPI_Get_accumulate(data, count, MPI_INT, old, count, MPI_INT, to, w->at[to], 1, type, MPI_SUM, w->win);
        meet(w);
        for (int i = 0; i < count; i++) {
            const int at = first + i / length * stride + i % length;
            EXPECT(old[i] == i + 1 && own[at] == 2 * (i + 1) && own[at + length] == 0);
        }
        MPI_Type_free(&forward);
        MPI_Type_free(&type);
    }
}

CASE(accumulates_follow_the_targets_blocks, .ranks = {2}, EVERY_PATH)
{
    on_every_flavor_locked(2 * SPREAD * sizeof(int), add_to_blocks);
}

enum { TURNS = 300, CELLS = 200 };

/* Adds 1 to cell 0 of rank 0 on each turn, in another way each time. The first turns use only single words. */
static void *add_in_every_way(void *window)
{
    const struct window *w = window;
    MPI_Datatype evens = strided(CELLS / 2, 1, 2, MPI_LONG);
    long ones[CELLS], old[CELLS], seen = -1;
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    for (int turn = 0; turn < TURNS; turn++) {
        int way = turn < TURNS / 3 ? turn % 2 : turn % 5;
        if (way == 0)
            MPI_Fetch_and_op(ones, old, MPI_LONG, 0, w->at[0], MPI_SUM, w->win);
        else if (way == 1 || way == 2)
            MPI_Accumulate(ones, way == 1 ? 1 : CELLS, MPI_LONG, 0, w->at[0], way == 1 ? 1 : CELLS, MPI_LONG, MPI_SUM,
                           w->win);
        else if (way == 3)
            MPI_Accumulate(ones, CELLS / 2, MPI_LONG, 0, w->at[0], 1, evens, MPI_SUM, w->win);
        else
            MPI_Get_accumulate(ones, CELLS / 2, MPI_LONG, old, CELLS / 2, MPI_LONG, 0, w->at[0], 1, evens, MPI_SUM,
                               w->win);
        if (way == 0 || way == 4) {
            MPI_Win_flush(0, w->win);
            EXPECT_GE(old[0], seen + 1);
            seen = old[0];
        }
    }
    MPI_Win_flush(0, w->win);
    MPI_Type_free(&evens);
    return NULL;
}

static void expect_total(const struct window *w, int adders)
{
    const long *own = w->base, each_way = (TURNS - TURNS / 3) / 5;
    meet(w);
    for (int i = 0; rank == 0 && i < CELLS; i++)
        EXPECT_EQ(own[i], adders * (i == 0 ? TURNS : i % 2 ? each_way : 3 * each_way));
}

static void contend(const struct window *w)
{
    add_in_every_way((void *)w);
    expect_total(w, size);
}

CASE(accumulates_of_all_sizes_are_atomic_against_each_other, .ranks = {2, 5}, EVERY_PATH)
{
    on_every_flavor_locked(CELLS * sizeof(long), contend);
}

static void contend_in_threads(const struct window *w)
{
    pthread_t threads[3];
    for (int i = 0; i < LENGTH(threads); i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, add_in_every_way, (void *)w), 0);
    for (int i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    expect_total(w, size * LENGTH(threads));
}

CASE(threads_share_an_epoch, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE, EVERY_PATH)
{
    on_every_flavor_locked(CELLS * sizeof(long), contend_in_threads);
}

/* Rank 0 adds to a word without pause, so that rank 1's first longer accumulate meets one that is under way. */
CASE(a_first_long_accumulate_loses_no_single_word, .ranks = {2})
{
    for (int round = 0; round < 30; round++) {
        struct window w = open_window(ALLOCATE, 2 * sizeof(double));
        const double one = 1, large[2] = {1e9, 1};
        double old = 0, added = 0, *own = w.base;
        MPI_Win_lock_all(0, w.win);
        for (; old < (rank == 0 ? large[0] : 100); added += rank == 0) {
            MPI_Fetch_and_op(&one, &old, MPI_DOUBLE, 0, 0, rank == 0 ? MPI_SUM : MPI_NO_OP, w.win);
            MPI_Win_flush(0, w.win);
        }
        if (rank == 1)
            MPI_Accumulate(large, 2, MPI_DOUBLE, 0, 0, 2, MPI_DOUBLE, MPI_SUM, w.win);
        meet(&w);
        EXPECT(rank != 0 || (own[0] == large[0] + added && own[1] == 1));
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}
