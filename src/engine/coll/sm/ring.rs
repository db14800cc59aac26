//! A member's view of a ring: the slots in which a communicator, or a persistent collective, takes its
//! [steps](ferrule_sys::steps). A slot holds a stamp, a *signature* that stands for the lengths of its member, and either
//! short data or the offset of a buffer with longer data.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ferrule_sys::steps::{Awaited, SLOTS, Stepper};

use super::pool::{BUFFER, Pool, RingMemory, SLOT};
use crate::Result;
use crate::coll::Team;
use crate::coll::scratch::Span;
use crate::coll::steps::disagreement;
use crate::p2p::Transfer;

/// The signature of a member that has met an error, and so has no data.
pub(super) const FAILED: u64 = u64::MAX;
/// Data up to this length follows the signature, and so begins in the same cache line.
pub(super) const INLINE: usize = SLOT - std::mem::offset_of!(Slot, buffer);
/// A member's buffers are used in rotation.
const BUFFERS: u64 = 4;
/// So many rings of a process keep their buffers between calls. The others borrow them from the pool for each call.
const MOST_KEEPERS: usize = 16;

static KEEPERS: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
struct Slot {
    _stamp: AtomicU64,
    signature: AtomicU64,
    buffer: AtomicU64,
}

pub struct Ring {
    pub(super) stepper: Stepper<RingMemory>,
    pool: Arc<Pool>,
    /// The members, and the envelope of the messages that wake them.
    pub(super) team: Team,
    /// Those messages, if they could not be sent at once.
    pub(super) wakeups: Vec<Transfer>,
    /// Offsets in the pool, or 0.
    buffers: [u64; BUFFERS as usize],
    /// The last step for which it took a buffer, or 0 once the call is over.
    buffered_step: u64,
    keeps_buffers: bool,
    /// The last that this member posted.
    signature: u64,
    pub(super) is_oversubscribed: bool,
    /// Whether the present call has a thread to itself.
    pub(super) is_blocking: bool,
    /// The others wait for another step of this call, and its slot is free.
    pub(super) owes_step: bool,
}

impl Ring {
    /// Every member of the team must do this, in its own time.
    pub(super) fn open(pool: Arc<Pool>, team: Team, key: super::pool::Key) -> Self {
        let (memory, step) = pool.open_ring(key, team.size());
        Self {
            stepper: Stepper::new(memory, team.rank(), team.size(), step),
            is_oversubscribed: pool.is_oversubscribed(),
            pool,
            team,
            wakeups: Vec::new(),
            buffers: [0; _],
            buffered_step: 0,
            keeps_buffers: false,
            signature: 0,
            is_blocking: false,
            owes_step: false,
        }
    }

    #[inline(always)]
    pub(in crate::coll) fn rank(&self) -> usize {
        self.stepper.me()
    }

    #[inline(always)]
    pub(in crate::coll) fn size(&self) -> usize {
        self.stepper.size()
    }

    #[inline(always)]
    pub(super) fn everyone(&self) -> Range<usize> {
        0..self.size()
    }

