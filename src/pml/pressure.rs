//! Back-pressure. A process that holds too much unexpected data asks its senders to use the rendezvous protocol for
//! every message. Envelopes still arrive and any of them can be matched, so a correct program cannot deadlock on this.

use ferrule_rte::Peer;
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use crate::link::Outgoing;
use crate::receive::Message;
use crate::wire::Packet;
use crate::{Event, State, Topic};

tunable!(
    live UNEXPECTED_LIMIT,
    "pml_unexpected_limit",
    Kind::Bytes { default: 64 << 20, min: 0, max: 1 << 50 },
    "The memory that messages may take while they wait for a receive. Past it, sends wait for their receives."
);

/// What a sender may send to one peer between two looks for a `Throttle`.
pub(crate) const ALLOWANCE: isize = 1 << 20;

/// The memory that an unexpected message of `len` bytes takes, with its share of the queue and its index.
#[inline(always)]
pub(crate) fn cost_of(len: usize) -> usize {
    len + 192
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Pressure {
    held: usize,
    throttled: Vec<Peer>,
}

impl State {
    /// Keeps a message until its receive comes.
    pub(crate) fn hold(&mut self, message: Message) {
        if self.failures.is_stale(&message) {
            return;
        }
        let (from, (envelope, len)) = (message.from, message.summary());
        if let Some(len) = message.held_len() {
            self.pressure.held += cost_of(len);
            let over = self.pressure.held as u64 > UNEXPECTED_LIMIT.get();
            if over && !std::mem::replace(&mut self.links.get(from).throttling, true) {
                self.pressure.throttled.push(from);
                self.links.enqueue(from, Outgoing::Control(Packet::Throttle(true)));
            }
        }
        self.journal.note_message(Event::InsertedInUnexpected, from, envelope, len);
        self.wakeups.announce(Topic::Message(envelope.context));
        self.unexpected.of(envelope.context).push(message);
    }

    /// Accounts for a message that has left the unexpected queue.
    pub(crate) fn release(&mut self, message: &Message) {
        let (envelope, len) = message.summary();
        self.journal.note_message(Event::RemovedFromUnexpected, message.from, envelope, len);
        if let Some(len) = message.held_len() {
            self.pressure.held -= cost_of(len);
        }
        if self.pressure.held as u64 <= UNEXPECTED_LIMIT.get() / 2 {
            while let Some(peer) = self.pressure.throttled.pop() {
                self.links.get(peer).throttling = false;
                self.links.enqueue(peer, Outgoing::Control(Packet::Throttle(false)));
            }
        }
    }
}
