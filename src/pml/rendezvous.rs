//! The protocol for long and synchronous messages.
//!
//! A synchronous message that fits in one frame travels with its RTS. Otherwise, once an RTS is matched, the receiver
//! either *accepts* it with a clear to send (CTS), and the sender pipes the data through the transport while the receiver
//! copies it out, or it *pulls* the data from the sender's memory. Two cores copying at once beat one pull, so pulling is
//! for a sender that has no core of its own or has gone off to compute. A device needs neither: the receiver exposes its
//! buffer, and the sender *puts* the data there.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ferrule_btl::{Flow, Full, Transfer, Transport};
use ferrule_rte::Peer;

use crate::failure::rts_key;
use crate::inflow::Inflow;
use crate::link::{Head, Outgoing};
use crate::operation::{Operation, Stage};
use crate::wire::{KEY_LEN, Keyed, Packet, Rts};
use crate::{Buffer, Ending, Event, OperationId, Pml, State};

/// A sender that has sent no data for this long is taken to be away.
const ABSENCE: Duration = Duration::from_micros(50);
/// It gets a nanosecond more for so many bytes, since a pull of a long message would hold this rank up for far longer.
const BYTES_PER_NANOSECOND: usize = 32;
const LONGEST_ABSENCE: Duration = Duration::from_micros(500);
/// Reading the clock takes longer than a poll, and most silences are over after a few.
const POLLS_BEFORE_CLOCK: u32 = 8;
/// What is sent behind an RTS, to keep the sender busy until the CTS comes.
const SHORT_HEAD: usize = 32 << 10;
/// Bounds the data sent between two polls, so that both directions of an exchange advance together. Each turn from writing to
/// reading costs as much as copying a few dozen KiB, so a sender that has posted a receive sends a whole round behind its RTS.
const BYTES_PER_ROUND: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Transfers {
    /// RTS packets that were matched during a poll, and have to be answered after it.
    pub(crate) matched: VecDeque<(OperationId, Rts)>,
    /// Accepted rendezvous whose senders may be away, with the addresses of their data.
    watched: VecDeque<(OperationId, u64)>,
    silent_since: Option<Instant>,
    silent_polls: u32,
    /// Sends whose receivers asked for a PUT during a poll, with the keys.
    to_put: Vec<(OperationId, u32)>,
    pub(crate) inflow: Inflow,
}

impl Transfers {
    #[inline(always)]
    pub(crate) fn is_idle(&self) -> bool {
        self.matched.len() + self.watched.len() + self.to_put.len() == 0
    }

    fn end_silence(&mut self) {
        (self.silent_since, self.silent_polls) = (None, 0);
    }
}

/// The sender's side.
impl Pml {
    pub(crate) fn send_rts(&mut self, id: OperationId) -> Result<(), Full> {
        let (peer, len) = (self.state.operation(id).peer, self.state.operation(id).len);
        let limits = self.router.limits(peer);
        if len + KEY_LEN <= limits.largest_piece && len <= limits.eager && !self.state.links.get(peer).throttled {
            let send = self.state.operation(id);
            self.router.try_send(peer, Packet::Synchronous(send.envelope).header(), Keyed(id, send.buffer.whole()))?;
            send.stage = Stage::RtsSent;
            return Ok(());
        }
        let (is_logging, send) = (self.router.is_logging(), self.state.operation(id));
        // Data that is to be logged has to travel in frames.
        let address = send.buffer.start().filter(|_| !is_logging).map_or(0, |start| start as u64);
        send.confirmed &= address != 0;
        let rts = Rts { len: send.len as u64, address, send: id, may_leave: send.confirmed.into() };
        self.router.try_send(send.peer, Packet::Rts(send.envelope).header(), bytemuck::bytes_of(&rts))?;
        send.stage = Stage::RtsSent;
        self.send_head(peer, id, 2 * limits.eager);
        Ok(())
    }

    /// Uses the wait for a CTS to send the first pieces, unless an earlier send is filling the pipe or shows that the receiver is late.
    fn send_head(&mut self, peer: Peer, id: OperationId, most: usize) {
        let piece = self.piece_of(id);
        let State { links, operations, posted, .. } = &mut self.state;
        let link = links.get(peer);
        let earlier = link.last_rts.replace(id).and_then(|earlier| operations.get(earlier.0));
        if earlier.is_some_and(Operation::is_sending) || link.throttled || self.router.is_oversubscribed() {
            return;
        }
        let send = operations.get_mut(id.0).expect("its RTS has just gone");
        let is_receiving = send.is_exchange || posted.of(send.envelope.context).len() > 0;
        let len = most.min(if is_receiving { BYTES_PER_ROUND } else { SHORT_HEAD });
        while send.moved < len
            && send.moved + piece < send.len
            && self.router.try_send_in_ring(peer, Packet::Head.header(), send.buffer.part(send.moved, piece)).is_ok()
        {
            send.moved += piece;
        }
    }

