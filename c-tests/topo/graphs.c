/* Graph and distributed graph topologies. */
#include "../comm/members.h"

/* Its constants are addresses of nothing, which the compiler takes for arrays that are too short. */
static int *volatile unweighted, *volatile no_weights;

CASE(a_graph_keeps_repeated_edges_and_loops, .ranks = {4})
{
    const int index[] = {3, 5, 5}, edges[] = {1, 0, 1, 0, 0};
    int nodes, count, got_index[3], got_edges[5];
    MPI_Comm graph;

    MPI_Graph_map(WORLD, 3, index, edges, &count);
    EXPECT_EQ(count, rank < 3 ? rank : MPI_UNDEFINED);
    MPI_Graph_create(WORLD, 3, index, edges, 0, &graph);
    if (rank < 3) {
        MPI_Topo_test(graph, &count);
        EXPECT_EQ(count, MPI_GRAPH);
        MPI_Graphdims_get(graph, &nodes, &count);
        EXPECT(nodes == 3 && count == 5);
        MPI_Graph_get(graph, 3, 5, got_index, got_edges);
        EXPECT(!memcmp(got_index, index, sizeof index) && !memcmp(got_edges, edges, sizeof edges));
        MPI_Graph_neighbors_count(graph, rank, &count);
        EXPECT_EQ(count, ((int[]){3, 2, 0})[rank]);
        MPI_Graph_neighbors(graph, 1, 2, got_edges);
        EXPECT(got_edges[0] == 0 && got_edges[1] == 0);
    }
    expect_and_free(graph, rank < 3 ? "012" : "");
    MPI_Graph_create(WORLD, 0, index, edges, 0, &graph);
    expect_and_free(graph, "");
}

CASE(adjacent_edges_keep_their_order, .ranks = {3})
{
    const int next = (rank + 1) % 3, last = (rank + 2) % 3;
    int sources[2], destinations[2], in_weights[2], out_weights[2] = {-1, -1}, in, out, weighted;
    MPI_Comm graph;

    MPI_Dist_graph_create_adjacent(WORLD, 2, (int[]){last, rank}, (int[]){last, 9}, 2, (int[]){next, rank},
                                   (int[]){rank, 9}, MPI_INFO_NULL, 0, &graph);
    MPI_Topo_test(graph, &in);
    EXPECT_EQ(in, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    EXPECT(in == 2 && out == 2 && weighted);
    MPI_Dist_graph_neighbors(graph, 2, sources, in_weights, 2, destinations, out_weights);
    EXPECT(sources[0] == last && sources[1] == rank && in_weights[0] == last && in_weights[1] == 9);
    EXPECT(destinations[0] == next && destinations[1] == rank && out_weights[0] == rank && out_weights[1] == 9);
    expect_and_free(graph, "012");

    unweighted = MPI_UNWEIGHTED;
    MPI_Dist_graph_create_adjacent(WORLD, 1, &last, unweighted, 1, &next, unweighted, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    EXPECT(in == 1 && out == 1 && !weighted);
    MPI_Dist_graph_neighbors(graph, 1, sources, unweighted, 1, destinations, unweighted);
    EXPECT(sources[0] == last && destinations[0] == next);
    expect_and_free(graph, "012");
}

/* Every rank has an edge to each higher one. A third rank gives it, and the last rank gives none. */
CASE(edges_reach_both_their_ends_whoever_gives_them, .ranks = {1, 2, 5, 7},
     .variants = {"FERRULE_BTL_SM_EAGER_LIMIT=0"})
{
    const int source = size - 2 - rank, degree = source < 0 ? 0 : size - 1 - source;
    int ends[2][8], weights[2][8], in, out, weighted, seen = 0;
    MPI_Comm graph;

    no_weights = MPI_WEIGHTS_EMPTY;
    for (int i = 0; i < degree; i++) {
        ends[0][i] = source + 1 + i;
        weights[0][i] = 10 * source + ends[0][i];
    }
    MPI_Dist_graph_create(WORLD, source >= 0, &source, &degree, ends[0], degree ? weights[0] : no_weights,
                          MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    EXPECT(in == rank && out == size - 1 - rank && weighted);
    MPI_Dist_graph_neighbors(graph, in, ends[0], weights[0], out, ends[1], weights[1]);
    for (int i = 0; i < in; i++) {
        EXPECT_EQ(weights[0][i], 10 * ends[0][i] + rank);
        seen |= 1 << ends[0][i];
    }
    for (int i = 0; i < out; i++) {
        EXPECT_EQ(weights[1][i], 10 * rank + ends[1][i]);
        seen |= 1 << ends[1][i];
    }
    EXPECT_EQ(seen | 1 << rank, (1 << size) - 1);
    MPI_Comm_free(&graph);
}

CASE(bad_graphs_are_refused, .ranks = {2}, .ferrule_only = true)
{
    const int one = 1, two = 2, negative = -1;
    MPI_Comm graph;
    int out;

    errors_return();
    no_weights = MPI_WEIGHTS_EMPTY;
    EXPECT_ERROR(MPI_Graph_create(WORLD, 2, (int[]){1, 0}, &one, 0, &graph), MPI_ERR_ARG, "index[1] is 0");
    EXPECT_ERROR(MPI_Graph_create(WORLD, 1, &one, &one, 0, &graph), MPI_ERR_ARG, "edges[0] is 1");
    EXPECT_ERROR(MPI_Graph_neighbors_count(WORLD, 0, &out), MPI_ERR_TOPOLOGY, "no graph topology");
    EXPECT_ERROR(MPI_Dist_graph_neighbors_count(WORLD, &out, &out, &out), MPI_ERR_TOPOLOGY, "no distributed graph");
    EXPECT_ERROR(MPI_Dist_graph_create(WORLD, 1, &one, &one, &two, &one, MPI_INFO_NULL, 0, &graph), MPI_ERR_RANK,
                 "destinations[0] is 2");
    EXPECT_ERROR(MPI_Dist_graph_create(WORLD, 1, &one, &one, &one, &negative, MPI_INFO_NULL, 0, &graph), MPI_ERR_ARG,
                 "weights is -1");
    EXPECT_ERROR(MPI_Dist_graph_create(WORLD, 1, &one, &one, &one, no_weights, MPI_INFO_NULL, 0, &graph), MPI_ERR_ARG,
                 "MPI_WEIGHTS_EMPTY");
    expect_reaches(WORLD, "01");
}
