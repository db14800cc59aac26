//! The sending end of one channel's ring to one peer.

use std::io;

use ferrule_sys::shared::{Locator, SharedFile};

use super::doorbell::Bell;
use super::ring::Producer;
use super::segment::{Front, Inbox, Sender};

/// It is aligned so that two channels share no cache line.
#[repr(align(128))]
pub(crate) struct Outbound {
    pub(super) producer: Producer,
    pub(super) front: Front,
    pub(super) bell: Bell,
    /// The id for single copy, unless the peer is in another PID namespace or a copy has failed.
    pub(super) pid: Option<u32>,
    pub(super) inbox: Inbox,
}

impl Outbound {
    /// Claims an inbox in the peer's segment, which `locator` has led to.
    pub(crate) fn open(segment: &SharedFile, locator: Locator, me: Sender, channel: u8) -> io::Result<Self> {
        let front = Front::map(segment)?;
        let (number, inbox) = front.claim(segment, me)?;
        // SAFETY: the inbox is kept beside the producer, and we have just claimed it.
        let producer = Producer::new(unsafe { inbox.ring() });
        Ok(Self { producer, front, bell: Bell::of(channel, number), pid: locator.pid(), inbox })
    }
}
