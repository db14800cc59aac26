//! What the PML keeps for each peer, and the queues of frames that found no room.

use std::collections::VecDeque;

use ferrule_rte::Peer;

use crate::wire::Packet;
use crate::{Envelope, OperationId};

#[derive(Clone, Copy)]
pub(crate) enum Outgoing {
    Eager(OperationId),
    Offer(OperationId),
    Control(Packet),
    Notice { last: bool },
}

impl Outgoing {
    pub(crate) fn send(self) -> Option<OperationId> {
        match self {
            Outgoing::Eager(id) | Outgoing::Offer(id) => Some(id),
            Outgoing::Control(_) | Outgoing::Notice { .. } => None,
        }
    }
}

/// An eager message of several frames that is arriving.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) enum Incoming {
    #[default]
    Nothing,
    Matched(OperationId),
    /// It becomes an unexpected message only when it is whole. No later message from the peer can pass it meanwhile.
    Unmatched {
        envelope: Envelope,
        len: usize,
        bytes: Vec<u8>,
    },
}

#[derive(Default)]
pub(crate) struct Link {
    /// Messages shorter than this may skip every other check. It is 0 whenever one of those checks is due.
    pub(crate) quick_below: usize,
    /// What may be sent eagerly before we next look for a `Throttle`.
    pub(crate) allowance: isize,
    /// The peer has asked for no eager messages.
    pub(crate) throttled: bool,
    /// We have asked that of the peer.
    pub(crate) throttling: bool,
    /// Envelopes and control frames, which keep their order.
    pub(crate) ordered: VecDeque<Outgoing>,
    /// Accepted offers. Their data yields to `ordered`, so a long message delays no other.
    pub(crate) bulk: VecDeque<OperationId>,
    pub(crate) incoming: Incoming,
    pub(crate) failure: Option<String>,
    /// A message has been sent since the last checkpoint.
    pub(crate) has_sent: bool,
    /// What was wrong with a frame from the peer, until the job has been ended for it.
    pub(crate) malformed: Option<&'static str>,
    in_backlog: bool,
}

#[derive(Default)]
pub(crate) struct Links {
    by_peer: Vec<Link>,
    /// The peers whose queues may hold something.
    pub(crate) backlog: Vec<Peer>,
}

impl Links {
    #[inline(always)]
    pub(crate) fn existing(&mut self, peer: Peer) -> Option<&mut Link> {
        self.by_peer.get_mut(peer.index())
    }

    #[inline]
    pub(crate) fn get(&mut self, peer: Peer) -> &mut Link {
        if self.by_peer.len() <= peer.index() {
            self.by_peer.resize_with(peer.index() + 1, Link::default);
        }
        &mut self.by_peer[peer.index()]
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.by_peer.iter_mut()
    }

    pub(crate) fn enqueue(&mut self, peer: Peer, outgoing: Outgoing) {
        let link = self.backlogged(peer);
        link.quick_below = 0;
        link.ordered.push_back(outgoing);
    }

    pub(crate) fn enqueue_bulk(&mut self, peer: Peer, send: OperationId) {
        self.backlogged(peer).bulk.push_back(send);
    }

    #[cold]
    pub(crate) fn refuse(&mut self, peer: Peer, fault: &'static str) {
        self.backlogged(peer).malformed.get_or_insert(fault);
    }

    fn backlogged(&mut self, peer: Peer) -> &mut Link {
        if !std::mem::replace(&mut self.get(peer).in_backlog, true) {
            self.backlog.push(peer);
        }
        self.get(peer)
    }

    /// Takes the peer at `index` out of the backlog if its queues are empty, and says whether it did.
    pub(crate) fn settle(&mut self, index: usize) -> bool {
        let link = &mut self.by_peer[self.backlog[index].index()];
        link.in_backlog = !link.ordered.is_empty() || !link.bulk.is_empty();
        if !link.in_backlog {
            self.backlog.swap_remove(index);
        }
        !link.in_backlog
    }

    /// Sends every message through the full checks, until they open the quick path again.
    pub(crate) fn close_quick_paths(&mut self) {
        self.by_peer.iter_mut().for_each(|link| link.quick_below = 0);
    }
}
