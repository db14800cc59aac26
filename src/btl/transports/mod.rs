//! One channel's transports: passes each frame to the one that reaches its peer, and polls and sleeps on them all as one.
//! Loopback and rings are the channel's own, and the networks are shared with the others.

mod connect;
mod finder;
mod report;
mod start;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use ferrule_protocol::diagnosis::Traffic;
use ferrule_rte::{Peer, Policy, Runtime};
use rustc_hash::FxHashMap;

use self::finder::{Attempt, Finder};
use crate::loopback::Loopback;
use crate::network::Network;
use crate::networks::{NetworkId, Networks};
use crate::sm::{SharedMemory, Sleep};
use crate::{Btl, Effort, Frame, Full, Header, Limits, Payload, Sink, Transfer, Transport};

pub(crate) struct Transports {
    pub(crate) runtime: Runtime,
    pub(crate) me: Peer,
    pub(crate) channel: u8,
    pub(crate) loopback: Loopback,
    pub(crate) sm: SharedMemory,
    /// There are none while shared memory reaches the whole job, unless a device is asked for.
    networks: Option<Arc<Networks>>,
    /// For each connected peer that is not reached through shared memory, its network.
    routes: Vec<Option<NetworkId>>,
    finder: Arc<Finder>,
    /// The connections that are being made in the background, until their outcomes are collected.
    attempts: FxHashMap<Peer, Attempt>,
    fault: Option<String>,
    pub(crate) is_oversubscribed: bool,
    /// Whether a sleep has been prepared, and not cancelled.
    has_sleepers: bool,
    /// Whether this is a forked child, to which its parent's peers are out of reach.
    is_detached: bool,
}

impl Transports {
    /// The network that frames for `peer` are sent through.
    #[inline(always)]
    fn route(&self, peer: Peer) -> Option<(&Networks, NetworkId)> {
        let id = (*self.routes.get(peer.index())?)?;
        Some((self.networks.as_deref()?, id))
    }

    fn each_network(&self, visit: impl FnMut(&mut dyn Network)) {
        if let Some(networks) = &self.networks {
            networks.each(visit);
        }
    }

    #[inline(always)]
    pub(crate) fn is_on_loopback(&self, peer: Peer) -> bool {
        peer == self.me && self.route(peer).is_none()
    }

    /// For a peer that frames have gone to or come from.
    pub(crate) fn transport(&self, peer: Peer) -> Transport {
        let accepted = |networks: &Networks| networks.connected_to(peer).map(|id| networks.transport(id));
        match self.route(peer) {
            Some((networks, id)) => networks.transport(id),
            None if peer == self.me => Transport::Loopback,
            None if self.sm.is_connected(peer) || self.sm.known_locator(peer).is_some() => Transport::SharedMemory,
            None => self.networks.as_deref().and_then(accepted).unwrap_or(Transport::SharedMemory),
        }
    }

    /// For a connected peer.
    pub(crate) fn limits(&self, peer: Peer) -> Limits {
        match self.route(peer) {
            Some((networks, id)) => networks.limits(id),
            None if peer == self.me => self.loopback.limits(peer),
            None => self.sm.limits(peer),
        }
    }

    /// Sends a frame to a connected peer, copying it out before it returns.
    #[inline(always)]
    pub(crate) fn try_send(&mut self, peer: Peer, header: Header, payload: impl Payload + Copy) -> Result<(), Full> {
        self.sm.try_send(peer, header, payload).or_else(|Full| self.try_send_without_ring(peer, header, payload))
    }

    #[inline(always)]
    pub(crate) fn try_send_without_ring(
        &mut self,
        peer: Peer,
        header: Header,
        payload: impl Payload + Copy,
    ) -> Result<(), Full> {
        match self.route(peer) {
            Some((networks, id)) => networks.try_send(id, peer, self.channel, header, &payload),
            None if peer == self.me => self.loopback.try_send(peer, header, payload).inspect(|()| self.wake_sleepers()),
            None => Err(Full),
        }
    }

    /// # Safety
    /// As for [`Network::expose`].
    pub(crate) unsafe fn expose(&mut self, transfer: Transfer) -> Option<u32> {
        // A buffer cannot be taken back from a network when its sender dies.
        let (networks, id) = self.route(transfer.peer).filter(|_| Policy::current() != Policy::Continue)?;
        // SAFETY: passed on from the caller.
        unsafe { networks.expose(id, transfer) }
    }

