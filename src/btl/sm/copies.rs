//! The choice of how long payloads are copied into shared memory and out of it.
//!
//! Which way is fastest depends on the processor and on where the two cores lie, which a virtual machine hides and
//! changes from minute to minute. The way of writing also decides where the reader finds the data, so neither side can
//! judge alone. The receiver therefore now and then *orders* a run of frames in each way, adds its own time to the time
//! that the sender stamps on each, and keeps the best.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use ferrule_sys::copy::{self, Method};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

tunable!(
    STORES,
    "btl_sm_stores",
    Kind::Choice(&["timed", "cached", "streaming"]),
    "How long payloads are written to shared memory: through the cache, past it, or whichever is being faster."
);

/// Below this there is only one way.
pub(super) const SHORTEST: usize = 2048;
/// Messages are judged apart by powers of four of their length, the last class taking all the rest.
const CLASSES: usize = 5;
/// The frames of a trial that are not timed, because they meet the caches as the way before has left them.
const SETTLING: u8 = 10;
const TIMED: usize = 9;
const FIRST_PAUSE: u32 = 16;
/// The frames between rounds of trials. They grow from the first figure to the second while `memcpy` stays the best
/// writer. It is seldom far behind, whereas a loop that wins between near cores may take four times as long once they part.
const PAUSES: (u32, u32) = (2048, 32_768);
/// Anything but `memcpy` must be this much faster.
const HANDICAP: f32 = 1.08;
/// A trial ends early after this many frames in a row that cost this many times the best so far.
const HOPELESS: (u8, f32) = (3, 1.7);

/// For each class a way of writing, and whether to time it, in four bits.
#[derive(Clone, Copy, Default)]
pub(super) struct Orders(pub(super) u32);

const IS_TIMED: u8 = 4;

impl Orders {
    fn of(self, class: usize) -> u8 {
        (self.0 >> (4 * class)) as u8 & 15
    }
}

/// What a sender says of a payload. All zeros says that it had no choice.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Stamp {
    nanoseconds: u32,
    /// One more than the class.
    class: u8,
    order: u8,
    /// Nonzero if the message has more pieces, so that the two sides copy at once.
    is_piece: u16,
}

/// The time once all earlier stores are complete.
#[cold]
fn settled_time() -> Instant {
    fence(SeqCst);
    Instant::now()
}

fn nanoseconds_since(start: Instant) -> u32 {
    (settled_time() - start).as_nanos().try_into().unwrap_or(u32::MAX)
}

/// Writes a piece of a message of `whole_len` bytes.
///
/// # Safety
/// `to` must be writable for the length of `from`, which must be at least [`SHORTEST`].
#[inline]
pub(super) unsafe fn write(orders: Orders, from: &[u8], whole_len: usize, to: *mut u8) -> Stamp {
    let class = ((whole_len / SHORTEST).ilog2() as usize / 2).min(CLASSES - 1);
    let order = orders.of(class);
    let method = match (STORES.get(), Method::ALL.get(usize::from(order % IS_TIMED))) {
        (2, _) => Method::Streaming,
        (1, Some(Method::Streaming)) | (_, None) => Method::Plain,
        (_, Some(method)) => *method,
    };
    let start = (order & IS_TIMED != 0).then(settled_time);
    // SAFETY: passed on from the caller.
    unsafe { method.copy(from.as_ptr(), to, from.len()) };
    let nanoseconds = start.map_or(0, nanoseconds_since);
    Stamp { nanoseconds, class: class as u8 + 1, order, is_piece: (whole_len > from.len()).into() }
}

#[derive(Clone, Copy, Default, PartialEq, Debug)]
struct Way {
    write: Method,
    read: Method,
}

#[derive(Clone, Copy, Default)]
struct Class {
    /// The way that is on trial, or else the one that won.
    way: Way,
    /// The frames left before the next round, which is under way if there are none.
    countdown: u32,
    pause: u32,
    /// In a round: the trials that are over, and their best way with its cost.
    trials: usize,
    best: (Way, f32),
    /// In a trial: the frames that have come, and the nanoseconds a byte of those that were timed.
    frames: u8,
    hopeless_frames: u8,
    costs: [f32; TIMED],
}

/// The receiver's side.
#[repr(align(64))]
pub(super) struct Judge([Class; CLASSES]);

impl Default for Judge {
    fn default() -> Self {
        Self([Class { countdown: FIRST_PAUSE, ..Class::default() }; CLASSES])
    }
}

/// A payload that is being read, and since when if it is part of a trial.
pub(super) struct Reading(Stamp, Option<Instant>);

impl Judge {
    fn class_of(&mut self, stamp: Stamp) -> Option<&mut Class> {
        self.0.get_mut(usize::from(stamp.class).wrapping_sub(1))
    }

    #[inline(always)]
    pub(super) fn begin(&mut self, stamp: Stamp) -> Reading {
        let class = self.class_of(stamp).inspect(|class| copy::set_method_across(class.way.read));
        let is_timed = class.is_some_and(|class| class.countdown == 0 && stamp.order == class.order());
        Reading(stamp, is_timed.then(settled_time))
    }

