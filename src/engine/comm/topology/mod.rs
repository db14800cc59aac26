//! Virtual topologies. Ranks are never reordered.

pub mod cartesian;
pub mod dims;
pub mod distributed;
pub mod graph;

use std::sync::Arc;

use self::cartesian::Grid;
use self::distributed::Weights;
use self::graph::Graph;
use crate::handle::CommHandle;
use crate::{Engine, Result};

/// One process's neighbours, in the order of the blocks of a neighbourhood collective. `None` is `MPI_PROC_NULL`.
pub struct Neighbours {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// Blocks `2d` and `2d + 1` face down and up dimension `d`, and what is sent from block `i` arrives in `i ^ 1`.
    pub cartesian: bool,
}

pub struct Topology {
    pub neighbours: Neighbours,
    pub(crate) shape: Shape,
}

pub(crate) enum Shape {
    Cartesian(Grid),
    Graph(Arc<Graph>),
    Distributed(Option<Weights>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopologyKind {
    Cartesian,
    Graph,
    Distributed,
}

impl Engine {
    fn shape(&self, handle: CommHandle) -> Result<Option<&Shape>> {
        Ok(self.comm(handle)?.topology.as_ref().map(|topology| &topology.shape))
    }

    pub fn topology_kind(&self, handle: CommHandle) -> Result<Option<TopologyKind>> {
        Ok(self.shape(handle)?.map(|shape| match shape {
            Shape::Cartesian(_) => TopologyKind::Cartesian,
            Shape::Graph(_) => TopologyKind::Graph,
            Shape::Distributed(_) => TopologyKind::Distributed,
        }))
    }

    /// The rank that this process would have in a topology of `nodes`, which must fit the communicator.
    pub fn map_rank(&self, handle: CommHandle, nodes: usize) -> Result<Option<usize>> {
        let comm = self.intracomm(handle, "comm")?;
        let size = comm.group().size();
        require!(nodes <= size, Arg, "the topology has {nodes} processes, but the communicator has only {size}");
        Ok(Some(comm.rank).filter(|rank| *rank < nodes))
    }
}
