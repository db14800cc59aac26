//! The `sm` transport: a FIFO in shared memory for each pair of processes on a host that talk to each other on a channel.
//!
//! A receiver polls only the rings in `active`. A ring gets there when its sender rings the doorbell, which takes an
//! atomic operation and a fence. To spare busy senders that, the receiver goes on *watching* a few rings until it next
//! sleeps, and their senders just store, or on an oversubscribed host store and fence.

mod call;
mod cells;
mod copies;
mod departed;
mod doorbell;
mod inbound;
#[cfg(all(test, loom))]
mod loom;
mod outbound;
mod ring;
mod segment;
mod wake;

use std::io;
use std::sync::Arc;

use ferrule_rte::{Peer, Processes, Runtime};
use ferrule_sys::fence::AcrossProcesses;
use ferrule_sys::shared::{Locator, SharedFile};
use ferrule_sys::tunable::Kind;
use ferrule_sys::{remote, tunable};

use self::cells::Cells;
use self::inbound::{Attention, Inbound};
pub(crate) use self::outbound::Outbound;
use self::ring::Watch;
use self::segment::Front;
pub(crate) use self::segment::Sender;
pub(crate) use self::wake::Waker;
pub use self::wake::{ProgressSignal, Sleep};
use crate::{Btl, Effort, Flow, Frame, Full, Header, Limits, Payload, Sink, entry};

tunable!(
    BUFFER_BUDGET,
    "btl_sm_buffer_budget",
    Kind::Bytes { default: 12 << 20, min: 0, max: 1 << 40 },
    "Shared memory for payloads on their way to one rank. Its senders get equal shares of 24k to 768k, touched as used."
);
tunable!(
    pub SINGLE_COPY,
    "btl_sm_single_copy",
    Kind::Flag { default: true },
    "Whether long messages and one-sided calls may reach into another rank's memory, where the kernel allows it."
);
tunable!(
    live EAGER_LIMIT,
    "btl_sm_eager_limit",
    Kind::Bytes { default: 128 << 10, min: 0, max: 1 << 30 },
    "The longest message sent without waiting for its receive. Half of the peer's share of buffers also caps it. \
     `MPI_Sendrecv` may send twice as much."
);
tunable!(
    live LARGEST_PIECE,
    "btl_sm_max_send_size",
    Kind::Bytes { default: 32 << 10, min: 64, max: 128 << 10 },
    "The largest of the pieces in which a long message crosses shared memory, so that both ranks copy at once. \
     Those of an exchange, or of ranks that share cores, are four times as large."
);

const SHORTEST_AREA: u64 = 16 << 10;
const LONGEST_AREA: u64 = 512 << 10;
const MOST_WATCHED: usize = 16;
/// There each look at a ring may miss the cache.
const MOST_WATCHED_ON_SHARED_CORE: usize = 6;

/// One channel's rings. All channels have theirs in the process's one segment.
pub(crate) struct SharedMemory {
    /// Indexed by peer, and grown on demand.
    outbound: Vec<Option<Outbound>>,
    inbound: Vec<Option<Inbound>>,
    cells: Vec<Cells>,
    active: Vec<Peer>,
    front: Arc<Front>,
    /// Without these, this process never spins on a ring, and it and its senders use a full fence.
    fences: Option<AcrossProcesses>,
    has_own_core: bool,
    watched: usize,
    /// Indexed by inbox number.
    senders: Vec<Option<Peer>>,
    starved: Vec<Peer>,
    file: Arc<SharedFile>,
    me: Sender,
    channel: u8,
}

impl SharedMemory {
    pub(crate) fn new(runtime: &Runtime) -> io::Result<Self> {
        let share = BUFFER_BUDGET.get() / 3 * 2 / u64::from(runtime.job.local_size.max(2) - 1);
        let (file, front) = Front::create(1 << share.clamp(SHORTEST_AREA, LONGEST_AREA).ilog2())?;
        if let Some(launcher) = runtime.launcher_pid().filter(|_| SINGLE_COPY.is_on()) {
            remote::admit_descendants_of(launcher);
        }
        let me = Sender { name: runtime.own_name(), locator: file.locator()? };
        Ok(Self::with_no_rings(Arc::new(file), Arc::new(front), me, 0))
    }

    fn with_no_rings(file: Arc<SharedFile>, front: Arc<Front>, me: Sender, channel: u8) -> Self {
        let (outbound, inbound, cells, senders, starved) = Default::default();
        // The spare room keeps another channel's list out of its cache lines.
        let active = Vec::with_capacity(64);
        Self {
            outbound,
            inbound,
            cells,
            active,
            front,
            fences: None,
            has_own_core: false,
            watched: 0,
            senders,
            starved,
            file,
            me,
            channel,
        }
    }

