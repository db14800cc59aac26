//! Neighbourhood collectives. Blocks between two processes match in the order of the edges.

use std::sync::Arc;

use super::sm::Ring;
use super::steps::{Batch, Steps};
use super::{Blocks, Collective, Family, Held, Team};
use crate::Result;
use crate::comm::topology::Topology;
use crate::handle::CommHandle;

pub struct NeighbourExchange {
    pub topology: Held<Topology>,
    pub outgoing: Blocks,
    pub incoming: Blocks,
}

#[inline(always)]
pub fn topology_of(comm: &CommHandle) -> Result<&Arc<Topology>> {
    let topology = comm.get()?.topology.as_ref();
    topology.ok_or_else(|| error!(Topology, "comm has no topology, so it has no neighbours"))
}

impl Collective for NeighbourExchange {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Neighbours
    }

    async fn run(&self, team: &Team, _: Option<&mut Ring>) -> Result<()> {
        let mut steps = Steps::new(team);
        self.by_messages(&mut steps, true, |_| true).await;
        steps.outcome()
    }
}

impl NeighbourExchange {
    /// The index of each incoming block and its source, in the order in which a source sends them.
    #[inline(always)]
    pub(super) fn sources(&self) -> impl Iterator<Item = (usize, usize)> {
        let neighbours = &self.topology.neighbours;
        // Where one process lies on both sides, what it sends downward comes first, and belongs in the upper block.
        let indices = (0..neighbours.sources.len()).map(|index| index ^ usize::from(neighbours.cartesian));
        indices.filter_map(|index| Some((index, neighbours.sources[index]?)))
    }

    /// The index of each outgoing block and its destination.
    #[inline(always)]
    pub(super) fn destinations(&self) -> impl Iterator<Item = (usize, usize)> {
        self.topology.neighbours.destinations.iter().enumerate().filter_map(|(index, to)| Some((index, (*to)?)))
    }

    /// Sends all blocks or none, and receives those of the sources that `is_sending`.
    pub(super) async fn by_messages(&self, steps: &mut Steps<'_>, sends: bool, is_sending: impl Fn(usize) -> bool) {
        let mut batch = Batch::new();
        for (index, from) in self.sources().filter(|(_, from)| is_sending(*from)) {
            batch.push(steps.start_receive(from, self.incoming.get(index)));
        }
        for (index, to) in self.destinations().filter(|_| sends) {
            batch.push(steps.start_send(to, self.outgoing.get(index)));
        }
        steps.finish_all(&mut batch).await;
    }
}
