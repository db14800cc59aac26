//! What a waiting thread does between polls that find nothing: spin, then yield, then sleep.
//!
//! Spinning answers fastest, but only a rank with a core of its own may do it. Yielding is the cheapest way to run
//! another rank, but hands a whole time slice to a program that never waits, whereas a sleeper is let in when woken.
//! So yields are timed, and long ones make the next waits sleep early.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

tunable!(
    live SPIN_TIME,
    "mpi_spin_time",
    Kind::Number { default: 2000, min: 0, max: 1 << 40 },
    "How many microseconds a waiting rank that has a core of its own stays awake before it sleeps."
);

const SPINS: u32 = 1000;
const SPINS_BETWEEN_YIELDS: u32 = 64;
const OVERSUBSCRIBED_YIELDS: u32 = 32;
/// A yield that lasts this long went to something that was not about to wait.
const TIME_SLICE: Duration = Duration::from_micros(900);
const WAITS_WITHOUT_YIELDS: u32 = 64;
const UNTIMED_AFTER_SHORT_YIELD: u32 = 3;

/// How many more waits go straight to sleep. Threads may race on it harmlessly.
static SLEEP_EARLY: AtomicU32 = AtomicU32::new(0);
/// How many more yields go untimed. After a switch of processes, the clock's pages cost more than all the rest of a wait.
static UNTIMED: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub(super) struct Pace {
    polls: u32,
    first_yield: Option<Instant>,
}

impl Pace {
    /// Lets a little time pass, or says that it is time to sleep.
    #[inline(always)]
    pub(super) fn pause(&mut self, oversubscribed: bool) -> bool {
        self.polls = self.polls.wrapping_add(1);
        if !oversubscribed && (self.polls < SPINS || !self.polls.is_multiple_of(SPINS_BETWEEN_YIELDS)) {
            std::hint::spin_loop();
            return false;
        }
        self.give_way(oversubscribed)
    }

    #[inline(never)]
    fn give_way(&mut self, oversubscribed: bool) -> bool {
        if let Some(fewer) = SLEEP_EARLY.load(Relaxed).checked_sub(1) {
            SLEEP_EARLY.store(fewer, Relaxed);
            return true;
        }
        let has_waited_enough = match oversubscribed {
            true => self.polls > OVERSUBSCRIBED_YIELDS,
            false => {
                self.first_yield.get_or_insert_with(Instant::now).elapsed() >= Duration::from_micros(SPIN_TIME.get())
            }
        };
        if has_waited_enough {
            return true;
        }
        if let Some(fewer) = UNTIMED.load(Relaxed).checked_sub(1) {
            UNTIMED.store(fewer, Relaxed);
            std::thread::yield_now();
            return false;
        }
        let start = Instant::now();
        std::thread::yield_now();
        match start.elapsed() > TIME_SLICE {
            true => SLEEP_EARLY.store(WAITS_WITHOUT_YIELDS, Relaxed),
            false => UNTIMED.store(UNTIMED_AFTER_SHORT_YIELD, Relaxed),
        }
        false
    }
}
