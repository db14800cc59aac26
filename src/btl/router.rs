//! What the PML of one channel sends and receives through: the transports, and around them the message logger if ranks
//! may be restarted. The logger then passes frames for a rank to its present incarnation.

use std::time::Duration;

use ferrule_protocol::diagnosis::Traffic;
use ferrule_rte::{Peer, Runtime};
use ferrule_sys::shared::Locator;

use crate::logging::{Bookmark, Logger};
use crate::loopback::Loopback;
use crate::sm::{ProgressSignal, Sleep};
use crate::transports::Transports;
use crate::{Btl, Effort, Error, Frame, Full, Header, Limits, Payload, Result, Sink, Transfer, Transport};

/// It is aligned so that two channels share no cache line.
#[repr(align(128))]
pub struct Router {
    pub runtime: Runtime,
    transports: Transports,
    logger: Option<Box<Logger>>,
}

/// The life of a router.
impl Router {
    /// Makes the router of channel 0. Collective over the job.
    pub fn start(runtime: Runtime) -> Result<Self> {
        let logger = (runtime.job.incarnation > 0).then(|| Logger::open(&runtime).map(Box::new));
        let logger = logger.transpose().map_err(Error)?;
        let mut router = Self { logger, ..Self::over(Transports::start(runtime)?) };
        router.with_logger(Logger::announce);
        Ok(router)
    }

    fn over(transports: Transports) -> Self {
        Self { runtime: transports.runtime.clone(), transports, logger: None }
    }

    pub fn channel(&self) -> u8 {
        self.transports.channel
    }

    /// Makes the router of another channel, at most once. Frames that have come for it are kept until then.
    pub fn open_channel(&self, channel: u8) -> Self {
        assert!(!self.is_logging(), "a job that logs its messages has one channel");
        Self::over(self.transports.open_channel(channel))
    }

    /// Says that no session is open, and the process may exit. Returns the lines to show the user, if any were asked for.
    /// They include the peers in `routes`, which come from the other channels' [`Router::routes`].
    pub fn rest(&mut self, routes: Vec<(Peer, Transport)>) -> Vec<String> {
        let log = self.with_logger(Logger::rest);
        self.transports.rest();
        self.transports.report(routes, log)
    }

    /// The peers that this channel has connected to, if a report was asked for.
    pub fn routes(&self) -> Vec<(Peer, Transport)> {
        self.transports.routes_to_report()
    }

    /// For channel 0 of a forked child: gives up the parent's launcher, rings, sockets and log without touching them. The
    /// child can still send to itself. Says whether that is all that it needs, because the parent knew no other process.
    pub fn detach(&mut self) -> Result<bool> {
        let was_alone = self.runtime.processes.count() == 1 && !self.is_logging();
        std::mem::forget(self.logger.take());
        self.transports.detach(was_alone)?;
        self.runtime = self.transports.runtime.clone();
        Ok(was_alone)
    }

    /// The same for another channel, once `first` has been detached.
    pub fn detach_like(&mut self, first: &Self) {
        self.transports.replace_in_child(first.transports.open_channel(self.channel()));
        self.runtime = first.runtime.clone();
    }

    /// What has gone wrong with a network so that frames may be lost. The job cannot go on.
    #[inline(always)]
    pub fn fault(&self) -> Option<&str> {
        self.transports.fault()
    }

    #[inline(always)]
    pub fn has_fault(&self) -> bool {
        self.fault().is_some()
    }

    /// Ends the job at the next wait.
    pub fn fail(&mut self, fault: String) {
        self.transports.fail(fault);
    }
}

/// Peers.
impl Router {
    /// Whether this host has more ranks than cores.
    #[inline(always)]
    pub fn is_oversubscribed(&self) -> bool {
        self.transports.is_oversubscribed
    }

    /// Must say `true` once before frames can be sent to `peer`. `false` means that the connection is being made in the
    /// background, and that the process is woken when it is worth asking again.
    #[inline]
    pub fn connect(&mut self, peer: Peer) -> Result<bool> {
        if self.is_logging() { Ok(true) } else { self.transports.connect(peer) }
    }

    /// For a peer that frames have gone to or come from.
    pub fn transport(&self, peer: Peer) -> Transport {
        self.transports.transport(self.logger.as_ref().and_then(|logger| logger.incarnation_of(peer)).unwrap_or(peer))
    }

    /// For a connected peer.
    pub fn limits(&self, peer: Peer) -> Limits {
        if self.is_logged(peer) { Logger::limits(&self.transports) } else { self.transports.limits(peer) }
    }

    /// The size of pieces toward a connected peer that need not be kept busy, if that is larger than [`Limits::largest_piece`].
    pub fn bulk_piece(&self, peer: Peer) -> Option<usize> {
        self.transports.sm.bulk_piece(peer)
    }

