//! Distributed graph topologies, in which each process knows only its own edges.

use std::sync::Arc;

use super::{Shape, Topology};
use crate::Result;
use crate::handle::CommHandle;

/// In the order of the neighbours.
pub struct Weights {
    pub sources: Vec<usize>,
    pub destinations: Vec<usize>,
}

impl Topology {
    pub fn weights(&self) -> Option<&Weights> {
        if let Shape::Distributed(weights) = &self.shape { weights.as_ref() } else { None }
    }
}

pub fn of(handle: CommHandle) -> Result<Arc<Topology>> {
    let topology = handle.get()?.topology.clone();
    let distributed = topology.filter(|topology| matches!(topology.shape, Shape::Distributed(_)));
    distributed.ok_or_else(|| error!(Topology, "comm has no distributed graph topology"))
}
