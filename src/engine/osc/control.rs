//! What the members of a window on the direct path share besides their data: a barrier, and for each member a slot
//! with its locks and a row that counts the posts and completions which it has been sent.
//!
//! Accumulates must be atomic against each other. One on a single word is a CPU atomic; any other holds the target's
//! *guard*. The two cannot mix, so the first holder of a guard makes it compulsory: it says so, and waits out the
//! atomics that had not heard. An asymmetric fence lets those announce themselves at no cost.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use ferrule_sys::fence::{self, AcrossProcesses};

use super::passive::LockKind;
use super::regions::Published;

/// A fair lock for readers and writers. Both counts have exclusive locks in their low half and shared ones in the high.
#[repr(C, align(128))]
pub(super) struct EpochLock {
    requested: AtomicU64,
    released: AtomicU64,
    pub(super) sleepers: AtomicU32,
}

impl EpochLock {
    #[inline(always)]
    fn step(kind: LockKind) -> u64 {
        match kind {
            LockKind::Exclusive => 1,
            LockKind::Shared => 1 << 32,
        }
    }

    /// Joins the queue, and returns the test for having the lock.
    #[inline(always)]
    pub(super) fn request(&self, kind: LockKind) -> impl Fn() -> bool {
        let earlier = self.requested.fetch_add(Self::step(kind), SeqCst);
        move || match kind {
            LockKind::Exclusive => self.released.load(SeqCst) == earlier,
            LockKind::Shared => self.released.load(SeqCst) as u32 == earlier as u32,
        }
    }

    /// Says whether anyone sleeps for it.
    #[inline(always)]
    pub(super) fn release(&self, kind: LockKind) -> bool {
        self.released.fetch_add(Self::step(kind), SeqCst);
        self.sleepers.load(SeqCst) > 0
    }
}

#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct GuardLock {
    held: AtomicBool,
    compulsory: AtomicBool,
}

#[repr(C, align(128))]
pub(super) struct Barrier {
    /// It is never reset.
    pub(super) arrivals: AtomicU64,
    /// The end of the last barrier before which a member left commands in queues.
    pub(super) left_commands: AtomicU64,
    pub(super) sleepers: AtomicU32,
}

/// One more than the rank on whose memory a member is doing an atomic without the guard.
#[repr(C, align(128))]
struct Unguarded(AtomicUsize);

#[repr(C)]
pub(super) struct Slot {
    pub(super) lock: EpochLock,
    guard: GuardLock,
    unguarded: Unguarded,
    pub(super) regions: Published,
    /// How many of the member's threads sleep until another member stores something.
    pub(super) sleepers: AtomicU32,
}

pub(super) struct Control {
    barrier: &'static Barrier,
    slots: &'static [Slot],
    own: &'static Slot,
    /// The address of the first row. Each has a count of completions, and then one of posts for each member.
    rows: usize,
    guards: Box<[&'static GuardLock]>,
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
    pub(super) fn try_hold(&self) -> Option<Guard<'_>> {
        (!self.held.swap(true, Acquire)).then(|| Guard(self))
    }

    #[inline(always)]
    pub(super) fn hold(&self) -> Guard<'_> {
        self.try_hold().unwrap_or_else(|| self.hold_contended())
    }

    /// Looks ever less often. A holder that comes straight back then finds the guard and the data still in its cache.
    #[cold]
    fn hold_contended(&self) -> Guard<'_> {
        const FIRST_PAUSE: u32 = 8;
        const LONGEST_PAUSE: u32 = 256;
        let mut pause = FIRST_PAUSE;
        loop {
            if pause <= LONGEST_PAUSE {
                (0..pause).for_each(|_| std::hint::spin_loop());
                pause *= 2;
            } else {
                std::thread::yield_now();
            }
            if !self.held.load(Relaxed)
                && let Some(guard) = self.try_hold()
            {
                return guard;
            }
        }
    }
}

