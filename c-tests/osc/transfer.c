/* Puts and gets: every size, derived types on both sides, requests and large counts. */
#include "window.h"

enum { LONGEST = MIB + 3, MARGIN = 5 };

static void move_every_size(const struct window *w)
{
    const int sizes[] = {0, 1, 7, 8, 9, 100, 4096, 4097, 70000, LONGEST}, to = next_rank();
    char *own = w->base, *data = zeroed(LONGEST + 1, 1);
    for (int i = 0; i < LENGTH(sizes); i++) {
        int bytes = sizes[i];
        context("flavour %d, %d bytes", w->flavor, bytes);
        fill(data, bytes, rank + i);
        MPI_Win_fence(0, w->win);
        MPI_Put(data, bytes, MPI_BYTE, to, w->at[to] + MARGIN, bytes, MPI_BYTE, w->win);
        MPI_Win_fence(0, w->win);
        EXPECT_BYTES(own, MARGIN, 0);
        EXPECT_FILLED(own + MARGIN, bytes, previous_rank() + i);
        EXPECT_BYTES(own + MARGIN + bytes, MARGIN, 0);

        memset(data, 9, bytes + 1);
        MPI_Get(data, bytes, MPI_BYTE, to, w->at[to] + MARGIN, bytes, MPI_BYTE, w->win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
        EXPECT_FILLED(data, bytes, rank + i);
        EXPECT_EQ(data[bytes], 9);
    }
    free(data);
}

CASE(puts_and_gets_move_exactly_their_bytes, .ranks = {1, 2, 5}, EVERY_PATH)
{
    on_every_flavor(LONGEST + 2 * MARGIN, move_every_size);
}

enum { INTS = 18000, ROOM = 3 * INTS, LAYOUTS = 5 };

/* A type of INTS ints within ROOM, and where each of them lies. */
static MPI_Datatype layout(int kind, int where[INTS])
{
    MPI_Datatype type;
    for (int i = 0; i < INTS; i++) {
        const int places[LAYOUTS] = {i + 7, 3 * i, i / 900 * 2500 + i % 900, ROOM - 1 - 2 * i,
                                     i % 60 * 800 + i / 60 * 2};
        where[i] = places[kind];
    }
    MPI_Type_create_indexed_block(INTS, 1, where, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void expect_spread(const int *got, const int where[INTS], int first)
{
    static int want[ROOM];
    memset(want, 0, sizeof want);
    for (int i = 0; i < INTS; i++)
        want[where[i]] = first + i;
    for (int i = 0; i < ROOM; i++)
        EXPECT_EQ(got[i], want[i]);
}

static void move_every_layout(const struct window *w)
{
    static int data[ROOM], here[INTS], there[INTS];
    const int to = next_rank();
    for (int pair = 0; pair < 2 * LAYOUTS; pair++) {
        context("flavour %d, pair %d", w->flavor, pair);
        MPI_Datatype origin = layout(pair < LAYOUTS ? 0 : (pair + 1) % LAYOUTS, here);
        MPI_Datatype target = layout(pair % LAYOUTS, there);
        for (int i = 0; i < INTS; i++)
            data[here[i]] = rank + 1 + i;
        memset(w->base, 0, sizeof data);
        meet(w);
        MPI_Put(data, 1, origin, to, w->at[to], 1, target, w->win);
        meet(w);
        expect_spread(w->base, there, previous_rank() + 1);

        memset(data, 0, sizeof data);
        MPI_Get(data, 1, origin, to, w->at[to], 1, target, w->win);
        MPI_Type_free(&origin);
        MPI_Type_free(&target);
        meet(w);
        expect_spread(data, here, rank + 1);
    }
}

CASE(derived_types_work_on_both_sides, .ranks = {1, 2, 3}, EVERY_PATH)
{
    on_every_flavor_locked(ROOM * sizeof(int), move_every_layout);
}

enum { COLUMN = 5000, ROUNDS = 8 };

static void interleave(const struct window *w)
{
    MPI_Datatype column = strided(COLUMN, 1, size, MPI_CHAR);
    char data[COLUMN], *own = w->base;
    for (int round = 1; round <= ROUNDS; round++) {
        memset(data, round * 8 + rank, COLUMN);
        MPI_Put(data, COLUMN, MPI_CHAR, 0, w->at[0] + rank, 1, column, w->win);
        meet(w);
        for (int i = 0; rank == 0 && i < COLUMN * size; i++)
            EXPECT_EQ(own[i], round * 8 + i % size);
        meet(w);
    }
    MPI_Type_free(&column);
}

CASE(interleaved_puts_leave_each_others_bytes_alone, .ranks = {2, 4}, EVERY_PATH)
{
    on_every_flavor_locked((size_t)COLUMN * size, interleave);
}

enum { WORDS = 3000 };

static void flood(const struct window *w)
{
    static int data[WORDS], back[WORDS];
    const int to = next_rank();
    for (int i = 0; i < WORDS; i++) {
        data[i] = i + rank;
        MPI_Put(&data[i], 1, MPI_INT, to, w->at[to] + i * (MPI_Aint)sizeof i, 1, MPI_INT, w->win);
    }
    MPI_Win_flush(to, w->win);
    for (int i = 0; i < WORDS; i++)
        MPI_Get(&back[i], 1, MPI_INT, to, w->at[to] + i * (MPI_Aint)sizeof i, 1, MPI_INT, w->win);
    MPI_Win_flush_local_all(w->win);
    for (int i = 0; i < WORDS; i++)
        EXPECT_EQ(back[i], i + rank);
    memset(back, 0, sizeof back);
}

CASE(thousands_of_accesses_fit_in_one_epoch, .ranks = {3}, EVERY_PATH)
{
    on_every_flavor_locked(WORDS * sizeof(int), flood);
}

static void use_requests(const struct window *w)
{
    static int data[WORDS], back[WORDS], again[WORDS];
    const int to = next_rank();
    MPI_Request requests[2];
    for (int i = 0; i < WORDS; i++)
        data[i] = i;
    MPI_Rput(data, WORDS, MPI_INT, to, w->at[to], WORDS, MPI_INT, w->win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++)
        data[i] = 10;
    MPI_Win_flush(to, w->win);
    MPI_Raccumulate(data, WORDS, MPI_INT, to, w->at[to], WORDS, MPI_INT, MPI_SUM, w->win, requests);
    MPI_Rget_accumulate(data, WORDS, MPI_INT, back, WORDS, MPI_INT, to, w->at[to], WORDS, MPI_INT, MPI_SUM, w->win,
                        requests + 1);
    for (int i = 0; i < 2; i++)
        MPI_Wait(requests + i, MPI_STATUS_IGNORE);
    MPI_Win_flush(to, w->win);
    MPI_Rget(again, WORDS, MPI_INT, to, w->at[to], WORDS, MPI_INT, w->win, requests);
    for (int done = 0; !done;)
        MPI_Test(requests, &done, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++)
        EXPECT(back[i] == i + 10 && again[i] == i + 20);

    MPI_Rget(again, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w->win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    EXPECT_EQ(again[0], 20);
}

CASE(a_request_ends_when_the_origin_buffers_are_done_with, .ranks = {1, 3}, EVERY_PATH)
{
    on_every_flavor_locked(WORDS * sizeof(int), use_requests);
}

#if MPI_VERSION >= 4
static void use_large_counts(const struct window *w)
{
    const int to = next_rank(), first[2] = {1, 2}, second[2] = {10, 20};
    int got[4][2];
    MPI_Request request;
    MPI_Put_c(first, 2, MPI_INT, to, w->at[to], 2, MPI_INT, w->win);
    MPI_Win_flush(to, w->win);
    MPI_Accumulate_c(first, 2, MPI_INT, to, w->at[to], 2, MPI_INT, MPI_SUM, w->win);
    MPI_Get_accumulate_c(first, 2, MPI_INT, got[0], 2, MPI_INT, to, w->at[to], 2, MPI_INT, MPI_SUM, w->win);
    MPI_Win_flush(to, w->win);
    MPI_Get_c(got[1], 2, MPI_INT, to, w->at[to], 2, MPI_INT, w->win);
    MPI_Win_flush_local(to, w->win);
    EXPECT(got[0][0] == 2 && got[0][1] == 4 && got[1][0] == 3 && got[1][1] == 6);

    MPI_Rput_c(second, 2, MPI_INT, to, w->at[to], 2, MPI_INT, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(to, w->win);
    MPI_Raccumulate_c(first, 2, MPI_INT, to, w->at[to], 2, MPI_INT, MPI_SUM, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Rget_accumulate_c(first, 2, MPI_INT, got[2], 2, MPI_INT, to, w->at[to], 2, MPI_INT, MPI_SUM, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(to, w->win);
    MPI_Rget_c(got[3], 2, MPI_INT, to, w->at[to], 2, MPI_INT, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(got[2][0] == 11 && got[2][1] == 22 && got[3][0] == 12 && got[3][1] == 24);
}

CASE(large_count_forms_move_data, .ranks = {2}, EVERY_PATH)
{
    on_every_flavor_locked(2 * sizeof(int), use_large_counts);
}
#endif
