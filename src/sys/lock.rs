//! A lock biased to the first thread that takes it. Until a second thread comes, taking it is two plain stores; after
//! that it is an ordinary mutex for good. A thread that only *borrows* it leaves the bias as it was.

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
    mutex: Replaceable,
    /// The thread that holds `mutex` across many calls of `with`, or `UNCLAIMED`.
    borrower: AtomicUsize,
    /// How many threads wait for `mutex`.
    waiting: AtomicUsize,
    /// Whoever holds `mutex` keeps its guard here, so that the fast path has nothing to carry.
    held: UnsafeCell<Option<MutexGuard<'static, ()>>>,
    /// Made by the first thread to lock, so the fast path need not check for it.
    value: UnsafeCell<MaybeUninit<T>>,
    make: fn() -> T,
}

/// A mutex that [`BiasedLock::abandon`] can replace while a thread that no longer exists holds it.
struct Replaceable(UnsafeCell<Mutex<()>>);

impl std::ops::Deref for Replaceable {
    type Target = Mutex<()>;

    fn deref(&self) -> &Mutex<()> {
        // SAFETY: it is written only when nothing else uses it.
        unsafe { &*self.0.get() }
    }
}

// SAFETY: `with` lets one thread at a time reach `value` and `held`, and the thread that locks the mutex unlocks it.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self {
            favourite: AtomicUsize::new(UNCLAIMED),
            inside: AtomicBool::new(false),
            mutex: Replaceable(UnsafeCell::new(Mutex::new(()))),
            borrower: AtomicUsize::new(UNCLAIMED),
            waiting: AtomicUsize::new(0),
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

    /// Keeps all other threads out while `body` runs, which may call [`Self::with`]. Some thread must have taken the
    /// lock before, and this one must not be inside.
    pub fn borrow<R>(&self, body: impl FnOnce() -> R) -> R {
        let _guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let favourite = self.favourite.load(Relaxed);
        assert!(favourite != UNCLAIMED, "there is nothing to borrow yet");
        if favourite != REVOKED {
            self.revoke();
        }
        self.borrower.store(current_thread(), Relaxed);
        let result = body();
        self.borrower.store(UNCLAIMED, Relaxed);
        if favourite != REVOKED {
            // The favoured thread enters with relaxed loads, so only this shows it what `body` has stored.
            fence::heavy_across_threads();
            self.favourite.store(favourite, Relaxed);
        }
        result
    }

    /// Whether a thread is waiting to get in.
    pub fn is_wanted(&self) -> bool {
        self.waiting.load(Relaxed) != 0
    }

    /// Whether some thread is inside, which in a signal handler may be the calling one.
    pub fn is_taken(&self) -> bool {
        self.inside.load(Relaxed) || matches!(self.mutex.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Makes the lock as new, and leaks its value.
    ///
    /// # Safety
    /// The process must have one thread, as a forked child has, and no call of `with` in it may go on afterwards.
    pub unsafe fn abandon(&self) {
        [&self.favourite, &self.borrower, &self.waiting].into_iter().for_each(|word| word.store(UNCLAIMED, Relaxed));
        self.inside.store(false, Relaxed);
        // SAFETY: no thread is left to use them.
        unsafe {
            self.held.get().write(None);
            self.mutex.0.get().write(Mutex::new(()));
        }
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
        let guard = match self.mutex.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) if self.is_borrower() => return,
            Err(TryLockError::WouldBlock) => {
                self.waiting.fetch_add(1, Relaxed);
                let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
                self.waiting.fetch_sub(1, Relaxed);
                guard
            }
        };
        match self.favourite.load(Relaxed) {
            REVOKED => {}
            UNCLAIMED => {
                // SAFETY: no thread has entered yet, and the mutex keeps the others out.
                unsafe { (*self.value.get()).write((self.make)()) };
                self.favourite.store(if fence::works_across_threads() { current_thread() } else { REVOKED }, Relaxed);
            }
            // This thread has waited out a borrower.
            favourite if favourite == current_thread() => {}
            _ => self.revoke(),
        }
        // SAFETY: only the holder of the mutex touches `held`.
        unsafe { *self.held.get() = Some(guard) };
    }

    /// Only the holder of the mutex may call this.
    fn revoke(&self) {
        self.favourite.store(REVOKED, Relaxed);
        // After this, the favoured thread has either shown that it is inside or will see the revocation.
        fence::heavy_across_threads();
        while self.inside.load(Acquire) {
            std::thread::yield_now();
        }
    }

    fn is_borrower(&self) -> bool {
        self.borrower.load(Relaxed) == current_thread()
    }

    #[cold]
    fn unlock(&self, before_sharing: fn(&mut T)) {
        if self.is_borrower() {
            return;
        }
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

    fn counter() -> &'static BiasedLock<u64> {
        Box::leak(Box::new(BiasedLock::new(|| 0)))
    }

    /// Returns the new sum.
    fn add(lock: &'static BiasedLock<u64>, amount: u64) -> u64 {
        // SAFETY: the closures neither lock nor panic.
        unsafe { lock.with(|sum| (*sum = std::hint::black_box(*sum) + amount, *sum).1, |_| {}) }
    }

    #[test]
    fn no_update_is_lost_when_other_threads_take_the_bias_away() {
        for _ in 0..50 {
            let lock = counter();
            add(lock, 1);
            let others = [(); 2].map(|()| std::thread::spawn(move || (0..1000).for_each(|_| _ = add(lock, 1))));
            (0..50_000).for_each(|_| _ = add(lock, 1));
            others.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(add(lock, 0), 52_001);
        }
    }

    #[test]
    fn a_borrower_is_alone_and_leaves_the_bias() {
        let (lock, mut added) = (counter(), 1);
        add(lock, 1);
        let favourite = lock.favourite.load(Relaxed);
        let add_twice = move || assert_eq!(add(lock, 1) + 1, add(lock, 1));
        let borrower = std::thread::spawn(move || (0..500).for_each(|_| lock.borrow(add_twice)));
        while !borrower.is_finished() {
            add(lock, 1);
            added += 1;
        }
        borrower.join().unwrap();
        assert_eq!((add(lock, 0), lock.favourite.load(Relaxed)), (added + 1000, favourite));
    }
}
