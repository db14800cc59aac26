/* The bits of a floating-point sum depend only on the inputs and the number of ranks. */
#include "forms.h"

enum { COUNT = 100000 };

static double terms[COUNT], first[COUNT], again[COUNT];

/* Compares with the first sum, and clears `again` for the next. */
static void expect_same_sums(const char *how, int count)
{
    context("%s", how);
    for (int i = 0; i < count; i++)
        EXPECT_REAL_EQ(again[i], first[i]);
    memset(again, 0, sizeof again);
}

CASE(sums_have_the_same_bits_however_they_are_asked_for, .ranks = {3, 5, 12}, .ferrule_only = true, PATHS)
{
    MPI_Request request;

    /* Full mantissas of mixed sign and scale, so that any change of order changes many sums. */
    for (int i = 0; i < COUNT; i++) {
        const uint64_t random = mix((uint64_t)rank << 32 | (uint64_t)i);
        terms[i] = ((double)(random >> 11) - 0x1p52) / (double)(1 << random % 8) / 3e15;
    }
    MPI_Allreduce(terms, first, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);

    memcpy(again, first, sizeof again);
    MPI_Bcast(again, COUNT, MPI_DOUBLE, 0, WORLD);
    expect_same_sums("on rank 0", COUNT);

    for (int repeat = 0; repeat < 4; repeat++) {
        nap((int)(mix(repeat * size + rank) % 10));
        MPI_Allreduce(terms, again, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
        expect_same_sums("with ranks arriving in another order", COUNT);
    }
    for (int piece = 1; piece <= 4096; piece *= 8) {
        for (int start = 0; start < 16 * piece; start += piece)
            MPI_Allreduce(terms + start, again + start, piece, MPI_DOUBLE, MPI_SUM, WORLD);
        expect_same_sums("in pieces", 16 * piece);
    }
    for (int root = 0; root < size; root += size - 1) {
        MPI_Reduce(terms, again, COUNT, MPI_DOUBLE, MPI_SUM, root, WORLD);
        expect_same_sums("by MPI_Reduce", rank == root ? COUNT : 0);
    }
    MPI_Iallreduce(terms, again, COUNT, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_same_sums("by MPI_Iallreduce", COUNT);

    for (int count = 10; count <= COUNT; count *= 100) {
        for (int form = 0; form < FORMS; form++) {
            int counts[MOST_RANKS] = {0};

            EXPECT_OK(RUN(form, Reduce, Ireduce, terms, again, count, MPI_DOUBLE, MPI_SUM, form % size, WORLD));
            expect_same_sums("by each form of MPI_Reduce", rank == form % size ? count : 0);
            counts[form % size] = count;
            MPI_Reduce_scatter(terms, again, counts, MPI_DOUBLE, MPI_SUM, WORLD);
            expect_same_sums("by MPI_Reduce_scatter", counts[rank]);
        }
    }
}

/* A short scan takes another path than a long one. */
CASE(scans_have_the_same_bits_at_any_length, .ranks = {7}, .ferrule_only = true, PATHS)
{
    enum { SHORT = 50, LONG = 5000 };

    for (int i = 0; i < LONG; i++)
        terms[i] = (double)(mix((uint64_t)rank << 32 | (uint64_t)i) >> 11) / 3e15 - 1;
    MPI_Barrier(WORLD);
    MPI_Scan(terms, first, LONG, MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Scan(terms, again, SHORT, MPI_DOUBLE, MPI_SUM, WORLD);
    expect_same_sums("by MPI_Scan", SHORT);
    MPI_Exscan(terms, first, LONG, MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Exscan(terms, again, SHORT, MPI_DOUBLE, MPI_SUM, WORLD);
    expect_same_sums("by MPI_Exscan", rank == 0 ? 0 : SHORT);
}