    /// Pipes some data of the accepted rendezvous, and says whether any went.
    pub(crate) fn send_bulk(&mut self, peer: Peer) -> bool {
        let mut sent = 0;
        while let Some(&id) = self.state.links.get(peer).bulk.front().filter(|_| sent < BYTES_PER_ROUND) {
            let fragment = self.piece_of(id);
            // The receiver may have pulled the rest, which ended the send.
            if let Some(send) = self.state.operations.get_mut(id.0).filter(|send| send.stage == Stage::Accepted) {
                let len = fragment.min(send.len - send.moved);
                let header = Packet::Data { receive: send.partner }.header();
                if self.router.try_send(peer, header, send.buffer.part(send.moved, len)).is_err() {
                    break;
                }
                send.moved += len;
                sent += len;
                if send.moved < send.len {
                    continue;
                }
                if !send.confirmed {
                    self.state.finish_sending(id);
                }
            }
            self.state.links.get(peer).bulk.pop_front();
        }
        sent > 0
    }
}

impl State {
    pub(crate) fn on_cts(&mut self, id: OperationId, receive: OperationId, len: usize, takes_head: bool) {
        let send = self.operation(id);
        send.moved = if takes_head { send.moved.min(len) } else { 0 };
        (send.stage, send.partner, send.len) = (Stage::Accepted, receive, len);
        let peer = send.peer;
        self.links.enqueue_bulk(peer, id);
        self.note(Event::TransferBegan, id);
    }

    pub(crate) fn on_put(&mut self, id: OperationId, key: u32, len: usize) {
        let send = self.operation(id);
        (send.stage, send.len) = (Stage::Accepted, len);
        self.transfers.to_put.push((id, key));
        self.note(Event::TransferBegan, id);
    }

    /// A PUT has ended on this side. The receiver's `Finished` may already have ended a send.
    pub(crate) fn on_transferred(&mut self, id: OperationId) {
        match self.operations.get(id.0).map(|operation| (operation.stage, operation.confirmed)) {
            Some((Stage::Filling, confirmed)) => self.finish_transfer(id, confirmed),
            Some((Stage::Accepted, false)) => self.finish_sending(id),
            _ => {}
        }
    }

    pub(crate) fn finish_sending(&mut self, id: OperationId) {
        // A sender learns of a pull only when it is over.
        if self.operation(id).stage == Stage::RtsSent {
            self.note(Event::TransferBegan, id);
        }
        self.note(Event::TransferEnded, id);
        self.end(id, Ending::Sent);
    }
}

/// The receiver's side.
impl Pml {
    #[inline(never)]
    pub(crate) fn advance_transfers(&mut self) -> bool {
        let answered = !self.state.transfers.matched.is_empty();
        while let Some((id, rts)) = self.state.transfers.matched.pop_front() {
            self.answer_rts(id, rts);
        }
        let channel = self.router.channel();
        while let Some((id, key)) = self.state.transfers.to_put.pop() {
            let send = self.state.operation(id);
            let start = send.buffer.start().expect("only an RTS with an address is asked for a PUT") as usize;
            // SAFETY: the send does not end before one side has heard that the transfer has.
            unsafe { self.router.put(Transfer { peer: send.peer, start, len: send.len, channel, token: id.0 }, key) };
        }
        self.pull_from_absent_sender() || answered
    }

    pub(crate) fn answer_rts(&mut self, id: OperationId, rts: Rts) {
        let receive = self.state.operation(id);
        (receive.partner, receive.confirmed) = (rts.send, rts.may_leave != 0);
        let (peer, len, has_all) = (receive.peer, receive.wanted(), receive.moved >= receive.wanted());
        if let Some(ending) = self.state.failures.rts_failure(peer, rts.send) {
            return self.state.end(id, ending);
        }
        let connected = self.router.connect(peer);
        if !matches!(connected, Ok(true)) {
            self.state.links.enqueue(peer, Outgoing::Answer(id, rts));
            return connected.map_or_else(|error| self.give_up_on(peer, error), drop);
        }
        self.state.note(Event::TransferBegan, id);
        let pull_first =
            rts.address != 0 && (self.router.is_oversubscribed() || self.router.transport(peer) == Transport::Loopback);
        if has_all || pull_first && self.pull_rest(id, rts.address) {
            return self.state.finish_transfer(id, true);
        }
        let start = self.state.operation(id).buffer.start().filter(|_| rts.address != 0);
        let channel = self.router.channel();
        // SAFETY: the receive does not end before the transfer has.
        let expose =
            |start| unsafe { self.router.expose(Transfer { peer, start: start as usize, len, channel, token: id.0 }) };
        if let Some(key) = start.and_then(expose) {
            return self
                .state
                .links
                .enqueue(peer, Outgoing::Control(Packet::Put { send: rts.send, key, len: len as u64 }));
        }
        let head = &mut self.state.links.get(peer).head;
        let takes_head = *head == Head::Of(rts.send) && len as u64 == rts.len;
        if takes_head {
            *head = Head::For(id);
        }
        let cts = Packet::Cts { send: rts.send, receive: id, len: len as u64, takes_head };
        self.state.links.enqueue(peer, Outgoing::Control(cts));
        self.state.await_data(id);
        self.state.transfers.inflow.add(id, &self.state.operations);
        if rts.may_leave != 0 && !pull_first {
            self.state.transfers.watched.push_back((id, rts.address));
            self.state.transfers.end_silence();
        }
    }

