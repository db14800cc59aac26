/* Neighbourhood collectives, in every form and layout. */
#include "forms.h"

static const int counts[] = {0, 1, 2, 40001};

/* For each incoming block: its sender or MPI_PROC_NULL, and which of the sender's blocks it is. */
static int senders[4], sent_as[4], sources, destinations;

static void exchange(struct trial t)
{
    const struct blocks outgoing = lay_out(destinations, t.count, true, 0);
    MPI_Datatype out_types[4], in_types[4];
    MPI_Aint out_bytes[4], in_bytes[4];
    struct numbers places;

    for (int call = 0; call < 5; call++) {
        struct items out = new_items(4 * t.count, t.send_stride), in = new_items(4 * (t.count + 1), t.receive_stride);
        const struct blocks incoming = lay_out(sources, t.count, true, 0);
        const void *out_counts = in_width(t.form, &outgoing.counts), *in_counts = in_width(t.form, &incoming.counts);
        const bool gathers = call < 2, even = call == 0 || call == 2;

        for (int i = 0; i < 4; i++) {
            write_block(out, i * t.count, t.count, rank, i);
            set_number(&places, i, even ? i * t.count : (3 - i) * (t.count + 1));
            out_bytes[i] = i * t.count * out.stride * (MPI_Aint)sizeof(int);
            in_bytes[i] = places.small[i] * in.stride * (MPI_Aint)sizeof(int);
            out_types[i] = out.type;
            in_types[i] = in.type;
        }
        if (call == 0)
            EXPECT_OK(RUN(t.form, Neighbor_allgather, Ineighbor_allgather, out.memory, t.count, out.type, in.memory,
                          t.count, in.type, t.comm));
        else if (call == 1)
            EXPECT_OK(RUN(t.form, Neighbor_allgatherv, Ineighbor_allgatherv, out.memory, t.count, out.type, in.memory,
                          in_counts, in_width(t.form, &places), in.type, t.comm));
        else if (call == 2)
            EXPECT_OK(RUN(t.form, Neighbor_alltoall, Ineighbor_alltoall, out.memory, t.count, out.type, in.memory,
                          t.count, in.type, t.comm));
        else if (call == 3)
            EXPECT_OK(RUN(t.form, Neighbor_alltoallv, Ineighbor_alltoallv, out.memory, out_counts,
                          in_width(t.form, &outgoing.places), out.type, in.memory, in_counts, in_width(t.form, &places),
                          in.type, t.comm));
        else
            EXPECT_OK(RUN(t.form, Neighbor_alltoallw, Ineighbor_alltoallw, out.memory, out_counts, out_bytes, out_types,
                          in.memory, in_counts, in_bytes, in_types, t.comm));
        for (int i = 0; i < sources; i++)
            if (senders[i] != MPI_PROC_NULL)
                take_block(in, places.small[i], t.count, senders[i], gathers ? 0 : sent_as[i]);
        expect_no_more(in);
        free_items(out);
    }
}

CASE(a_grid_exchanges_with_each_face_that_has_a_neighbour, .ranks = {3, 6})
{
    MPI_Comm grid;

    MPI_Cart_create(WORLD, 2, (int[]){3, size / 3}, (int[]){1, 0}, 0, &grid);
    sources = destinations = 4;
    for (int face = 0; face < 4; face += 2) {
        MPI_Cart_shift(grid, face / 2, 1, &senders[face], &senders[face + 1]);
        sent_as[face] = face + 1;
        sent_as[face + 1] = face;
    }
    try_all(grid, true, counts, LENGTH(counts), exchange);
    MPI_Comm_free(&grid);
}

/* Each rank has two edges to the next, so the ends have none in one direction. MPICH swaps the two blocks. */
CASE(repeated_edges_match_in_order, .ranks = {3}, .wrong_peers = PEER_MPICH)
{
    const int next[] = {rank + 1, rank + 1}, weights[] = {1, 1};
    MPI_Comm chain;

    sources = rank == 0 ? 0 : 2;
    destinations = rank == size - 1 ? 0 : 2;
    for (int edge = 0; edge < 2; edge++) {
        senders[edge] = rank - 1;
        sent_as[edge] = edge;
    }
    MPI_Dist_graph_create_adjacent(WORLD, sources, senders, weights, destinations, next, weights, MPI_INFO_NULL, 0,
                                   &chain);
    try_all(chain, true, counts, LENGTH(counts), exchange);
    MPI_Comm_free(&chain);
}
