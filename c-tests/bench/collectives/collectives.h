/* What the probes of collectives share. Each describes one call, and `repeat` times it in any form and checks its data. */
#ifndef COLLECTIVES_H
#define COLLECTIVES_H

#include "../harness.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_RANKS = 64 };

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* One call with one root. A probe's `plan` fills it in, and its `issue` makes it. */
struct call {
    enum form form;
    MPI_Request request;
    MPI_Comm comm;
    MPI_Op op;
    int root, count;
    double *out, *in;
    /* How many doubles of `out` this rank gives. */
    int given;
    struct blocks {
        int counts[MOST_RANKS], places[MOST_RANKS];
    } sent, received;
    /* What must arrive: at `place` in `in`, the sum over the ranks `first` to `last` of what they have at `source`. */
    struct piece {
        int first, last, source, place, count;
    } pieces[MOST_RANKS];
    int piece_count;
};

static inline void expect(struct call *call, struct piece piece)
{
    call->pieces[call->piece_count++] = piece;
}

#define ISSUE(call, name, iname, ...)                                           \
    (call->form == BLOCKING      ? MPI_##name(__VA_ARGS__)                      \
     : call->form == NONBLOCKING ? MPI_##iname(__VA_ARGS__, &call->request)     \
                                 : MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &call->request))

/* The seconds of one call. It heeds the words `nonblocking`, `persistent`, `overlap`, which computes between a
 * nonblocking call and its wait, and `turns`, in which the root goes round. */
double repeat(void (*plan)(struct call *), void (*issue)(struct call *), size_t bytes, long iterations);

/* The count of an uneven block between two ranks: from half of the call's count to one and a half times it. */
static inline int uneven(const struct call *call, int one, int other)
{
    return (call->count * (1 + (one + other) % 3) + 1) / 2;
}

/* The intercommunicator between the ranks below `ranks / 2` and the others. */
MPI_Comm between_halves(void);

/* The ranks before and after this one, going round, and how many different ones those are. */
int ring_neighbours(int neighbours[2]);

/* Every probe that a function of the same name runs. */
#define PROBES(X)                                                                                                    \
    X(barrier) X(bcast) X(gather) X(gatherv) X(scatter) X(scatterv) X(allgather) X(allgatherv) X(alltoall)           \
    X(alltoallv) X(alltoallw) X(neighbor_allgather) X(neighbor_allgatherv) X(neighbor_alltoall)                      \
    X(neighbor_alltoallv) X(neighbor_alltoallw) X(reduce) X(allreduce) X(reduce_scatter) X(reduce_scatter_block)     \
    X(scan) X(exscan) X(maxloc) X(comm_dup) X(comm_idup) X(comm_split) X(comm_split_type) X(comm_create)             \
    X(comm_create_group) X(cart_create) X(cart_sub) X(dist_graph_create) X(dist_graph_create_adjacent)               \
    X(intercomm_create) X(intercomm_merge)

#define DECLARE(name) double name(size_t bytes, long iterations);
PROBES(DECLARE)

/* Defines the probe `name` from its plan and the call in `issue_name`. */
#define PROBE(name, plan, issued)                               \
    static void issue_##name(struct call *c)                    \
    {                                                           \
        issued;                                                 \
    }                                                           \
    double name(size_t bytes, long iterations)                  \
    {                                                           \
        return repeat(plan, issue_##name, bytes, iterations);   \
    }

#endif
