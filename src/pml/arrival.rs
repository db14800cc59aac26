//! Arriving frames: the side of matching that looks through posted receives. Nothing can be sent from here, so replies
//! are queued for the end of the same round of progress.

use ferrule_btl::{Flow, Frame, Sink};
use ferrule_rte::Peer;
use smallvec::SmallVec;

use crate::link::Incoming;
use crate::receive::{Body, Message};
use crate::wire::{Offer, Packet};
use crate::{Ending, Envelope, Event, OperationId, Protocol, State};

impl Sink for State {
    #[inline(always)]
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        match Packet::eager(frame) {
            Some(envelope) => self.on_eager(from, envelope, frame.payload),
            None => self.on_other(from, frame),
        }
    }
}

impl State {
    /// The posted receive that takes a new message, if there is one.
    #[inline(always)]
    fn match_posted(&mut self, from: Peer, envelope: Envelope, len: usize) -> Option<OperationId> {
        let id = self.posted.take(&envelope)?;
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
        self.end(id, Ending::Received);
        if self.posted.len() == 0 { Flow::Pause } else { Flow::Continue }
    }

    #[inline(always)]
    fn on_eager(&mut self, from: Peer, envelope: Envelope, data: &[u8]) -> Flow {
        self.journal.note_message(Event::MessageArrived(Protocol::Eager), from, envelope, data.len());
        let Some(id) = self.match_posted(from, envelope, data.len()) else {
            self.hold_copy(from, envelope, data);
            return Flow::Continue;
        };
        self.operation(id).fill(data);
        self.end_receive(id)
    }

    #[inline(never)]
    fn hold_copy(&mut self, from: Peer, envelope: Envelope, data: &[u8]) {
        self.hold(Message { envelope, from, body: Body::Data(SmallVec::from_slice(data)) });
    }

    #[inline(never)]
    fn on_other(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        match Packet::decode(frame.header).expect("a peer sent a frame of an unknown kind") {
            Packet::Eager(envelope) => return self.on_eager(from, envelope, frame.payload),
            Packet::Opening(envelope) => {
                let len = bytemuck::pod_read_unaligned::<u64>(frame.payload) as usize;
                self.journal.note_message(Event::MessageArrived(Protocol::Eager), from, envelope, len);
                self.links.get(from).incoming = Incoming::Unmatched { envelope, len, bytes: Vec::new() };
            }
            Packet::Continuation => return self.on_continuation(from, frame.payload),
            Packet::Offer(envelope) => self.on_offer(from, envelope, bytemuck::pod_read_unaligned(frame.payload)),
            Packet::Accept { send, receive, len } => self.on_accept(send, receive, len as usize),
            Packet::Data { receive } => return self.on_data(receive, frame.payload),
            Packet::Finished { send } => self.finish_sending(send),
            Packet::Cancel { send } => self.on_cancel(from, send),
            Packet::Cancelled { send } => self.end(send, Ending::Cancelled),
            Packet::Throttle(on) => {
                let link = self.links.get(from);
                (link.throttled, link.quick_below) = (on, 0);
            }
        }
        Flow::Continue
    }

    /// Matching is tried again for each piece, so a receive that is posted late still saves the copies of the rest.
    fn on_continuation(&mut self, from: Peer, data: &[u8]) -> Flow {
        let id = match std::mem::take(&mut self.links.get(from).incoming) {
            Incoming::Nothing => panic!("a peer continued a message that it had not opened"),
            Incoming::Matched(id) => id,
            Incoming::Unmatched { envelope, len, mut bytes } => {
                let Some(id) = self.match_posted(from, envelope, len) else {
                    bytes.reserve_exact(len - bytes.len());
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

    fn on_offer(&mut self, from: Peer, envelope: Envelope, offer: Offer) {
        self.journal.note_message(Event::MessageArrived(Protocol::Rendezvous), from, envelope, offer.len as usize);
        match self.match_posted(from, envelope, offer.len as usize) {
            Some(id) => self.transfers.matched.push_back((id, offer)),
            None => self.hold(Message { envelope, from, body: Body::Offer(offer) }),
        }
    }
}
