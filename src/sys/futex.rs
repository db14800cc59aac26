//! Sleeping on a word that other processes may map too.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

/// Sleeps for up to `limit` unless `word` has changed from `expected`. May return for no reason, so callers check again.
pub fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
    // The errors are "the word changed", "the time is up" and "a signal came": all mean "look again".
    let _ = futex::wait(word, Flags::empty(), expected, Timespec::try_from(limit).ok().as_ref());
}

pub fn wake_all(word: &AtomicU32) {
    // Fails only for a bad address, which a reference is not.
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}
