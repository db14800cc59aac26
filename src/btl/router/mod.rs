//! Passes each frame to the transport that reaches its peer, and polls and sleeps on them all as one.

mod report;
mod routes;
mod start;

use std::time::Duration;

use ferrule_protocol::diagnosis::Traffic;
use ferrule_rte::{Peer, Policy, Runtime};

pub use self::routes::FORKED;
use crate::loopback::Loopback;
use crate::network::{Broken, Network};
use crate::pessimist::Pessimist;
use crate::sm::{Pager, SharedMemory, Sleep};
use crate::traffic::{Counted, Tally};
use crate::{Btl, Effort, Frame, Full, Header, Limits, Payload, Sink, Transfer};

pub struct Router {
    pub runtime: Runtime,
    me: Peer,
    loopback: Loopback,
    sm: SharedMemory,
    uses_sm: bool,
    /// In order of preference. There are none while shared memory reaches the whole job, unless a device is asked for.
    networks: Vec<Box<dyn Network>>,
    /// Why each other network that was allowed did not start.
    missing: Vec<String>,
    /// For each connected peer that is not reached through shared memory, the index of its network.
    routes: Vec<Option<usize>>,
    fault: Option<String>,
    crowded: bool,
    /// Whether a sleep has been prepared, and not cancelled.
    has_sleepers: bool,
    /// Whether this is a forked child, to which its parent's peers are out of reach.
    is_detached: bool,
    tally: Tally,
    /// If ranks may be restarted, frames to other ranks go through it, and it sends them to their present lives.
    pub(crate) pessimist: Option<Box<Pessimist>>,
}

impl Router {
    pub fn channel(&self) -> u8 {
        0
    }

    /// Makes the router of another channel.
    pub fn open_channel(&self, channel: u8) -> Self {
        unreachable!("no context names channel {channel}")
    }

    /// Whether this host has more ranks than cores.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// For a connected peer.
    pub fn limits(&self, peer: Peer) -> Limits {
        match self.routes.get(peer.index()) {
            Some(&Some(index)) => self.networks[index].limits(),
            _ if peer == self.me => self.loopback.limits(peer),
            _ if self.is_logging() => self.logged_limits(),
            _ => self.sm.limits(peer),
        }
    }

    /// A replay must cut messages as before, even if their receiver is dead and cannot be asked.
    pub(crate) fn logged_limits(&self) -> Limits {
        self.sm.own_limits()
    }

    /// Sends a frame to a connected peer, copying it out before it returns.
    #[inline(always)]
    pub fn try_send(&mut self, peer: Peer, header: Header, payload: impl Payload + Copy) -> Result<(), Full> {
        let Header { kind, words: [first, second] } = header;
        // A closure here might not be inlined, and would then put all its captures on the stack for every message.
        match self.sm.try_send(peer, header, payload) {
            Ok(()) => Ok(()),
            Err(Full) => self.send_elsewhere(peer, kind, first, second, payload),
        }
    }

    /// The header comes in pieces so that it stays in the caller's registers. Copying it from the stack would stall
    /// until every earlier store, which may be waiting for a peer's cache, had completed.
    #[cold]
    #[inline(never)]
    fn send_elsewhere(
        &mut self,
        peer: Peer,
        kind: u8,
        first: u64,
        second: u64,
        payload: impl Payload + Copy,
    ) -> Result<(), Full> {
        let header = Header { kind, words: [first, second] };
        match self.routes.get(peer.index()) {
            Some(&Some(index)) => {
                self.networks[index].try_send(peer, header, &payload).map(|()| self.tally.count_sent(peer))
            }
            _ if peer == self.me => self.loopback.try_send(peer, header, payload).inspect(|()| self.wake_sleepers()),
            _ => self
                .logging(|pessimist, router| pessimist.try_send(router, peer, header, &payload))
                .unwrap_or(Err(Full)),
        }
    }

    /// Makes ready to receive a long message with no frames, if the way to the connected peer can do that. Returns the
    /// key that the sender must [`put`](Router::put) it with.
    ///
    /// # Safety
    /// The memory must be writable, and left alone, until the sink hears that the transfer has ended.
    pub unsafe fn expose(&mut self, transfer: Transfer) -> Option<u32> {
        // A buffer cannot be taken back from a network when its sender dies.
        let index = self.route(transfer.peer).filter(|_| Policy::current() != Policy::Continue)?;
        // SAFETY: passed on from the caller.
        unsafe { self.networks[index].expose(transfer) }.inspect(|_| _ = self.tally.exposed.insert(transfer.token))
    }

    /// # Safety
    /// The memory must stay as it is until either side's sink hears that the transfer has ended.
    pub unsafe fn put(&mut self, transfer: Transfer, key: u32) {
        let index = self.network(transfer.peer).expect("a key comes through a network");
        if self.networks[index].may_widen(transfer.peer) {
            self.networks[index].widen(transfer.peer, self.runtime.card(transfer.peer).ok());
        }
        // SAFETY: passed on from the caller.
        unsafe { self.networks[index].put(transfer, key) }
    }

    /// Says that no session is open, and the process may exit. Returns the lines to show the user, if any were asked for.
    pub fn rest(&mut self) -> Vec<String> {
        let log = self.logging(Pessimist::rest);
        self.networks.iter_mut().for_each(|network| network.rest());
        if report::WANTED.is_on() { self.report().chain(log).collect() } else { Vec::new() }
    }

    /// Whether the frames that were sent would still arrive if this process exited now.
    pub fn is_drained(&self) -> bool {
        // The answer would not be the same in a replay, so the pessimist waits for this by itself.
        self.is_logging() || self.networks.iter().all(|network| network.is_drained())
    }

