//! How a process that is kept waiting wakes the progress thread of a peer that may be outside MPI. The call goes to a
//! word in the peer's segment, on which a thread of that peer may sleep. If none does, only the first call costs a
//! system call.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use ferrule_sys::futex;

/// Nonzero from a call until it is taken.
#[repr(C, align(128))]
pub(super) struct Call(AtomicU32);

impl Call {
    pub(super) fn make(&self) {
        if self.0.swap(1, AcqRel) == 0 {
            futex::wake_all(&self.0);
        }
    }

    pub(super) fn wait(&self, limit: Duration) -> bool {
        futex::wait(&self.0, 0, limit);
        self.0.swap(0, Acquire) != 0
    }
}
