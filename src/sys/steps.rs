//! The protocol of shared-memory collectives. The members of a group go through numbered steps. In each, a member fills a
//! slot of its own, *posts* the step, and reads the slots of those it waits for. Posting also says that it has finished
//! reading all earlier steps, which is how a writer knows that a slot may be used again. Data that is too long for the slot
//! goes in one of the member's buffers, under the same rule.
//!
//! A member that stops polling *registers* what it waits for. The post that completes that wait claims the registration,
//! and its poster must then wake the member.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicU64, fence};

/// A member's slots are used in rotation.
pub const SLOTS: u64 = if cfg!(loom) { 3 } else { 64 };
/// How many buffers it has, and their length.
pub const BUFFERS: usize = if cfg!(loom) { 2 } else { 4 };
pub const BUFFER: usize = if cfg!(loom) { 2 * SPACING } else { 128 << 10 };
/// What is written at different times, or by different members, lies this far apart.
pub const SPACING: usize = 128;
pub const MOST_MEMBERS: usize = u16::MAX as usize;
/// A stamp is a step, and below it the number of the call that it belongs to.
const CALL_BITS: u32 = u16::BITS;

/// The words that the members share. At first no stamp may be past the step that they start from, and all else must be 0.
pub trait Words {
    /// That of a member's slot for a step, which is the same for steps that are [`SLOTS`] apart.
    fn stamp(&self, member: usize, step: u64) -> &AtomicU64;
    fn registration(&self, member: usize) -> &AtomicU64;
    /// At least the number of registrations.
    fn sleepers(&self) -> &AtomicU64;
}

/// Members that must have posted a step.
#[derive(Clone, PartialEq, Eq)]
pub struct Awaited {
    pub step: u64,
    pub members: Range<usize>,
}

/// One member's position.
pub struct Stepper<W> {
    pub words: W,
    /// Members that are in different calls never see each other's posts.
    pub call: u16,
    me: usize,
    size: usize,
    /// The last step that this member posted.
    step: u64,
    /// A step that every member is known to have posted.
    floor: u64,
    /// For each buffer, the step that all must have posted before it is written from its start again.
    free_at: [u64; BUFFERS],
    /// The buffer that was written last, and how much of it.
    last_buffer: usize,
    used: usize,
}

impl<W: Words> Stepper<W> {
    pub fn new(words: W, me: usize, size: usize, step: u64) -> Self {
        assert!(me < size && size <= MOST_MEMBERS);
        Self { words, call: 0, me, size, step, floor: step, free_at: [0; _], last_buffer: 0, used: 0 }
    }

