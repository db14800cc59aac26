//! A member's view of a ring: the slots in which a communicator, or a persistent collective, takes its
//! [steps](ferrule_sys::steps). A slot holds a stamp, a *signature* that stands for the lengths of its member, and either
//! short data or the offset of a buffer with longer data.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use ferrule_sys::copy;
use ferrule_sys::steps::{Awaited, BUFFER, BUFFERS, Stepper};

use super::pool::{Pool, RingMemory, SLOT};
use crate::Result;
use crate::coll::Team;
use crate::coll::scratch::{LINE, Span};
use crate::coll::steps::disagreement;
use crate::p2p::Transfer;

/// The signature of a member that has met an error, and so has no data.
pub(super) const FAILED: u64 = u64::MAX;
/// Data up to this length follows the signature, and so begins in the same cache line.
pub(super) const INLINE: usize = SLOT - std::mem::offset_of!(Slot, buffer);
/// So many rings of a process keep their buffers between calls. The others borrow them from the pool for each call.
const MOST_KEEPERS: usize = 16;

static KEEPERS: AtomicUsize = AtomicUsize::new(0);

/// How much to reserve for `len` bytes whose buffer may be [traded](Ring::trade_buffers).
#[inline(always)]
pub(super) fn tradable(len: usize) -> usize {
    if len > INLINE { BUFFER } else { len }
}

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
    /// The team of the collectives, if that has two groups.
    pub(super) two_groups: Option<Box<Team>>,
    /// Whose operands a reduction combines: all members, or those of the other group.
    pub(super) operands: Range<usize>,
    /// Wake-ups, if they could not be sent at once.
    pub(super) wakeups: Vec<Transfer>,
    /// Offsets in the pool, or 0.
    buffers: [u64; BUFFERS],
    /// Whether the present call has written to one.
    has_buffered: bool,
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
            two_groups: None,
            operands: 0..team.size(),
            team,
            wakeups: Vec::new(),
            buffers: [0; _],
            has_buffered: false,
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
        (0..self.size() - 1).map(move |index| index + usize::from(index >= rank))
    }

    /// Whether `holds` for what each of the others has posted for the current step.
    #[inline(always)]
    pub(super) fn all_others(&self, holds: impl Fn(u64) -> bool) -> bool {
        for other in self.others() {
            if !holds(self.signature(other)) {
                return false;
            }
        }
        true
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
        self.stepper.readers(if len > INLINE { len } else { 0 })
    }

    /// Where to write those bytes, once there are no such readers.
    #[inline(always)]
    pub(super) fn room(&mut self, len: usize) -> Span {
        let next = self.stepper.step() + 1;
        if len > INLINE {
            return self.room_in_buffer(len);
        }
        self.data_at(self.rank(), next, len)
    }

    #[inline(never)]
    fn room_in_buffer(&mut self, len: usize) -> Span {
        let (index, offset) = self.stepper.take_room(len, self.has_buffered);
        if self.buffers[index] == 0 {
            self.buffers[index] = self.pool.take_buffer();
        }
        self.has_buffered = true;
        let offset = self.buffers[index] + offset as u64;
        // SAFETY: the slot lies within the ring and the bytes within the buffer, and no one reads either.
        unsafe {
            (*self.slot(self.rank(), self.stepper.step() + 1)).buffer.store(offset, Relaxed);
            Span::new(self.pool.address(offset), len)
        }
    }

    /// The first `len` bytes that a member wrote for the current step. It must be as many, or both be more than fit inline.
    #[inline(always)]
    pub(super) fn data(&self, member: usize, len: usize) -> Span {
        self.data_at(member, self.stepper.step(), len)
    }

    /// Gives the operands of the members from `first` on: this one's, or as many bytes of what another has posted.
    #[inline(always)]
    pub(super) fn operands_from(&self, first: usize, own: Span) -> impl Fn(usize) -> Span {
        #[inline(always)]
        move |index| if first + index == self.rank() { own } else { self.data(first + index, own.len()) }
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

    /// For a member that may post `len` bytes again with no wait. Otherwise each post would stall while its line is taken back from
    /// those who read it last. Fetching further ahead is slower.
    #[inline(always)]
    pub(super) fn prepare_later_post(&self, len: usize) {
        let slot = self.slot(self.rank(), self.stepper.step() + 2);
        copy::prepare_to_write(slot);
        if (INLINE - LINE + 1..=INLINE).contains(&len) {
            copy::prepare_to_write(slot.wrapping_byte_add(LINE));
        }
    }

    /// Checks that members that have posted the current step have this one's signature.
    #[inline(always)]
    pub(super) fn compare(&self, members: impl Iterator<Item = usize>) -> Result<()> {
        for member in members {
            if self.signature(member) != self.signature {
                return Err(disagreement());
            }
        }
        Ok(())
    }

    /// Two members trade buffers, so each writes the lines that it read last. Those are in its own cache, whereas taking
    /// back the lines that it wrote costs as much as the other's reading them. It is for a step in which each has waited
    /// for the other and does this too, and has taken a whole buffer if `is_buffered` holds for its signature.
    #[inline(always)]
    pub(super) fn trade_buffers(&mut self, is_buffered: impl Fn(&Self, u64) -> bool) {
        if self.has_buffered
            && self.size() == 2
            && is_buffered(self, self.signature(1 - self.rank()))
            && let Some(index) = self.stepper.posted_buffer()
        {
            // SAFETY: the slot lies within the ring.
            self.buffers[index] = unsafe { (*self.slot(1 - self.rank(), self.stepper.step())).buffer.load(Relaxed) };
        }
    }

    /// Checks that all members have one signature, and [trades buffers](Self::trade_buffers) if so.
    #[inline(always)]
    pub(super) fn require_unanimity(&mut self) -> Result<()> {
        self.compare(self.others())?;
        self.trade_buffers(|_, _| true);
        Ok(())
    }

    /// For a member that gives up waiting for the current step. The other may yet trade for its buffer.
    pub(super) fn abandon_step(&mut self) {
        self.stepper.posted_buffer().filter(|_| self.size() == 2).inspect(|index| self.buffers[*index] = 0);
    }

    #[inline(always)]
    pub(in crate::coll) fn begin_call(&mut self, tag: i32, is_blocking: bool) {
        (self.stepper.call, self.is_blocking) = (tag as u16, is_blocking);
    }

    /// Follows the last read of a call, however that has ended. It must run outside the locks.
    #[inline(always)]
    pub(in crate::coll) fn end_call(&mut self) {
        if self.owes_step | self.has_buffered | !self.wakeups.is_empty() {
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
        while let Some(wakeup) = self.wakeups.pop() {
            wakeup.detach();
        }
        self.stepper.cancel_room();
        if std::mem::take(&mut self.has_buffered) && !self.keeps_buffers {
            let admit = |keepers| (keepers < MOST_KEEPERS).then_some(keepers + 1);
            self.keeps_buffers = KEEPERS.try_update(Relaxed, Relaxed, admit).is_ok();
            if !self.keeps_buffers {
                self.return_buffers();
            }
        }
    }

    fn return_buffers(&mut self) {
        self.stepper.close_buffer();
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
