//! The monotonic clock, which all the processes of a host share.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn now() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn resolution() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}
