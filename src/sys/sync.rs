//! The primitives that our locks and lock-free protocols are built from, or under `--cfg loom` their checked models.

#[cfg(loom)]
pub use model::*;
#[cfg(not(loom))]
pub use real::*;

#[cfg(not(loom))]
mod real {
    pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};
    pub use std::sync::{Mutex, MutexGuard};
    pub use std::thread::yield_now;

    pub use crate::fence::{
        heavy_across_threads as heavy_fence, light as light_fence, works_across_threads as has_heavy_fence,
    };
    pub use crate::futex::{wait, wake_all};

    #[repr(transparent)]
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub const fn new(value: T) -> Self {
            Self(std::cell::UnsafeCell::new(value))
        }

        #[inline(always)]
        pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }

    /// A number that no other live thread has, and that is not 0. (`thread_local!` is a call in a cdylib.)
    #[inline(always)]
    pub fn current_thread() -> usize {
        #[cfg(target_arch = "x86_64")]
        {
            let block: usize;
            // SAFETY: the x86-64 ELF ABI keeps the address of the thread's control block in its first word.
            unsafe { std::arch::asm!("mov {}, fs:0", out(reg) block, options(nostack, nomem, pure, preserves_flags)) };
            block
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            // SAFETY: `pthread_self` has no preconditions.
            unsafe { libc::pthread_self() as usize }
        }
    }
}

#[cfg(loom)]
mod model {
    use std::sync::atomic::Ordering::{Relaxed, SeqCst};

    pub use loom::cell::UnsafeCell;
    use loom::sync::Condvar;
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};
    pub use loom::sync::{Mutex, MutexGuard};
    pub use loom::thread::yield_now;

    loom::lazy_static! {
        static ref KERNEL: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
    }

    /// A light fence paired with a heavy one is as strong as two full fences.
    pub fn light_fence() {
        fence(SeqCst);
    }

    pub fn heavy_fence() {
        fence(SeqCst);
    }

    pub fn has_heavy_fence() -> bool {
        true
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

    pub fn current_thread() -> usize {
        crate::host::digest(&loom::thread::current().id()) as usize | 1
    }
}
