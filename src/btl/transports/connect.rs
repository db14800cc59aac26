//! First contact with a peer. A step that could keep the channel waiting is left to another thread, which wakes the
//! process when it is done. The choice of transport never changes, so frames stay in order.

use ferrule_rte::{Peer, Policy};
use ferrule_sys::shared::Locator;

use super::Transports;
use super::finder::{FindError, Mode, Way};
use crate::{Error, FORKED, Result, entry};

impl Transports {
    #[inline]
    fn is_connected(&self, peer: Peer) -> bool {
        peer == self.me || self.sm.is_connected(peer) || self.route(peer).is_some()
    }

    /// Says whether frames can be sent to `peer` yet. After an error, the next call tries afresh.
    #[inline]
    pub(crate) fn connect(&mut self, peer: Peer) -> Result<bool> {
        if self.is_connected(peer) { Ok(true) } else { self.advance_connection(peer) }
    }

    #[cold]
    fn advance_connection(&mut self, peer: Peer) -> Result<bool> {
        if self.is_detached {
            return Err(Error(FORKED.into()));
        }
        let outcome = match self.attempts.get(&peer) {
            Some(attempt) => attempt.take_outcome(),
            None => self.begin_connection(peer),
        };
        let Some(outcome) = outcome else { return Ok(false) };
        self.attempts.remove(&peer);
        match outcome.map_err(|cause| Error(format!("cannot reach {}: {cause}", self.runtime.describe(peer))))? {
            Way::Ring(outbound) => self.sm.add_outbound(peer, *outbound),
            Way::Network(id) => *entry(&mut self.routes, peer.index()) = Some(id),
        }
        log::debug!("reaching {} through {}", self.runtime.describe(peer), self.transport(peer).name());
        Ok(true)
    }

    fn begin_connection(&mut self, peer: Peer) -> Option<std::result::Result<Way, String>> {
        if self.runtime.has_ended(peer) {
            return Some(Err("it has ended".into()));
        }
        let known = self.sm.known_locator(peer);
        match self.finder.find(peer, self.channel, known, Mode::Nonblocking) {
            Ok(way) => return Some(Ok(way)),
            // Under `continue` the cause may be a death, and the launcher's word of that takes a while.
            Err(FindError::Failed(cause)) if Policy::current() != Policy::Continue => return Some(Err(cause)),
            Err(_) => self.attempts.insert(peer, self.finder.find_in_background(peer, self.channel, known)),
        };
        None
    }

    /// Takes over a connection that was begun with no frame waiting for it.
    pub(crate) fn collect_connection(&mut self, peer: Peer) {
        if self.attempts.get(&peer).is_some_and(|attempt| attempt.has_succeeded()) {
            self.advance_connection(peer).expect("it has succeeded");
        }
    }

    /// A test of whether all of `peers` run on this host and may be reached through shared memory. Running it may wait.
    pub(crate) fn sharing_test(&self, peers: &[Peer]) -> impl FnOnce() -> bool + use<> {
        let is_unknown = |peer: &Peer| *peer != self.me && !self.sm.is_connected(*peer);
        let (unknown, finder) = (Vec::from_iter(peers.iter().copied().filter(is_unknown)), self.finder.clone());
        move || unknown.into_iter().all(|peer| finder.shares_memory(peer).unwrap_or(false))
    }

    pub(crate) fn segment_on_this_host(&self, peer: Peer) -> Result<Option<Locator>> {
        self.finder.segment_on_this_host(peer)
    }
}
