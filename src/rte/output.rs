//! Lines for the user, which name the rank that they come from.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};
use rustix::io::ioctl_fionread;

/// A static, since a panic may come from anywhere. Negative until the job is joined.
static RANK: AtomicI64 = AtomicI64::new(-1);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_forked() {
    IS_FORKED.store(true, Relaxed);
}

pub(crate) fn set_rank(rank: u32) {
    IS_FORKED.store(false, Relaxed);
    RANK.store(rank.into(), Relaxed);
}

/// Prints a line for the user, in one write so that it stays whole.
pub fn warn(message: &str) {
    let line = match RANK.load(Relaxed) {
        ..0 => format!("ferrule: {message}\n"),
        rank if IS_FORKED.load(Relaxed) => format!("ferrule: a child of rank {rank}: {message}\n"),
        rank => format!("ferrule: rank {rank}: {message}\n"),
    };
    // There is nowhere to report a failure to report.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Gives whoever reads this process's output a moment to take it. Hydra drops what it has not read when a rank aborts.
pub fn await_readers() {
    const LONGEST_WAIT: Duration = Duration::from_secs(1);
    let is_unread = |output| {
        fstat(output).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo)
            && ioctl_fionread(output).is_ok_and(|bytes| bytes > 0)
    };
    let start = Instant::now();
    while [rustix::stdio::stdout(), rustix::stdio::stderr()].into_iter().any(is_unread)
        && start.elapsed() < LONGEST_WAIT
    {
        std::thread::sleep(Duration::from_micros(200));
    }
}
