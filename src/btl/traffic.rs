//! Counts of the frames that cross networks. Where the two ends of a pair agree, nothing is on its way between them.

use ferrule_protocol::diagnosis::Traffic;
use ferrule_rte::{Peer, Processes};
use rustc_hash::FxHashSet;

use crate::entry;

#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    sent: u64,
    received: u64,
}

#[derive(Default)]
pub(crate) struct Tally {
    by_peer: Vec<Counts>,
    /// The channels and tokens of the transfers that this process is ready to receive. Their data is not in frames.
    pub(crate) exposed: FxHashSet<(u8, u32)>,
}

impl Tally {
    pub(crate) fn count_sent(&mut self, to: Peer) {
        entry(&mut self.by_peer, to.index()).sent += 1;
    }

    pub(crate) fn count_received(&mut self, from: Peer) {
        entry(&mut self.by_peer, from.index()).received += 1;
    }

    pub(crate) fn list(&self, processes: &Processes) -> Vec<Traffic> {
        let used = (0..).map(Peer).zip(&self.by_peer).filter(|(_, counts)| **counts != Counts::default());
        used.map(|(peer, &Counts { sent, received })| Traffic { peer: processes.name(peer), sent, received }).collect()
    }
}
