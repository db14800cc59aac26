//! A send or a receive that could not finish at once: its state, and how it ends.

use bytemuck::{Pod, Zeroable};
use ferrule_rte::Peer;

use crate::link::Outgoing;
use crate::wire::Packet;
use crate::{Buffer, Envelope, Event, Pml, State, Watcher};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable, serde::Serialize, serde::Deserialize)]
#[repr(transparent)]
pub struct OperationId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Sent,
    Received,
    Cancelled,
    /// The sender of the matched message could not be reached; [`Pml::why_unreachable`] says why.
    Unreachable,
    /// The peer is dead.
    PeerFailed,
    /// The operation is part of one that has been given up, because some process is dead.
    Abandoned,
    Revoked,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// A send in its link's queue, of which nothing has gone.
    Queued,
    /// An eager send whose `Opening` has gone.
    Streaming,
    RtsSent,
    /// A send that has got its CTS, and whose data is going or which waits for `Finished`.
    Accepted,
    Posted,
    /// A matched receive whose data is coming.
    Filling,
    Ended(Ending),
}

pub(crate) struct Operation {
    pub(crate) buffer: Buffer,
    /// For a receive, the pattern until it is matched.
    pub(crate) envelope: Envelope,
    /// The message's whole length, which a receive's buffer may be too short for.
    pub(crate) len: usize,
    pub(crate) moved: usize,
    pub(crate) peer: Peer,
    pub(crate) owner: u32,
    pub(crate) stage: Stage,
    /// It is a send.
    pub(crate) outgoing: bool,
    /// No one will ask how it ended, so it is dropped when it does.
    pub(crate) detached: bool,
    /// Who is woken when it ends, or 0.
    pub(crate) watcher: Watcher,
    /// A rendezvous that ends with a `Finished` frame, since the receiver may read the sender's memory until then.
    pub(crate) confirmed: bool,
    /// See [`SendOptions`](crate::SendOptions).
    pub(crate) is_exchange: bool,
    /// The other side's operation, in a rendezvous.
    pub(crate) partner: OperationId,
}

/// How an operation ended.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    pub ending: Ending,
    pub envelope: Envelope,
    pub peer: Peer,
    /// The message's length, which exceeds `capacity` if it was truncated.
    pub len: usize,
    pub capacity: usize,
    /// Whatever the caller passed when it started the operation.
    pub owner: u32,
}

impl Operation {
    #[inline(always)]
    pub(crate) fn new(stage: Stage, peer: Peer, envelope: Envelope, buffer: Buffer, owner: u32) -> Self {
        let (len, partner, outgoing) = (buffer.len(), OperationId(0), stage == Stage::Queued);
        Self {
            buffer,
            envelope,
            len,
            moved: 0,
            peer,
            owner,
            stage,
            outgoing,
            detached: false,
            watcher: 0,
            confirmed: false,
            is_exchange: false,
            partner,
        }
    }

    pub(crate) fn is_sending(&self) -> bool {
        matches!(self.stage, Stage::Queued | Stage::Streaming | Stage::RtsSent | Stage::Accepted)
    }

    pub(crate) fn is_receiving(&self) -> bool {
        self.stage == Stage::Filling
    }

    /// How many bytes of the message fit in the buffer.
    #[inline(always)]
    pub(crate) fn wanted(&self) -> usize {
        self.len.min(self.buffer.len())
    }

    /// Stores the next bytes of a matched message, dropping what does not fit.
    #[inline(always)]
    pub(crate) fn fill(&mut self, bytes: &[u8]) {
        self.fill_by(Buffer::write, bytes);
    }

    #[inline(always)]
    pub(crate) fn fill_by(&mut self, write: impl FnOnce(&Buffer, usize, &[u8]), bytes: &[u8]) {
        if let Some(room) = self.buffer.len().checked_sub(self.moved) {
            write(&self.buffer, self.moved, &bytes[..bytes.len().min(room)]);
        }
        self.moved += bytes.len();
    }

