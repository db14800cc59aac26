//! Virtual topologies.

use ferrule_engine::comm::topology::cartesian::Grid;
use ferrule_engine::comm::topology::graph::{self, Graph};
use ferrule_engine::comm::topology::{dims, distributed};
use ferrule_engine::constructors::{self, topology};
use ferrule_engine::{Result, require, with};

use crate::arg::comm::*;
use crate::arg::*;

pub fn topo_test(comm: Comm, status: Out<OrUndefined<TopologyKind>>) -> Result<()> {
    status.set(OrUndefined(with(|engine| engine.topology_kind(comm))?))
}

fn dimensions(ndims: i32) -> Result<usize> {
    require!(ndims >= 0, Dims, "ndims is {ndims}, but must not be negative");
    Ok(ndims as usize)
}

pub fn dims_create(nnodes: Int, ndims: Int, dims: InOutArray<Int>) -> Result<()> {
    let mut lengths = dims.input.read(dimensions(ndims)?)?;
    dims::fill(nnodes, &mut lengths)?;
    dims.output.write(lengths)
}

fn read_grid(ndims: i32, dims: Array<Int>, periods: Array<Flag>) -> Result<Grid> {
    let count = dimensions(ndims)?;
    Grid::new(&dims.read(count)?, &periods.read(count)?)
}

pub fn cart_create(
    comm_old: Comm,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<Flag>,
    _reorder: Flag,
    comm_cart: Out<Comm>,
) -> Result<()> {
    comm_cart.set_or_null(read_grid(ndims, dims, periods).and_then(|grid| topology::cartesian(comm_old, grid)))
}

pub fn cart_map(
    comm: Comm,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<Flag>,
    newrank: Out<MaybeNatural>,
) -> Result<()> {
    let nodes = read_grid(ndims, dims, periods)?.size();
    newrank.set(with(|engine| engine.map_rank(comm, nodes))?)
}

pub fn cart_sub(comm: Comm, remain_dims: Array<Flag>, newcomm: Out<Comm>) -> Result<()> {
    newcomm.set(topology::slice(comm, &remain_dims.read(comm.get()?.grid()?.axes.len())?)?)
}

pub fn cartdim_get(comm: Comm, ndims: Out<Natural>) -> Result<()> {
    ndims.set(comm.get()?.grid()?.axes.len())
}

#[inline]
fn write_coordinates(grid: &Grid, rank: usize, maxdims: usize, coords: OutArray<Natural>) -> Result<()> {
    let count = grid.axes.len();
    require!(maxdims >= count, Arg, "maxdims is {maxdims}, but the grid has {count} dimensions");
    coords.write(grid.coordinates(rank)?)
}

pub fn cart_get(
    comm: Comm,
    maxdims: Natural,
    dims: OutArray<Natural>,
    periods: OutArray<Flag>,
    coords: OutArray<Natural>,
) -> Result<()> {
    let (grid, rank) = (comm.get()?.grid()?, comm.get()?.rank);
    write_coordinates(grid, rank, maxdims, coords)?;
    dims.write(grid.axes.iter().map(|axis| axis.len))?;
    periods.write(grid.axes.iter().map(|axis| axis.periodic))
}

#[inline]
pub fn cart_coords(comm: Comm, rank: Rank, maxdims: Natural, coords: OutArray<Natural>) -> Result<()> {
    write_coordinates(comm.get()?.grid()?, rank.0 as usize, maxdims, coords)
}

#[inline(always)]
pub fn cart_rank(comm: Comm, coords: Array<Int>, rank: Out<Natural>) -> Result<()> {
    let grid = comm.get()?.grid()?;
    rank.set(grid.rank_at(coords.iter(grid.axes.len())?)?)
}

#[inline]
pub fn cart_shift(
    comm: Comm,
    direction: Natural,
    disp: Int,
    rank_source: Out<Dest>,
    rank_dest: Out<Dest>,
) -> Result<()> {
    let (grid, rank) = (comm.get()?.grid()?, comm.get()?.rank);
    let [source, dest] = grid.shift(rank, direction, disp)?;
    rank_source.set(source.into()).and(rank_dest.set(dest.into()))
}

fn read_graph(nnodes: usize, index: Array<Natural>, edges: Array<Natural>) -> Result<Graph> {
    Graph::new(index.read(nnodes)?, |count| edges.read(count))
}

pub fn graph_create(
    comm_old: Comm,
    nnodes: Natural,
    indx: Array<Natural>,
    edges: Array<Natural>,
    _reorder: Flag,
    comm_graph: Out<Comm>,
) -> Result<()> {
    with(|engine| engine.map_rank(comm_old, nnodes))?;
    comm_graph.set(topology::graph(comm_old, read_graph(nnodes, indx, edges)?)?)
}