    /// The frames that have crossed networks, by peer.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.tally.list(&self.runtime.processes)
    }

    /// Whether a network still has data to send, or a transfer to receive.
    pub fn is_transferring(&self) -> bool {
        !self.is_drained() || !self.tally.exposed.is_empty()
    }

    /// What has gone wrong with a network so that frames may be lost. The job cannot go on.
    #[inline(always)]
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    #[inline(always)]
    pub fn has_fault(&self) -> bool {
        self.fault.is_some()
    }

    /// Ends the job at the next wait.
    pub fn fail(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    /// Drops the frames from this process to itself.
    pub(crate) fn empty_loopback(&mut self) {
        self.loopback = Loopback::new(self.me);
    }

    /// Hands over the frames of a peer that has been dead for so long, and says whether they were its last.
    pub fn exhaust(&mut self, peer: Peer, dead_for: Duration, sink: &mut impl Sink) -> bool {
        if self.sm.exhaust(peer, &mut self.runtime.processes, sink) || self.sm.is_connected(peer) {
            return true;
        }
        self.poll_networks(sink);
        let name = self.runtime.processes.name(peer);
        !self.networks.iter().any(|network| network.may_hear_from(peer, name, dead_for))
    }

    /// Gives up the frames for a dead peer.
    pub fn forget(&mut self, peer: Peer) {
        self.networks.iter_mut().for_each(|network| network.forget(peer));
    }

    /// Whether frames from this process to itself await a poll.
    pub fn has_own_frames(&self) -> bool {
        !self.loopback.is_empty()
    }

    /// Hands arrived frames to `sink`, and says whether there were any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let processes = &mut self.runtime.processes;
        (!self.loopback.is_empty() && self.loopback.poll(processes, sink))
            | if self.is_logging() { self.poll_logged(sink) } else { self.poll_others(sink) }
    }

    #[inline(always)]
    pub(crate) fn poll_others(&mut self, sink: &mut impl Sink) -> bool {
        self.sm.poll(&mut self.runtime.processes, sink) | (!self.networks.is_empty() && self.poll_networks(sink))
    }

    #[inline(never)]
    fn poll_networks(&mut self, sink: &mut impl Sink) -> bool {
        let (mut any, sink) = (false, &mut Counted(&mut self.tally, sink));
        for network in &mut self.networks {
            any |= network.poll(&mut self.runtime.processes, sink).unwrap_or_else(|Broken { peer, cause }| {
                if self.runtime.confirms_end(peer) {
                    return true;
                }
                let transport = network.transport().name();
                let peer = peer.map_or_else(|| "a peer".into(), |peer| self.runtime.describe(peer));
                self.fault.get_or_insert(format!("lost the {transport} connection to {peer}: {cause}"));
                true
            });
        }
        any
    }

    /// Shows the next frame from `peer` to `take`. The frame is consumed only if `take` returns something. A transport
    /// that cannot do this cheaply shows nothing.
    #[inline(always)]
    pub fn take_next<R>(&mut self, peer: Peer, effort: Effort, take: impl FnOnce(Frame<'_>) -> Option<R>) -> Option<R> {
        self.sm.take_next(peer, effort, take)
    }

    /// Copies from the memory of a connected peer without its help, if that is possible.
    ///
    /// # Safety
    /// `to` must be writable for `len` bytes, and the peer must have offered that many at `address`.
    pub unsafe fn pull(&mut self, peer: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            if peer == self.me && self.network(peer).is_none() {
                self.loopback.pull(peer, address, to, len)
            } else {
                self.sm.pull(peer, address, to, len)
            }
        }
    }

    /// Asks to be woken by any frame, by room toward the `blocked` peers, and by [`Router::wake`]. What happened before
    /// this call wakes no one, so look for work once more before sleeping.
    pub fn prepare_sleep(&mut self, blocked: impl Iterator<Item = Peer>) -> Sleep {
        self.has_sleepers = true;
        let sleep = match &self.pessimist {
            Some(pessimist) => self.sm.prepare_sleep(pessimist.blocked_lives(blocked)),
            None => self.sm.prepare_sleep(blocked),
        };
        self.networks.iter_mut().for_each(|network| network.prepare_sleep());
        sleep
    }

    /// Whether frames to `peer` go through shared memory.
    pub fn has_ring_to(&self, peer: Peer) -> bool {
        self.sm.is_connected(peer)
    }

    /// Whether [`Router::pull`] can work with a peer that is connected through shared memory. `None` for any other.
    pub fn has_single_copy_with(&self, peer: Peer) -> Option<bool> {
        self.sm.has_single_copy_with(peer)
    }

    /// Where this process hears [`Router::page`].
    pub fn pager(&self) -> Pager {
        self.sm.pager()
    }

    /// Calls on a peer that may be outside MPI, if it is connected through shared memory.
    pub fn page(&self, peer: Peer) {
        self.sm.page(peer);
    }

    /// Says that no thread sleeps or is about to, so that peers need not wake one.
    pub fn cancel_sleep(&mut self) {
        self.has_sleepers = false;
        self.sm.cancel_sleep();
        self.networks.iter_mut().for_each(|network| network.cancel_sleep());
    }

    /// Wakes this process's sleeping threads, after an event that no frame announces.
    #[inline(always)]
    pub fn wake_sleepers(&self) {
        if self.has_sleepers {
            self.sm.wake(None);
        }
    }

    /// Wakes the sleeping threads of this process or of a connected peer on this host, after a store to shared memory
    /// that they may be waiting for.
    pub fn wake(&mut self, peer: Peer) {
        self.sm.wake((peer != self.me).then_some(peer));
    }
}
