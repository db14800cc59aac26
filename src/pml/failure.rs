//! What ends operations early: a failed peer, or a revoked context.
//!
//! A failed peer is *drained* once all that it sent has been taken in, and every operation with it then ends. Revocation
//! ends the operations that are not matched yet. The rest run to their end, since the peer may be using their memory.
//!
//! No receive may take a later message in place of one that was lost. So an RTS that cannot be honoured stays in its
//! queue, and fails the receive that matches it; and messages are dropped only from contexts where nothing is matched.

use std::time::Instant;

use ferrule_rte::Peer;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::link::{Incoming, Outgoing};
use crate::matching::Cancellable;
use crate::operation::{Operation, Stage};
use crate::receive::{Body, Message};
use crate::wire::Packet;
use crate::{Buffer, Context, Ending, Envelope, Event, OperationId, Pml, State};

/// In a receive from any source, the peer until it is matched.
pub const ANYONE: Peer = Peer(u32::MAX);

/// Ends the operations of a context whose tags are at least `first_tag`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RevokedTags {
    pub first_tag: i32,
    pub ending: Ending,
}

#[derive(Default)]
pub(crate) struct Failures {
    /// Whether a peer has ever failed, or a context been revoked.
    exist: bool,
    /// Failed peers whose last frames may still come, and since when they have been waited for.
    draining: Vec<(Peer, Instant)>,
    drained: FxHashSet<Peer>,
    revocations: FxHashMap<Context, RevokedTags>,
    /// Waiting RTS packets whose senders have heard of a revocation, which this process may not have.
    retracted: FxHashMap<(Peer, OperationId), Ending>,
}

impl Failures {
    #[inline(always)]
    pub(crate) fn has_drained(&self, peer: Peer) -> bool {
        self.exist && self.drained.contains(&peer)
    }

    /// How an operation with `peer` and `envelope` must end, if it cannot succeed.
    #[inline(always)]
    pub(crate) fn to(&self, peer: Peer, envelope: Envelope) -> Option<Ending> {
        if self.exist { self.find(peer, envelope.context, envelope.tag) } else { None }
    }

    #[cold]
    #[inline(never)]
    fn find(&self, peer: Peer, context: Context, tag: i32) -> Option<Ending> {
        let tags = self.revocations.get(&context).filter(|tags| tag >= tags.first_tag);
        tags.map(|tags| tags.ending).or_else(|| self.drained.contains(&peer).then_some(Ending::PeerFailed))
    }

    /// How the receive of an RTS must end, if its sender has retracted it or failed.
    #[inline(always)]
    pub(crate) fn rts_failure(&self, from: Peer, send: OperationId) -> Option<Ending> {
        let retracted = || self.retracted.get(&(from, send)).copied();
        self.exist.then(|| retracted().or(self.drained.contains(&from).then_some(Ending::PeerFailed))).flatten()
    }

    /// Whether no receive will ever take the message, and its sender waits for no answer.
    #[inline(always)]
    pub(crate) fn is_stale(&self, message: &Message) -> bool {
        self.to(ANYONE, message.envelope).is_some()
            && match message.body {
                Body::Data(_) => true,
                Body::Rts(rts, _) => self.rts_failure(message.from, rts.send).is_some(),
            }
    }
}

impl Pml {
    /// Whether any peer has been drained or any context revoked.
    #[inline(always)]
    pub fn has_failures_or_revocations(&self) -> bool {
        self.state.failures.exist
    }

    /// How an operation with `peer` and `envelope` must end, if it cannot succeed.
    #[inline(always)]
    pub fn failure_for(&self, peer: Peer, envelope: Envelope) -> Option<Ending> {
        self.state.failures.to(peer, envelope)
    }

    pub fn revoked_tags(&self, context: Context) -> Option<RevokedTags> {
        self.state.failures.revocations.get(&context).copied()
    }

    /// Revokes `contexts`, unless they have a revocation that is as wide and is not weaker.
    pub fn revoke_contexts(&mut self, contexts: impl Iterator<Item = Context>, tags: RevokedTags) {
        let strength = |tags: RevokedTags| (tags.ending == Ending::Revoked, std::cmp::Reverse(tags.first_tag));
        let is_stronger =
            |context: &Context| self.revoked_tags(*context).is_none_or(|old| strength(old) < strength(tags));
        let contexts: Vec<_> = contexts.filter(is_stronger).collect();
        if !contexts.is_empty() {
            self.state.failures.revocations.extend(contexts.iter().map(|context| (*context, tags)));
            self.stop_affected(|operation| contexts.contains(&operation.envelope.context));
        }
    }

    /// Starts to drain `peer`, whose process is gone. See [`Pml::drain_next`].
    pub fn start_draining(&mut self, peer: Peer) {
        let failures = &mut self.state.failures;
        if !failures.has_drained(peer) && failures.draining.iter().all(|(other, _)| *other != peer) {
            failures.draining.push((peer, Instant::now()));
        }
    }

    #[inline(always)]
    pub fn is_draining(&self) -> bool {
        !self.state.failures.draining.is_empty()
    }