#[inline(never)]
pub(super) fn spin_while(mut busy: impl FnMut() -> bool) {
    const SPINS: u32 = 200;
    let mut spins = 0..SPINS;
    while busy() {
        if spins.next().is_some() { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

impl Control {
    pub(super) const ALIGNMENT: usize = align_of::<Slot>();

    #[inline(always)]
    fn row_size(members: usize) -> usize {
        (size_of::<AtomicU32>() + members).next_multiple_of(Self::ALIGNMENT)
    }

    pub(super) fn size(members: usize) -> usize {
        size_of::<Barrier>() + members * (size_of::<Slot>() + Self::row_size(members))
    }

    /// `guards` has, for each member, any guard that takes the place of the one in its slot.
    ///
    /// # Safety
    /// `address` must be aligned, and [`Control::size`] bytes there must be used for nothing else and have started as
    /// zeros. They and the guards must stay mapped while the result lives.
    pub(super) unsafe fn new<'a>(
        address: usize,
        rank: usize,
        guards: impl ExactSizeIterator<Item = Option<&'a GuardLock>>,
        fences: Option<AcrossProcesses>,
    ) -> Self {
        let first_slot = address + size_of::<Barrier>();
        // SAFETY: all these are atomics, and no reference to one outlives `self`.
        unsafe {
            let slots = std::slice::from_raw_parts(first_slot as *const Slot, guards.len());
            let guards = guards.zip(slots).map(|(guard, slot)| &*std::ptr::from_ref(guard.unwrap_or(&slot.guard)));
            let (barrier, rows) = (&*(address as *const Barrier), first_slot + size_of_val(slots));
            Self { barrier, slots, own: &slots[rank], rows, guards: guards.collect(), fences }
        }
    }

    pub(super) fn barrier(&self) -> &Barrier {
        self.barrier
    }

    #[inline(always)]
    fn row(&self, rank: usize) -> usize {
        assert!(rank < self.slots.len());
        self.rows + rank * Self::row_size(self.slots.len())
    }

    /// How many access epochs on `target` have been completed.
    #[inline(always)]
    pub(super) fn completions(&self, target: usize) -> &AtomicU32 {
        // SAFETY: a row begins with it.
        unsafe { &*(self.row(target) as *const AtomicU32) }
    }

    /// How many times `target` has posted to `origin`.
    #[inline(always)]
    pub(super) fn posts(&self, origin: usize, target: usize) -> &AtomicU8 {
        assert!(target < self.slots.len());
        // SAFETY: a row has one for each member.
        unsafe { &*((self.row(origin) + size_of::<AtomicU32>() + target) as *const AtomicU8) }
    }

    pub(super) fn slots(&self) -> &[Slot] {
        self.slots
    }

    pub(super) fn own(&self) -> &Slot {
        self.own
    }

    /// Shuts out all other accumulates on the memory of `rank`.
    #[inline(always)]
    pub(super) fn guard(&self, rank: usize) -> Guard<'_> {
        let guard = self.guards[rank].hold();
        if let Some(fences) = self.fences.filter(|_| !guard.0.compulsory.load(Relaxed)) {
            self.make_compulsory(rank, fences);
        }
        guard
    }

    #[cold]
    fn make_compulsory(&self, rank: usize, fences: AcrossProcesses) {
        self.guards[rank].compulsory.store(true, Relaxed);
        fences.heavy();
        self.slots.iter().for_each(|slot| spin_while(|| slot.unguarded.0.load(Acquire) == rank + 1));
    }

    /// The same, if that needs neither waiting nor a fence.
    #[inline(always)]
    pub(super) fn try_guard(&self, rank: usize) -> Option<Guard<'_>> {
        let lock = *self.guards.get(rank)?;
        lock.try_hold().filter(|_| lock.compulsory.load(Relaxed) || self.fences.is_none())
    }

    /// Permits CPU atomics on the memory of `rank`, unless that would mean waiting. It must end inside the engine,
    /// which keeps this process to one announcement at a time.
    #[inline(always)]
    pub(super) fn permit(&self, rank: usize) -> Option<Permit<'_>> {
        let lock = *self.guards.get(rank)?;
        self.own.unguarded.0.store(rank + 1, Release);
        let announced = Announcement(&self.own.unguarded.0);
        fence::light();
        if self.fences.is_some() && !lock.compulsory.load(Relaxed) {
            return Some((Some(announced), None));
        }
        drop(announced);
        Some((None, Some(lock.try_hold()?)))
    }
}