    #[inline(always)]
    pub fn me(&self) -> usize {
        self.me
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn step(&self) -> u64 {
        self.step
    }

    /// What to wait for before writing for the next step, which needs `len` bytes of a buffer.
    #[inline(always)]
    pub fn readers(&self, len: usize) -> Option<Awaited> {
        // Waiting for a later step than is needed makes the next few steps free.
        const SPARE: u64 = SLOTS / 2 - 1;
        let mut step = if self.floor + SLOTS <= self.step + 1 { self.step + 2 + SPARE - SLOTS } else { 0 };
        if len > 0 && self.used + len > BUFFER {
            step = step.max(self.free_at.into_iter().fold(u64::MAX, u64::min));
        }
        (step > self.floor).then_some(Awaited { step, members: 0..self.size })
    }

    /// The buffer for those bytes and their offset in it, once there are no such readers. The first free buffer is the
    /// likeliest to be in a cache. A member that is so far ahead that it has none fills up the last. So does one whose data
    /// `goes_on` from the last, so that the readers' prefetchers run on from one piece into the next.
    #[inline(always)]
    pub fn take_room(&mut self, len: usize, goes_on: bool) -> (usize, usize) {
        if !(goes_on && self.used + len <= BUFFER)
            && let Some(free) = self.free_at.iter().position(|step| *step <= self.floor)
        {
            (self.last_buffer, self.used) = (free, 0);
        }
        let (buffer, offset) = (self.last_buffer % BUFFERS, self.used);
        assert!(offset + len <= BUFFER);
        (self.free_at[buffer], self.used) = (self.step + 2, offset + len.next_multiple_of(SPACING));
        (buffer, offset)
    }

    /// The buffer that was last written for the current step.
    #[inline(always)]
    pub fn posted_buffer(&self) -> Option<usize> {
        self.free_at.iter().position(|step| *step == self.step + 1)
    }

    /// For the end of a call, which may have taken room for a step that it never posted.
    #[inline(always)]
    pub fn cancel_room(&mut self) {
        let free_at = &mut self.free_at[self.last_buffer % BUFFERS];
        *free_at = (*free_at).min(self.step + 1);
    }

    /// Leaves the rest of the last buffer unused.
    pub fn close_buffer(&mut self) {
        self.used = BUFFER;
    }

    /// For a step that every member is known to have posted.
    #[inline(always)]
    pub fn raise_floor(&mut self, step: u64) {
        self.floor = self.floor.max(step);
    }

    /// Publishes what has been written for the next step. [`Self::wake`] must follow before the step after it.
    #[inline(always)]
    pub fn post(&mut self) {
        self.step += 1;
        self.words.stamp(self.me, self.step).store(self.own_stamp(), Release);
    }

    #[inline(always)]
    fn own_stamp(&self) -> u64 {
        self.step << CALL_BITS | u64::from(self.call)
    }

    /// Drops the members that have posted from the front, and says whether that was all.
    #[inline(always)]
    pub fn have_posted(&self, Awaited { step, members }: &mut Awaited) -> bool {
        while members.start < members.end {
            if members.start != self.me {
                let stamp = self.words.stamp(members.start, *step).load(Acquire);
                if if *step == self.step { stamp != self.own_stamp() } else { stamp >> CALL_BITS < *step } {
                    return false;
                }
            }
            members.start += 1;
        }
        true
    }

    /// Asks to be woken. Look at the posts once more before sleeping: either that sees the last, or its poster sees this.
    pub fn register(&self, Awaited { step, members }: &Awaited) {
        self.words.sleepers().fetch_add(1, Relaxed);
        self.words.registration(self.me).swap(step << 32 | (members.start as u64) << 16 | members.end as u64, Relaxed);
        fence(SeqCst);
    }

    /// Must follow each [`Self::register`]. Says whether a poster has claimed the registration.
    pub fn unregister(&self) -> bool {
        self.words.sleepers().fetch_sub(1, Relaxed);
        self.words.registration(self.me).swap(0, Relaxed) == 0
    }

    /// Whether [`Self::wake`] has anything to do. Its fence costs nothing once the post has had time to leave this core.
    #[inline(always)]
    pub fn has_sleepers(&self) -> bool {
        fence(SeqCst);
        self.words.sleepers().load(Relaxed) != 0
    }

    /// Names the members whose waits the last post has completed, each to only one poster. It follows
    /// [`Self::has_sleepers`].
    pub fn wake(&self, mut wake: impl FnMut(usize)) {
        // Most sleepers wait for the same members, so each of those is looked at about once.
        let mut posted = 0..0;
        for sleeper in 0..self.size {
            let word = self.words.registration(sleeper);
            let seen = word.load(Relaxed);
            let members = usize::from((seen >> 16) as u16)..usize::from(seen as u16);
            if (seen >> 32) as u32 != self.step as u32 || !members.contains(&self.me) {
                continue;
            }
            if !posted.contains(&members.start) {
                posted = members.start..members.start;
            }
            while posted.end < members.end
                && self.words.stamp(posted.end, self.step).load(Acquire) >> CALL_BITS >= self.step
            {
                posted.end += 1;
            }
            if posted.end >= members.end && word.compare_exchange(seen, 0, Relaxed, Relaxed).is_ok() {
                wake(sleeper);
            }
        }
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::Arc;
    use loom::sync::mpsc::{Receiver, Sender, channel};

    use super::*;
    use crate::sync::UnsafeCell;

    const PLACES: usize = BUFFER / SPACING;

    #[derive(Default)]
    struct Memory {
        stamps: [[AtomicU64; SLOTS as usize]; 3],
        /// `loom` fails if a read and a write of one of these are not in order.
        data: [UnsafeCell<u64>; 3 * BUFFERS * PLACES],
        /// What each slot holds: an index in `data`.
        places: [[UnsafeCell<usize>; SLOTS as usize]; 3],
        registrations: [AtomicU64; 3],
        sleepers: AtomicU64,
    }

    impl Words for Arc<Memory> {
        fn stamp(&self, member: usize, step: u64) -> &AtomicU64 {
            &self.stamps[member][(step % SLOTS) as usize]
        }

        fn registration(&self, member: usize) -> &AtomicU64 {
            &self.registrations[member]
        }

        fn sleepers(&self) -> &AtomicU64 {
            &self.sleepers
        }
    }

    /// It never polls, and sleeps with no limit, so a lost wake-up is a deadlock. `loom` also fails if one is left over.
    struct Member {
        stepper: Stepper<Arc<Memory>>,
        /// Where each of its buffers begins in the data.
        buffers: [usize; BUFFERS],
        inbox: Receiver<()>,
        others: Vec<Sender<()>>,
    }

    impl Member {
        fn wait(&self, mut awaited: Awaited) {
            while !self.stepper.have_posted(&mut awaited) {
                self.stepper.register(&awaited);
                if !self.stepper.have_posted(&mut awaited) {
                    self.inbox.recv().unwrap();
                    assert!(self.stepper.unregister());
                } else if self.stepper.unregister() {
                    self.inbox.recv().unwrap();
                }
            }
        }

        /// Posts a value that names the step and the member in `len` bytes of a buffer, and checks those of `members`. Two
        /// members that take whole buffers and wait for each other trade them.
        fn step(&mut self, len: usize, members: Range<usize>) {
            if let Some(readers) = self.stepper.readers(len) {
                self.wait(readers.clone());
                self.stepper.raise_floor(readers.step);
            }
            let (step, memory) = (self.stepper.step() + 1, Arc::clone(&self.stepper.words));
            let (slot, me) = ((step % SLOTS) as usize, self.stepper.me());
            let (buffer, offset) = self.stepper.take_room(len, step == 2);
            let place = self.buffers[buffer] + offset / SPACING;
            // SAFETY: `loom` checks the accesses.
            unsafe {
                memory.places[me][slot].with_mut(|cell| *cell = place);
                memory.data[place].with_mut(|data| *data = 10 * step + me as u64);
            }
            self.stepper.post();
            if self.stepper.has_sleepers() {
                self.stepper.wake(|sleeper| self.others[sleeper].send(()).unwrap());
            }
            self.wait(Awaited { step, members: members.clone() });
            // SAFETY: as above.
            let place_of = |member: usize| memory.places[member][slot].with(|cell| unsafe { *cell });
            if members.len() == 2 && len == BUFFER {
                self.buffers[self.stepper.posted_buffer().unwrap()] = place_of(1 - me);
            }
            for member in members {
                // SAFETY: as above.
                assert_eq!(memory.data[place_of(member)].with(|data| unsafe { *data }), 10 * step + member as u64);
            }
        }
    }

    fn check(size: usize, preemptions: usize, body: fn(&mut Member)) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(preemptions);
        model.check(move || {
            let memory = Arc::new(Memory::default());
            let (others, inboxes): (Vec<_>, Vec<_>) = (0..size).map(|_| channel()).unzip();
            let mut members = inboxes.into_iter().enumerate().map(|(me, inbox)| Member {
                stepper: Stepper::new(Arc::clone(&memory), me, size, 0),
                buffers: std::array::from_fn(|buffer| (me * BUFFERS + buffer) * PLACES),
                inbox,
                others: others.clone(),
            });
            let mut first = members.next().unwrap();
            let threads: Vec<_> = members.map(|mut member| loom::thread::spawn(move || body(&mut member))).collect();
            body(&mut first);
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
    }

    #[test]
    fn loom_a_root_that_runs_ahead_reuses_only_slots_that_have_been_read() {
        check(2, 2, |member| (0..=SLOTS).for_each(|_| member.step(SPACING, 0..1)));
    }

    #[test]
    fn loom_a_root_that_runs_ahead_reuses_only_buffers_that_have_been_read() {
        check(2, 2, |member| (0..=BUFFERS).for_each(|_| member.step(BUFFER, 0..1)));
    }

    #[test]
    fn loom_members_that_exchange_see_each_step_whole() {
        check(2, 2, |member| (0..=SLOTS).for_each(|_| member.step(BUFFER, 0..2)));
    }

    #[test]
    fn loom_the_last_of_two_arrivals_wakes_a_sleeper_once() {
        check(3, 2, |member| member.step(SPACING, if member.stepper.me() == 0 { 0..3 } else { 0..0 }));
    }
}