    /// Pulls the oldest watched message if no data has come for a while, and says whether it did.
    fn pull_from_absent_sender(&mut self) -> bool {
        let State { transfers, operations, .. } = &mut self.state;
        let ended = |(id, _): &mut (OperationId, u64)| !operations.get(id.0).is_some_and(|op| op.is_receiving());
        while transfers.watched.pop_front_if(ended).is_some() {}
        transfers.silent_polls = transfers.silent_polls.saturating_add(1);
        let Some(&(id, address)) = transfers.watched.front().filter(|_| transfers.silent_polls > POLLS_BEFORE_CLOCK)
        else {
            return false;
        };
        let len = operations.get(id.0).map_or(0, |receive| receive.wanted() - receive.moved);
        let patience = LONGEST_ABSENCE.min(ABSENCE + Duration::from_nanos((len / BYTES_PER_NANOSECOND) as u64));
        if transfers.silent_since.get_or_insert_with(Instant::now).elapsed() < patience {
            return false;
        }
        transfers.watched.pop_front();
        let pulled = self.pull_rest(id, address);
        if pulled {
            self.state.finish_transfer(id, true);
        }
        pulled
    }

    /// Reads what a receive still lacks from the sender's memory. If that fails, `Data` frames can still supply it.
    fn pull_rest(&mut self, id: OperationId, address: u64) -> bool {
        const BOUNCE: usize = 128 << 10;
        let receive = self.state.operation(id);
        let (peer, rest) = (receive.peer, receive.moved..receive.wanted());
        // SAFETY: each destination has room for `len` bytes, and the RTS covers every range within `rest`.
        let mut pull = |offset: usize, to, len| unsafe { self.router.pull(peer, address + offset as u64, to, len) };
        let pulled = match receive.buffer.start() {
            Some(start) => pull(rest.start, start.wrapping_add(rest.start), rest.len()),
            None => {
                let mut bounce = vec![0; rest.len().min(BOUNCE)];
                rest.clone().step_by(BOUNCE).all(|offset| {
                    let piece = &mut bounce[..(rest.end - offset).min(BOUNCE)];
                    pull(offset, piece.as_mut_ptr(), piece.len()).then(|| receive.buffer.write(offset, piece)).is_some()
                })
            }
        };
        if pulled {
            self.state.note(Event::Pulled, id);
        }
        pulled
    }
}

impl State {
    pub(crate) fn on_data(&mut self, id: OperationId, data: &[u8]) -> Flow {
        self.transfers.end_silence();
        // Data may still come for a receive that has pulled the rest and ended.
        let Some(receive) = self.operations.get_mut(id.0).filter(|receive| receive.is_receiving()) else {
            return Flow::Continue;
        };
        receive.fill_by(
            if self.transfers.inflow.exceeds_cache() { Buffer::write_past_cache } else { Buffer::write },
            data,
        );
        if receive.moved < receive.wanted() {
            return Flow::Continue;
        }
        let confirmed = receive.confirmed;
        self.finish_transfer(id, confirmed);
        Flow::Pause
    }

    fn finish_transfer(&mut self, id: OperationId, tell_sender: bool) {
        let receive = self.operation(id);
        let (peer, send) = (receive.peer, receive.partner);
        if tell_sender {
            self.links.enqueue(peer, Outgoing::Control(Packet::Finished { send }));
        }
        self.note(Event::TransferEnded, id);
        self.end(id, Ending::Received);
    }

    /// Drops an RTS that no receive has matched, and says whether there was one.
    pub(crate) fn withdraw_rts(&mut self, from: Peer, send: OperationId) -> bool {
        let withdrawn = self.unexpected.queues_mut().find_map(|queue| queue.take_by_key(rts_key(from, send)));
        withdrawn.inspect(|message| self.release(message)).is_some()
    }

    pub(crate) fn on_cancel(&mut self, from: Peer, send: OperationId) {
        if self.withdraw_rts(from, send) {
            self.links.enqueue(from, Outgoing::Control(Packet::Cancelled { send }));
        }
    }
}
