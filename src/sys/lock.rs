//! A lock biased to the first thread that takes it. Until a second thread comes, taking it is two plain stores; after
//! that it is an ordinary mutex for good.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use crate::fence;

const UNCLAIMED: usize = 0;
const REVOKED: usize = 1;

pub struct BiasedLock<T> {
    /// The favoured thread, or one of the two constants above. Written only under `mutex`.
    favourite: AtomicUsize,
    /// Whether the favoured thread is inside. Written only by that thread.
    inside: AtomicBool,
    mutex: Mutex<()>,
    /// Whoever holds `mutex` keeps its guard here, so that the fast path has nothing to carry.
    held: UnsafeCell<Option<MutexGuard<'static, ()>>>,
    /// Made by the first thread to lock, so the fast path need not check for it.
    value: UnsafeCell<MaybeUninit<T>>,
    make: fn() -> T,
}

// SAFETY: `with` lets one thread at a time reach `value` and `held`, and the thread that locks the mutex unlocks it.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self {
            favourite: AtomicUsize::new(UNCLAIMED),
            inside: AtomicBool::new(false),
            mutex: Mutex::new(()),
            held: UnsafeCell::new(None),
            value: UnsafeCell::new(MaybeUninit::uninit()),
            make,
        }
    }

    /// Runs `body` alone. `before_sharing` runs after it, but only once several threads use the lock.
    ///
    /// # Safety
    /// Neither function may call `with` on this lock, or unwind.
    #[inline(always)]
    pub unsafe fn with<R>(&'static self, body: impl FnOnce(&mut T) -> R, before_sharing: fn(&mut T)) -> R {
        let biased = self.enter_biased();
        if !biased {
            self.lock();
        }
        // SAFETY: this thread holds the bias or the mutex, and the caller does not re-enter.
        let result = body(unsafe { (*self.value.get()).assume_init_mut() });
        if biased {
            self.inside.store(false, Release);
        } else {
            self.unlock(before_sharing);
        }
        result
    }

    /// Like [`Self::with`], but only for the thread that has the bias, so that no call surrounds `body`.
    ///
    /// # Safety
    /// As for [`Self::with`].
    #[inline(always)]
    pub unsafe fn with_if_biased<R>(&'static self, body: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        if !self.enter_biased() {
            return None;
        }
        // SAFETY: this thread holds the bias, and the caller does not re-enter.
        let result = body(unsafe { (*self.value.get()).assume_init_mut() });
        self.inside.store(false, Release);
        result
    }

    /// Whether some thread is inside, which in a signal handler may be the calling one.
    pub fn is_taken(&self) -> bool {
        self.inside.load(Relaxed) || matches!(self.mutex.try_lock(), Err(TryLockError::WouldBlock))
    }

    #[inline(always)]
    fn enter_biased(&self) -> bool {
        let me = current_thread();
        if self.favourite.load(Relaxed) != me {
            return false;
        }
        debug_assert!(!self.inside.load(Relaxed), "the lock was taken again from inside");
        self.inside.store(true, Relaxed);
        fence::light();
        if self.favourite.load(Relaxed) == me {
            return true;
        }
        self.inside.store(false, Release);
        false
    }

    #[cold]
    fn lock(&'static self) {
        let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        match self.favourite.load(Relaxed) {
            REVOKED => {}
            UNCLAIMED => {
                // SAFETY: no thread has entered yet, and the mutex keeps the others out.
                unsafe { (*self.value.get()).write((self.make)()) };
                self.favourite.store(if fence::works_across_threads() { current_thread() } else { REVOKED }, Relaxed);
            }
            _ => {
                self.favourite.store(REVOKED, Relaxed);
                // After this, the favoured thread has either shown that it is inside or will see the revocation.
                fence::heavy_across_threads();
                while self.inside.load(Acquire) {
                    std::thread::yield_now();
                }
            }
        }
        // SAFETY: only the holder of the mutex touches `held`.
        unsafe { *self.held.get() = Some(guard) };
    }

    #[cold]
    fn unlock(&self, before_sharing: fn(&mut T)) {
        // SAFETY: this thread holds the mutex, and `body` has returned its borrow.
        let guard = unsafe {
            if self.favourite.load(Relaxed) == REVOKED {
                before_sharing((*self.value.get()).assume_init_mut());
            }
            (*self.held.get()).take()
        };
        drop(guard);
    }
}

/// A number that no other live thread has, and that is neither 0 nor 1. (`thread_local!` is a call in a cdylib.)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_when_other_threads_take_the_bias_away() {
        for _ in 0..50 {
            let lock: &'static BiasedLock<u64> = Box::leak(Box::new(BiasedLock::new(|| 0)));
            let add = move || {
                // SAFETY: the closures neither lock nor panic.
                unsafe { lock.with(|sum| *sum = std::hint::black_box(*sum) + 1, |_| {}) }
            };
            add();
            let others: Vec<_> = (0..2).map(|_| std::thread::spawn(move || (0..1000).for_each(|_| add()))).collect();
            (0..50_000).for_each(|_| add());
            others.into_iter().for_each(|thread| thread.join().unwrap());
            // SAFETY: as above.
            assert_eq!(unsafe { lock.with(|sum| *sum, |_| {}) }, 52_001);
        }
    }
}