    #[inline(always)]
    pub(super) fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let rank = self.rank();
        self.everyone().filter(move |&other| other != rank)
    }

    /// Whether there are so many members that they should not all read each other's slots. With more ranks than cores,
    /// each further step costs a round of the scheduler.
    #[inline(always)]
    pub(super) fn is_large(&self) -> bool {
        self.size() > if self.is_oversubscribed { 128 } else { 32 }
    }

    #[inline(always)]
    fn slot(&self, member: usize, step: u64) -> *mut Slot {
        self.stepper.words.slot(member, step).cast()
    }

    /// What to wait for before `len` bytes may be written for the next step.
    #[inline(always)]
    pub(super) fn readers(&self, len: usize) -> Option<Awaited> {
        if len > INLINE { self.stepper.readers(BUFFERS) } else { self.stepper.readers(SLOTS) }
    }

    /// Where to write those bytes, once there are no such readers.
    #[inline(always)]
    pub(super) fn room(&mut self, len: usize) -> Span {
        let next = self.stepper.step() + 1;
        if len > INLINE {
            self.attach_buffer(next);
        }
        self.data_at(self.rank(), next, len)
    }

    #[inline]
    fn attach_buffer(&mut self, step: u64) {
        let index = (step % BUFFERS) as usize;
        if self.buffers[index] == 0 {
            self.buffers[index] = self.pool.take_buffer();
        }
        self.buffered_step = step;
        // SAFETY: the slot lies within the ring.
        unsafe { (*self.slot(self.rank(), step)).buffer.store(self.buffers[index], Relaxed) };
    }

    /// The first `len` bytes that a member wrote for the current step. It must be as many, or both be more than fit inline.
    #[inline(always)]
    pub(super) fn data(&self, member: usize, len: usize) -> Span {
        self.data_at(member, self.stepper.step(), len)
    }

    #[inline(always)]
    fn data_at(&self, member: usize, step: u64, len: usize) -> Span {
        // SAFETY: the bytes lie within the slot or its buffer, and the order of steps keeps readers and the writer apart.
        unsafe {
            let inline = &raw mut (*self.slot(member, step)).buffer;
            if len <= INLINE {
                return Span::new(inline.cast(), len);
            }
            assert!(len <= BUFFER);
            Span::new(self.pool.address((*inline).load(Relaxed)), len)
        }
    }

    /// What a member posted for the current step.
    #[inline(always)]
    pub(super) fn signature(&self, member: usize) -> u64 {
        // SAFETY: the slot lies within the ring.
        unsafe { (*self.slot(member, self.stepper.step())).signature.load(Relaxed) }
    }

    #[inline(always)]
    pub(super) fn own_signature(&self) -> u64 {
        self.signature
    }

    /// Begins the next step, which must have [room](Self::room). A wait, if only for no one, must follow.
    #[inline(always)]
    pub(super) fn post(&mut self, signature: u64) {
        self.signature = signature;
        // SAFETY: the slot lies within the ring.
        unsafe { (*self.slot(self.rank(), self.stepper.step() + 1)).signature.store(signature, Relaxed) };
        self.stepper.post();
    }

    /// Checks that members that have posted the current step have this one's signature.
    #[inline(always)]
    pub(super) fn compare(&self, mut members: impl Iterator<Item = usize>) -> Result<()> {
        if members.all(|member| self.signature(member) == self.signature) { Ok(()) } else { Err(disagreement()) }
    }

    /// Says whether all members have one signature. It is for a step in which each has waited for all, and does this too.
    #[inline(always)]
    pub(super) fn is_unanimous(&mut self) -> bool {
        let is_unanimous = self.others().all(|other| self.signature(other) == self.signature);
        // Two members trade buffers, so each writes the lines that it read last. Those are in its own cache, whereas taking
        // back the lines that it wrote costs as much as the other's reading them.
        if let Some(index) = self.available_buffer().filter(|_| is_unanimous) {
            // SAFETY: the slot lies within the ring.
            self.buffers[index] = unsafe { (*self.slot(1 - self.rank(), self.stepper.step())).buffer.load(Relaxed) };
        }
        is_unanimous
    }

    #[inline(always)]
    fn available_buffer(&self) -> Option<usize> {
        let step = self.stepper.step();
        (self.buffered_step >= step && self.size() == 2).then_some((step % BUFFERS) as usize)
    }

    #[inline(always)]
    pub(super) fn require_unanimity(&mut self) -> Result<()> {
        if self.is_unanimous() { Ok(()) } else { Err(disagreement()) }
    }

    /// For a member that gives up waiting for the current step. The other may yet trade for its buffer.
    pub(super) fn abandon_step(&mut self) {
        self.available_buffer().inspect(|index| self.buffers[*index] = 0);
    }

    #[inline(always)]
    pub(super) fn begin_call(&mut self, tag: i32, is_blocking: bool) {
        (self.stepper.call, self.is_blocking) = (tag as u16, is_blocking);
    }

    /// Follows the last read of a call, however that has ended. It must run outside the locks.
    #[inline(always)]
    pub(super) fn end_call(&mut self) {
        if self.owes_step | (self.buffered_step != 0) | !self.wakeups.is_empty() {
            self.tidy();
        }
        self.stepper.words.finished(self.rank()).store(self.stepper.step(), Release);
    }

    #[inline(never)]
    fn tidy(&mut self) {
        // A callback has thrown. The others see that in the next step, and so all leave the call together.
        if std::mem::take(&mut self.owes_step) {
            self.post(FAILED);
            self.wake_sleepers();
        }
        self.wakeups.drain(..).for_each(Transfer::detach);
        if std::mem::take(&mut self.buffered_step) != 0 && !self.keeps_buffers {
            let admit = |keepers| (keepers < MOST_KEEPERS).then_some(keepers + 1);
            self.keeps_buffers = KEEPERS.try_update(Relaxed, Relaxed, admit).is_ok();
            if !self.keeps_buffers {
                self.return_buffers();
            }
        }
    }

    fn return_buffers(&mut self) {
        let buffers = std::mem::take(&mut self.buffers).into_iter().filter(|buffer| *buffer != 0);
        self.pool.return_buffers(buffers, self.stepper.words, self.stepper.step());
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // In a forked child the ring is still the parent's.
        if crate::process::fork::is_cut_off() {
            return;
        }
        if self.keeps_buffers {
            KEEPERS.fetch_sub(1, Relaxed);
            self.return_buffers();
        }
        self.pool.close_ring(self.stepper.words, self.rank(), self.stepper.step());
    }
}