    /// A test of whether all of `peers` run on this host and may be reached through shared memory. It may wait for the
    /// launcher or a peer, so run it outside the channel.
    pub fn sharing_test(&self, peers: &[Peer]) -> impl FnOnce() -> bool + use<> {
        let test = (!peers.iter().any(|peer| self.is_logged(*peer))).then(|| self.transports.sharing_test(peers));
        || test.is_some_and(|test| test())
    }

    pub fn segment_on_this_host(&self, peer: Peer) -> Result<Option<Locator>> {
        self.transports.segment_on_this_host(peer)
    }

    /// Whether frames to `peer` go through shared memory.
    pub fn has_ring_to(&self, peer: Peer) -> bool {
        self.transports.sm.is_connected(peer)
    }

    /// Whether [`Router::pull`] can work with a peer that is connected through shared memory. `None` for any other.
    pub fn has_single_copy_with(&self, peer: Peer) -> Option<bool> {
        self.transports.sm.has_single_copy_with(peer)
    }

    /// Frees the shared memory that is held for processes of other jobs that have ended.
    pub fn release_departed(&mut self) {
        self.transports.sm.release_departed(Peer(self.runtime.job.size), &self.runtime.processes);
    }

    /// Hands over the frames of a peer that has been dead for so long, and says whether they were its last.
    pub fn exhaust(&mut self, peer: Peer, dead_for: Duration, sink: &mut impl Sink) -> bool {
        self.transports.exhaust(peer, dead_for, sink)
    }

    /// Gives up the frames for a dead peer.
    pub fn forget(&mut self, peer: Peer) {
        self.transports.forget(peer);
    }
}

/// Frames and transfers.
impl Router {
    /// Sends a frame to a connected peer, copying it out before it returns.
    #[inline(always)]
    pub fn try_send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: impl Payload + Copy,
    ) -> std::result::Result<(), Full> {
        let Header { kind, words: [first, second] } = header;
        // A closure here might not be inlined, and would then put all its captures on the stack for every message.
        match self.try_send_in_ring(peer, header, payload) {
            Ok(()) => Ok(()),
            Err(Full) => self.send_elsewhere(peer, kind, first, second, payload),
        }
    }

    /// The first half of [`Router::try_send`]. A rank that logs has rings only to incarnations, never to ranks.
    #[inline(always)]
    pub fn try_send_in_ring(
        &mut self,
        peer: Peer,
        header: Header,
        payload: impl Payload + Copy,
    ) -> std::result::Result<(), Full> {
        self.transports.sm.try_send(peer, header, payload)
    }

    /// The second half.
    #[inline(always)]
    pub fn try_send_without_ring(
        &mut self,
        peer: Peer,
        header: Header,
        payload: impl Payload + Copy,
    ) -> std::result::Result<(), Full> {
        match &mut self.logger {
            Some(logger) if peer != self.transports.me => logger.try_send(&mut self.transports, peer, header, &payload),
            _ => self.transports.try_send_without_ring(peer, header, payload),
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
    ) -> std::result::Result<(), Full> {
        self.try_send_without_ring(peer, Header { kind, words: [first, second] }, payload)
    }

    /// Hands arrived frames to `sink`, and says whether there were any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.transports.poll_loopback(sink)
            | match &mut self.logger {
                Some(logger) => logger.poll(&mut self.transports, sink),
                None => self.transports.poll_peers(sink),
            }
    }

    /// Shows the next frame from `peer` to `take`. The frame is consumed only if `take` returns something. A transport
    /// that cannot do this cheaply shows nothing.
    #[inline(always)]
    pub fn take_next<R>(&mut self, peer: Peer, effort: Effort, take: impl FnOnce(Frame<'_>) -> Option<R>) -> Option<R> {
        self.transports.take_next(peer, effort, take)
    }

    /// Whether frames from this process to itself await a poll.
    pub fn has_own_frames(&self) -> bool {
        !self.transports.loopback.is_empty()
    }

    /// Whether `peer` is this process, and a frame for it would be the next to arrive.
    #[inline(always)]
    pub fn is_idle_loopback(&self, peer: Peer) -> bool {
        self.transports.is_on_loopback(peer) && self.transports.loopback.is_empty()
    }

    /// Makes ready to receive a long message with no frames, if the way to the connected peer can do that. Returns the
    /// key that the sender must [`put`](Router::put) it with.
    ///
    /// # Safety
    /// The memory must be writable, and left alone, until the sink hears that the transfer has ended.
    pub unsafe fn expose(&mut self, transfer: Transfer) -> Option<u32> {
        // SAFETY: passed on from the caller.
        unsafe { self.transports.expose(transfer) }
    }

    /// # Safety
    /// The memory must stay as it is until either side's sink hears that the transfer has ended.
    pub unsafe fn put(&mut self, transfer: Transfer, key: u32) {
        // SAFETY: passed on from the caller.
        unsafe { self.transports.put(transfer, key) }
    }

    /// Copies from the memory of a connected peer without its help, if that is possible.
    ///
    /// # Safety
    /// `to` must be writable for `len` bytes, and the peer must have announced that many at `address`.
    pub unsafe fn pull(&mut self, peer: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.transports.pull(peer, address, to, len) }
    }

    /// Whether the frames that any channel has sent would still arrive if this process exited now.
    pub fn is_drained(&self) -> bool {
        // The answer would not be the same in a replay, so the logger waits for this by itself.
        self.is_logging() || self.transports.is_drained()
    }

    /// Whether a network still has data to send or a transfer to receive, or a connection is being made.
    pub fn is_transferring(&self) -> bool {
        !self.is_drained() || self.transports.expects_more()
    }

    /// The frames of all channels that have crossed networks, by peer.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.transports.traffic()
    }
}

