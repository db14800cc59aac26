//! Writes of many short runs into private memory. Single copy is slow at these and the target is fast, but the target
//! may be computing. So the origin starts from the front, and publishes the rest as a *handoff*, which the target takes
//! if it comes into MPI in time.
//!
//! The state of a handoff is one word in the origin's slot: the target's rank and the first packed byte that is left.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::Window;
use super::control::Control;
use super::job::Job;
use super::memory::{self, Memory, RUN_COST};
use super::wire::{Ask, Request};
use crate::{Result, wait};

const NONE: u64 = 0;
const TAKEN: u64 = 1;
const FAILED: u64 = 2;
const POSITION_BITS: u32 = 40;

/// Fewer runs than this are written sooner than the target could answer.
const FEWEST_RUNS: usize = 16;
/// The origin doubles its steps up to this many times the first.
const LONGEST_STEP: usize = 64;

fn word(target: usize, position: usize) -> u64 {
    (target as u64 + 1) << POSITION_BITS | position as u64
}

impl Job {
    /// The packed bytes in the first [`FEWEST_RUNS`] runs.
    fn first_step(&self) -> usize {
        let mut cursor = self.place.cursor();
        (0..FEWEST_RUNS).map_while(|_| cursor.next_run(usize::MAX)).map(|(_, len)| len).sum()
    }

    pub(super) fn is_worth_handing_off(&self) -> bool {
        let is_scattered_write = self.result.is_none() && self.place.datatype.dense(self.place.count).is_none();
        is_scattered_write
            && self.len() < 1 << POSITION_BITS
            && self.first_step() < self.len().min(FEWEST_RUNS * RUN_COST)
    }
}

impl Window {
    pub(super) fn handoff(&self, control: &Control, rank: usize, job: &Job) -> Result<()> {
        let (own, len) = (control.own(), job.len());
        let Ok(_handoff_lock) = self.handoff_lock.try_lock() else { return self.perform(rank, job, 0..len) };
        let request = Request::encode_job(job, true);
        own.handoff_request.set(&request);
        own.handoff.store(word(rank, 0), Release);

        let first_step = job.first_step().next_multiple_of(job.grain());
        let (mut done, mut step, mut outcome) = (0, first_step, Ok(()));
        loop {
            // One request for help at a time, so that they do not pile up at a target that is away.
            if self.is_settled(rank) {
                self.ask(rank, Ask::Help);
            }
            let end = if outcome.is_ok() { len.min(done + step) } else { len };
            let left = if end == len { NONE } else { word(rank, end) };
            if own.handoff.compare_exchange(word(rank, done), left, AcqRel, Relaxed).is_err() {
                break;
            }
            outcome = outcome.and_then(|()| self.perform(rank, job, done..end));
            if end == len {
                return outcome;
            }
            (done, step) = (end, (2 * step).min(LONGEST_STEP * first_step));
            // The target may be handing work off to us.
            wait::poll();
        }
        let ending = wait::drive(|| Some(own.handoff.load(Acquire)).filter(|&state| state != TAKEN));
        require!(ending != FAILED, Other, "rank {rank} could not read the data from this process");
        outcome
    }

    /// Does what is left of the job that `origin` hands off to this process, if there is one.
    pub(super) fn help(&self, origin: usize) -> Result<()> {
        let (Some(control), Memory::Private(pid)) = (&self.control, self.members[origin].memory) else { return Ok(()) };
        let slot = &control.slots()[origin];
        let is_ours = |state| state >> POSITION_BITS == word(self.rank, 0) >> POSITION_BITS;
        let Ok(state) = slot.handoff.try_update(AcqRel, Relaxed, |state| is_ours(state).then_some(TAKEN)) else {
            return Ok(());
        };
        let position = (state - word(self.rank, 0)) as usize;
        let is_done = memory::fetch(pid, slot.handoff_request.get()).is_ok_and(|bytes| {
            let Ok(Request::Job(order)) = Request::decode(&bytes) else { return false };
            // SAFETY: the bytes outlive the job.
            let job = unsafe { order.into_job(None, None) };
            self.perform(self.rank, &job, position..job.len()).is_ok()
        });
        slot.handoff.store(if is_done { NONE } else { FAILED }, Release);
        self.wake(origin)
    }
}
