//! What ends operations early: a failed peer, or a revoked context.
//!
//! A failed peer is *drained* once all that it sent has been taken in, and every operation with it then ends. Revocation
//! ends the operations that are not matched yet. The rest run to their end, since the peer may be using their memory.
//!
//! No receive may take a later message in place of one that was lost. So an offer that cannot be honoured stays in its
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
pub struct Ban {
    pub first_tag: i32,
    pub ending: Ending,
}

#[derive(Default)]
pub(crate) struct Obstacles {
    /// Whether there has ever been one.
    exist: bool,
    /// Failed peers whose last frames may still come, and since when they have been waited for.
    draining: Vec<(Peer, Instant)>,
    drained: FxHashSet<Peer>,
    revocations: FxHashMap<Context, Ban>,
    /// Waiting offers whose senders have heard of a revocation, which this process may not have.
    retracted: FxHashMap<(Peer, OperationId), Ending>,
}

impl Obstacles {
    #[inline(always)]
    pub(crate) fn has_buried(&self, peer: Peer) -> bool {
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
        let ban = self.revocations.get(&context).filter(|ban| tag >= ban.first_tag);
        ban.map(|ban| ban.ending).or_else(|| self.drained.contains(&peer).then_some(Ending::PeerFailed))
    }

    /// How the receive of an offer must end, if its sender has retracted it or failed.
    #[inline(always)]
    pub(crate) fn voiding(&self, from: Peer, send: OperationId) -> Option<Ending> {
        let retracted = || self.retracted.get(&(from, send)).copied();
        self.exist.then(|| retracted().or(self.drained.contains(&from).then_some(Ending::PeerFailed))).flatten()
    }

    /// Whether no receive will ever take the message, and its sender waits for no answer.
    #[inline(always)]
    pub(crate) fn is_stale(&self, message: &Message) -> bool {
        self.to(ANYONE, message.envelope).is_some()
            && match message.body {
                Body::Data(_) => true,
                Body::Offer(offer) => self.voiding(message.from, offer.send).is_some(),
            }
    }
}

impl Pml {
    /// Whether any peer has been drained or any context revoked.
    #[inline(always)]
    pub fn has_obstacles(&self) -> bool {
        self.state.obstacles.exist
    }

    /// How an operation with `peer` and `envelope` must end, if it cannot succeed.
    #[inline(always)]
    pub fn obstacle(&self, peer: Peer, envelope: Envelope) -> Option<Ending> {
        self.state.obstacles.to(peer, envelope)
    }

    pub fn ban_on(&self, context: Context) -> Option<Ban> {
        self.state.obstacles.revocations.get(&context).copied()
    }

    /// Revokes `contexts`, unless they have a revocation that is as wide and is not weaker.
    pub fn ban(&mut self, contexts: impl Iterator<Item = Context>, ban: Ban) {
        let strength = |ban: Ban| (ban.ending == Ending::Revoked, std::cmp::Reverse(ban.first_tag));
        let is_stronger = |context: &Context| self.ban_on(*context).is_none_or(|old| strength(old) < strength(ban));
        let contexts: Vec<_> = contexts.filter(is_stronger).collect();
        if !contexts.is_empty() {
            self.state.obstacles.revocations.extend(contexts.iter().map(|context| (*context, ban)));
            self.stop_affected(|operation| contexts.contains(&operation.envelope.context));
        }
    }

    /// Says that the process of `peer` is gone, for [`Pml::bury_next`].
    pub fn mourn(&mut self, peer: Peer) {
        let obstacles = &mut self.state.obstacles;
        if !obstacles.has_buried(peer) && obstacles.draining.iter().all(|(other, _)| *other != peer) {
            obstacles.draining.push((peer, Instant::now()));
        }
    }

    #[inline(always)]
    pub fn is_burying(&self) -> bool {
        !self.state.obstacles.draining.is_empty()
    }

