//! The protocol of shared-memory collectives. The members of a group go through numbered steps. In each, a member fills a
//! slot of its own, *posts* the step, and reads the slots of those it waits for. Posting also says that it has finished
//! reading all earlier steps, which is how a writer knows that a slot may be used again.
//!
//! A member that stops polling *registers* what it waits for. The post that completes that wait claims the registration,
//! and its poster must then wake the member.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicU64, fence};

/// A member's slots are used in rotation.
pub const SLOTS: u64 = if cfg!(loom) { 2 } else { 16 };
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
}

impl<W: Words> Stepper<W> {
    pub fn new(words: W, me: usize, size: usize, step: u64) -> Self {
        assert!(me < size && size <= MOST_MEMBERS);
        Self { words, call: 0, me, size, step, floor: step }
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

    /// What to wait for before writing, for the next step, to a place that is used every `period` steps.
    #[inline(always)]
    pub fn readers(&self, period: u64) -> Option<Awaited> {
        // Waiting for a later step than is needed makes the next few steps free.
        let spare = if period == SLOTS { (SLOTS / 2).saturating_sub(1) } else { 0 };
        (self.floor + period <= self.step + 1)
            .then(|| Awaited { step: self.step + 2 + spare - period, members: 0..self.size })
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
        let has_posted = |member| match self.words.stamp(member, *step).load(Acquire) {
            stamp if *step == self.step => stamp == self.own_stamp(),
            stamp => stamp >> CALL_BITS >= *step,
        };
        while members.start < members.end {
            if members.start != self.me && !has_posted(members.start) {
                return false;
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

    #[derive(Default)]
    struct Memory {
        stamps: [[AtomicU64; SLOTS as usize]; 3],
        /// `loom` fails if a read and a write of one of these are not in order.
        data: [[UnsafeCell<u64>; SLOTS as usize]; 3],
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

        /// Posts a value that names the step and the member, and checks those of `members`.
        fn step(&mut self, members: Range<usize>) {
            if let Some(readers) = self.stepper.readers(SLOTS) {
                self.wait(readers.clone());
                self.stepper.raise_floor(readers.step);
            }
            let (step, memory) = (self.stepper.step() + 1, Arc::clone(&self.stepper.words));
            let (slot, me) = ((step % SLOTS) as usize, self.stepper.me());
            // SAFETY: `loom` checks the access.
            memory.data[me][slot].with_mut(|data| unsafe { *data = 10 * step + me as u64 });
            self.stepper.post();
            if self.stepper.has_sleepers() {
                self.stepper.wake(|sleeper| self.others[sleeper].send(()).unwrap());
            }
            self.wait(Awaited { step, members: members.clone() });
            for member in members {
                // SAFETY: as above.
                assert_eq!(memory.data[member][slot].with(|data| unsafe { *data }), 10 * step + member as u64);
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
        check(2, 2, |member| (0..=SLOTS).for_each(|_| member.step(0..1)));
    }

    #[test]
    fn loom_members_that_exchange_see_each_step_whole() {
        check(2, 2, |member| (0..=SLOTS).for_each(|_| member.step(0..2)));
    }

    #[test]
    fn loom_the_last_of_two_arrivals_wakes_a_sleeper_once() {
        check(3, 2, |member| member.step(if member.stepper.me() == 0 { 0..3 } else { 0..0 }));
    }
}
