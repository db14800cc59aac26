/* Probes of the collectives that only move data. A size is that of one block, or of the mean block if they are uneven. */
#include "collectives.h"

typedef int block_count(const struct call *, int one, int other);

static int even(const struct call *call, int one, int other)
{
    (void)one, (void)other;
    return call->count;
}

/* Lays out back to back the blocks between `owner` and each of its partners, and returns their total. */
static int lay_out(const struct call *call, struct blocks *blocks, block_count *count, int owner, int partners,
                   const int *partner)
{
    int total = 0;
    for (int i = 0; i < partners; i++) {
        blocks->places[i] = total;
        total += blocks->counts[i] = count(call, owner, partner ? partner[i] : i);
    }
    return total;
}

static void plan_barrier(struct call *c)
{
    if (has("inter"))
        c->comm = between_halves();
}

static void plan_bcast(struct call *c)
{
    if (rank == c->root)
        c->given = c->count;
    else
        expect(c, (struct piece){c->root, c->root, 0, 0, c->count});
}

static void plan_collecting(struct call *c, block_count *count, int receives)
{
    lay_out(c, &c->received, count, 0, ranks, NULL);
    c->given = c->received.counts[rank];
    for (int from = ranks - 1; from >= 0 && receives; from--)
        expect(c, (struct piece){from, from, 0, c->received.places[from], c->received.counts[from]});
}

static void plan_dealing(struct call *c, block_count *count)
{
    int total = lay_out(c, &c->sent, count, 0, ranks, NULL);
    c->given = rank == c->root ? total : 0;
    expect(c, (struct piece){c->root, c->root, c->sent.places[rank], 0, c->sent.counts[rank]});
}

static void plan_exchange(struct call *c, block_count *count)
{
    c->given = lay_out(c, &c->sent, count, rank, ranks, NULL);
    c->received = c->sent;
    for (int step = 1; step <= ranks; step++) {
        struct blocks theirs;
        int from = (rank + step) % ranks;
        lay_out(c, &theirs, count, from, ranks, NULL);
        expect(c, (struct piece){from, from, theirs.places[rank], c->received.places[from], theirs.counts[rank]});
    }
}

static void plan_gather(struct call *c) { plan_collecting(c, even, rank == c->root); }
static void plan_gatherv(struct call *c) { plan_collecting(c, uneven, rank == c->root); }
static void plan_allgather(struct call *c) { plan_collecting(c, even, 1); }
static void plan_allgatherv(struct call *c) { plan_collecting(c, uneven, 1); }
static void plan_scatter(struct call *c) { plan_dealing(c, even); }
static void plan_scatterv(struct call *c) { plan_dealing(c, uneven); }
static void plan_alltoall(struct call *c) { plan_exchange(c, even); }
static void plan_alltoallv(struct call *c) { plan_exchange(c, uneven); }

/* The arguments of a call whose name ends in `w`. */
static MPI_Datatype doubles[MOST_RANKS];
static int offsets[MOST_RANKS];
static MPI_Aint wide_offsets[MOST_RANKS];

static void describe_in_bytes(const struct call *c)
{
    for (int i = 0; i < MOST_RANKS; i++) {
        doubles[i] = MPI_DOUBLE;
        wide_offsets[i] = offsets[i] = 8 * c->sent.places[i];
    }
}

static void plan_alltoallw(struct call *c)
{
    plan_alltoallv(c);
    describe_in_bytes(c);
}

int ring_neighbours(int neighbours[2])
{
    neighbours[0] = (rank + ranks - 1) % ranks;
    neighbours[1] = (rank + 1) % ranks;
    return ranks > 2 ? 2 : 1;
}

static MPI_Comm ring(void)
{
    static MPI_Comm comm;
    static int is_made;
    int neighbours[2], weights[2] = {1, 1}, degree = ring_neighbours(neighbours);
    if (!is_made)
        MPI_Dist_graph_create_adjacent(WORLD, degree, neighbours, weights, degree, neighbours, weights, MPI_INFO_NULL, 0,
                                       &comm);
    is_made = 1;
    return comm;
}

static void plan_neighbours_collecting(struct call *c, block_count *count)
{
    int neighbours[2], degree = ring_neighbours(neighbours);
    c->comm = ring();
    c->given = count(c, 0, rank);
    lay_out(c, &c->received, count, 0, degree, neighbours);
    for (int i = 0; i < degree; i++)
        expect(c, (struct piece){neighbours[i], neighbours[i], 0, c->received.places[i], c->received.counts[i]});
}

