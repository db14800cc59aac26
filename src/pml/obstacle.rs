//! What ends operations early: a peer that has died, or a ban on a context.
//!
//! A dead peer is *buried* once all that it sent has been taken in, and every operation with it then ends. A ban ends
//! the operations that are not matched yet. The rest run to their end, since the peer may be using their memory.
//!
//! No receive may take a later message in place of one that was lost. So an offer that cannot be honoured stays in its
//! queue, and fails the receive that matches it; and messages are dropped only from contexts where nothing is matched.

use std::time::Instant;

use ferrule_rte::Peer;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::link::{Incoming, Outgoing};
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
    /// Dead peers whose last frames may still come, and since when they have been waited for.
    dying: Vec<(Peer, Instant)>,
    buried: FxHashSet<Peer>,
    bans: FxHashMap<Context, Ban>,
    /// Waiting offers whose senders have heard of a ban, which this process may not have.
    retracted: FxHashMap<(Peer, OperationId), Ending>,
}

impl Obstacles {
    #[inline(always)]
    pub(crate) fn has_buried(&self, peer: Peer) -> bool {
        self.exist && self.buried.contains(&peer)
    }

    /// How an operation with `peer` and `envelope` must end, if it cannot succeed.
    #[inline(always)]
    pub(crate) fn to(&self, peer: Peer, envelope: Envelope) -> Option<Ending> {
        if self.exist { self.find(peer, envelope.context, envelope.tag) } else { None }
    }

    #[cold]
    #[inline(never)]
    fn find(&self, peer: Peer, context: Context, tag: i32) -> Option<Ending> {
        let ban = self.bans.get(&context).filter(|ban| tag >= ban.first_tag);
        ban.map(|ban| ban.ending).or_else(|| self.buried.contains(&peer).then_some(Ending::PeerFailed))
    }

    /// How the receive of an offer must end, if its sender no longer stands behind it.
    #[inline(always)]
    pub(crate) fn voiding(&self, from: Peer, send: OperationId) -> Option<Ending> {
        let retracted = || self.retracted.get(&(from, send)).copied();
        self.exist.then(|| retracted().or(self.buried.contains(&from).then_some(Ending::PeerFailed))).flatten()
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
    /// Whether any peer has been buried or any context banned.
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
        self.state.obstacles.bans.get(&context).copied()
    }

    /// Bans `contexts`, unless they are under a ban that is as wide and is not weaker.
    pub fn ban(&mut self, contexts: impl Iterator<Item = Context>, ban: Ban) {
        let strength = |ban: Ban| (ban.ending == Ending::Revoked, std::cmp::Reverse(ban.first_tag));
        let is_news = |context: &Context| self.ban_on(*context).is_none_or(|old| strength(old) < strength(ban));
        let contexts: Vec<_> = contexts.filter(is_news).collect();
        if !contexts.is_empty() {
            self.state.obstacles.bans.extend(contexts.iter().map(|context| (*context, ban)));
            self.clear_away(|operation| contexts.contains(&operation.envelope.context));
        }
    }

    /// Says that the process of `peer` is gone, for [`Pml::bury_next`].
    pub fn mourn(&mut self, peer: Peer) {
        let obstacles = &mut self.state.obstacles;
        if !obstacles.has_buried(peer) && obstacles.dying.iter().all(|(other, _)| *other != peer) {
            obstacles.dying.push((peer, Instant::now()));
        }
    }

    #[inline(always)]
    pub fn is_burying(&self) -> bool {
        !self.state.obstacles.dying.is_empty()
    }

    /// Buries a dead peer from which nothing more will come, if there is one.
    pub fn bury_next(&mut self) -> Option<Peer> {
        let dying = self.state.obstacles.dying.clone();
        let is_silent = |(peer, since): &(Peer, Instant)| self.router.exhaust(*peer, since.elapsed(), &mut self.state);
        let (peer, _) = dying[dying.iter().position(is_silent)?];
        self.state.obstacles.dying.retain(|(other, _)| *other != peer);
        self.state.obstacles.buried.insert(peer);
        self.router.forget(peer);
        let link = self.state.links.get(peer);
        (link.quick_below, link.incoming) = (0, Incoming::Nothing);
        link.ordered.clear();
        link.bulk.clear();
        self.state
            .transfers
            .matched
            .retain(|(id, _)| self.state.operations.get(id.0).is_some_and(|op| op.peer != peer));
        self.clear_away(|operation| operation.peer == peer);
        Some(peer)
    }

    /// Acts on a new obstacle, which `affects` some operations.
    fn clear_away(&mut self, affects: impl Fn(&Operation) -> bool) {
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
                self.state.posted.withdraw(envelope, id);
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

impl State {
    fn drop_stale_messages(&mut self) {
        while let Some(message) = self.unexpected.withdraw(|message| self.obstacles.is_stale(message)) {
            self.release(&message);
            if let Body::Offer(offer) = message.body {
                self.obstacles.retracted.remove(&(message.from, offer.send));
            }
        }
    }

    pub(crate) fn on_retract(&mut self, from: Peer, send: OperationId, revoked: bool) {
        let is_it = |message: &Message| {
            message.from == from && matches!(message.body, Body::Offer(offer) if offer.send == send)
        };
        let ending = if revoked { Ending::Revoked } else { Ending::Abandoned };
        if self.unexpected.iter().any(is_it) && self.obstacles.retracted.insert((from, send), ending).is_none() {
            self.obstacles.exist = true;
            self.links.enqueue(from, Outgoing::Control(Packet::Cancelled { send }));
            self.drop_stale_messages();
        }
    }

    /// Ends an operation that was withdrawn before it was matched, at the program's wish or for an obstacle.
    pub(crate) fn end_withdrawn(&mut self, id: OperationId) {
        let Operation { peer, envelope, .. } = *self.operation(id);
        self.end(id, self.obstacles.to(peer, envelope).unwrap_or(Ending::Cancelled));
    }
}