    #[inline(always)]
    fn completion(&self) -> Option<Completion> {
        let Stage::Ended(ending) = self.stage else { return None };
        let Self { envelope, peer, len, owner, .. } = *self;
        Some(Completion { ending, envelope, peer, len, capacity: self.buffer.len(), owner })
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn operation(&mut self, id: OperationId) -> &mut Operation {
        self.operations.get_mut(id.0).expect("a queue names an operation that has ended")
    }

    #[inline(always)]
    pub(crate) fn end(&mut self, id: OperationId, ending: Ending) {
        let operation = self.operation(id);
        operation.stage = Stage::Ended(ending);
        let is_detached = operation.detached;
        if operation.watcher != 0 {
            self.wake_watchers(id);
        }
        if is_detached || self.journal.is_open() {
            self.after_ending(id);
        }
    }

    #[cold]
    fn after_ending(&mut self, id: OperationId) {
        self.note(Event::RequestCompleted, id);
        if self.operation(id).detached {
            self.operations.remove(id.0);
        }
    }
}

impl Pml {
    /// The `owner` that the operation was started with, or `None` if `id` names no operation that may be asked about.
    #[inline(always)]
    pub fn owner(&self, id: OperationId) -> Option<u32> {
        self.state.operations.get(id.0).filter(|operation| !operation.detached).map(|operation| operation.owner)
    }

    /// Whether `id` names an operation that has yet to end.
    #[inline(always)]
    pub fn is_pending(&self, id: OperationId) -> bool {
        self.state.operations.get(id.0).is_some_and(|operation| !matches!(operation.stage, Stage::Ended(_)))
    }

    /// How the operation ended, if it has.
    #[inline(always)]
    pub fn peek(&self, id: OperationId) -> Option<Completion> {
        self.state.operations.get(id.0)?.completion()
    }

    /// The length of the message that a receive has matched, which is 0 if it has ended without one.
    #[inline]
    pub fn matched_len(&self, id: OperationId) -> Option<usize> {
        let receive = self.state.operations.get(id.0)?;
        match receive.stage {
            Stage::Filling | Stage::Ended(Ending::Received) => Some(receive.len),
            Stage::Ended(_) => Some(0),
            _ => None,
        }
    }

    /// Like `peek`, and then forgets an operation that has ended.
    #[inline(always)]
    pub fn collect(&mut self, id: OperationId) -> Option<Completion> {
        let completion = self.peek(id)?;
        self.state.note(Event::RequestCollected, id);
        self.state.operations.discard(id.0);
        Some(completion)
    }

    /// Lets the operation run on with no one to collect it.
    pub fn detach(&mut self, id: OperationId) {
        if self.collect(id).is_none() {
            self.state.operation(id).detached = true;
        }
    }

    /// Ends the operation as cancelled unless it has been matched. For an RTS, the receiver decides that.
    pub fn cancel(&mut self, id: OperationId) {
        // Programs expect a send to their own rank to be cancelled at once, so its RTS must have arrived.
        while self.state.operation(id).stage == Stage::RtsSent && self.router.has_own_frames() {
            self.progress();
        }
        let (me, state) = (self.me(), &mut self.state);
        let Operation { stage, peer, envelope, .. } = *state.operation(id);
        match stage {
            Stage::Posted => {
                state.posted.of(envelope.context).withdraw(envelope, id);
                state.note(Event::RemovedFromPosted, id);
                state.end_withdrawn(id);
            }
            Stage::Queued => {
                state.links.get(peer).ordered.cancel(id);
                state.end_withdrawn(id);
            }
            Stage::RtsSent if peer == me && state.withdraw_rts(me, id) => state.end_withdrawn(id),
            Stage::RtsSent => state.links.enqueue(peer, Outgoing::Control(Packet::Cancel { send: id })),
            Stage::Streaming | Stage::Accepted | Stage::Filling | Stage::Ended(_) => {}
        }
        self.notify_waiters();
        self.flush();
    }

    pub fn why_unreachable(&mut self, peer: Peer) -> String {
        self.state.links.get(peer).failure.clone().unwrap_or_default()
    }
}
