//! The ranks' standard streams: their output merged line by line, and a terminal's input passed to one of them.

pub mod files;
pub mod input;
mod merge;
pub mod output;
pub mod pattern;
pub mod repeats;

use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Whether an operation would go ahead now. Our own streams are shared with other processes, so they cannot be made
/// nonblocking.
fn is_ready(fd: BorrowedFd<'_>, operation: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, operation)], Some(&Timespec::default())) == Ok(1)
}