/* The rank before this one has its block for this one second, after that for the rank before itself. */
static void plan_neighbours_exchange(struct call *c, block_count *count)
{
    int neighbours[2], degree = ring_neighbours(neighbours);
    c->comm = ring();
    c->given = lay_out(c, &c->sent, count, rank, degree, neighbours);
    for (int i = 0; i < degree; i++) {
        int from = neighbours[i], source = i == 0 && degree == 2 ? count(c, from, (from + ranks - 1) % ranks) : 0;
        expect(c, (struct piece){from, from, source, c->sent.places[i], c->sent.counts[i]});
    }
}

static void plan_neighbor_allgather(struct call *c) { plan_neighbours_collecting(c, even); }
static void plan_neighbor_allgatherv(struct call *c) { plan_neighbours_collecting(c, uneven); }
static void plan_neighbor_alltoall(struct call *c) { plan_neighbours_exchange(c, even); }
static void plan_neighbor_alltoallv(struct call *c) { plan_neighbours_exchange(c, uneven); }

static void plan_neighbor_alltoallw(struct call *c)
{
    plan_neighbor_alltoallv(c);
    describe_in_bytes(c);
}

#define OUT c->out, c->count, MPI_DOUBLE
#define IN c->in, c->count, MPI_DOUBLE
#define OWN_OUT c->out, c->given, MPI_DOUBLE
#define OUT_V c->out, c->sent.counts, c->sent.places, MPI_DOUBLE
#define IN_V(blocks) c->in, c->blocks.counts, c->blocks.places, MPI_DOUBLE
#define BOTH_W(offsets) c->out, c->sent.counts, offsets, doubles, c->in, c->sent.counts, offsets, doubles

PROBE(barrier, plan_barrier, ISSUE(c, Barrier, Ibarrier, c->comm))
PROBE(bcast, plan_bcast, ISSUE(c, Bcast, Ibcast, rank == c->root ? c->out : c->in, c->count, MPI_DOUBLE, c->root, c->comm))
PROBE(gather, plan_gather, ISSUE(c, Gather, Igather, OUT, IN, c->root, c->comm))
PROBE(gatherv, plan_gatherv, ISSUE(c, Gatherv, Igatherv, OWN_OUT, IN_V(received), c->root, c->comm))
PROBE(scatter, plan_scatter, ISSUE(c, Scatter, Iscatter, OUT, IN, c->root, c->comm))
PROBE(scatterv, plan_scatterv,
      ISSUE(c, Scatterv, Iscatterv, OUT_V, c->in, c->sent.counts[rank], MPI_DOUBLE, c->root, c->comm))
PROBE(allgather, plan_allgather, ISSUE(c, Allgather, Iallgather, OUT, IN, c->comm))
PROBE(allgatherv, plan_allgatherv, ISSUE(c, Allgatherv, Iallgatherv, OWN_OUT, IN_V(received), c->comm))
PROBE(alltoall, plan_alltoall, ISSUE(c, Alltoall, Ialltoall, OUT, IN, c->comm))
PROBE(alltoallv, plan_alltoallv, ISSUE(c, Alltoallv, Ialltoallv, OUT_V, IN_V(received), c->comm))
PROBE(alltoallw, plan_alltoallw, ISSUE(c, Alltoallw, Ialltoallw, BOTH_W(offsets), c->comm))
PROBE(neighbor_allgather, plan_neighbor_allgather, ISSUE(c, Neighbor_allgather, Ineighbor_allgather, OUT, IN, c->comm))
PROBE(neighbor_allgatherv, plan_neighbor_allgatherv,
      ISSUE(c, Neighbor_allgatherv, Ineighbor_allgatherv, OWN_OUT, IN_V(received), c->comm))
PROBE(neighbor_alltoall, plan_neighbor_alltoall, ISSUE(c, Neighbor_alltoall, Ineighbor_alltoall, OUT, IN, c->comm))
PROBE(neighbor_alltoallv, plan_neighbor_alltoallv,
      ISSUE(c, Neighbor_alltoallv, Ineighbor_alltoallv, OUT_V, IN_V(sent), c->comm))
PROBE(neighbor_alltoallw, plan_neighbor_alltoallw,
      ISSUE(c, Neighbor_alltoallw, Ineighbor_alltoallw, BOTH_W(wide_offsets), c->comm))
