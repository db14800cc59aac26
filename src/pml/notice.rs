//! Notices: a few words from the engine of one process to that of another. They need no receive, so they reach a
//! process whatever it is waiting for, and those to one peer keep their order.

use std::collections::VecDeque;

use ferrule_btl::Full;
use ferrule_rte::Peer;
use rustc_hash::FxHashMap;

use crate::link::Outgoing;
use crate::wire::Packet;
use crate::{Pml, State};

#[derive(Default)]
pub(crate) struct Notices {
    /// For each peer, the payload of every queued [`Outgoing::Notice`], and whether that is needed.
    unsent: FxHashMap<Peer, VecDeque<(Vec<u8>, bool)>>,
    partial: FxHashMap<Peer, Vec<u8>>,
    arrived: Vec<(Peer, Vec<u64>)>,
}

/// A payload that every transport can carry.
const SHORTEST_PIECE: usize = 64;

impl Notices {
    /// Says whether one of them was needed.
    pub(crate) fn discard_unsent(&mut self, peer: Peer) -> bool {
        self.unsent.remove(&peer).is_some_and(|pieces| pieces.iter().any(|(_, is_needed)| *is_needed))
    }
}

impl Pml {
    /// If it `is_needed`, the job ends should a peer that is alive prove to be out of reach.
    pub fn send_notice(&mut self, peer: Peer, words: &[u64], is_needed: bool) {
        let connected = self.router.connect(peer);
        let size = if matches!(connected, Ok(true)) { self.fragment_size(peer, 0) } else { SHORTEST_PIECE };
        let mut pieces = bytemuck::cast_slice::<_, u8>(words).chunks(size).peekable();
        while let Some(piece) = pieces.next() {
            self.state.notices.unsent.entry(peer).or_default().push_back((piece.to_vec(), is_needed));
            self.state.links.enqueue(peer, Outgoing::Notice { last: pieces.peek().is_none() });
        }
        if let Err(error) = connected {
            self.give_up_on(peer, error);
        }
        self.flush();
        self.stir();
    }

    pub fn take_notices(&mut self) -> Vec<(Peer, Vec<u64>)> {
        std::mem::take(&mut self.state.notices.arrived)
    }

    /// Whether there are notices or bulletins to take, or peers to bury.
    #[inline(always)]
    pub fn has_tidings(&self) -> bool {
        !self.state.notices.arrived.is_empty() || self.is_burying() || self.router.runtime.bulletins.has_unread()
    }

    pub(crate) fn send_notice_frame(&mut self, peer: Peer, last: bool) -> Result<(), Full> {
        let unsent = self.state.notices.unsent.get_mut(&peer).expect("a queued notice has its payload");
        self.router.try_send(peer, Packet::Notice { last }.header(), unsent[0].0.as_slice())?;
        unsent.pop_front();
        Ok(())
    }
}

impl State {
    pub(crate) fn on_notice(&mut self, from: Peer, last: bool, payload: &[u8]) {
        self.notices.partial.entry(from).or_default().extend(payload);
        if let Some(bytes) = last.then(|| self.notices.partial.remove(&from)).flatten() {
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            self.notices.arrived.push((from, words.collect()));
        }
    }
}
