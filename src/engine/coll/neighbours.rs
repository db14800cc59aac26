//! Neighbourhood collectives. Blocks between two processes match in the order of the edges.

use std::sync::Arc;

use super::sm::Ring;
use super::steps::{Batch, Steps};
use super::{Blocks, Collective, Family, Team};
use crate::Result;
use crate::comm::topology::Topology;
use crate::handle::CommHandle;

pub struct NeighbourExchange {
    pub topology: Arc<Topology>,
    pub outgoing: Blocks,
    pub incoming: Blocks,
}

pub fn topology_of(comm: CommHandle) -> Result<Arc<Topology>> {
    let topology = comm.get()?.topology.clone();
    topology.ok_or_else(|| error!(Topology, "comm has no topology, so it has no neighbours"))
}

impl Collective for NeighbourExchange {
    fn family(&self) -> Family {
        Family::Neighbours
    }

    async fn run(&self, team: &Team, _: Option<&mut Ring>) -> Result<()> {
        let neighbours = &self.topology.neighbours;
        let mut steps = Steps::new(team);
        let mut batch = Batch::new();
        // Where one process lies on both sides, what it sends downward comes first, and belongs in the upper block.
        for index in (0..neighbours.sources.len()).map(|index| index ^ usize::from(neighbours.cartesian)) {
            batch.extend(neighbours.sources[index].map(|from| steps.start_receive(from, self.incoming.get(index))));
        }
        for (index, destination) in neighbours.destinations.iter().enumerate() {
            batch.extend(destination.map(|to| steps.start_send(to, self.outgoing.get(index))));
        }
        steps.finish_all(&mut batch).await;
        steps.outcome()
    }
}
