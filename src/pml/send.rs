//! Starting sends, choosing their protocol, and moving queued frames into the transports.

use std::mem::MaybeUninit;

use ferrule_btl::{Error, Frame, Full, Header, Payload, Sink};
use ferrule_rte::Peer;

use crate::link::{Link, Outgoing};
use crate::operation::{Operation, Stage};
use crate::pressure::{ALLOWANCE, cost_of};
use crate::wire::{KEY_LEN, Keyed, Packet};
use crate::{Buffer, Context, Ending, Envelope, Event, OperationId, Pml, Protocol, State};

#[derive(Clone, Copy, Default)]
pub struct SendOptions {
    /// The send ends only once a receive has matched it.
    pub synchronous: bool,
    /// The caller drives progress until the send ends.
    pub attended: bool,
    /// The caller is about to receive as much, so its peer is likely to be sending.
    pub is_exchange: bool,
    /// Comes back in the [`Completion`](crate::Completion).
    pub owner: u32,
}

impl Link {
    /// Counts a message that has taken the quick path.
    #[inline(always)]
    fn spend(&mut self, len: usize) {
        self.allowance -= cost_of(len) as isize;
        if self.allowance < 0 {
            self.close_quick_path();
        }
    }
}

impl Pml {
    /// Sends a short message in standard mode if that can be done at once, and says whether it could.
    #[inline(always)]
    pub fn send_now(&mut self, peer: Peer, envelope: Envelope, data: impl Payload + Copy) -> bool {
        let Some(link) = self.state.links.existing(peer).filter(|link| data.size() < link.quick_below) else {
            return false;
        };
        let header = Packet::Eager(envelope).header();
        if self.router.try_send_in_ring(peer, header, data).is_err() {
            return self.send_now_without_ring(peer, header.words[0], header.words[1], data);
        }
        link.spend(data.size());
        true
    }

    /// The header comes in pieces so that it stays in the caller's registers.
    #[cold]
    #[inline(never)]
    fn send_now_without_ring(&mut self, peer: Peer, first: u64, second: u64, data: impl Payload + Copy) -> bool {
        const LONGEST_DIRECT: usize = 256;
        let any = Envelope { context: Context(0), source: 0, tag: 0 };
        let header = Header { words: [first, second], ..Packet::Eager(any).header() };
        let envelope = Packet::eager(Frame { header, payload: &[] }).expect("it is an eager message's header");
        if let Some(bytes) = data.as_slice() {
            // SAFETY: the buffer is only read, and only here.
            if self.hand_to_self(peer, envelope, &unsafe { Buffer::contiguous(bytes.as_ptr(), bytes.len()) }) {
                return true;
            }
        }
        let is_awaited = self.router.is_idle_loopback(peer) && self.state.posted.of(envelope.context).len() != 0;
        if is_awaited && data.size() <= LONGEST_DIRECT {
            // A message to this process skips the transport. It is copied all the same, as the buffers may overlap.
            let mut copy = MaybeUninit::<[u8; LONGEST_DIRECT]>::uninit();
            // SAFETY: the copy has room for the data, which fills the slice.
            let payload = unsafe {
                data.write(copy.as_mut_ptr().cast());
                std::slice::from_raw_parts(copy.as_ptr().cast(), data.size())
            };
            self.state.deliver(peer, Frame { header, payload });
            self.notify_waiters();
        } else if self.router.try_send_without_ring(peer, header, data).is_err() {
            return false;
        }
        self.state.links.get(peer).spend(data.size());
        true
    }

    /// Like [`Pml::send_now`], for a synchronous send, which then waits for its `Finished`.
    #[inline]
    pub fn start_synchronous_now(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        buffer: &Buffer,
        owner: u32,
    ) -> Option<OperationId> {
        let link = self.state.links.existing(peer).filter(|link| buffer.len() + KEY_LEN < link.quick_below)?;
        let send = Operation::new(Stage::Queued, peer, envelope, buffer.clone(), owner);
        let id = OperationId(self.state.operations.insert(Operation { stage: Stage::RtsSent, ..send }));
        if self.router.try_send(peer, Packet::Synchronous(envelope).header(), Keyed(id, buffer.whole())).is_err() {
            self.state.operations.discard(id.0);
            return None;
        }
        link.spend(buffer.len());
        Some(id)
    }

