//! The primitives that the ring and the doorbell are built from, or under `--cfg loom` their checked models.

#[cfg(not(loom))]
pub(super) use real::*;

#[cfg(loom)]
pub(super) use model::*;

#[cfg(not(loom))]
mod real {
    pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub use ferrule_sys::fence::light as light_fence;
    pub use ferrule_sys::futex::{wait, wake_all};

    #[repr(transparent)]
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        #[inline(always)]
        pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }
}

#[cfg(loom)]
mod model {
    use std::sync::atomic::Ordering::{Relaxed, SeqCst};

    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
    use loom::sync::{Condvar, Mutex};

    loom::lazy_static! {
        static ref KERNEL: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
    }

    /// A light fence paired with a heavy one is as strong as two full fences.
    pub fn light_fence() {
        fence(SeqCst);
    }

    /// The time never runs out, so that a lost wake-up shows.
    pub fn wait(word: &AtomicU32, expected: u32, _: std::time::Duration) {
        let guard = KERNEL.0.lock().unwrap();
        if word.load(Relaxed) == expected {
            drop(KERNEL.1.wait(guard));
        }
    }

    pub fn wake_all(_: &AtomicU32) {
        let _guard = KERNEL.0.lock().unwrap();
        KERNEL.1.notify_all();
    }
}
