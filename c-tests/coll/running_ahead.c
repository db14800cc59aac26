/* Long series of collectives in shared memory, in which some ranks are many calls ahead of others, and whose lengths lie on
 * both sides of each change of method. */
#include "forms.h"

#define IN_MEMORY .env = "FERRULE_COLL_SM_THRESHOLD=0"

enum { LONGEST = 70000, CALLS = 700 };

/* RUN also names the calls that take wider arrays. */
#define NARROW(array) ((const void *)(array))

/* The same on every rank. Most are short, so that many fit in one buffer. */
static int length_of(int call, int one, int other)
{
    const uint64_t dice = mix((uint64_t)call << 32), own = mix(dice + (uint64_t)(one * MOST_RANKS + other));
    const int limit = dice % 16 == 0 ? LONGEST : dice % 4 == 0 ? 5000 : dice % 2 == 0 ? 300 : 40;
    return (int)(own % (uint64_t)limit);
}

static int term(int call, int owner, int position)
{
    return call * 1009 + owner * 100003 + position;
}

static int *terms(int call, int count)
{
    int *values = zeroed(count + 1, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = term(call, rank, i);
    return values;
}

/* The sum over the ranks `first` to `last` of their terms from `position` on. */
static void expect_terms(const int *values, int count, int call, int first, int last, int position)
{
    for (int i = 0; i < count; i++)
        EXPECT_EQ(values[i], (last - first + 1) * (term(call, first, position + i) + term(call, last, position + i)) / 2);
}

/* The blocks between `owner` and each rank, back to back. */
static int lay_out_for(int call, int owner, bool is_incoming, int *counts, int *places)
{
    int total = 0;
    for (int other = 0; other < size; other++) {
        places[other] = total;
        total += counts[other] = is_incoming ? length_of(call, other, owner) : length_of(call, owner, other);
    }
    return total;
}

static void one_way(int call, int kind, int root)
{
    int counts[MOST_RANKS], places[MOST_RANKS];
    const int total = lay_out_for(call, root, false, counts, places), count = counts[0], form = call % 7 == 0;
    int *out = terms(call, total), *in = zeroed(total + 1, sizeof *in);

    context("call %d, of kind %d", call, kind);
    if (kind == 0) {
        EXPECT_OK(RUN(form, Bcast, Ibcast, out, count, MPI_INT, root, WORLD));
        expect_terms(out, count, call, root, root, 0);
    } else if (kind == 1) {
        EXPECT_OK(RUN(form, Scatterv, Iscatterv, out, NARROW(counts), NARROW(places), MPI_INT, in, counts[rank], MPI_INT,
                      root, WORLD));
        expect_terms(in, counts[rank], call, root, root, places[rank]);
    } else if (kind == 2) {
        EXPECT_OK(RUN(form, Gatherv, Igatherv, out, counts[rank], MPI_INT, in, NARROW(counts), NARROW(places), MPI_INT,
                      root, WORLD));
        for (int from = 0; from < size && rank == root; from++)
            expect_terms(in + places[from], counts[from], call, from, from, 0);
    } else if (kind == 3) {
        EXPECT_OK(RUN(form, Reduce, Ireduce, out, in, count, MPI_INT, MPI_SUM, root, WORLD));
        expect_terms(in, rank == root ? count : 0, call, 0, size - 1, 0);
    } else if (kind == 4) {
        EXPECT_OK(RUN(form, Scan, Iscan, MPI_IN_PLACE, out, count, MPI_INT, MPI_SUM, WORLD));
        expect_terms(out, count, call, 0, rank, 0);
    } else {
        EXPECT_OK(RUN(form, Exscan, Iexscan, out, in, count, MPI_INT, MPI_SUM, WORLD));
        expect_terms(in, rank > 0 ? count : 0, call, 0, rank - 1, 0);
    }
    EXPECT_EQ(in[total], 0);
    free(out);
    free(in);
}

static void among_all(int call, int kind)
{
    int sent[MOST_RANKS], from_places[MOST_RANKS], received[MOST_RANKS], to_places[MOST_RANKS];
    const int given = lay_out_for(call, kind == 0 ? rank : 0, false, sent, from_places);
    const int taken = kind == 0 ? lay_out_for(call, rank, true, received, to_places) : given;
    int *out = terms(call, given), *in = zeroed(taken + 1, sizeof *in);

    context("call %d, of kind %d among all", call, kind);
    if (kind == 0) {
        MPI_Alltoallv(out, sent, from_places, MPI_INT, in, received, to_places, MPI_INT, WORLD);
        for (int from = 0; from < size; from++) {
            lay_out_for(call, from, false, sent, from_places);
            expect_terms(in + to_places[from], received[from], call, from, from, from_places[rank]);
        }
    } else if (kind == 1) {
        MPI_Allgatherv(out, sent[rank], MPI_INT, in, sent, from_places, MPI_INT, WORLD);
        for (int from = 0; from < size; from++)
            expect_terms(in + from_places[from], sent[from], call, from, from, 0);
    } else {
        MPI_Reduce_scatter(out, in, sent, MPI_INT, MPI_SUM, WORLD);
        expect_terms(in, sent[rank], call, 0, size - 1, from_places[rank]);
    }
    EXPECT_EQ(in[taken], 0);
    free(out);
    free(in);
}

/* Each rank in turn falls behind. */
static void now_and_then_nap(int call)
{
    if (call % 100 == 1 && call / 100 % size == rank)
        nap(10);
}

CASE(writers_that_run_ahead_overwrite_nothing_unread, .ranks = {2, 3, 5}, IN_MEMORY)
{
    MPI_Barrier(WORLD);
    for (int call = 0; call < 2 * CALLS; call++) {
        now_and_then_nap(call);
        one_way(call, call / 120 % 6, call / 360 % size);
    }
}

CASE(calls_of_every_kind_and_length_follow_each_other, .ranks = {2, 3, 5}, IN_MEMORY)
{
    MPI_Barrier(WORLD);
    for (int call = 0; call < CALLS; call++) {
        const int kind = (int)(mix((uint64_t)call) % 9);
        now_and_then_nap(call);
        if (kind < 6)
            one_way(call, kind, call % size);
        else
            among_all(call, kind - 6);
    }
}

/* Each rank has two edges to the next, and all but the first one to the one before. So some blocks come in messages and
 * others not, in one call. */
CASE(neighbours_of_unequal_lengths_run_ahead_of_each_other, .ranks = {2, 3, 5}, IN_MEMORY, .wrong_peers = PEER_MPICH)
{
    const int next = (rank + 1) % size, before = (rank + size - 1) % size, weights[] = {1, 1, 1};
    const int to[] = {next, next, before}, from[] = {before, before, next};
    const int destinations = rank > 0 ? 3 : 2, sources = next > 0 ? 3 : 2;
    MPI_Comm graph;

    MPI_Barrier(WORLD);
    MPI_Dist_graph_create_adjacent(WORLD, sources, from, weights, destinations, to, weights, MPI_INFO_NULL, 0, &graph);
    for (int call = 0; call < CALLS; call++) {
        const int places[] = {0, LONGEST, 2 * LONGEST};
        static int out[3 * LONGEST], in[3 * LONGEST];
        int sent[3], received[3], form = call % 3 == 0;

        context("call %d", call);
        now_and_then_nap(call);
        for (int edge = 0; edge < 3; edge++) {
            sent[edge] = length_of(call, rank, edge);
            received[edge] = length_of(call, from[edge], edge);
            for (int i = places[edge]; i < places[edge] + sent[edge]; i++)
                out[i] = term(call, rank, i);
        }
        EXPECT_OK(RUN(form, Neighbor_alltoallv, Ineighbor_alltoallv, out, NARROW(sent), NARROW(places), MPI_INT,
                      in, NARROW(received), NARROW(places), MPI_INT, graph));
        for (int edge = 0; edge < sources; edge++)
            expect_terms(in + places[edge], received[edge], call, from[edge], from[edge], places[edge]);
    }
    MPI_Comm_free(&graph);
}

/* The ring that holds both groups puts them in an order of its own, and a long vector is left to messages. */
CASE(two_groups_in_shared_memory_get_each_others_sums, .ranks = {2, 3, 5}, IN_MEMORY)
{
    const int half = size / 2, is_low = rank < half;
    MPI_Comm side, inter;

    MPI_Barrier(WORLD);
    MPI_Comm_split(WORLD, is_low, -rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, is_low ? size - 1 : half - 1, 0, &inter);
    for (int call = 0; call < CALLS / 4; call++) {
        const int count = length_of(call, 0, 0), form = call % FORMS;
        int *out = terms(call, count), *in = zeroed(count + 1, sizeof *in), value = rank == half - 1 ? call : -1;

        context("call %d", call);
        now_and_then_nap(call);
        EXPECT_OK(RUN(form, Allreduce, Iallreduce, out, in, count, MPI_INT, MPI_SUM, inter));
        expect_terms(in, count, call, is_low ? half : 0, is_low ? size - 1 : half - 1, 0);
        MPI_Bcast(&value, 1, MPI_INT, !is_low ? 0 : rank == half - 1 ? MPI_ROOT : MPI_PROC_NULL, inter);
        EXPECT_EQ(value, !is_low || rank == half - 1 ? call : -1);
        MPI_Barrier(inter);
        free(out);
        free(in);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
}