/// Sleeping and waking. A process has one word to sleep on, for all its channels.
impl Router {
    /// Asks to be woken by any frame, by room toward the `blocked` peers, and by [`Router::wake`]. What happened before
    /// this call wakes no one, so look for work once more before sleeping. Channel 0 must be asked first.
    pub fn prepare_sleep(&mut self, blocked: impl Iterator<Item = Peer>) -> Sleep {
        match &self.logger {
            Some(logger) => self.transports.prepare_sleep(logger.blocked_incarnations(blocked)),
            None => self.transports.prepare_sleep(blocked),
        }
    }

    /// Says that no thread sleeps or is about to, so that peers need not wake one.
    pub fn cancel_sleep(&mut self) {
        self.transports.cancel_sleep();
    }

    /// Wakes this process's sleeping threads, after an event that no frame announces.
    #[inline(always)]
    pub fn wake_sleepers(&self) {
        self.transports.wake_sleepers();
    }

    /// Wakes the sleeping threads of this process or of a connected peer on this host, after a store to shared memory
    /// that they may be waiting for.
    pub fn wake(&mut self, peer: Peer) {
        self.transports.collect_connection(peer);
        self.transports.sm.wake((peer != self.transports.me).then_some(peer));
    }

    /// Where this process receives [`Router::wake_progress_thread`].
    pub fn progress_signal(&self) -> ProgressSignal {
        self.transports.sm.progress_signal()
    }

    /// Wakes the progress thread of a peer that may be outside MPI, if it is connected through shared memory.
    pub fn wake_progress_thread(&self, peer: Peer) {
        self.transports.sm.wake_progress_thread(peer);
    }
}

/// Message logging. Each call does nothing, or passes its value on, when that is off.
impl Router {
    #[inline]
    fn with_logger<R>(&mut self, body: impl FnOnce(&mut Logger, &mut Transports) -> R) -> Option<R> {
        self.logger.as_deref_mut().map(|logger| body(logger, &mut self.transports))
    }

    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.logger.is_some()
    }

    fn is_logged(&self, peer: Peer) -> bool {
        self.is_logging() && peer != self.transports.me
    }

    /// Whether this rank would be replayed if it were killed now.
    pub fn can_replay(&self) -> bool {
        self.logger.as_deref().is_some_and(Logger::can_replay)
    }

    /// `value`, or in a replay what it was the first time.
    pub fn recorded(&mut self, value: u64) -> u64 {
        self.with_logger(|logger, transports| logger.recorded(transports, value)).unwrap_or(value)
    }

    /// In a replay, what was given to [`Router::log_outcome`] at this point the first time.
    pub fn replay_outcome(&mut self) -> Option<Vec<u8>> {
        self.with_logger(Logger::replay_outcome).flatten()
    }

    pub fn log_outcome(&mut self, outcome: &[u8]) {
        self.with_logger(|logger, transports| logger.log_outcome(transports, outcome));
    }

    /// Warns that this rank has done something that cannot be replayed. `reason` follows the word "because".
    pub fn disable_replay(&mut self, reason: &str) {
        self.with_logger(|logger, transports| logger.disable_replay(transports, reason));
    }

    pub fn bookmark(&self) -> Bookmark {
        self.logger.as_deref().map(Logger::bookmark).unwrap_or_default()
    }

    /// Makes this the point from which a replay goes on, with the `state` of the layers above.
    pub fn cut(&mut self, state: &[u8]) {
        self.with_logger(|logger, transports| logger.cut(transports, state));
    }

    /// The state at the last cut of an earlier incarnation, until the replay has skipped to that.
    pub fn state_at_cut(&self) -> Option<&[u8]> {
        self.logger.as_ref()?.state_at_cut()
    }

    /// Also drops the frames from this process to itself.
    pub fn skip_to_cut(&mut self) {
        self.with_logger(Logger::skip_to_cut);
        self.transports.loopback = Loopback::new(self.transports.me);
    }

    pub fn trim_log(&mut self, from: Bookmark, to: Bookmark) {
        self.with_logger(|logger, _| logger.trim(from, to));
    }

    /// For a process that is exiting: sends what restarted ranks ask for, and says whether anything moved.
    pub fn serve_at_exit(&mut self) -> bool {
        let serve = |logger: &mut Logger, transports: &mut Transports| {
            logger.require_caught_up(transports);
            logger.serve(transports)
        };
        self.with_logger(serve).unwrap_or(false)
    }
}
