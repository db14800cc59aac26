//! Accesses to another process's private memory. A system call takes several times as long as an answer from a target
//! that is in MPI, but the target may be computing. So an [origin] writes [commands](command) into a queue in the
//! target's [arena](super::arena), and the [target] runs them whenever it makes progress. If the origin has waited as
//! long as it would take to run them itself by single copy, it does that.
//!
//! Whoever runs commands holds the queue's lock, so each is run once and in order, and the target's guard for those that
//! must be atomic. Nothing depends on the target's noticing a command, which is why the doorbell needs no fences.

mod command;
mod origin;
mod pieces;
mod place;
mod target;

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use self::command::Command;
pub(super) use self::origin::{Neighbour, Until};
pub(super) use self::pieces::Access;
pub(super) use self::target::{drain, own_arena};
pub(crate) use self::target::{forget_arena, is_serving, serve};

pub(super) const SHORTEST_AREA: usize = 32 << 10;
pub(super) const LONGEST_AREA: usize = 256 << 10;
const SLOTS: usize = 128;
const LINE: usize = 64;
/// A payload this short lies in its slot.
const INLINE: usize = 40;

/// How far a command has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Posted = 1,
    Done,
    /// The origin has run it, and has the error.
    Failed,
}

/// A command and its answer share a cache line, so the round trip moves no other.
#[repr(C, align(64))]
struct Slot {
    /// The command's number, and its [`State`] in the low bits.
    stamp: AtomicU32,
    command: UnsafeCell<Command>,
    inline: UnsafeCell<[u8; INLINE]>,
}

const _: () = assert!(size_of::<Slot>() == LINE);

impl Slot {
    #[inline(always)]
    fn is(&self, number: u64, state: State) -> bool {
        self.stamp.load(Acquire) == (number as u32) << 2 | state as u32
    }

    #[inline(always)]
    fn set(&self, number: u64, state: State) {
        self.stamp.store((number as u32) << 2 | state as u32, Release);
    }
}

/// It stays in the target's cache until an origin loses patience.
#[repr(C, align(128))]
struct Runner {
    is_locked: AtomicBool,
    /// The number of the next command to run.
    next: AtomicU64,
}

/// The payload area follows. All zeros is an empty queue.
#[repr(C)]
struct Header {
    /// Whether the target polls the queue.
    is_watched: AtomicBool,
    runner: Runner,
    slots: [Slot; SLOTS],
}

#[derive(Clone, Copy)]
pub(super) struct QueueMemory(*mut Header);

// SAFETY: a slot and its payload belong to the origin until they are posted, and then to the holder of the lock until
// they are done.
unsafe impl Send for QueueMemory {}

/// The right to run a queue's commands.
struct Running<'a>(&'a Runner);

impl Drop for Running<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_locked.store(false, Release);
    }
}

impl QueueMemory {
    pub(super) fn size(area_len: usize) -> usize {
        size_of::<Header>() + area_len
    }

    /// # Safety
    /// [`Self::size`] bytes at `start` must be aligned to 128, have started as zeros, and serve nothing else for as long
    /// as the result is used.
    pub(super) unsafe fn new(start: *mut u8) -> Self {
        Self(start.cast())
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the maker vouches for the memory, and every field may change behind a reference.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    fn slot(&self, number: u64) -> &Slot {
        &self.header().slots[number as usize % SLOTS]
    }

    #[inline(always)]
    fn payload(&self, number: u64, command: &Command) -> *mut u8 {
        match command.line {
            command::IN_SLOT => self.slot(number).inline.get().cast(),
            line => self.0.wrapping_add(1).cast::<u8>().wrapping_add(usize::from(line) * LINE),
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<Running<'_>> {
        let runner = &self.header().runner;
        (!runner.is_locked.load(Relaxed) && !runner.is_locked.swap(true, Acquire)).then(|| Running(runner))
    }
}
