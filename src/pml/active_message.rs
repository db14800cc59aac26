//! Active messages: short control messages from the engine of one process to that of another. They need no receive, so
//! they reach a process whatever it is waiting for, and those to one peer keep their order.

use std::collections::VecDeque;

use ferrule_btl::Full;
use ferrule_rte::Peer;
use rustc_hash::FxHashMap;

use crate::link::Outgoing;
use crate::wire::Packet;
use crate::{Pml, State};

#[derive(Default)]
pub(crate) struct ActiveMessages {
    /// For each peer, the payload of every queued [`Outgoing::ActiveMessage`], and whether that is needed.
    unsent: FxHashMap<Peer, VecDeque<(Vec<u8>, bool)>>,
    partial: FxHashMap<Peer, Vec<u8>>,
    arrived: Vec<(Peer, Vec<u64>)>,
}

/// A payload that every transport can carry.
const SHORTEST_PIECE: usize = 64;

impl ActiveMessages {
    /// Says whether one of them was needed.
    pub(crate) fn discard_unsent(&mut self, peer: Peer) -> bool {
        self.unsent.remove(&peer).is_some_and(|pieces| pieces.iter().any(|(_, is_needed)| *is_needed))
    }
}

impl Pml {
    /// If it `is_needed`, the job ends should a peer that is alive prove to be out of reach.
    pub fn send_active_message(&mut self, peer: Peer, words: &[u64], is_needed: bool) {
        let connected = self.router.connect(peer);
        let size = if matches!(connected, Ok(true)) { self.fragment_size(peer, 0) } else { SHORTEST_PIECE };
        let mut pieces = bytemuck::cast_slice::<_, u8>(words).chunks(size).peekable();
        while let Some(piece) = pieces.next() {
            self.state.active_messages.unsent.entry(peer).or_default().push_back((piece.to_vec(), is_needed));
            self.state.links.enqueue(peer, Outgoing::ActiveMessage { last: pieces.peek().is_none() });
        }
        if let Err(error) = connected {
            self.give_up_on(peer, error);
        }
        self.flush();
        self.notify_waiters();
    }

    pub fn take_active_messages(&mut self) -> Vec<(Peer, Vec<u64>)> {
        std::mem::take(&mut self.state.active_messages.arrived)
    }

    /// Whether there are active messages or launcher events to take, or failed peers to drain.
    #[inline(always)]
    pub fn has_pending_events(&self) -> bool {
        !self.state.active_messages.arrived.is_empty()
            || self.is_draining()
            || self.router.runtime.launcher_events.has_unread()
    }

    pub(crate) fn send_active_message_frame(&mut self, peer: Peer, last: bool) -> Result<(), Full> {
        let unsent = self.state.active_messages.unsent.get_mut(&peer).expect("a queued active message has its payload");
        self.router.try_send(peer, Packet::ActiveMessage { last }.header(), unsent[0].0.as_slice())?;
        unsent.pop_front();
        Ok(())
    }
}

impl State {
    pub(crate) fn on_active_message(&mut self, from: Peer, last: bool, payload: &[u8]) {
        self.active_messages.partial.entry(from).or_default().extend(payload);
        if let Some(bytes) = last.then(|| self.active_messages.partial.remove(&from)).flatten() {
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            self.active_messages.arrived.push((from, words.collect()));
        }
    }
}
