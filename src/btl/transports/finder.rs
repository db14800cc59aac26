//! Finds the way to a peer from its business card. It needs no channel, so it can run in another thread.

use std::sync::{Arc, Mutex};

use ferrule_rte::{BusinessCard, Peer, Runtime};
use ferrule_sys::mutex::lock;
use ferrule_sys::shared::{Locator, SharedFile};

use super::workers::Workers;
use crate::networks::{NetworkId, Networks};
use crate::sm::{Outbound, Sender, Waker};
use crate::{Result, Transport};

/// The field of a business card that locates the process's segment.
pub(super) const SEGMENT: &str = "mem";
/// A business card has this field if other ranks of its host may be unable to ask the process for its segment.
pub(super) const ISOLATED: &str = "apart";

/// The version changes whenever two builds could not understand each other's frames or shared memory.
pub(super) fn wire_version() -> String {
    format!("4-{}", std::env::consts::ARCH)
}

pub(super) enum Way {
    Ring(Box<Outbound>),
    Network(NetworkId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Needs no answer from the peer, and only a prompt one from the launcher.
    Nonblocking,
    Blocking,
}

pub(super) enum FindError {
    /// Only for [`Mode::Nonblocking`].
    WouldWait,
    Failed(String),
}

impl From<ferrule_rte::Error> for FindError {
    fn from(error: ferrule_rte::Error) -> Self {
        Self::Failed(error.0)
    }
}

/// A search in another thread.
#[derive(Clone, Default)]
pub(super) struct Attempt(Arc<Mutex<Option<std::result::Result<Way, String>>>>);

impl Attempt {
    pub(super) fn is_running(&self) -> bool {
        lock(&self.0).is_none()
    }

    pub(super) fn has_succeeded(&self) -> bool {
        matches!(*lock(&self.0), Some(Ok(_)))
    }

    pub(super) fn take_outcome(&self) -> Option<std::result::Result<Way, String>> {
        lock(&self.0).take()
    }
}

pub(super) struct Finder {
    pub(super) runtime: Runtime,
    pub(super) uses_sm: bool,
    pub(super) sender: Sender,
    pub(super) networks: Option<Arc<Networks>>,
    /// Why each other network that was allowed did not start.
    pub(super) missing: Vec<String>,
    pub(super) waker: Waker,
    pub(super) workers: Arc<Workers>,
}

impl Finder {
    pub(super) fn find_in_background(self: &Arc<Self>, peer: Peer, channel: u8, known: Option<Locator>) -> Attempt {
        let (attempt, finder) = (Attempt::default(), Arc::clone(self));
        let Attempt(outcome) = attempt.clone();
        self.workers.run(move || {
            let found = finder.find(peer, channel, known, Mode::Blocking).map_err(|find_error| {
                // The channel can then tell a death from other causes, by asking whether the peer has ended.
                finder.runtime.await_report_of_end(peer);
                let FindError::Failed(cause) = find_error else { unreachable!("a blocking search waits") };
                cause
            });
            *lock(&outcome) = Some(found);
            finder.waker.wake();
        });
        attempt
    }

    /// `known` is the segment of a peer that has sent to the channel. A peer that has reached us is answered the same
    /// way, since we may not know its business card.
    pub(super) fn find(
        &self,
        peer: Peer,
        channel: u8,
        known: Option<Locator>,
        mode: Mode,
    ) -> std::result::Result<Way, FindError> {
        let map = |segment| {
            let file = match mode {
                Mode::Nonblocking => Ok(SharedFile::open_unaided(segment).ok_or(FindError::WouldWait)?),
                Mode::Blocking => SharedFile::open(segment),
            };
            let outbound = file.and_then(|file| Outbound::open(&file, segment, self.sender, channel));
            Ok::<_, FindError>(outbound.map(|outbound| Way::Ring(Box::new(outbound))))
        };
        let mut unmapped = match known.map(map).transpose()? {
            Some(Ok(way)) => return Ok(way),
            tried => tried.and_then(|outcome| outcome.err()),
        };
        if let Some(id) = self.connected_to(peer) {
            return Ok(Way::Network(id));
        }
        let card = match mode {
            Mode::Nonblocking => self.runtime.business_card_if_prompt(peer).transpose().ok_or(FindError::WouldWait)?,
            Mode::Blocking => self.runtime.business_card(peer),
        };
        let card = card.map_err(|error| FindError::Failed(unmapped.as_ref().map_or(error.0, ToString::to_string)))?;
        let (theirs, ours) = (card.get("wire").unwrap_or("unknown"), wire_version());
        if theirs != ours {
            return Err(FindError::Failed(format!(
                "its wire version and architecture are {theirs}, and ours are {ours}"
            )));
        }
        // With no network to try, even a process that seems to be elsewhere may just be in a container.
        let may_be_here = self.networks.is_none() || self.runtime.is_on_this_host(peer)?;
        let may_map = unmapped.is_none() && may_be_here && self.may_share_with(&card);
        if let Some(segment) = card.get(SEGMENT).and_then(Locator::decode).filter(|_| may_map) {
            match map(segment)? {
                Ok(way) => return Ok(way),
                Err(error) => unmapped = Some(error),
            }
        }
        if mode == Mode::Nonblocking && self.networks.is_some() {
            return Err(FindError::WouldWait);
        }
        self.dial(peer, &card).map(Way::Network).map_err(|reasons| match unmapped {
            Some(error) => FindError::Failed(format!("sm: {error}; {reasons}")),
            None => FindError::Failed(reasons),
        })
    }

    /// Connects through the first network that reaches the peer.
    pub(super) fn dial(&self, peer: Peer, card: &BusinessCard) -> std::result::Result<NetworkId, String> {
        let dialled = self.networks.as_ref().map_or(Err(Vec::new()), |networks| networks.dial(peer, card));
        dialled.map_err(|reasons| match [&reasons[..], &self.missing].concat().join("; ") {
            none if none.is_empty() => {
                "shared memory does not reach it, and this job has no network; see the tunable btl".into()
            }
            reasons => reasons,
        })
    }

    fn connected_to(&self, peer: Peer) -> Option<NetworkId> {
        self.networks.as_ref()?.connected_to(peer)
    }

    fn may_share_with(&self, card: &BusinessCard) -> bool {
        self.uses_sm && card.get(Transport::SharedMemory.name()).is_some()
    }

    /// Whether `peer` runs on this host and may be reached through shared memory.
    pub(super) fn shares_memory(&self, peer: Peer) -> Result<bool> {
        Ok(self.may_share_with(&self.runtime.business_card(peer)?)
            && self.connected_to(peer).is_none()
            && self.can_map(peer)?)
    }

    /// Whether this process can open the shared files of `peer`. It tries, unless that is sure.
    pub(super) fn can_map(&self, peer: Peer) -> Result<bool> {
        let Some(segment) = self.segment_on_this_host(peer)? else { return Ok(false) };
        let mut is_sure = self.runtime.is_launched_beside(peer)?;
        for side in [self.runtime.me(), peer] {
            is_sure &= self.runtime.business_card(side)?.get(ISOLATED).is_none();
        }
        Ok(is_sure || SharedFile::open(segment).is_ok())
    }

    pub(super) fn segment_on_this_host(&self, peer: Peer) -> Result<Option<Locator>> {
        let segment = self.runtime.business_card(peer)?.get(SEGMENT).and_then(Locator::decode);
        Ok(if self.runtime.is_on_this_host(peer)? { segment } else { None })
    }
}
