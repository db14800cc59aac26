//! This process's own ends of its doorbell and its progress signal. They need no access to the transports, so a thread
//! can use them while others are in the channels.

use std::sync::Arc;
use std::time::Duration;

use super::segment::Front;

/// A sleep that has been prepared.
pub struct Sleep {
    pub(super) front: Arc<Front>,
    pub(super) ticket: u32,
}

impl Sleep {
    /// There is always a limit, since a peer that is killed in the middle of waking this process never finishes that.
    pub fn sleep(&self, limit: Duration) {
        self.front.doorbell().sleep(self.ticket, limit);
    }

    /// Whether nothing has woken this process since the sleep was prepared. If so, it may be slept again.
    pub fn is_undisturbed(&self) -> bool {
        self.front.doorbell().is_armed(self.ticket)
    }
}

/// Lets another thread wake this process.
pub(crate) struct Waker(pub(super) Arc<Front>);

impl Waker {
    pub(crate) fn wake(&self) {
        self.0.doorbell().wake();
    }

    /// Wakes the process even if another had begun to, and died between disarming the doorbell and the system call.
    pub(crate) fn force_wake(&self) {
        self.0.doorbell().arm();
        self.wake();
    }

    #[cfg(all(test, not(loom)))]
    pub(crate) fn of_no_one() -> Self {
        Self(Arc::new(Front::create(16 << 10).unwrap().1))
    }
}

/// The end at which this process takes the calls of peers that it keeps waiting.
pub struct ProgressSignal(pub(super) Arc<Front>);

impl ProgressSignal {
    /// Sleeps for up to `limit`, and says whether there was a call. The frames sent before it can then be seen.
    pub fn wait(&self, limit: Duration) -> bool {
        self.0.call().wait(limit)
    }

    /// Calls this process itself.
    pub fn call(&self) {
        self.0.call().make();
    }
}
