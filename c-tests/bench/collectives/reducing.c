/* Probes of reductions and scans: sums of doubles, by the program's own function after the word `user`. */
#include "collectives.h"

static void add(void *left, void *right, int *count, MPI_Datatype *type)
{
    const double *restrict terms = left;
    double *restrict sums = right;
    (void)type;
    for (int k = 0, n = *count; k < n; k++)
        sums[k] += terms[k];
}

/* This rank gives `given` doubles, and gets the piece unless that is of no ranks. */
static void plan_sum(struct call *c, int given, struct piece piece)
{
    static MPI_Op own_sum;
    static int is_made;
    if (has("user")) {
        if (!is_made)
            MPI_Op_create(add, 1, &own_sum);
        is_made = 1;
        c->op = own_sum;
    }
    c->given = given;
    if (piece.first <= piece.last)
        expect(c, piece);
}

static void plan_whole(struct call *c, int first, int last)
{
    plan_sum(c, c->count, (struct piece){first, last, 0, 0, c->count});
}

static void plan_reduce(struct call *c) { plan_whole(c, 0, rank == c->root ? ranks - 1 : -1); }
static void plan_scan(struct call *c) { plan_whole(c, 0, rank); }
static void plan_exscan(struct call *c) { plan_whole(c, 0, rank - 1); }

/* In place it takes maxima, which do not grow from call to call. */
static void plan_allreduce(struct call *c)
{
    const int half = ranks / 2;
    if (has("in-place")) {
        plan_whole(c, ranks - 1, ranks - 1);
        c->op = MPI_MAX;
    } else if (has("inter")) {
        plan_whole(c, rank < half ? half : 0, rank < half ? ranks - 1 : half - 1);
        c->comm = between_halves();
    } else {
        plan_whole(c, 0, ranks - 1);
    }
}

static void plan_reduce_scatter_block(struct call *c)
{
    plan_sum(c, ranks * c->count, (struct piece){0, ranks - 1, rank * c->count, 0, c->count});
}

static void plan_reduce_scatter(struct call *c)
{
    int total = 0;
    for (int to = 0; to < ranks; to++) {
        c->sent.places[to] = total;
        total += c->sent.counts[to] = uneven(c, 0, to);
    }
    plan_sum(c, total, (struct piece){0, ranks - 1, c->sent.places[rank], 0, c->sent.counts[rank]});
}

#define OPERANDS c->out == c->in ? MPI_IN_PLACE : c->out, c->in, c->count, MPI_DOUBLE, c->op

PROBE(reduce, plan_reduce, ISSUE(c, Reduce, Ireduce, OPERANDS, c->root, c->comm))
PROBE(allreduce, plan_allreduce, ISSUE(c, Allreduce, Iallreduce, OPERANDS, c->comm))
PROBE(scan, plan_scan, ISSUE(c, Scan, Iscan, OPERANDS, c->comm))
PROBE(exscan, plan_exscan, ISSUE(c, Exscan, Iexscan, OPERANDS, c->comm))
PROBE(reduce_scatter_block, plan_reduce_scatter_block,
      ISSUE(c, Reduce_scatter_block, Ireduce_scatter_block, OPERANDS, c->comm))
PROBE(reduce_scatter, plan_reduce_scatter,
      ISSUE(c, Reduce_scatter, Ireduce_scatter, c->out, c->in, c->sent.counts, MPI_DOUBLE, c->op, c->comm))

struct located {
    double value;
    int owner;
};

static int winner(int index)
{
    return (int)((pattern(0, index) >> 40) % ranks);
}

/* MPI_MAXLOC, to all ranks or after the word `rooted` to the first. Which rank wins an item has no pattern. */
double maxloc(size_t bytes, long iterations)
{
    enum { PER_LINE = 4 };
    const int count = (int)((bytes + 8) / sizeof(struct located)), is_rooted = has("rooted");
    const int receives = !is_rooted || rank == 0;
    struct located *out = buffer(0, count * sizeof *out), *in = buffer(1, count * sizeof *in);
    int right = 1;

    for (int k = 0; k < count; k++) {
        out[k] = (struct located){k + (rank == winner(k)), rank};
        in[k] = (struct located){-1, -1};
    }
    start_clock();
    for (long i = 1; i <= iterations; i++) {
        for (int k = 0; k < count; k += PER_LINE)
            out[k].value++;
        if (is_rooted)
            MPI_Reduce(out, in, count, MPI_DOUBLE_INT, MPI_MAXLOC, 0, WORLD);
        else
            MPI_Allreduce(out, in, count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        right &= !receives || in->value == (double)(i + 1);
    }
    double seconds = stop_clock();
    for (int k = 0; k < count && receives; k++)
        right &= in[k].value == (double)(k + 1 + (k % PER_LINE == 0 ? iterations : 0)) && in[k].owner == winner(k);
    require(right, "a maximum is wrong");
    return seconds / iterations;
}
