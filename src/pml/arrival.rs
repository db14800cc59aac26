//! Arriving frames: the side of matching that looks through posted receives. Nothing can be sent from here, so replies
//! are queued for the end of the same round of progress.

use ferrule_btl::{Flow, Frame, Header, Sink};
use ferrule_rte::Peer;
use smallvec::SmallVec;

use crate::link::{Head, Incoming};
use crate::operation::Stage;
use crate::receive::{Body, Message};
use crate::wire::{Packet, Rts};
use crate::{Buffer, Ending, Envelope, Event, OperationId, Protocol, State};

impl Sink for State {
    #[inline(always)]
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        let (len, data) = (frame.payload.len(), frame.payload);
        match Packet::eager(frame) {
            Some(envelope)
                if let Some(flow) = self.fill_oldest(
                    from,
                    envelope,
                    len,
                    #[inline(always)]
                    |buffer| buffer.write(0, data),
                ) =>
            {
                flow
            }
            // The header goes in pieces so that it need not be stored for the call.
            _ => self.on_frame(from, frame.header.kind, frame.header.words[0], frame.header.words[1], frame.payload),
        }
    }

    fn transferred(&mut self, token: u32) {
        self.on_transferred(OperationId(token));
    }
}

impl State {
    /// The posted receive that takes a new message, if there is one.
    #[inline(always)]
    fn match_posted(&mut self, from: Peer, envelope: Envelope, len: usize) -> Option<OperationId> {
        let id = self.posted.of(envelope.context).take(envelope)?;
        self.bind(id, from, envelope, len);
        if self.journal.is_open() {
            self.note(Event::RemovedFromPosted, id);
            self.note(Event::MessageMatchedPosted, id);
        }
        Some(id)
    }

    /// After the last posted receive, later messages stay in the ring, where the next receive takes them with one copy.
    #[inline(always)]
    fn end_receive(&mut self, id: OperationId) -> Flow {
        let context = self.operation(id).envelope.context;
        self.end(id, Ending::Received);
        if self.posted.of(context).len() == 0 { Flow::Pause } else { Flow::Continue }
    }

    /// The common case, with one look-up: the oldest receive takes a whole message, and no tool is watching.
    #[inline(always)]
    pub(crate) fn fill_oldest(
        &mut self,
        from: Peer,
        envelope: Envelope,
        len: usize,
        write: impl FnOnce(&Buffer),
    ) -> Option<Flow> {
        let id = self.posted.of(envelope.context).first_if_accepts(&envelope).filter(|_| !self.journal.is_open())?;
        let receive =
            self.operations.get_mut(id.0).filter(|receive| !receive.detached && len <= receive.buffer.len())?;
        (receive.peer, receive.envelope, receive.len) = (from, envelope, len);
        receive.stage = Stage::Ended(Ending::Received);
        write(&receive.buffer);
        if receive.watcher != 0 {
            self.wake_watchers(id);
        }
        Some(if self.posted.of(envelope.context).drop_first() { Flow::Continue } else { Flow::Pause })
    }

    fn on_eager(&mut self, from: Peer, envelope: Envelope, data: &[u8]) -> Flow {
        self.journal.note_message(Event::MessageArrived(Protocol::Eager), from, envelope, data.len());
        let Some(id) = self.match_posted(from, envelope, data.len()) else {
            let body = Body::of(data, &mut self.spares);
            self.hold(Message { envelope, from, body });
            return Flow::Continue;
        };
        self.operation(id).fill(data);
        self.end_receive(id)
    }

