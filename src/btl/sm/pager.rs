//! How a process that is kept waiting calls on a peer that may be outside MPI. The call goes to a word in the peer's
//! segment, on which a thread of that peer may sleep. If none does, only the first call costs a system call.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use ferrule_rte::Peer;
use ferrule_sys::{futex, remote};

use super::segment::Front;
use super::{SINGLE_COPY, SharedMemory};

/// Nonzero from a call until it is taken.
#[repr(C, align(128))]
pub(super) struct Call(AtomicU32);

impl Call {
    fn make(&self) {
        if self.0.swap(1, AcqRel) == 0 {
            futex::wake_all(&self.0);
        }
    }
}

/// The end at which this process takes calls. It needs no access to the transports.
pub struct Pager(Arc<Front>);

impl Pager {
    /// Sleeps for up to `limit`, and says whether there was a call. The frames sent before it can then be seen.
    pub fn wait(&self, limit: Duration) -> bool {
        let word = &self.0.call().0;
        futex::wait(word, 0, limit);
        word.swap(0, Acquire) != 0
    }

    /// Calls this process itself.
    pub fn call(&self) {
        self.0.call().make();
    }
}

impl SharedMemory {
    pub(crate) fn pager(&self) -> Pager {
        Pager(Arc::clone(&self.front))
    }

    pub(crate) fn page(&self, peer: Peer) {
        self.outbound(peer).inspect(|outbound| outbound.front.call().make());
    }

    /// `None` unless `peer` is connected.
    pub(crate) fn has_single_copy_with(&self, peer: Peer) -> Option<bool> {
        self.outbound(peer).map(|outbound| SINGLE_COPY.is_on() && outbound.pid.is_some_and(remote::is_permitted))
    }
}