pub fn graph_map(
    comm: Comm,
    nnodes: Natural,
    indx: Array<Natural>,
    edges: Array<Natural>,
    newrank: Out<MaybeNatural>,
) -> Result<()> {
    let rank = with(|engine| engine.map_rank(comm, nnodes))?;
    read_graph(nnodes, indx, edges).and_then(|_| newrank.set(rank))
}

pub fn graphdims_get(comm: Comm, nnodes: Out<Natural>, nedges: Out<Natural>) -> Result<()> {
    let graph = graph::of(comm)?;
    nnodes.set(graph.index.len()).and(nedges.set(graph.edges.len()))
}

pub fn graph_get(
    comm: Comm,
    maxindex: Natural,
    maxedges: Natural,
    indx: OutArray<Natural>,
    edges: OutArray<Natural>,
) -> Result<()> {
    let graph = graph::of(comm)?;
    indx.write(graph.index.iter().copied().take(maxindex))?;
    edges.write(graph.edges.iter().copied().take(maxedges))
}

pub fn graph_neighbors_count(comm: Comm, rank: Rank, nneighbors: Out<Natural>) -> Result<()> {
    nneighbors.set(graph::of(comm)?.neighbours(rank.0 as usize)?.len())
}

pub fn graph_neighbors(comm: Comm, rank: Rank, maxneighbors: Natural, neighbors: OutArray<Natural>) -> Result<()> {
    neighbors.write(graph::of(comm)?.neighbours(rank.0 as usize)?.iter().copied().take(maxneighbors))
}

pub fn dist_graph_create_adjacent(
    comm_old: Comm,
    indegree: Natural,
    sources: Array<Dest>,
    sourceweights: Weights,
    outdegree: Natural,
    destinations: Array<Dest>,
    destweights: Weights,
    info: Hints,
    _reorder: Flag,
    comm_dist_graph: Out<Comm>,
) -> Result<()> {
    let weights = match (sourceweights.read(indegree)?, destweights.read(outdegree)?) {
        (None, None) => None,
        (incoming, outgoing) => {
            let (sources, destinations) = (incoming.unwrap_or_default(), outgoing.unwrap_or_default());
            let is_whole = (sources.len(), destinations.len()) == (indegree, outdegree);
            require!(is_whole, Arg, "only one of sourceweights and destweights is MPI_UNWEIGHTED");
            Some(distributed::Weights { sources, destinations })
        }
    };
    let ranks = |ranks: Vec<Dest>| ranks.into_iter().map(|rank| rank.0).collect::<Vec<_>>();
    let (sources, destinations) = (ranks(sources.read(indegree)?), ranks(destinations.read(outdegree)?));
    comm_dist_graph.set(constructors::distributed::create_adjacent(comm_old, &sources, &destinations, weights, &info)?)
}

pub fn dist_graph_create(
    comm_old: Comm,
    n: Natural,
    sources: Array<Rank>,
    degrees: Array<Natural>,
    destinations: Array<Rank>,
    weights: Weights,
    info: Hints,
    _reorder: Flag,
    comm_dist_graph: Out<Comm>,
) -> Result<()> {
    let degrees = degrees.read(n)?;
    let edges = degrees.iter().sum();
    let ranks = |ranks: Vec<Rank>| ranks.into_iter().map(|rank| rank.0).collect::<Vec<_>>();
    let (sources, destinations) = (ranks(sources.read(n)?), ranks(destinations.read(edges)?));
    let weights = weights.read(edges)?;
    comm_dist_graph.set(constructors::distributed::create(
        comm_old,
        (&sources, &degrees),
        &destinations,
        weights.as_deref(),
        &info,
    )?)
}

pub fn dist_graph_neighbors_count(
    comm: Comm,
    indegree: Out<Natural>,
    outdegree: Out<Natural>,
    weighted: Out<Flag>,
) -> Result<()> {
    let topology = distributed::of(comm)?;
    indegree.set(topology.neighbours.sources.len())?;
    outdegree.set(topology.neighbours.destinations.len())?;
    weighted.set(topology.weights().is_some())
}

pub fn dist_graph_neighbors(
    comm: Comm,
    maxindegree: Natural,
    sources: OutArray<Dest>,
    sourceweights: OutWeights,
    maxoutdegree: Natural,
    destinations: OutArray<Dest>,
    destweights: OutWeights,
) -> Result<()> {
    let topology = distributed::of(comm)?;
    let write =
        |most, ranks: &[Option<usize>], weights: Option<&Vec<_>>, to: OutArray<Dest>, weights_to: OutWeights| {
            to.write(ranks.iter().take(most).map(|rank| Dest::from(*rank)))?;
            weights.zip(weights_to.0).map_or(Ok(()), |(weights, to)| to.write(weights.iter().copied().take(most)))
        };
    let (neighbours, weights) = (&topology.neighbours, topology.weights());
    write(maxindegree, &neighbours.sources, weights.map(|all| &all.sources), sources, sourceweights)?;
    write(maxoutdegree, &neighbours.destinations, weights.map(|all| &all.destinations), destinations, destweights)
}
