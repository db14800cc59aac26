//! A communicator's board: memory that all its members share, on which blocking collectives need no messages.
//!
//! Members go through numbered steps together. In each, a member writes its part of the board, posts a note, and reads
//! the parts of those it waits for. Posting also says that it has finished reading all earlier steps, which is how a
//! writer knows that a place may be used again. Every collective takes its first step whatever its lengths are, so
//! members that disagree find that out and stay in step.
//!
//! A member that hears of a revocation while it waits marks the board as *spoilt*, and then runs through its steps out of
//! turn. Every member looks at that mark after its last read, so none returns what it read of such a member.

mod lease;
mod memory;
pub(super) mod moves;
pub(super) mod reductions;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

pub(super) use self::lease::{Lease, Slot};
use self::memory::{INLINE, LANES, Memory, NOTES};
use super::scratch::Span;
use super::steps::disagreement;
use crate::channel::{Channel, ChannelId};
use crate::group::Group;
use crate::wait::Subject;
use crate::{Result, wait, with};

/// How long a member with a core of its own looks at the board alone: a few microseconds.
const SPINS: u32 = 200;
/// A member that never has to wait still owes progress to its other operations.
const STEPS_BETWEEN_POLLS: u64 = 64;

pub struct Board {
    memory: Memory,
    group: Group,
    /// The communicator's first.
    context: ferrule_pml::Context,
    rank: usize,
    size: usize,
    /// Whether there are more ranks than cores. All members have the same value.
    crowded: bool,
    /// The last step that this member posted.
    step: u64,
    /// A step that every member is known to have posted.
    floor: u64,
}

impl Board {
    #[inline(always)]
    pub(super) fn rank(&self) -> usize {
        self.rank
    }

    fn channel(&self) -> ChannelId {
        ChannelId::of(self.context)
    }

    /// Whether what has been read so far may be wrong.
    #[inline(always)]
    fn is_spoilt(&self) -> bool {
        fence(Acquire);
        self.memory.spoilt().load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn require_unspoilt(&self) -> Result<()> {
        if self.is_spoilt() { Err(self.learn_of_revocation()) } else { Ok(()) }
    }

    #[cold]
    fn learn_of_revocation(&self) -> crate::Error {
        with(|engine| engine.revoke_here(self.context));
        crate::failure::revoked()
    }

    /// Says whether the communicator is revoked.
    fn spoil_if_revoked(&self) -> bool {
        let is_revoked = self.channel().with(|channel| channel.is_revoked(self.context));
        if is_revoked {
            self.memory.spoilt().store(true, Relaxed);
            fence(SeqCst);
        }
        is_revoked
    }

    #[inline(always)]
    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let rank = self.rank;
        (0..self.size).filter(move |&other| other != rank)
    }

    /// Where this member writes `len` bytes for its next step, once no one reads what was there before.
    #[inline(always)]
    fn draft(&mut self, len: usize) -> Span {
        let next = self.step + 1;
        if len > INLINE && self.floor + LANES <= next {
            self.await_all(next + 1 - LANES);
        } else if self.floor + NOTES <= next {
            // Waiting for more than is needed makes the next few steps free.
            self.await_all(next - NOTES / 2);
        }
        self.memory.data(self.rank, next, len)
    }

    /// The `len` bytes that a member wrote for the current step.
    #[inline(always)]
    fn data(&self, rank: usize, len: usize) -> Span {
        self.memory.data(rank, self.step, len)
    }

    #[inline(always)]
    fn terms(&self, rank: usize) -> u64 {
        self.memory.note(rank, self.step).terms.load(Relaxed)
    }

    /// Begins the next step, which must have been drafted. [`Self::alert`] must follow before any long wait.
    #[inline(always)]
    fn post(&mut self, terms: u64) {
        self.step += 1;
        let note = self.memory.note(self.rank, self.step);
        note.terms.store(terms, Relaxed);
        note.step.store(self.step, Release);
        if self.step.is_multiple_of(STEPS_BETWEEN_POLLS) {
            poll(self.channel());
        }
    }

    /// After a post, waits for the members in `ranks` to post the same step.
    #[inline(always)]
    fn await_posts(&self, ranks: Range<usize>) {
        // The alert's fence costs nothing once the post has had time to leave this core.
        let missing = self.spin(self.step, ranks);
        self.alert(false);
        if !missing.is_empty() {
            self.doze(self.step, missing);
        }
    }

    /// After a post, waits for all members, and checks that they have the same terms.
    #[inline(always)]
    fn join(&mut self, terms: u64) -> Result<()> {
        self.await_posts(0..self.size);
        self.floor = self.step;
        if self.others().all(|other| self.terms(other) == terms) { Ok(()) } else { Err(disagreement()) }
    }

    #[inline(always)]
    fn meet(&mut self, terms: u64) -> Result<()> {
        self.post(terms);
        self.join(terms)
    }

    #[inline(never)]
    fn await_all(&mut self, step: u64) {
        let missing = self.spin(step, 0..self.size);
        if !missing.is_empty() {
            self.doze(step, missing);
        }
        self.floor = self.floor.max(step);
    }

    /// Drops from the front of `ranks` those that have posted `step`, and says whether that was all.
    #[inline(always)]
    fn have_posted(&self, step: u64, ranks: &mut Range<usize>) -> bool {
        while ranks.start < ranks.end {
            if ranks.start != self.rank && self.memory.note(ranks.start, step).step.load(Acquire) < step {
                return false;
            }
            ranks.start += 1;
        }
        true
    }

    /// Waits briefly, and returns the ranks that are still to be waited for.
    #[inline(always)]
    fn spin(&self, step: u64, mut ranks: Range<usize>) -> Range<usize> {
        let mut spins = if self.crowded { 0 } else { SPINS };
        while !self.have_posted(step, &mut ranks) && spins > 0 {
            std::hint::spin_loop();
            spins -= 1;
        }
        ranks
    }

    /// Waits in the engine's loop, which may sleep. Either we see the last post, or its alert sees our bit.
    #[inline(never)]
    fn doze(&self, step: u64, mut ranks: Range<usize>) {
        let (word, bit) = (&self.memory.dozing()[self.rank / 64], 1 << (self.rank % 64));
        word.fetch_or(bit, Relaxed);
        fence(SeqCst);
        let mut is_over = || self.have_posted(step, &mut ranks) || self.spoil_if_revoked();
        wait::drive_for(Subject::Any, || is_over().then_some(()).ok_or(self.channel().into()));
        word.fetch_and(!bit, Relaxed);
    }

    /// Wakes the members that may be asleep, if this post completes its step or they are `awaiting_me` alone.
    #[inline(always)]
    fn alert(&self, awaiting_me: bool) {
        fence(SeqCst);
        if self.memory.dozing().iter().any(|word| word.load(Relaxed) != 0) {
            self.wake_dozers(awaiting_me);
        }
    }

    #[inline(never)]
    fn wake_dozers(&self, awaiting_me: bool) {
        if awaiting_me || self.have_posted(self.step, &mut (0..self.size)) {
            let dozing = self.memory.dozing().each_ref().map(|word| word.load(Relaxed));
            let dozers = self.others().filter(|other| dozing[other / 64] >> (other % 64) & 1 != 0);
            self.channel()
                .with(|channel| dozers.for_each(|other| channel.pml().router.wake(self.group.peers()[other])));
        }
    }
}

#[cold]
#[inline(never)]
fn poll(id: ChannelId) {
    // Steps on a board are no messages, but must not pass for idleness.
    id.with(Channel::stir);
    wait::poll_on(id.into());
}
