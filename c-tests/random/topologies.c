/* Grids and graphs, with our own lists of the neighbours whose blocks a rank receives. Ranks are not reordered. */
#include "random.h"

static void make_grid(struct dice *dice, const struct comm *parent, struct comm *child)
{
    int dimensions = between(dice, 1, 3), lengths[3], periodic[3], cells = 1;
    for (int i = 0; i < dimensions; i++) {
        lengths[i] = i == dimensions - 1 ? parent->size / cells : between(dice, 1, parent->size / cells);
        periodic[i] = one_in(dice, 2);
        cells *= lengths[i];
    }
    if (options.spares_mpich && cells < parent->size) { /* It gives a smaller grid the whole group of its parent. */
        dimensions = 1;
        lengths[0] = cells = parent->size;
    }
    doing("MPI_Cart_create of %d cells in %d dimensions", cells, dimensions);
    MPI_Cart_create(parent->handle, dimensions, lengths, periodic, false, &child->handle);
    child->size = child->me < cells ? cells : 0;
    child->indegree = child->outdegree = child->size ? 2 * dimensions : 0;
    for (int block = 0, stride = cells; block < child->indegree; block++) {
        int length = lengths[block / 2], shifted[2];
        stride /= block % 2 ? 1 : length;
        int here = child->me / stride % length, there = here + (block % 2 ? 1 : -1);
        bool exists = periodic[block / 2] || (there >= 0 && there < length);
        int neighbour = exists ? child->me + ((there + length) % length - here) * stride : MPI_PROC_NULL;
        child->sources[block].member = child->destinations[block] = neighbour;
        child->sources[block].block = block ^ 1;
        MPI_Cart_shift(child->handle, block / 2, 1, &shifted[0], &shifted[1]);
        EXPECT(shifted[block % 2], neighbour, "MPI_Cart_shift");
    }
}

static bool has_edge(uint64_t key, bool directed, int from, int to)
{
    return mix(mix(key, directed ? from : MIN(from, to)), directed ? to : MAX(from, to)) % 2;
}

static void make_graph(struct dice *dice, const struct comm *parent, struct comm *child)
{
    uint64_t key = roll(dice);
    bool directed = !one_in(dice, 3);
    int ends[MOST_RANKS], edges[MOST_RANKS * MOST_RANKS], sources[MOST_RANKS], total = 0;
    for (int from = 0; from < parent->size; ends[from++] = total)
        for (int to = 0, block = 0; to < parent->size; to++) {
            if (!has_edge(key, directed, from, to))
                continue;
            if (from == child->me)
                child->destinations[child->outdegree++] = to;
            if (to == child->me) {
                child->sources[child->indegree].member = sources[child->indegree] = from;
                child->sources[child->indegree++].block = block;
            }
            edges[total++] = to;
            block++;
        }
    doing("making a%s graph of %d edges", directed ? " distributed" : "", total);
    if (directed)
        MPI_Dist_graph_create_adjacent(parent->handle, child->indegree, sources, sources, child->outdegree,
                                       child->destinations, child->destinations, MPI_INFO_NULL, false, &child->handle);
    else
        MPI_Graph_create(parent->handle, parent->size, ends, edges, false, &child->handle);
}

void make_topology(struct dice *dice, const struct comm *parent, struct comm *child)
{
    child->has_topology = true;
    child->size = parent->size;
    child->me = parent->me;
    memcpy(child->world, parent->world, sizeof child->world);
    (one_in(dice, 2) ? make_grid : make_graph)(dice, parent, child);
}
