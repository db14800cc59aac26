/* Corners of collectives that MPI libraries have got wrong. */
#include "check.h"

CASE(minloc_ties_go_to_the_lower_index, .ranks = {3})
{
    struct { short value; int index; } mine[3], least[3];

    for (int i = 0; i < 3; i++) {
        mine[i].value = (short)(rank == i ? 9 : -7);
        mine[i].index = 50 - rank;
    }
    MPI_Allreduce(mine, least, 3, MPI_SHORT_INT, MPI_MINLOC, WORLD);
    for (int i = 0; i < 3; i++) {
        EXPECT_EQ(least[i].value, -7);
        EXPECT_EQ(least[i].index, i == 2 ? 49 : 48);
    }
}

/* MPI is silent on overflow, so the types are unsigned: C defines their sums.
 * Open MPI's vector loop saturates. */
CASE(narrow_sums_wrap_and_do_not_saturate, .ranks = {2}, .wrong_peers = PEER_OPEN_MPI)
{
    enum { LANES = 131 }; /* whole vector registers, and a scalar tail */
    uint8_t bytes[LANES];
    uint16_t words[LANES];

    for (int i = 0; i < LANES; i++) {
        bytes[i] = 200;
        words[i] = 50000;
    }
    MPI_Allreduce(MPI_IN_PLACE, bytes, LANES, MPI_UINT8_T, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, words, LANES, MPI_UINT16_T, MPI_SUM, WORLD);
    for (int i = 0; i < LANES; i++) {
        EXPECT_EQ(bytes[i], 200 * size % 256);
        EXPECT_EQ(words[i], 50000 * size % 65536);
    }
}

struct spaced {
    int value, gap;
};

enum { GAP = -5 };

/* Writes the decimal digits of `left` before those of `right`: associative, but not commutative. */
static void join_digits(void *left, void *right, int *count, MPI_Datatype *type)
{
    const struct spaced *first = left;
    struct spaced *second = right;

    (void)type;
    for (int i = 0; i < *count; i++) {
        int shifted = first[i].value;
        for (int rest = second[i].value; rest > 0; rest /= 10)
            shifted *= 10;
        second[i].value += shifted;
    }
}

static int digit(int owner, int item)
{
    return 1 + (owner + item) % 9;
}

static void expect_joined(const struct spaced *items, int count, int first_item)
{
    for (int i = 0; i < count; i++) {
        int joined = 0;
        for (int owner = 0; owner < size; owner++)
            joined = 10 * joined + digit(owner, first_item + i);
        EXPECT_EQ(items[i].value, joined);
        EXPECT_EQ(items[i].gap, GAP);
    }
}

/* MPICH's in-place reduce-scatter forgets the gaps. */
CASE(a_noncommutative_operation_keeps_rank_order_in_place_and_with_gaps, .ranks = {4}, .wrong_peers = PEER_MPICH)
{
    enum { LONGEST = 6000, ROOT = 2 };
    static struct spaced mine[4 * LONGEST], work[4 * LONGEST];
    const int blocks[] = {1, 37, LONGEST};
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Op join;

    MPI_Type_create_resized(MPI_INT, 0, sizeof(struct spaced), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(join_digits, 0, &join);
    for (int i = 0; i < LENGTH(mine); i++)
        mine[i] = (struct spaced){digit(rank, i), GAP};
    for (int b = 0; b < LENGTH(blocks); b++) {
        const int block = blocks[b], total = block * size;

        context("blocks of %d", block);
        memcpy(work, mine, sizeof work);
        MPI_Reduce_scatter_block(MPI_IN_PLACE, work, block, spaced, join, WORLD);
        expect_joined(work, block, rank * block);

        memcpy(work, mine, sizeof work);
        MPI_Ireduce(rank == ROOT ? MPI_IN_PLACE : mine, work, total, spaced, join, ROOT, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_joined(work, rank == ROOT ? total : 0, 0);
    }
    MPI_Op_free(&join);
    MPI_Type_free(&spaced);
}

/* MPICH uses the rest of the buffer as scratch space. */
CASE(reduce_scatter_in_place_writes_only_the_result, .ranks = {2, 3}, .ferrule_only = true)
{
    for (int block = 1; block <= 100000; block *= 10) {
        for (int blocking = 0; blocking < 2; blocking++) {
            context("blocks of %d, blocking %d", block, blocking);
            int *values = zeroed(size * block, sizeof *values);
            for (int i = 0; i < size * block; i++)
                values[i] = i;
            MPI_Request request = MPI_REQUEST_NULL;
            if (blocking)
                MPI_Reduce_scatter_block(MPI_IN_PLACE, values, block, MPI_INT, MPI_SUM, WORLD);
            else
                MPI_Ireduce_scatter_block(MPI_IN_PLACE, values, block, MPI_INT, MPI_SUM, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            for (int i = 0; i < size * block; i++)
                EXPECT_EQ(values[i], i < block ? size * (rank * block + i) : i);
            free(values);
        }
    }
}

CASE(every_pair_exchanges_a_mebibyte_at_once, .ranks = {2, 6}, .variants = {"nocma"})
{
    unsigned char (*out)[MIB] = zeroed(size, MIB), (*in)[MIB] = zeroed(size, MIB);

    for (int round = 0; round < 3; round++) {
        for (int other = 0; other < size; other++)
            fill(out[other], MIB, (round * size + rank) * size + other);
        MPI_Alltoall(out, MIB / 8, MPI_UINT64_T, in, MIB / 8, MPI_UINT64_T, WORLD);
        for (int other = 0; other < size; other++)
            EXPECT_FILLED(in[other], MIB, (round * size + other) * size + rank);
    }
}

/* Short vectors of these pairs are packed apart from long ones. */
CASE(maxloc_leaves_the_padding_of_its_pairs_alone, .ranks = {2, 3}, .ferrule_only = true,
     .variants = {"FERRULE_COLL_SM_THRESHOLD=0"})
{
    enum { LONGEST = 9000 };
    static struct { double value; int index, padding; } mine[LONGEST + 1], greatest[LONGEST + 1];
    const int counts[] = {0, 1, 10, 128, 129, 171, LONGEST};

    for (int trial = 0; trial < 4 * LENGTH(counts); trial++) {
        const int count = counts[trial / 4], is_rooted = trial % 2, receives = !is_rooted || rank == 1;
        const bool in_place = trial / 2 % 2 && receives;

        context("count %d, rooted %d, in place %d", count, is_rooted, in_place);
        for (int i = 0; i <= count; i++) {
            mine[i].value = i + (rank == i % size);
            mine[i].index = rank;
            mine[i].padding = -rank;
            greatest[i] = mine[i];
            greatest[i].padding = GAP;
        }
        if (is_rooted)
            MPI_Reduce(in_place ? MPI_IN_PLACE : mine, greatest, count, MPI_DOUBLE_INT, MPI_MAXLOC, 1, WORLD);
        else
            MPI_Allreduce(in_place ? MPI_IN_PLACE : mine, greatest, count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        for (int i = 0; i <= count; i++) {
            const bool is_result = receives && i < count;
            EXPECT_REAL_EQ(greatest[i].value, is_result ? i + 1 : mine[i].value);
            EXPECT_EQ(greatest[i].index, is_result ? i % size : rank);
            EXPECT_EQ(greatest[i].padding, GAP);
            EXPECT_EQ(mine[i].index, rank);
        }
    }
}