    /// Starts any send. `None` means that it has already ended.
    pub fn start_send(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        buffer: Buffer,
        options: SendOptions,
    ) -> Result<Option<OperationId>, Error> {
        if let Some(ending) = self.failure_for(peer, envelope) {
            return Ok(Some(self.refuse_send(peer, envelope, options.owner, ending)));
        }
        let is_connected = match self.router.connect(peer) {
            Err(_) if self.router.runtime.has_ended(peer) => {
                self.give_up_on(peer, Error("it has ended".into()));
                return Ok(Some(self.refuse_send(peer, envelope, options.owner, Ending::PeerFailed)));
            }
            outcome => outcome.inspect_err(|error| self.give_up_on(peer, Error(error.0.clone())))?,
        };
        let eager_limit = is_connected.then(|| self.router.limits(peer).eager);
        let is_exchange = options.is_exchange && self.router.has_ring_to(peer);
        let is_short = eager_limit.is_some_and(|limit| buffer.len() <= limit << u32::from(is_exchange));
        // A short synchronous message takes the receiver's memory too, so it also spends the allowance.
        let eager = is_short && self.may_send_eagerly(peer, buffer.len()) && !options.synchronous;

        let mut operation = Operation::new(Stage::Queued, peer, envelope, buffer, options.owner);
        operation.is_exchange = is_exchange;
        operation.confirmed = !options.attended && operation.buffer.start().is_some();
        let id = OperationId(self.state.operations.insert(operation));
        self.state.note(Event::RequestActivated, id);
        let outgoing = if is_connected || options.synchronous { self.choose(id, eager) } else { Outgoing::Unsized(id) };
        self.state.links.enqueue(peer, outgoing);
        self.flush();
        self.notify_waiters();

        let quick_below = eager_limit.map_or(0, |limit| self.fragment_size(peer, 0).min(limit) + 1);
        let link = self.state.links.get(peer);
        link.has_sent = true;
        if !link.throttled && link.failure.is_none() && !self.state.journal.is_open() {
            link.open_quick_path(quick_below);
        }
        let is_sent = self.peek(id).is_some_and(|completion| completion.ending == Ending::Sent);
        Ok(if is_sent { self.collect(id).and(None) } else { Some(id) })
    }

    /// Like [`Pml::start_send`] for an unattended standard send, but nothing goes before the next [`Pml::send_queued`],
    /// other send or round of progress.
    pub fn queue_send(&mut self, peer: Peer, envelope: Envelope, buffer: Buffer, owner: u32) -> OperationId {
        if let Some(ending) = self.failure_for(peer, envelope) {
            return self.refuse_send(peer, envelope, owner, ending);
        }
        let mut operation = Operation::new(Stage::Queued, peer, envelope, buffer, owner);
        operation.confirmed = operation.buffer.start().is_some();
        let id = OperationId(self.state.operations.insert(operation));
        self.state.note(Event::RequestActivated, id);
        self.state.links.enqueue(peer, Outgoing::Unsized(id));
        self.state.links.get(peer).has_sent = true;
        self.notify_waiters();
        id
    }

    /// Gives the last queued send a longer buffer, unless its protocol has been chosen. Says whether it could.
    #[inline(always)]
    pub fn lengthen_send(&mut self, id: OperationId, buffer: Buffer) -> bool {
        let State { operations, links, journal, .. } = &mut self.state;
        let Some(send) = operations.get_mut(id.0).filter(|_| !journal.is_open()) else { return false };
        let is_open = matches!(links.get(send.peer).ordered.back(), Some(Outgoing::Unsized(last)) if *last == id);
        if is_open && send.stage == Stage::Queued {
            (send.len, send.confirmed, send.buffer) = (buffer.len(), buffer.start().is_some(), buffer);
        }
        is_open && send.stage == Stage::Queued
    }

    /// Whether nothing of a send has gone.
    #[inline(always)]
    pub fn is_queued(&self, id: OperationId) -> bool {
        self.state.operations.get(id.0).is_some_and(|send| send.stage == Stage::Queued)
    }

    /// Makes the first of the last queued sends into one of `buffer`, and drops the others, unless any has been given its protocol.
    pub fn merge_sends(&mut self, sends: &mut Vec<OperationId>, envelope: Envelope, buffer: Buffer) {
        if sends.len() < 2 || self.state.journal.is_open() || !sends.iter().all(|id| self.is_queued(*id)) {
            return;
        }
        let State { operations, links, .. } = &mut self.state;
        let send = operations.get_mut(sends[0].0).expect("it is queued");
        if links.get(send.peer).ordered.keep_first_of(sends) {
            (send.envelope, send.len, send.confirmed) = (envelope, buffer.len(), buffer.start().is_some());
            send.buffer = buffer;
            sends.drain(1..).for_each(|id| operations.discard(id.0));
        }
    }

    pub fn send_queued(&mut self, peer: Peer) {
        self.may_send_eagerly(peer, 0);
        self.flush();
        self.notify_waiters();
    }

    fn choose(&mut self, id: OperationId, eager: bool) -> Outgoing {
        self.state.note(Event::Sent(if eager { Protocol::Eager } else { Protocol::Rendezvous }), id);
        if eager { Outgoing::Eager(id) } else { Outgoing::Rts(id) }
    }