    /// Finishes draining a failed peer from which nothing more will come, if there is one.
    pub fn bury_next(&mut self) -> Option<Peer> {
        let draining = self.state.obstacles.draining.clone();
        let is_drained = |(peer, since): &(Peer, Instant)| self.router.exhaust(*peer, since.elapsed(), &mut self.state);
        let (peer, _) = draining[draining.iter().position(is_drained)?];
        self.state.obstacles.draining.retain(|(other, _)| *other != peer);
        self.state.obstacles.drained.insert(peer);
        self.router.forget(peer);
        let link = self.state.links.get(peer);
        (link.quick_below, link.incoming) = (0, Incoming::Nothing);
        link.ordered.clear();
        link.bulk.clear();
        self.state
            .transfers
            .matched
            .retain(|(id, _)| self.state.operations.get(id.0).is_some_and(|op| op.peer != peer));
        self.stop_affected(|operation| operation.peer == peer);
        Some(peer)
    }

    /// Acts on a new obstacle, which `affects` some operations.
    fn stop_affected(&mut self, affects: impl Fn(&Operation) -> bool) {
        self.state.obstacles.exist = true;
        // Cancelling an offer to this process would otherwise make progress, which may drop the operation.
        while self.router.has_own_frames() {
            self.progress();
        }
        let affected = self.state.operations.iter().filter(|(_, operation)| affects(operation));
        for id in affected.map(|(key, _)| OperationId(key)).collect::<Vec<_>>() {
            self.stop_if_obstructed(id);
        }
        self.state.drop_stale_messages();
        self.state.wakeups.announce_all();
        self.flush();
        self.stir();
    }

    /// [`Pml::start_receive`], for when there may be an obstacle.
    #[inline(always)]
    pub fn start_screened_receive(&mut self, from: Peer, pattern: Envelope, buffer: Buffer, owner: u32) -> OperationId {
        if let Some(ending) = self.obstacle(ANYONE, pattern) {
            return self.refuse(Operation::new(Stage::Posted, from, pattern, buffer, owner), ending);
        }
        let id = self.start_receive(from, pattern, buffer, owner);
        if self.has_obstacles() {
            self.stop_if_obstructed(id);
        }
        id
    }

    /// Ends an operation, at once or soon, if there is an obstacle to it.
    #[cold]
    fn stop_if_obstructed(&mut self, id: OperationId) {
        let Some(&Operation { stage, peer, envelope, .. }) = self.state.operations.get(id.0) else { return };
        let Some(ending) = self.obstacle(peer, envelope) else { return };
        match stage {
            Stage::Ended(_) => {}
            Stage::Posted => {
                self.state.posted.of(envelope.context).withdraw(envelope, id);
                self.state.note(Event::RemovedFromPosted, id);
                self.state.end(id, ending);
            }
            _ if self.state.obstacles.has_buried(peer) => self.state.end(id, ending),
            Stage::Offered if peer != self.me() => {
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

/// What a `Cancel` or a `Retract` calls an offer.
pub(crate) fn offer_key(from: Peer, send: OperationId) -> u64 {
    u64::from(from.0) << 32 | u64::from(send.0)
}

impl Cancellable for Message {
    fn cancel_key(&self) -> Option<u64> {
        let Body::Offer(offer) = self.body else { return None };
        Some(offer_key(self.from, offer.send))
    }
}

impl State {
    fn drop_stale_messages(&mut self) {
        let stale =
            self.unexpected.queues_mut().flat_map(|queue| queue.take_all(|message| self.obstacles.is_stale(message)));
        for message in stale.collect::<Vec<_>>() {
            self.release(&message);
            if let Body::Offer(offer) = message.body {
                self.obstacles.retracted.remove(&(message.from, offer.send));
            }
        }
    }

    pub(crate) fn on_retract(&mut self, from: Peer, send: OperationId, revoked: bool) {
        let Some(message) = self.unexpected.queues_mut().find_map(|queue| queue.peek_by_key(offer_key(from, send)))
        else {
            return;
        };
        let ending = if revoked { Ending::Revoked } else { Ending::Abandoned };
        if self.obstacles.retracted.insert((from, send), ending).is_none() {
            self.obstacles.exist = true;
            self.links.enqueue(from, Outgoing::Control(Packet::Cancelled { send }));
            if self.obstacles.is_stale(message) {
                self.withdraw_offer(from, send);
                self.obstacles.retracted.remove(&(from, send));
            }
        }
    }

    /// Ends an operation that was withdrawn before it was matched, at the program's wish or for an obstacle.
    pub(crate) fn end_withdrawn(&mut self, id: OperationId) {
        let Operation { peer, envelope, .. } = *self.operation(id);
        self.end(id, self.obstacles.to(peer, envelope).unwrap_or(Ending::Cancelled));
    }
}
