//! Asymmetric fences. Where one side of a protocol runs constantly and the other rarely, the busy side uses [`light`],
//! which costs nothing, and the rare side a heavy fence, which makes the kernel fence every running thread. The pair
//! orders memory like two sequentially consistent fences.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use rustix::thread::{MembarrierCommand, MembarrierQuery, membarrier, membarrier_query};

#[inline(always)]
pub fn light() {
    compiler_fence(SeqCst);
}

/// Proof that this process may pair [`light`] with another process's heavy fence, and issue one itself.
#[derive(Clone, Copy)]
pub struct AcrossProcesses(());

impl AcrossProcesses {
    /// `None` where the kernel or a sandbox refuses.
    pub fn enable() -> Option<Self> {
        membarrier(MembarrierCommand::RegisterGlobalExpedited).ok().map(Self)
    }

    pub fn heavy(self) {
        membarrier(MembarrierCommand::GlobalExpedited).expect("the kernel withdrew membarrier");
    }
}

/// Whether [`heavy_across_threads`] works here.
pub fn works_across_threads() -> bool {
    membarrier_query().contains(MembarrierQuery::PRIVATE_EXPEDITED)
}

pub fn heavy_across_threads() {
    membarrier(MembarrierCommand::RegisterPrivateExpedited)
        .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited))
        .expect("the kernel withdrew membarrier");
}
