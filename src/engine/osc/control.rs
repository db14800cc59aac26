//! What the members of a window on the direct path share besides their data: a slot each, with that member's locks.
//!
//! Accumulates must be atomic against each other. One on a single word is a CPU atomic; any other holds the target's
//! *guard*. The two cannot mix, so the first holder of a guard makes it compulsory: it says so, and waits out the
//! atomics that had not heard. An asymmetric fence lets those announce themselves at no cost.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use ferrule_sys::fence::{self, AcrossProcesses};

use super::passive::LockKind;

/// A fair lock for readers and writers. Both counts have exclusive locks in their low half and shared ones in the high.
#[repr(C, align(128))]
pub(super) struct EpochLock {
    requested: AtomicU64,
    released: AtomicU64,
    pub(super) waiters: AtomicU32,
}

impl EpochLock {
    fn step(kind: LockKind) -> u64 {
        match kind {
            LockKind::Exclusive => 1,
            LockKind::Shared => 1 << 32,
        }
    }

    /// Joins the queue, and returns the test for having the lock.
    pub(super) fn request(&self, kind: LockKind) -> impl Fn() -> bool {
        let earlier = self.requested.fetch_add(Self::step(kind), SeqCst);
        move || match kind {
            LockKind::Exclusive => self.released.load(SeqCst) == earlier,
            LockKind::Shared => self.released.load(SeqCst) as u32 == earlier as u32,
        }
    }

    /// Says whether anyone waits.
    pub(super) fn release(&self, kind: LockKind) -> bool {
        self.released.fetch_add(Self::step(kind), SeqCst);
        self.waiters.load(SeqCst) > 0
    }
}

#[repr(C, align(128))]
struct GuardLock {
    held: AtomicBool,
    compulsory: AtomicBool,
}

/// Where some bytes lie in a member's private memory.
#[repr(C)]
pub(super) struct Published {
    address: AtomicUsize,
    len: AtomicUsize,
}

impl Published {
    /// Something else must order this before `get`.
    pub(super) fn set(&self, bytes: &[u8]) {
        self.address.store(bytes.as_ptr() as usize, Relaxed);
        self.len.store(bytes.len(), Relaxed);
    }

    pub(super) fn get(&self) -> (usize, usize) {
        (self.address.load(Relaxed), self.len.load(Relaxed))
    }
}

#[repr(C)]
pub(super) struct Slot {
    pub(super) lock: EpochLock,
    guard: GuardLock,
    /// One more than the rank on whose memory this member is doing an atomic without the guard.
    unguarded: AtomicUsize,
    /// How many of its threads wait for a lock.
    pub(super) waiting: AtomicU32,
    /// The state of its [handoff](super::handoff), and the request that it holds.
    pub(super) handoff: AtomicU64,
    pub(super) handoff_request: Published,
    /// The log of its attached [regions](super::regions), which changes under its guard; how many changes it has ever
    /// logged; and how many regions it has detached.
    pub(super) regions: Published,
    pub(super) logged: AtomicU64,
    pub(super) detached: AtomicU64,
}

pub(super) struct Control {
    slots: &'static [Slot],
    own: &'static Slot,
    /// Without these, guards are compulsory from the start.
    fences: Option<AcrossProcesses>,
}

/// Its holder never waits for anything but other holders and atomics, so others may spin without making progress.
pub(super) struct Guard<'a>(&'a GuardLock);

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.held.store(false, Release);
    }
}

pub(super) struct Announcement<'a>(&'a AtomicUsize);

impl Drop for Announcement<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

/// Either one lets its holder use CPU atomics.
pub(super) type Permit<'a> = (Option<Announcement<'a>>, Option<Guard<'a>>);

impl GuardLock {
    #[inline(always)]
    fn try_hold(&self) -> Option<Guard<'_>> {
        (!self.held.swap(true, Acquire)).then(|| Guard(self))
    }
}

fn spin_while(busy: impl Fn() -> bool) {
    const SPINS: u32 = 200;
    let mut spins = 0..SPINS;
    while busy() {
        if spins.next().is_some() { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

impl Control {
    pub(super) fn size(members: usize) -> usize {
        members * size_of::<Slot>()
    }

    /// # Safety
    /// `address` must start a page, and [`Control::size`] bytes there must be used for nothing else, have started as
    /// zeros and stay mapped while the result lives.
    pub(super) unsafe fn new(address: usize, members: usize, rank: usize, fences: Option<AcrossProcesses>) -> Self {
        // SAFETY: slots are all atomics, and no reference to one outlives `self`.
        let slots = unsafe { std::slice::from_raw_parts(address as *const Slot, members) };
        Self { slots, own: &slots[rank], fences }
    }

    pub(super) fn slots(&self) -> &[Slot] {
        self.slots
    }

    pub(super) fn own(&self) -> &Slot {
        self.own
    }

    /// Shuts out all other accumulates on the memory of `rank`.
    pub(super) fn guard(&self, rank: usize) -> Guard<'_> {
        let lock = &self.slots[rank].guard;
        let guard = loop {
            match lock.try_hold() {
                Some(guard) => break guard,
                None => spin_while(|| lock.held.load(Relaxed)),
            }
        };
        if let Some(fences) = self.fences.filter(|_| !lock.compulsory.load(Relaxed)) {
            lock.compulsory.store(true, Relaxed);
            fences.heavy();
            self.slots.iter().for_each(|slot| spin_while(|| slot.unguarded.load(Acquire) == rank + 1));
        }
        guard
    }

    /// Permits CPU atomics on the memory of `rank`, unless that would mean waiting. It must end inside the engine,
    /// which keeps this process to one announcement at a time.
    #[inline(always)]
    pub(super) fn permit(&self, rank: usize) -> Option<Permit<'_>> {
        let lock = &self.slots.get(rank)?.guard;
        self.own.unguarded.store(rank + 1, Release);
        let announced = Announcement(&self.own.unguarded);
        fence::light();
        if self.fences.is_some() && !lock.compulsory.load(Relaxed) {
            return Some((Some(announced), None));
        }
        drop(announced);
        Some((None, Some(lock.try_hold()?)))
    }
}
