//! Graph topologies, in which every process knows the whole graph.

use std::sync::Arc;

use super::Shape;
use crate::handle::CommHandle;
use crate::{Result, with};

pub struct Graph {
    /// Where each node's edges end.
    pub index: Vec<usize>,
    pub edges: Vec<usize>,
}

impl Graph {
    /// `read_edges` is told how many edges there are.
    pub fn new(index: Vec<usize>, read_edges: impl FnOnce(usize) -> Result<Vec<usize>>) -> Result<Self> {
        if let Some(at) = index.windows(2).position(|pair| pair[1] < pair[0]) {
            return Err(error!(Arg, "index[{}] is {}, which is less than the entry before it", at + 1, index[at + 1]));
        }
        let (edges, nodes) = (read_edges(index.last().copied().unwrap_or(0))?, index.len());
        if let Some(at) = edges.iter().position(|edge| *edge >= nodes) {
            return Err(error!(Arg, "edges[{at}] is {}, but the graph has nodes 0 to {}", edges[at], nodes - 1));
        }
        Ok(Self { index, edges })
    }

    pub fn neighbours(&self, rank: usize) -> Result<&[usize]> {
        let nodes = self.index.len();
        require!(rank < nodes, Rank, "rank is {rank}, but the graph has nodes 0 to {}", nodes - 1);
        Ok(&self.edges[rank.checked_sub(1).map_or(0, |before| self.index[before])..self.index[rank]])
    }
}

pub fn of(handle: CommHandle) -> Result<Arc<Graph>> {
    with(|engine| match engine.shape(handle)? {
        Some(Shape::Graph(graph)) => Ok(Arc::clone(graph)),
        _ => Err(error!(Topology, "comm has no graph topology")),
    })
}