    pub(crate) fn open_channel(&self, channel: u8) -> Self {
        Self {
            fences: self.fences,
            has_own_core: self.has_own_core,
            ..Self::with_no_rings(self.file.clone(), self.front.clone(), self.me, channel)
        }
    }

    /// Before any frame has moved. Oversubscribed ranks sleep too often to afford a heavy fence each time.
    pub(crate) fn expect_own_core(&mut self) {
        (self.fences, self.has_own_core) = (AcrossProcesses::enable(), true);
    }

    /// The limits toward this process, and so toward every other of its job on its host.
    pub(crate) fn own_limits(&self) -> Limits {
        limits_of_area(self.front.area_len())
    }

    /// The longest payload toward a connected peer that need not be kept busy.
    pub(crate) fn bulk_piece(&self, peer: Peer) -> Option<usize> {
        self.outbound(peer).map(|outbound| outbound.producer.view.max_payload().min(4 * LARGEST_PIECE.get() as usize))
    }

    pub(crate) fn waker(&self) -> Waker {
        Waker(Arc::clone(&self.front))
    }

    pub(crate) fn progress_signal(&self) -> ProgressSignal {
        ProgressSignal(Arc::clone(&self.front))
    }

    pub(crate) fn sender(&self) -> Sender {
        self.me
    }

    /// The segment of a peer that has sent to us.
    pub(crate) fn known_locator(&self, peer: Peer) -> Option<Locator> {
        Some(self.inbound.get(peer.index())?.as_ref()?.inbox.sender().locator)
    }

    pub(crate) fn is_connected(&self, peer: Peer) -> bool {
        self.outbound(peer).is_some()
    }

    fn outbound(&self, peer: Peer) -> Option<&Outbound> {
        self.outbound.get(peer.index())?.as_ref()
    }

    pub(crate) fn add_outbound(&mut self, peer: Peer, outbound: Outbound) {
        entry(&mut self.cells, peer.index()).add_outbound(outbound.inbox.cells(), self.has_own_core);
        *entry(&mut self.outbound, peer.index()) = Some(outbound);
    }

    pub(crate) fn wake_progress_thread(&self, peer: Peer) {
        self.outbound(peer).inspect(|outbound| outbound.front.call().make());
    }

    /// `None` unless `peer` is connected.
    pub(crate) fn has_single_copy_with(&self, peer: Peer) -> Option<bool> {
        self.outbound(peer).map(|outbound| SINGLE_COPY.is_on() && outbound.pid.is_some_and(remote::is_permitted))
    }

