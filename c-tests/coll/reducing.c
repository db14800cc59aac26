/* Reductions and scans, in every form and layout, within one group and between two. */
#include "forms.h"

/* Lengths on both sides of each change of method. */
static const int counts[] = {0, 1, 124, 125, 2049, 4097, 16385, 70001};

/* An item is a map x -> ax + b on 16 bits. Composing them is associative but not commutative. */
static int compose(int left, int right)
{
    const unsigned a = (unsigned)left >> 16, b = left & 0xffff, c = (unsigned)right >> 16, d = right & 0xffff;
    return (int)((a * c & 0xffff) << 16 | ((a * d + b) & 0xffff));
}

static void compose_items(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lb, extent;

    MPI_Type_get_extent(*type, &lb, &extent);
    for (MPI_Aint i = 0, stride = extent / (MPI_Aint)sizeof(int); i < *count * stride; i += stride)
        ((int *)right)[i] = compose(((int *)left)[i], ((int *)right)[i]);
}

static MPI_Op composition;

struct operands {
    struct items in, out;
    const void *send;
    MPI_Op op;
};

static int term(int owner, int position)
{
    return (int)((mix((uint64_t)owner << 32 | (uint64_t)position) & 0xffffff) | 0x10000);
}

/* Predefined operations are only promised for predefined types. */
static struct operands prepare(struct trial t, int count, bool in_place)
{
    const int stride = t.receive_stride;
    struct operands o = {new_items(count, stride), new_items(count, stride), NULL, composition};

    if (stride == 1 && t.send_stride == 1)
        o.op = MPI_SUM;
    for (int i = 0; i < count; i++)
        (in_place ? o.out : o.in).memory[i * stride] = term(t.me, i);
    o.send = in_place ? MPI_IN_PLACE : o.in.memory;
    return o;
}

/* The output holds `count` results over the first `owners` ranks, from position `first` on. */
static void expect_results(struct operands o, int owners, int first, int count)
{
    for (int i = 0; i < o.out.length; i++) {
        if (i < count) {
            int result = term(0, first + i);
            for (int owner = 1; owner < owners; owner++)
                result = o.op == MPI_SUM ? result + term(owner, first + i) : compose(result, term(owner, first + i));
            EXPECT_EQ(o.out.memory[i * o.out.stride], result);
        }
        if (i < count || o.send == MPI_IN_PLACE)
            o.out.memory[i * o.out.stride] = UNTOUCHED;
    }
    expect_no_more(o.out);
    free_items(o.in);
}

static void reduce(struct trial t)
{
    const struct root root = choose_root(t);
    struct operands o = prepare(t, t.count, t.in_place);

    EXPECT_OK(RUN(t.form, Allreduce, Iallreduce, o.send, o.out.memory, t.count, o.in.type, o.op, t.comm));
    expect_results(o, t.partners, 0, t.count);

    o = prepare(t, t.count, t.in_place && root.is_me);
    EXPECT_OK(RUN(t.form, Reduce, Ireduce, o.send, root.is_me ? o.out.memory : NULL, t.count, o.in.type, o.op,
                  root.argument, t.comm));
    expect_results(o, t.partners, 0, root.is_me ? t.count : 0);
}

static void reduce_scatter(struct trial t)
{
    /* Both groups must give the same total. */
    const int block = (t.count + 2) / 3 * (t.inter ? t.partners : 1), total = block * t.members;
    struct operands o = prepare(t, total, t.in_place);
    struct numbers shares;
    int first = 0;

    EXPECT_OK(RUN(t.form, Reduce_scatter_block, Ireduce_scatter_block, o.send, o.out.memory, block, o.in.type, o.op,
                  t.comm));
    expect_results(o, t.partners, t.me * block, block);

    for (int i = 0, left = total; i < t.members; left -= shares.small[i++]) {
        set_number(&shares, i, i == t.members - 1 ? left : i == 1 ? 0 : left / (i == 0 ? 7 : 2));
        first += i < t.me ? shares.small[i] : 0;
    }
    o = prepare(t, total, t.in_place);
    EXPECT_OK(RUN(t.form, Reduce_scatter, Ireduce_scatter, o.send, o.out.memory, in_width(t.form, &shares), o.in.type,
                  o.op, t.comm));
    expect_results(o, t.partners, first, shares.small[t.me]);
}

static void scan(struct trial t)
{
    struct operands o = prepare(t, t.count, t.in_place);

    EXPECT_OK(RUN(t.form, Scan, Iscan, o.send, o.out.memory, t.count, o.in.type, o.op, t.comm));
    expect_results(o, t.me + 1, 0, t.count);

    o = prepare(t, t.count, t.in_place);
    EXPECT_OK(RUN(t.form, Exscan, Iexscan, o.send, o.out.memory, t.count, o.in.type, o.op, t.comm));
    expect_results(o, t.me, 0, t.me == 0 ? 0 : t.count);
}

CASE(reductions_combine_in_rank_order, .ranks = {1, 2, 3, 6}, PATHS, .seconds = 180)
{
    MPI_Op_create(compose_items, 0, &composition);
    try_everywhere(counts, LENGTH(counts), reduce);
    MPI_Op_free(&composition);
}

/* MPICH's in-place reduce-scatter forgets the gaps. */
CASE(each_rank_gets_its_block_of_a_reduction, .ranks = {1, 2, 5}, PATHS, .seconds = 180, .wrong_peers = PEER_MPICH)
{
    MPI_Op_create(compose_items, 0, &composition);
    try_everywhere(counts, LENGTH(counts), reduce_scatter);
    MPI_Op_free(&composition);
}

CASE(scans_combine_the_ranks_before, .ranks = {1, 2, 6}, PATHS)
{
    MPI_Op_create(compose_items, 0, &composition);
    try_all(WORLD, true, counts, LENGTH(counts), scan);
    MPI_Op_free(&composition);
}

CASE(every_short_length_is_reduced, .ranks = {2, 3}, PATHS)
{
    uint8_t mine[600], all[601];

    for (int bytes = 0; bytes <= LENGTH(mine); bytes++) {
        for (int i = 0; i < bytes; i++)
            mine[i] = (uint8_t)(i + rank);
        all[bytes] = 0xee;
        MPI_Allreduce(mine, all, bytes, MPI_UINT8_T, MPI_BXOR, WORLD);
        for (int i = 0; i < bytes; i++)
            EXPECT_EQ(all[i], (uint8_t)(i ^ (i + 1) ^ (size == 3 ? i + 2 : 0)));
        EXPECT_EQ(all[bytes], 0xee);
    }
}

CASE(pairs_with_padding_are_reduced_at_any_length, .ranks = {2, 3}, PATHS)
{
    enum { LONGEST = 30000 };
    static struct { double value; int index; } mine[LONGEST], best[LONGEST];

    for (int count = 1; count <= LONGEST; count *= 13) {
        for (int i = 0; i < count; i++) {
            mine[i].value = (i + count) % size == rank ? i + 1 : 0;
            mine[i].index = rank;
        }
        MPI_Allreduce(mine, best, count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        for (int i = 0; i < count; i++) {
            EXPECT_REAL_EQ(best[i].value, i + 1);
            EXPECT_EQ(best[i].index, (i + count) % size);
        }
    }
}