    /// # Safety
    /// As for [`Network::put`].
    pub(crate) unsafe fn put(&mut self, transfer: Transfer, key: u32) {
        let through_any = || self.networks.as_deref().and_then(|all| Some((all, all.connected_to(transfer.peer)?)));
        let (networks, id) = self.route(transfer.peer).or_else(through_any).expect("a key comes through a network");
        // SAFETY: passed on from the caller.
        unsafe { networks.put(id, transfer, key, &self.runtime) }
    }

    /// # Safety
    /// As for [`Btl::pull`].
    pub(crate) unsafe fn pull(&mut self, peer: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            match self.is_on_loopback(peer) {
                true => self.loopback.pull(peer, address, to, len),
                false => self.sm.pull(peer, address, to, len),
            }
        }
    }

    pub(crate) fn rest(&mut self) {
        self.each_network(|network| network.rest());
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.networks.as_deref().is_none_or(Networks::is_drained)
    }

    /// Whether something is under way that only a network or a connecting thread can finish.
    pub(crate) fn expects_more(&self) -> bool {
        self.attempts.values().any(Attempt::is_running) || self.networks.as_deref().is_some_and(Networks::expects_more)
    }

    pub(crate) fn traffic(&self) -> Vec<Traffic> {
        self.networks.as_ref().map_or_else(Vec::new, |networks| networks.traffic(&self.runtime.processes))
    }

    #[inline(always)]
    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    pub(crate) fn fail(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    pub(crate) fn exhaust(&mut self, peer: Peer, dead_for: Duration, sink: &mut impl Sink) -> bool {
        if self.sm.exhaust(peer, &self.runtime.processes, sink) || self.sm.is_connected(peer) {
            return true;
        }
        self.poll_networks(sink);
        !self.networks.as_ref().is_some_and(|networks| networks.may_hear_from(peer, &self.runtime.processes, dead_for))
    }

    pub(crate) fn forget(&mut self, peer: Peer) {
        self.attempts.remove(&peer);
        self.each_network(|network| network.forget(peer));
    }

    #[inline(always)]
    pub(crate) fn poll_loopback(&mut self, sink: &mut impl Sink) -> bool {
        !self.loopback.is_empty() && self.loopback.poll(&self.runtime.processes, sink)
    }

    /// Hands the frames of other processes to `sink`, and says whether there were any.
    #[inline(always)]
    pub(crate) fn poll_peers(&mut self, sink: &mut impl Sink) -> bool {
        self.sm.poll(&self.runtime.processes, sink) | (self.networks.is_some() && self.poll_networks(sink))
    }

    #[inline(never)]
    fn poll_networks(&mut self, sink: &mut impl Sink) -> bool {
        let Some(networks) = &self.networks else { return false };
        networks
            .poll(self.channel, self.has_sleepers, &self.runtime, sink)
            .map_err(|fault| self.fail(fault))
            .unwrap_or(true)
    }

    #[inline(always)]
    pub(crate) fn take_next<R>(
        &mut self,
        peer: Peer,
        effort: Effort,
        take: impl FnOnce(Frame<'_>) -> Option<R>,
    ) -> Option<R> {
        match effort {
            Effort::Spins(_) if peer == self.me => self.loopback.take_next(take),
            _ => self.sm.take_next(peer, effort, take),
        }
    }

    /// A sleep on any channel includes one on the first, which therefore speaks for all to the networks and the doorbell.
    pub(crate) fn prepare_sleep(&mut self, blocked: impl Iterator<Item = Peer>) -> Sleep {
        self.has_sleepers = true;
        let sleep = self.sm.prepare_sleep(blocked);
        if self.channel == 0 {
            self.each_network(|network| network.prepare_sleep());
        }
        sleep
    }

    pub(crate) fn cancel_sleep(&mut self) {
        self.has_sleepers = false;
        self.sm.cancel_sleep();
        if self.channel == 0 {
            self.each_network(|network| network.cancel_sleep());
        }
    }

    #[inline(always)]
    pub(crate) fn wake_sleepers(&self) {
        if self.has_sleepers {
            self.sm.wake(None);
        }
    }
}
