//! A look at what is unfinished, for reports of long waits. It changes nothing.

use ferrule_btl::Transport;
use ferrule_rte::Peer;

use crate::operation::{Operation, Stage};
use crate::{Envelope, OperationId, Pml};

/// The envelope of a send or a receive that has not ended, and for a send its destination.
type Pending = (Envelope, Option<Peer>);

impl Operation {
    fn pending(&self) -> Option<Pending> {
        let pending = (self.envelope, self.outgoing.then_some(self.peer));
        (!matches!(self.stage, Stage::Ended(_))).then_some(pending)
    }
}

impl Pml {
    pub fn pending(&self, id: OperationId) -> Option<Pending> {
        self.state.operations.get(id.0)?.pending()
    }

    pub fn all_pending(&self) -> impl Iterator<Item = Pending> {
        self.state.operations.iter().filter_map(|(_, operation)| operation.pending())
    }

    pub fn has_no_operations(&self) -> bool {
        self.state.operations.is_empty()
    }

    /// The `owner` of every operation, ended or not.
    pub fn owners(&self) -> impl Iterator<Item = u32> {
        self.state.operations.iter().map(|(_, operation)| operation.owner)
    }

    /// The envelope and sender of each message that no receive has taken, oldest first.
    pub fn unreceived(&self) -> impl Iterator<Item = (Envelope, Peer)> {
        self.state.unexpected_messages().map(|message| (message.envelope, message.from))
    }

    /// Whether a network is at work in a way that the counts of frames do not show, or may yet find room for one.
    pub fn awaits_network(&self) -> bool {
        let is_far =
            |peer: &Peer| !matches!(self.router.transport(*peer), Transport::SharedMemory | Transport::Loopback);
        self.router.is_transferring() || self.state.links.backlog.iter().any(is_far)
    }
}
