//! Letting go of peers that have ended. One mapping of a peer's segment keeps all its memory, so a process that spawns
//! job after job would otherwise grow without bound.

use ferrule_rte::{Peer, Processes};

use super::SharedMemory;
use super::inbound::Attention;
use crate::Sink;

impl SharedMemory {
    /// Hands over every frame that a dead peer has left in its ring, and says whether it had a ring.
    pub(crate) fn exhaust(&mut self, peer: Peer, processes: &Processes, sink: &mut impl Sink) -> bool {
        self.poll_doorbell(processes);
        let Some(Some(inbound)) = self.inbound.get_mut(peer.index()) else { return false };
        while inbound.consumer.has_frame() {
            inbound.drain(peer, &mut self.cells[peer.index()], sink);
        }
        true
    }

    /// Unmaps the peers from `first` on whose processes have ended, once all that they sent has been taken.
    pub(crate) fn release_departed(&mut self, first: Peer, processes: &Processes) {
        for index in first.index()..self.inbound.len() {
            let segment = self.inbound[index].as_ref().map(|inbound| inbound.inbox.sender().locator);
            if segment.is_some_and(|segment| segment.owner_has_ended()) {
                // Its last bell must not be left to ring for an inbox that is gone.
                self.poll_doorbell(processes);
                self.release(Peer(index as u32));
            }
        }
    }

    fn release(&mut self, peer: Peer) {
        let Some(inbound) = self.inbound[peer.index()].take_if(|inbound| !inbound.consumer.has_frame()) else { return };
        self.active.retain(|other| *other != peer);
        self.watched -= usize::from(inbound.state == Attention::Watched);
        self.cells[peer.index()] = Default::default();
        self.outbound.get_mut(peer.index()).map(Option::take);
        inbound.inbox.discard();
    }
}
