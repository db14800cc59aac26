//! Lines for the user, which name the rank that they come from.

use std::io::Write;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// A static, since a panic may come from anywhere. Negative until the job is joined.
static RANK: AtomicI64 = AtomicI64::new(-1);

pub(crate) fn set_rank(rank: u32) {
    RANK.store(rank.into(), Relaxed);
}

/// Prints a line for the user, in one write so that it stays whole.
pub fn warn(message: &str) {
    let line = match RANK.load(Relaxed) {
        ..0 => format!("ferrule: {message}\n"),
        rank => format!("ferrule: rank {rank}: {message}\n"),
    };
    // There is nowhere to report a failure to report.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