    /// A process that only sends would never hear a `Throttle`, so it looks for one each time it spends its allowance.
    fn may_send_eagerly(&mut self, peer: Peer, len: usize) -> bool {
        let link = self.state.links.get(peer);
        if link.allowance < 0 || link.throttled {
            link.allowance = ALLOWANCE;
            self.progress();
        }
        let link = self.state.links.get(peer);
        link.allowance -= cost_of(len) as isize;
        !link.throttled
    }

    /// Each piece has a fixed cost, and the receiver is idle during the first, so the best size grows with the square
    /// root of the message's length. A message that fits in one piece saves a frame.
    pub(crate) fn fragment_size(&self, peer: Peer, len: usize) -> usize {
        let limits = self.router.limits(peer);
        let balanced = if len <= limits.largest_piece { usize::MAX } else { 64 << (len.ilog2() / 2) };
        limits.smallest_piece.max(balanced).min(limits.largest_piece)
    }

    /// The same for a send. In an exchange both ranks are busy anyway, and on shared cores they seldom run at once, so there
    /// only the fixed cost counts.
    pub(crate) fn piece_of(&self, id: OperationId) -> usize {
        let State { operations, transfers, .. } = &self.state;
        let Some(send) = operations.get(id.0) else { return 0 };
        let is_exchange = send.is_exchange || send.stage == Stage::Accepted && transfers.inflow.is_arriving(operations);
        let larger =
            (is_exchange || self.router.is_oversubscribed()).then(|| self.router.bulk_piece(send.peer)).flatten();
        larger.unwrap_or_else(|| self.fragment_size(send.peer, send.len))
    }

    /// Sends queued frames while there is room, and says whether any went.
    #[inline(never)]
    pub(crate) fn flush(&mut self) -> bool {
        let (mut moved, mut index) = (false, 0);
        while let Some(&peer) = self.state.links.backlog.get(index) {
            moved |= self.flush_link(peer);
            index += usize::from(!self.state.links.settle(index));
        }
        moved
    }

    fn flush_link(&mut self, peer: Peer) -> bool {
        if let Some(fault) = self.state.links.get(peer).malformed {
            self.router.fail(format!("{} sent a malformed frame: {fault}", self.router.runtime.describe(peer)));
        }
        if self.state.failures.has_drained(peer) {
            self.state.links.get(peer).ordered.clear();
            return true;
        }
        match self.router.connect(peer) {
            Ok(true) => {}
            Ok(false) => return false,
            Err(error) => {
                self.give_up_on(peer, error);
                return true;
            }
        }
        let mut moved = false;
        while let Some(&outgoing) = self.state.links.get(peer).ordered.front() {
            let Ok(finished) = self.send_frame_of(peer, outgoing) else { return moved };
            if finished {
                self.state.links.get(peer).ordered.pop_front();
            }
            moved = true;
        }
        self.send_bulk(peer) || moved
    }

    /// Sends the next frame of `outgoing`, and says whether that was its last.
    fn send_frame_of(&mut self, peer: Peer, outgoing: Outgoing) -> Result<bool, Full> {
        match outgoing {
            Outgoing::Control(packet) => self.router.try_send(peer, packet.header(), &[][..]).map(|()| true),
            Outgoing::ActiveMessage { last } => self.send_active_message_frame(peer, last).map(|()| true),
            Outgoing::Rts(id) => self.send_rts(id).map(|()| true),
            Outgoing::Eager(id) => self.send_eager_frame(peer, id),
            Outgoing::Unsized(id) => {
                let (len, link) = (self.state.operation(id).len, self.state.links.get(peer));
                let eager = len <= self.router.limits(peer).eager && !link.throttled;
                link.spend(if eager { len } else { 0 });
                let outgoing = self.choose(id, eager);
                self.state.links.get(peer).ordered.replace_front(outgoing);
                Ok(false)
            }
            Outgoing::Answer(id, rts) => {
                self.state.transfers.matched.push_back((id, rts));
                Ok(true)
            }
        }
    }

    fn send_eager_frame(&mut self, peer: Peer, id: OperationId) -> Result<bool, Full> {
        let fragment = self.piece_of(id);
        let send = self.state.operation(id);
        if send.stage == Stage::Queued && send.len > fragment {
            let len = send.len as u64;
            self.router.try_send(peer, Packet::Opening(send.envelope).header(), bytemuck::bytes_of(&len))?;
            send.stage = Stage::Streaming;
        }
        let packet = if send.stage == Stage::Queued { Packet::Eager(send.envelope) } else { Packet::Continuation };
        let len = fragment.min(send.len - send.moved);
        self.router.try_send(peer, packet.header(), send.buffer.part(send.moved, len))?;
        send.moved += len;
        let finished = send.moved == send.len;
        if finished {
            self.state.end(id, Ending::Sent);
        }
        Ok(finished)
    }
}
