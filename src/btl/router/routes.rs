//! Chooses the transport for each peer, on first use. The choice never changes, so frames stay in order.

use ferrule_rte::{Card, Peer};
use ferrule_sys::shared::{Locator, SharedFile};

use super::Router;
use crate::{Error, Result, Transport, entry};

/// The field of a card that locates the process's segment.
pub(super) const SEGMENT: &str = "mem";
/// A card has this field if other ranks of its host may be unable to ask the process for its segment.
pub(super) const ISOLATED: &str = "apart";
pub const FORKED: &str = "a process that a rank has forked cannot communicate in the rank's place";

/// The version changes whenever two builds could not understand each other's frames or shared memory.
pub(super) fn dialect() -> String {
    format!("3-{}", std::env::consts::ARCH)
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
        if peer == self.me || self.sm.is_connected(peer) {
            return Ok(true);
        }
        let offers_memory = self.runtime.card(peer)?.get(Transport::SharedMemory.name()).is_some();
        Ok(self.uses_sm && offers_memory && self.network(peer).is_none() && self.can_map(peer)?)
    }

    /// Whether this process can open the shared files of `peer`. It tries, unless that is sure.
    pub(super) fn can_map(&mut self, peer: Peer) -> Result<bool> {
        let Some(segment) = self.segment_on_this_host(peer)? else { return Ok(false) };
        let mut is_sure = self.runtime.is_launched_beside(peer)?;
        for side in [self.me, peer] {
            is_sure &= self.runtime.card(side)?.get(ISOLATED).is_none();
        }
        Ok(is_sure || SharedFile::open(segment).is_ok())
    }

    pub fn segment_on_this_host(&mut self, peer: Peer) -> Result<Option<Locator>> {
        let segment = self.runtime.card(peer)?.get(SEGMENT).and_then(Locator::decode);
        Ok(if self.runtime.is_on_this_host(peer)? { segment } else { None })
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
        if self.is_detached {
            return Err(Error(FORKED.into()));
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
        let mut unmapped = match self.sm.known_locator(peer).map(|segment| self.sm.connect(peer, segment)) {
            Some(Ok(())) => return Ok(()),
            tried => tried.and_then(|outcome| outcome.err()),
        };
        if let Some(index) = self.network(peer) {
            *entry(&mut self.routes, peer.index()) = Some(index);
            return Ok(());
        }
        let card =
            self.runtime.card(peer).map_err(|error| unmapped.as_ref().map_or(error.0, ToString::to_string))?.clone();
        let (theirs, ours) = (card.get("wire").unwrap_or("unknown"), dialect());
        if theirs != ours {
            return Err(format!("its wire version and architecture are {theirs}, and ours are {ours}"));
        }
        // With no network to try, even a process that seems to be elsewhere may just be in a container.
        let may_be_here = self.networks.is_empty() || self.runtime.is_on_this_host(peer).map_err(|error| error.0)?;
        let may_map =
            unmapped.is_none() && may_be_here && self.uses_sm && card.get(Transport::SharedMemory.name()).is_some();
        if let Some(segment) = card.get(SEGMENT).and_then(Locator::decode).filter(|_| may_map) {
            let Err(error) = self.sm.connect(peer, segment) else { return Ok(()) };
            unmapped = Some(error);
        }
        self.dial(peer, &card).map_err(|reasons| match unmapped {
            Some(error) => format!("sm: {error}; {reasons}"),
            None => reasons,
        })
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