    #[inline(always)]
    pub(crate) fn take_next<R>(
        &mut self,
        peer: Peer,
        effort: Effort,
        take: impl FnOnce(Frame<'_>) -> Option<R>,
    ) -> Option<R> {
        let inbound = self.inbound.get_mut(peer.index())?.as_mut()?;
        let Effort::Spins(spins) = effort else { return inbound.consumer.take_short(take) };
        if !(inbound.consumer.has_frame() || self.fences.is_some() && inbound.spin(spins)) {
            return None;
        }
        let result = inbound.consumer.take(|| &mut self.cells[peer.index()], take)?;
        inbound.return_room();
        Some(result)
    }

    /// Puts the rings whose bells have rung into `active`.
    #[inline(never)]
    fn poll_doorbell(&mut self, processes: &Processes) {
        self.front.doorbell().take_rung(self.channel, |number| {
            let peer = *entry(&mut self.senders, number as usize).get_or_insert_with(|| {
                let inbox = self.front.inbox(&self.file, number).expect("cannot map a new sender's shared memory");
                let peer = processes.intern(inbox.sender().name);
                entry(&mut self.cells, peer.index()).add_inbound(inbox.cells());
                // SAFETY: each number is met once, and by one channel.
                *entry(&mut self.inbound, peer.index()) = Some(unsafe { Inbound::new(inbox) });
                peer
            });
            let inbound = self.inbound[peer.index()].as_mut().expect("a known sender has a ring");
            if inbound.state == Attention::Quiet {
                inbound.state = Attention::Rung;
                self.active.push(peer);
            }
            // A bell may ring late, for a frame that has been taken. Watching then would outlast a prepared sleep.
            let (watch, most) = match self.fences {
                Some(_) => (Watch::WithHeavyFence, MOST_WATCHED),
                None => (Watch::WithFullFence, MOST_WATCHED_ON_SHARED_CORE),
            };
            if inbound.state == Attention::Rung && self.watched < most && inbound.consumer.has_frame() {
                inbound.state = Attention::Watched;
                inbound.consumer.set_watch(watch);
                self.watched += 1;
            }
        });
    }

    pub(crate) fn prepare_sleep(&mut self, blocked: impl Iterator<Item = Peer>) -> Sleep {
        if self.watched > 0 {
            // The rings stay in `active`, so the caller's last poll looks at each of them.
            for peer in &self.active {
                let inbound = self.inbound[peer.index()].as_mut().expect("an active peer has a ring");
                inbound.state = Attention::Rung;
                inbound.consumer.set_watch(Watch::No);
            }
            self.watched = 0;
            // Arming the doorbell is the full fence.
            self.fences.inspect(|fences| fences.heavy());
        }
        for peer in blocked {
            if let Some(outbound) = self.outbound(peer).filter(|_| !self.starved.contains(&peer)) {
                outbound.producer.set_starved(true);
                self.starved.push(peer);
            }
        }
        Sleep { ticket: self.front.doorbell().arm(), front: Arc::clone(&self.front) }
    }

    pub(crate) fn cancel_sleep(&mut self) {
        if self.channel == 0 {
            self.front.doorbell().disarm();
        }
        while let Some(peer) = self.starved.pop() {
            self.outbound(peer).inspect(|outbound| outbound.producer.set_starved(false));
        }
    }

    /// Wakes a peer, or this process for `None`.
    pub(crate) fn wake(&self, peer: Option<Peer>) {
        match peer {
            // One that shared memory has failed to reach looks again by itself.
            Some(peer) => _ = self.outbound(peer).inspect(|outbound| outbound.front.doorbell().wake()),
            None => self.front.doorbell().wake(),
        }
    }
}

fn limits_of_area(area_len: u32) -> Limits {
    let most = ring::max_payload(area_len);
    let (eager, largest_piece) = ((EAGER_LIMIT.get() as usize).min(2 * most), (LARGEST_PIECE.get() as usize).min(most));
    Limits { eager, smallest_piece: 16 << 10, largest_piece }
}

impl Btl for SharedMemory {
    fn limits(&self, peer: Peer) -> Limits {
        limits_of_area(self.outbound(peer).map_or(0, |outbound| outbound.front.area_len()))
    }

    #[inline(always)]
    fn try_send(&mut self, peer: Peer, header: Header, payload: impl Payload + Copy) -> Result<(), Full> {
        let outbound = self.outbound.get_mut(peer.index()).and_then(Option::as_mut).ok_or(Full)?;
        outbound.producer.try_push(header, payload, || &mut self.cells[peer.index()])?;
        if !outbound.producer.is_watched(self.fences.is_some()) {
            outbound.front.doorbell().ring(outbound.bell);
        }
        Ok(())
    }

    #[inline(always)]
    fn poll(&mut self, processes: &Processes, sink: &mut impl Sink) -> bool {
        if self.front.doorbell().has_rung(self.channel) {
            self.poll_doorbell(processes);
        }
        let (mut any, mut index) = (false, 0);
        while let Some(&peer) = self.active.get(index) {
            let inbound = self.inbound[peer.index()].as_mut().expect("an active peer has a ring");
            if inbound.consumer.has_frame() {
                any = true;
                // The other rings' messages would be copied to the unexpected queue. They come first in the next poll.
                if inbound.drain(peer, &mut self.cells[peer.index()], sink) == Flow::Pause {
                    if index + 1 < self.active.len() {
                        self.active.rotate_left(index + 1);
                    }
                    break;
                }
            } else if inbound.state == Attention::Rung {
                inbound.state = Attention::Quiet;
                self.active.swap_remove(index);
                continue;
            }
            index += 1;
        }
        any
    }

    unsafe fn pull(&mut self, peer: Peer, address: u64, to: *mut u8, len: usize) -> bool {
        let Some(Some(outbound)) = self.outbound.get_mut(peer.index()) else { return false };
        let Some(pid) = outbound.pid.filter(|_| SINGLE_COPY.is_on()) else { return false };
        // SAFETY: passed on from the caller.
        let result = unsafe { remote::read(pid, address, to, len) };
        if let Err(error) = &result {
            log::debug!("no single copy from process {pid}: {error}");
            outbound.pid = None;
        }
        result.is_ok()
    }
}