    #[inline(never)]
    fn on_frame(&mut self, from: Peer, kind: u8, first: u64, second: u64, payload: &[u8]) -> Flow {
        if self.failures.has_drained(from) {
            return Flow::Continue;
        }
        let packet = match self.validate(from, Header { kind, words: [first, second] }, payload) {
            Ok(packet) => packet,
            Err(fault) => {
                self.links.refuse(from, fault);
                return Flow::Continue;
            }
        };
        match packet {
            Packet::Eager(envelope) => return self.on_eager(from, envelope, payload),
            Packet::Opening(envelope) => {
                let len = bytemuck::pod_read_unaligned::<u64>(payload) as usize;
                self.journal.note_message(Event::MessageArrived(Protocol::Eager), from, envelope, len);
                self.links.get(from).incoming = Incoming::Unmatched { envelope, len, bytes: Vec::new() };
            }
            Packet::Continuation => return self.on_continuation(from, payload),
            Packet::Rts(envelope) => {
                let rts: Rts = bytemuck::pod_read_unaligned(payload);
                self.links.get(from).head = Head::Of(rts.send);
                self.on_rts(from, envelope, (rts, &[]));
                // The answer goes first, so that the sender can go on while the head is copied.
                if self.transfers.matched.len() == 1 {
                    return Flow::Pause;
                }
            }
            Packet::Synchronous(envelope) => self.on_rts(from, envelope, Rts::with_data(payload)),
            Packet::Head => match &mut self.links.get(from).head {
                &mut Head::For(receive) => return self.on_data(receive, payload),
                head => *head = Head::Dropped,
            },
            Packet::Cts { send, receive, len, takes_head } => self.on_cts(send, receive, len as usize, takes_head),
            Packet::Put { send, key, len } => self.on_put(send, key, len as usize),
            Packet::Data { receive } => return self.on_data(receive, payload),
            Packet::Finished { send } => {
                self.finish_sending(send);
                // A reply stays in the ring, where its receive takes it with one copy.
                if self.operations.len() == 1 {
                    return Flow::Pause;
                }
            }
            Packet::Cancel { send } => self.on_cancel(from, send),
            Packet::Retract { send, revoked } => self.on_retract(from, send, revoked),
            Packet::Cancelled { send } => self.end_withdrawn(send),
            Packet::ActiveMessage { last } => self.on_active_message(from, last, payload),
            Packet::Throttle(on) => {
                let link = self.links.get(from);
                link.throttled = on;
                link.close_quick_path();
            }
        }
        Flow::Continue
    }

    /// Matching is tried again for each piece, so a receive that is posted late still saves the copies of the rest.
    fn on_continuation(&mut self, from: Peer, data: &[u8]) -> Flow {
        let id = match std::mem::take(&mut self.links.get(from).incoming) {
            Incoming::Nothing => unreachable!("the frame has been validated"),
            Incoming::Matched(id) => id,
            Incoming::Unmatched { envelope, len, mut bytes } => {
                let Some(id) = self.match_posted(from, envelope, len) else {
                    if bytes.is_empty() {
                        bytes = self.spares.take(len);
                    }
                    bytes.extend_from_slice(data);
                    if bytes.len() == len {
                        self.hold(Message { envelope, from, body: Body::Data(SmallVec::from_vec(bytes)) });
                    } else {
                        self.links.get(from).incoming = Incoming::Unmatched { envelope, len, bytes };
                    }
                    // Its receive may be about to be posted.
                    return Flow::Pause;
                };
                self.operation(id).fill(&bytes);
                self.spares.keep(bytes);
                id
            }
        };
        let receive = self.operation(id);
        receive.fill(data);
        if receive.moved == receive.len {
            return self.end_receive(id);
        }
        self.links.get(from).incoming = Incoming::Matched(id);
        Flow::Continue
    }

    /// `data` is all of the message, or nothing.
    fn on_rts(&mut self, from: Peer, envelope: Envelope, (rts, data): (Rts, &[u8])) {
        self.journal.note_message(Event::MessageArrived(Protocol::Rendezvous), from, envelope, rts.len as usize);
        match self.match_posted(from, envelope, rts.len as usize) {
            Some(id) => {
                self.operation(id).fill(data);
                self.transfers.matched.push_back((id, rts));
            }
            None => self.hold(Message { envelope, from, body: Body::Rts(rts, data.into()) }),
        }
    }
}