    /// For a payload of `len` bytes that has been consumed. Gives the orders if they have changed.
    #[inline(always)]
    pub(super) fn end(&mut self, reading: Reading, len: usize) -> Option<Orders> {
        let class = self.class_of(reading.0)?;
        if class.countdown > 1 {
            class.countdown -= 1;
            return None;
        }
        self.end_near_trial(reading, len)
    }

    #[cold]
    fn end_near_trial(&mut self, Reading(stamp, start): Reading, len: usize) -> Option<Orders> {
        let class = self.class_of(stamp)?;
        let before = class.order();
        if let Some(start) = start {
            let (write, read) = (stamp.nanoseconds as f32, nanoseconds_since(start) as f32);
            // Where the two overlap, the slower sets the pace; but in an exchange each rank pays for both.
            class.count((write + read + f32::from(stamp.is_piece) * write.max(read)) / len as f32);
        } else if class.countdown > 0 {
            class.pass();
        }
        (class.order() != before).then(|| self.orders())
    }

    fn orders(&self) -> Orders {
        Orders(self.0.iter().rev().fold(0, |word, class| word << 4 | u32::from(class.order())))
    }
}

impl Class {
    fn order(&self) -> u8 {
        self.way.write as u8 | if self.countdown == 0 { IS_TIMED } else { 0 }
    }

    fn pass(&mut self) {
        self.countdown -= 1;
        if self.countdown == 0 {
            (self.trials, self.best, self.way) = (0, (Way::default(), f32::INFINITY), Way::default());
        }
    }

    /// A round tries each way of writing with `memcpy` to read, and then the other ways of reading with the best of those.
    #[cold]
    fn count(&mut self, cost: f32) {
        if let Some(timed) = self.frames.checked_sub(SETTLING) {
            self.costs[usize::from(timed)] = cost;
        }
        self.frames += 1;
        self.hopeless_frames = if cost > HOPELESS.1 * self.best.1 { self.hopeless_frames + 1 } else { 0 };
        if self.hopeless_frames == HOPELESS.0 {
            self.costs.fill(cost);
        } else if self.frames < SETTLING + TIMED as u8 {
            return;
        }
        (self.frames, self.hopeless_frames) = (0, 0);
        let handicap = |method| if method == Method::Plain { 1.0 } else { HANDICAP };
        let median = *self.costs.select_nth_unstable_by(TIMED / 2, f32::total_cmp).1;
        let cost = median * handicap(self.way.write) * handicap(self.way.read);
        if cost < self.best.1 {
            self.best = (self.way, cost);
        }
        self.trials += 1;
        let best = self.best.0;
        self.way =
            match (Method::ALL.get(self.trials), Method::ALL.get((self.trials + 1).wrapping_sub(Method::ALL.len()))) {
                (Some(&write), _) => Way { write, ..best },
                (_, Some(&read)) => Way { read, ..best },
                _ => {
                    self.pause = if best.write == Method::Plain { 4 * self.pause } else { 0 }.clamp(PAUSES.0, PAUSES.1);
                    self.countdown = self.pause;
                    log::debug!("long payloads are copied with {best:?}");
                    best
                }
            };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The way that is kept after frames that cost as `cost_of` says, of which every fifth is interrupted.
    fn winner(class: &mut Class, cost_of: impl Fn(Way) -> f32) -> Way {
        while class.countdown > 0 {
            class.pass();
        }
        for frame in 0.. {
            class.count(cost_of(class.way) + if frame % 5 == 0 { 1000.0 } else { 0.0 });
            if class.countdown > 0 {
                break;
            }
        }
        class.way
    }

    #[test]
    fn the_cheapest_way_wins_each_round_despite_interruptions() {
        let mut class = Judge::default().0[0];
        for write in Method::ALL {
            for read in Method::ALL {
                let cost_of = |way: Way| 1.0 + f32::from(way.write != write) + f32::from(way.read != read);
                assert_eq!(winner(&mut class, cost_of), Way { write, read });
            }
        }
    }

    #[test]
    fn a_way_that_is_far_behind_gets_few_frames() {
        let slow_frames = std::cell::Cell::new(0);
        winner(&mut Judge::default().0[0], |way| {
            slow_frames.update(|frames| frames + u8::from(way.write == Method::Vector));
            if way.write == Method::Vector { 4.0 } else { 1.0 }
        });
        assert_eq!(slow_frames.get(), HOPELESS.0);
    }

    #[test]
    fn memcpy_wins_a_tie_and_a_steady_choice_is_tried_less_often() {
        let mut class = Class { way: Way { write: Method::Vector, read: Method::Vector }, ..Judge::default().0[0] };
        let pauses = [(); 5].map(|()| (winner(&mut class, |_| 1.0), class.countdown));
        assert_eq!(pauses, [2048, 8192, 32_768, 32_768, 32_768].map(|pause| (Way::default(), pause)));
    }
}
