//! What the PML keeps for each peer, and the queues of frames that found no room.

use std::collections::VecDeque;

use ferrule_rte::Peer;
use rustc_hash::FxHashSet;

use crate::wire::{Packet, Rts};
use crate::{Envelope, OperationId};

#[derive(Clone, Copy)]
pub(crate) enum Outgoing {
    Eager(OperationId),
    Rts(OperationId),
    /// A send in standard mode whose protocol is chosen in its turn: it may grow, or its connection is still being made.
    Unsized(OperationId),
    /// A receive that has matched an RTS, and answers it once there is a connection.
    Answer(OperationId, Rts),
    Control(Packet),
    ActiveMessage {
        last: bool,
    },
}

impl Outgoing {
    fn send(self) -> Option<OperationId> {
        match self {
            Outgoing::Eager(id) | Outgoing::Rts(id) | Outgoing::Unsized(id) => Some(id),
            Outgoing::Answer(..) | Outgoing::Control(_) | Outgoing::ActiveMessage { .. } => None,
        }
    }
}

/// Frames that wait for room. A cancelled send keeps its place until it comes to the front or half are cancelled, so
/// cancelling needs no search. The front is never cancelled.
#[derive(Default)]
pub(crate) struct SendQueue {
    frames: VecDeque<Outgoing>,
    cancelled: FxHashSet<OperationId>,
}

impl SendQueue {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    #[inline(always)]
    pub(crate) fn front(&self) -> Option<&Outgoing> {
        self.frames.front()
    }

    #[inline(always)]
    pub(crate) fn back(&self) -> Option<&Outgoing> {
        self.frames.back()
    }

    #[inline(always)]
    pub(crate) fn pop_front(&mut self) {
        self.frames.pop_front();
        if !self.cancelled.is_empty() {
            self.skip_cancelled();
        }
    }

    /// Takes all but the first of `sends` out, if they are the last frames and have no protocol yet. Says whether they are.
    pub(crate) fn keep_first_of(&mut self, sends: &[OperationId]) -> bool {
        let Some(first) = self.frames.len().checked_sub(sends.len()) else { return false };
        let is_unsized =
            |(frame, send): (&Outgoing, &OperationId)| matches!(frame, Outgoing::Unsized(id) if id == send);
        let are_last = self.frames.range(first..).zip(sends).all(is_unsized);
        if are_last {
            self.frames.truncate(first + 1);
        }
        are_last
    }

    pub(crate) fn replace_front(&mut self, frame: Outgoing) {
        self.frames[0] = frame;
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }

    /// `send` must be in the queue.
    pub(crate) fn cancel(&mut self, send: OperationId) {
        self.cancelled.insert(send);
        if self.cancelled.len() > self.frames.len() / 2 {
            self.drop_cancelled();
        }
        self.skip_cancelled();
    }

    #[inline(always)]
    fn push_back(&mut self, frame: Outgoing) {
        // A key can come round again while the cancelled send that had it is still here.
        if !self.cancelled.is_empty() && frame.send().is_some_and(|send| self.cancelled.contains(&send)) {
            self.drop_cancelled();
        }
        self.frames.push_back(frame);
    }

    #[cold]
    fn drop_cancelled(&mut self) {
        let cancelled = std::mem::take(&mut self.cancelled);
        self.frames.retain(|frame| frame.send().is_none_or(|send| !cancelled.contains(&send)));
    }

    #[cold]
    fn skip_cancelled(&mut self) {
        while self.frames.pop_front_if(|frame| frame.send().is_some_and(|send| self.cancelled.remove(&send))).is_some()
        {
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

/// What becomes of `Head` frames, if those are the next to arrive.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Head {
    #[default]
    Dropped,
    /// It belongs to this send of the peer's, which has not been accepted.
    Of(OperationId),
    For(OperationId),
}

/// It is aligned so that two channels share no cache line.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Link {
    /// Messages shorter than this may skip every other check. It is 0 whenever one of those checks is due.
    pub(crate) quick_below: usize,
    /// What that becomes again once no frame waits in `ordered`.
    quick_when_settled: usize,
    /// What may be sent eagerly before we next look for a `Throttle`.
    pub(crate) allowance: isize,
    /// The peer has asked for no eager messages.
    pub(crate) throttled: bool,
    /// We have asked that of the peer.
    pub(crate) throttling: bool,
    /// Envelopes and control frames, which keep their order.
    pub(crate) ordered: SendQueue,
    /// Sends whose RTS was accepted. Their data yields to `ordered`, so a long message delays no other.
    pub(crate) bulk: VecDeque<OperationId>,
    pub(crate) incoming: Incoming,
    pub(crate) head: Head,
    /// Our last send whose RTS has gone.
    pub(crate) last_rts: Option<OperationId>,
    pub(crate) failure: Option<String>,
    /// A message has been sent since the last checkpoint.
    pub(crate) has_sent: bool,
    /// What was wrong with a frame from the peer, until the job has been ended for it.
    pub(crate) malformed: Option<&'static str>,
    in_backlog: bool,
}

impl Link {
    pub(crate) fn open_quick_path(&mut self, below: usize) {
        self.quick_when_settled = below;
        self.quick_below = if self.ordered.is_empty() { below } else { 0 };
    }

    /// Sends the next message through the full checks, which may open it again.
    #[inline(always)]
    pub(crate) fn close_quick_path(&mut self) {
        (self.quick_below, self.quick_when_settled) = (0, 0);
    }
}

#[derive(Default)]
pub(crate) struct Links {
    by_peer: Vec<Link>,
    /// The peers whose queues may hold something.
    pub(crate) backlog: Vec<Peer>,
    /// Sends that have ended for want of a connection, and may not have been collected.
    pub(crate) unreached: Vec<OperationId>,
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
        link.open_quick_path(link.quick_when_settled);
        link.in_backlog = !link.ordered.is_empty() || !link.bulk.is_empty();
        if !link.in_backlog {
            self.backlog.swap_remove(index);
        }
        !link.in_backlog
    }

    pub(crate) fn close_quick_paths(&mut self) {
        self.by_peer.iter_mut().for_each(Link::close_quick_path);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// There are few keys, so they come round again.
        #[test]
        fn cancelled_sends_leave_the_queue_as_they_leave_a_list(steps in prop::collection::vec(0..16u32, 0..300)) {
            let (mut queue, mut list) = (SendQueue::default(), VecDeque::new());
            for id in steps.into_iter().map(OperationId) {
                if id.0 < 2 {
                    queue.pop_front();
                    list.pop_front();
                } else if list.contains(&id) {
                    queue.cancel(id);
                    list.retain(|other| *other != id);
                } else {
                    queue.push_back(Outgoing::Eager(id));
                    list.push_back(id);
                }
                prop_assert_eq!(queue.front().and_then(|frame| frame.send()), list.front().copied());
                prop_assert_eq!(queue.is_empty(), list.is_empty());
            }
        }
    }
}
