//! Chooses the transport for each peer, on first use. The choice never changes, so frames stay in order.

use ferrule_rte::{Card, Peer};

use super::Router;
use crate::{Error, Result, Transport, entry};

/// The version changes whenever two builds could not understand each other's frames or shared memory.
pub(super) fn dialect() -> String {
    format!("2-{}", std::env::consts::ARCH)
}

impl Router {
    /// The index of the network that frames for `peer` are sent through.
    pub(super) fn route(&self, peer: Peer) -> Option<usize> {
        self.routes.get(peer.index()).copied().flatten()
    }

    /// That, or else the one through which it has reached us.
    pub(super) fn network(&self, peer: Peer) -> Option<usize> {
        let accepted = || self.networks.iter().position(|network| network.is_connected(peer));
        self.route(peer).or_else(accepted)
    }

    /// For a peer that frames have gone to or come from.
    pub fn transport(&self, peer: Peer) -> Transport {
        match self.network(self.pessimist.as_ref().and_then(|pessimist| pessimist.life_of(peer)).unwrap_or(peer)) {
            Some(index) => self.networks[index].transport(),
            None if peer == self.me => Transport::Loopback,
            None => Transport::SharedMemory,
        }
    }

    /// Whether `peer` runs on this host and may be reached through shared memory.
    pub fn shares_memory(&mut self, peer: Peer) -> Result<bool> {
        if self.is_logging() {
            return Ok(peer == self.me);
        }
        let card = self.runtime.card(peer)?;
        Ok(peer == self.me || self.uses_sm && self.sm.locate(card).is_some())
    }

    /// Frees the shared memory that is held for processes of other jobs that have ended.
    pub fn release_departed(&mut self) {
        self.sm.release_departed(Peer(self.runtime.job.size), &mut self.runtime.processes);
    }

    /// Must succeed once before frames can be sent to `peer`.
    pub fn connect(&mut self, peer: Peer) -> Result<()> {
        if peer == self.me || self.sm.is_connected(peer) || self.route(peer).is_some() {
            return Ok(());
        }
        if self.is_logging() {
            return Ok(());
        }
        let found = if self.runtime.has_ended(peer) { Err("it has ended".into()) } else { self.find_route(peer) };
        if let Err(cause) = found {
            // The caller can then tell a death from other causes, by asking whether the peer has ended.
            self.runtime.confirms_end(Some(peer));
            return Err(Error(format!("cannot reach {}: {cause}", self.runtime.describe(peer))));
        }
        log::debug!("reaching {} through {}", self.runtime.describe(peer), self.transport(peer).name());
        Ok(())
    }

    /// A peer that has reached us is answered the same way, since we may not know its card.
    fn find_route(&mut self, peer: Peer) -> std::result::Result<(), String> {
        if let Some(locator) = self.sm.known_locator(peer) {
            return self.sm.connect(peer, locator).map_err(|error| error.to_string());
        }
        if let Some(index) = self.network(peer) {
            *entry(&mut self.routes, peer.index()) = Some(index);
            return Ok(());
        }
        let card = self.runtime.card(peer).map_err(|error| error.0)?;
        let (theirs, ours) = (card.get("wire").unwrap_or("unknown"), dialect());
        if theirs != ours {
            return Err(format!("its wire version and architecture are {theirs}, and ours are {ours}"));
        }
        if let Some(locator) = self.sm.locate(card).filter(|_| self.uses_sm) {
            return self.sm.connect(peer, locator).map_err(|error| error.to_string());
        }
        let card = card.clone();
        self.dial(peer, &card)
    }

    /// Routes a peer through the first network that reaches it.
    pub(super) fn dial(&mut self, peer: Peer, card: &Card) -> std::result::Result<(), String> {
        let mut reasons = Vec::new();
        for (index, network) in self.networks.iter_mut().enumerate() {
            match network.connect(peer, card) {
                Ok(()) => {
                    *entry(&mut self.routes, peer.index()) = Some(index);
                    return Ok(());
                }
                Err(reason) => reasons.push(format!("{}: {reason}", network.transport().name())),
            }
        }
        reasons.extend(self.missing.iter().cloned());
        if reasons.is_empty() {
            return Err("shared memory does not reach it, and this job has no network; see the tunable btl".into());
        }
        Err(reasons.join("; "))
    }
}
