//! The monotonic clock, which all the processes of a host share.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn now() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn nanoseconds() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn resolution() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}
