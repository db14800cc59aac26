//! Counts of the frames that cross networks. Where the two ends of a pair agree, nothing is on its way between them.

use ferrule_protocol::diagnosis::Traffic;
use ferrule_rte::{Peer, Processes};
use rustc_hash::FxHashSet;

use crate::{Flow, Frame, Sink, entry};

#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    sent: u64,
    received: u64,
}

#[derive(Default)]
pub(crate) struct Tally {
    by_peer: Vec<Counts>,
    /// The tokens of the transfers that this process is ready to receive. Their data is not in frames.
    pub(crate) exposed: FxHashSet<u32>,
}

/// A sink that counts what it passes on.
pub(crate) struct Counted<'a, S>(pub(crate) &'a mut Tally, pub(crate) &'a mut S);

impl Tally {
    pub(crate) fn count_sent(&mut self, to: Peer) {
        entry(&mut self.by_peer, to.index()).sent += 1;
    }

    pub(crate) fn list(&self, processes: &Processes) -> Vec<Traffic> {
        let used = (0..).map(Peer).zip(&self.by_peer).filter(|(_, counts)| **counts != Counts::default());
        used.map(|(peer, &Counts { sent, received })| Traffic { peer: processes.name(peer), sent, received }).collect()
    }
}

impl<S: Sink> Sink for Counted<'_, S> {
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        entry(&mut self.0.by_peer, from.index()).received += 1;
        self.1.deliver(from, frame)
    }

    fn transferred(&mut self, token: u32) {
        self.0.exposed.remove(&token);
        self.1.transferred(token);
    }
}
