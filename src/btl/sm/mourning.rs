//! What shared memory does about a peer that was killed, perhaps halfway through ringing or waking this process.

use ferrule_rte::{Peer, Processes};

use super::{SharedMemory, Waker};
use crate::Sink;

impl Waker {
    /// Wakes the process even if another had begun to, and died between disarming the doorbell and the system call.
    pub(crate) fn rouse(&self) {
        self.0.doorbell().arm();
        self.wake();
    }
}

impl SharedMemory {
    /// Hands over every frame that a dead peer has left in its ring, and says whether it had a ring.
    pub(crate) fn exhaust(&mut self, peer: Peer, processes: &mut Processes, sink: &mut impl Sink) -> bool {
        self.answer_doorbell(processes);
        let Some(Some(inbound)) = self.inbound.get_mut(peer.index()) else { return false };
        while inbound.consumer.has_frame() {
            inbound.drain(peer, &mut self.cells[peer.index()], sink);
        }
        true
    }
}