    /// Finishes draining a failed peer from which nothing more will come, if there is one.
    pub fn drain_next(&mut self) -> Option<Peer> {
        let draining = self.state.failures.draining.clone();
        let is_drained = |(peer, since): &(Peer, Instant)| self.router.exhaust(*peer, since.elapsed(), &mut self.state);
        let (peer, _) = draining[draining.iter().position(is_drained)?];
        self.state.failures.draining.retain(|(other, _)| *other != peer);
        self.state.failures.drained.insert(peer);
        self.router.forget(peer);
        let link = self.state.links.get(peer);
        link.close_quick_path();
        link.incoming = Incoming::Nothing;
        link.ordered.clear();
        link.bulk.clear();
        self.state
            .transfers
            .matched
            .retain(|(id, _)| self.state.operations.get(id.0).is_some_and(|op| op.peer != peer));
        self.stop_affected(|operation| operation.peer == peer);
        Some(peer)
    }

    /// Acts on a new failure or revocation, which `affects` some operations.
    fn stop_affected(&mut self, affects: impl Fn(&Operation) -> bool) {
        self.state.failures.exist = true;
        // Cancelling an RTS to this process would otherwise make progress, which may drop the operation.
        while self.router.has_own_frames() {
            self.progress();
        }
        let affected = self.state.operations.iter().filter(|(_, operation)| affects(operation));
        for id in affected.map(|(key, _)| OperationId(key)).collect::<Vec<_>>() {
            self.stop_if_affected(id);
        }
        self.state.drop_stale_messages();
        self.state.wakeups.announce_all();
        self.flush();
        self.notify_waiters();
    }

    /// [`Pml::start_receive`], for when a peer may have failed or a context been revoked.
    #[inline(always)]
    pub fn start_checked_receive(&mut self, from: Peer, pattern: Envelope, buffer: Buffer, owner: u32) -> OperationId {
        if let Some(ending) = self.failure_for(ANYONE, pattern) {
            return self.refuse(Operation::new(Stage::Posted, from, pattern, buffer, owner), ending);
        }
        let id = self.start_receive(from, pattern, buffer, owner);
        if self.has_failures_or_revocations() {
            self.stop_if_affected(id);
        }
        id
    }

    /// Ends an operation, at once or soon, if a failure or a revocation affects it.
    #[cold]
    fn stop_if_affected(&mut self, id: OperationId) {
        let Some(&Operation { stage, peer, envelope, .. }) = self.state.operations.get(id.0) else { return };
        let Some(ending) = self.failure_for(peer, envelope) else { return };
        match stage {
            Stage::Ended(_) => {}
            Stage::Posted => {
                self.state.posted.of(envelope.context).withdraw(envelope, id);
                self.state.note(Event::RemovedFromPosted, id);
                self.state.end(id, ending);
            }
            _ if self.state.failures.has_drained(peer) => self.state.end(id, ending),
            Stage::RtsSent if peer != self.me() => {
                let retraction = Packet::Retract { send: id, revoked: ending == Ending::Revoked };
                self.state.links.enqueue(peer, Outgoing::Control(retraction));
            }
            _ => self.cancel(id),
        }
    }

    /// Whether the operation is a receive from any source that nothing has matched.
    pub fn awaits_anyone(&self, id: OperationId) -> bool {
        self.state.operations.get(id.0).is_some_and(|receive| receive.stage == Stage::Posted && receive.peer == ANYONE)
    }

    pub(crate) fn refuse_send(&mut self, peer: Peer, envelope: Envelope, owner: u32, ending: Ending) -> OperationId {
        self.refuse(Operation::new(Stage::Queued, peer, envelope, Buffer::EMPTY, owner), ending)
    }

    /// Adds an operation that has ended before it began.
    #[cold]
    pub(crate) fn refuse(&mut self, operation: Operation, ending: Ending) -> OperationId {
        OperationId(self.state.operations.insert(Operation { stage: Stage::Ended(ending), ..operation }))
    }
}

/// The key by which a `Cancel` or a `Retract` names an RTS.
pub(crate) fn rts_key(from: Peer, send: OperationId) -> u64 {
    u64::from(from.0) << 32 | u64::from(send.0)
}

impl Cancellable for Message {
    fn cancel_key(&self) -> Option<u64> {
        let Body::Rts(rts, _) = self.body else { return None };
        Some(rts_key(self.from, rts.send))
    }
}

impl State {
    fn drop_stale_messages(&mut self) {
        let stale =
            self.unexpected.queues_mut().flat_map(|queue| queue.take_all(|message| self.failures.is_stale(message)));
        for message in stale.collect::<Vec<_>>() {
            self.release(&message);
            if let Body::Rts(rts, _) = message.body {
                self.failures.retracted.remove(&(message.from, rts.send));
            }
        }
    }

    pub(crate) fn on_retract(&mut self, from: Peer, send: OperationId, revoked: bool) {
        let Some(message) = self.unexpected.queues_mut().find_map(|queue| queue.peek_by_key(rts_key(from, send)))
        else {
            return;
        };
        let ending = if revoked { Ending::Revoked } else { Ending::Abandoned };
        if self.failures.retracted.insert((from, send), ending).is_none() {
            self.failures.exist = true;
            self.links.enqueue(from, Outgoing::Control(Packet::Cancelled { send }));
            if self.failures.is_stale(message) {
                self.withdraw_rts(from, send);
                self.failures.retracted.remove(&(from, send));
            }
        }
    }

    /// Ends an operation that was withdrawn before it was matched, because the program cancelled it, or for a failure
    /// or a revocation.
    pub(crate) fn end_withdrawn(&mut self, id: OperationId) {
        let Operation { peer, envelope, .. } = *self.operation(id);
        self.end(id, self.failures.to(peer, envelope).unwrap_or(Ending::Cancelled));
    }
}
