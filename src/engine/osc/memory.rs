//! How a member's memory is reached.

use std::io;
use std::sync::Arc;

use super::queue::Neighbour;
use crate::Error;

/// How this process reaches a member's memory.
pub(super) enum Memory {
    Mapped,
    /// Through a [queue](super::queue), or by single copy from the process with this id.
    Private(u32, Arc<Neighbour>),
    /// Only by messages.
    Distant,
}

impl Memory {
    pub(super) fn is_mapped(&self) -> bool {
        matches!(self, Self::Mapped)
    }
}

#[cold]
pub(super) fn unreachable(rank: usize, cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::EFAULT) => error!(RmaRange, "the access met memory that is not valid, here or at rank {rank}"),
        _ => error!(Other, "cannot reach the memory of rank {rank}: {cause}"),
    }
}
