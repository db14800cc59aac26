//! The choice of how to write long payloads into shared memory.
//!
//! Between cores that share a cache, plain stores are about twice as fast as stores that bypass it. Between cores that
//! do not, it is the other way round. A virtual machine hides which is the case, and changes it from minute to minute,
//! so each sender now and then times one write of each kind, and follows the recent majority.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use ferrule_sys::tunable::Kind;
use ferrule_sys::{copy, tunable};

tunable!(
    STORES,
    "btl_sm_stores",
    Kind::Choice(&["timed", "cached", "streaming"]),
    "How long payloads are written to shared memory: through the cache, past it, or whichever is being faster."
);

/// Below this, the fence that ends a streaming copy costs more than it can save.
const SHORTEST: usize = 2048;
/// Lengths are judged apart by powers of two, the last class taking all the rest.
const CLASSES: usize = 4;
const WRITES_BETWEEN_TRIALS: u32 = 400;
const MOST_VOTES: i8 = 3;

#[derive(Clone, Copy, Default)]
struct Class {
    /// Positive if streaming has lately been the faster.
    votes: i8,
    /// Writes left before the next trial.
    countdown: u32,
    /// Nanoseconds per byte of the first half of a trial, which is a cached write.
    cached_cost: Option<f32>,
}

#[derive(Default)]
#[repr(align(64))]
pub(super) struct Stores([Class; CLASSES]);

impl Stores {
    /// # Safety
    /// `to` must be writable for the length of `from`.
    #[inline]
    pub(super) unsafe fn write(&mut self, from: &[u8], to: *mut u8) {
        // SAFETY: passed on from the caller; `streaming` is asked for only where the processor can do it.
        let copy = |streaming| unsafe {
            if streaming {
                copy::past_cache(from.as_ptr(), to, from.len())
            } else {
                copy::across(from.as_ptr(), to, from.len())
            }
        };
        if from.len() < SHORTEST || !copy::has_wide_vectors() {
            return copy(false);
        }
        let class = &mut self.0[((from.len() / SHORTEST).ilog2() as usize).min(CLASSES - 1)];
        match (STORES.get(), class.countdown.checked_sub(1)) {
            (0, None) => class.try_out(from.len(), copy),
            (0, Some(countdown)) => {
                class.countdown = countdown;
                copy(class.votes > 0);
            }
            (chosen, _) => copy(chosen == 2),
        }
    }
}

impl Class {
    #[cold]
    fn try_out(&mut self, len: usize, copy: impl Fn(bool)) {
        fence(SeqCst);
        let start = Instant::now();
        copy(self.cached_cost.is_some());
        fence(SeqCst);
        let cost = start.elapsed().as_nanos() as f32 / len as f32;
        match self.cached_cost.take() {
            None => self.cached_cost = Some(cost),
            Some(cached_cost) => self.vote(cost < cached_cost),
        }
    }

    /// Until the votes are as firm as they can be, the next trial comes soon.
    fn vote(&mut self, for_streaming: bool) {
        self.votes = (self.votes + if for_streaming { 1 } else { -1 }).clamp(-MOST_VOTES, MOST_VOTES);
        self.countdown =
            if self.votes.abs() == MOST_VOTES { WRITES_BETWEEN_TRIALS } else { WRITES_BETWEEN_TRIALS / 32 };
    }
}
