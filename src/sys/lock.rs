//! A lock that is biased to the thread that uses it most. For that thread, taking it is two plain stores. Any other
//! revokes the bias with a heavy fence and uses a mutex, and gets the bias once it has taken that often enough in a row.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{PoisonError, TryLockError};

pub use crate::sync::current_thread;
use crate::sync::{self, AtomicPtr, AtomicUsize, Mutex, MutexGuard, UnsafeCell};

/// So many turns at the mutex cost about as much as one revocation, which bounds the loss from a bias that is soon revoked.
const TURNS_FOR_BIAS: u32 = if cfg!(loom) { 2 } else { 256 };
const NO_THREAD: usize = 0;

/// What a [`BiasedLock`] guards.
pub trait Guarded {
    /// Runs as the lock with this number is first taken.
    fn make(number: usize) -> Self;

    /// Runs as the lock is taken by another thread than last time.
    fn change_thread(&mut self) {}
}

/// Where one thread says that it is inside. Each has its own, since one that has lost the bias may still write to it.
#[repr(align(128))]
struct Slot {
    /// The thread while it is outside, and [`NO_THREAD`] while it is inside. So one comparison also catches re-entry.
    state: AtomicUsize,
    thread: usize,
}

/// The slot of a lock that has no bias.
#[cfg(not(loom))]
static NOBODY: Slot = Slot { state: AtomicUsize::new(NO_THREAD), thread: NO_THREAD };
#[cfg(loom)]
loom::lazy_static! {
    static ref NOBODY: Slot = Slot { state: AtomicUsize::new(NO_THREAD), thread: NO_THREAD };
}

/// What the mutex guards besides the value.
struct Turns {
    /// How often in a row the last thread has taken the mutex.
    streak: u32,
    slots: Vec<&'static Slot>,
}

#[repr(C, align(128))]
pub struct BiasedLock<T> {
    /// Written only under `mutex`, like the next two.
    bias_owner: AtomicPtr<Slot>,
    /// The thread that took the lock last.
    last: AtomicUsize,
    /// The thread that holds `mutex`.
    holder: AtomicUsize,
    number: usize,
    /// The cell lets [`Self::abandon`] replace it.
    mutex: std::cell::UnsafeCell<Mutex<Turns>>,
    /// Whoever holds `mutex` keeps its guard here, so that the fast path has nothing to carry.
    held: UnsafeCell<Option<MutexGuard<'static, Turns>>>,
    /// Other threads read the words above, and should not pull in the lines that the value is written to.
    _gap: [Slot; 0],
    /// Made by the first thread to lock, so the fast path need not check for it.
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: `with` lets one thread at a time reach `value` and `held`, and the thread that locks the mutex unlocks it.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

macro_rules! new_lock {
    ($number:expr, $nobody:expr) => {
        BiasedLock {
            bias_owner: AtomicPtr::new(std::ptr::from_ref::<Slot>($nobody).cast_mut()),
            last: AtomicUsize::new(NO_THREAD),
            holder: AtomicUsize::new(NO_THREAD),
            number: $number,
            mutex: std::cell::UnsafeCell::new(Mutex::new(Turns { streak: 0, slots: Vec::new() })),
            held: UnsafeCell::new(None),
            _gap: [],
            value: UnsafeCell::new(MaybeUninit::uninit()),
        }
    };
}

impl<T: Guarded> BiasedLock<T> {
    #[cfg(not(loom))]
    pub const fn new(number: usize) -> Self {
        new_lock!(number, &NOBODY)
    }

    #[cfg(loom)]
    pub fn new(number: usize) -> Self {
        new_lock!(number, &*NOBODY)
    }

    /// Runs `body` alone. It must not unwind, which would leave the lock taken. Taking it again from inside panics.
    #[inline(always)]
    pub fn with<R>(&'static self, body: impl FnOnce(&mut T) -> R) -> R {
        let slot = self.enter_biased();
        if slot.is_none() {
            self.lock();
        }
        // SAFETY: this thread holds the bias or the mutex, neither of which it can take twice.
        let result = unsafe { self.run(body) };
        match slot {
            Some(slot) => slot.state.store(slot.thread, Release),
            None => self.unlock(),
        }
        result
    }

    /// Like [`Self::with`], but only for the thread that has the bias, so that no call surrounds `body`.
    #[inline(always)]
    pub fn with_if_biased<R>(&'static self, body: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let slot = self.enter_biased()?;
        // SAFETY: this thread holds the bias.
        let result = unsafe { self.run(body) };
        slot.state.store(slot.thread, Release);
        result
    }

    /// The value, for a thread that is inside.
    pub fn as_ptr(&self) -> *mut T {
        self.value.with_mut(|value| value.cast())
    }

    #[inline(always)]
    pub fn is_biased_to_me(&self) -> bool {
        self.bias_owner().thread == current_thread()
    }

    /// Whether no other thread has taken the lock since this one last did.
    #[inline]
    pub fn was_mine_last(&self) -> bool {
        self.last.load(Relaxed) == current_thread()
    }

    /// Whether some thread is inside, which in a signal handler may be the calling one.
    pub fn is_taken(&self) -> bool {
        let slot = self.bias_owner();
        slot.state.load(Relaxed) != slot.thread || matches!(self.mutex().try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Makes the lock as new, and leaks its value.
    ///
    /// # Safety
    /// The process must have one thread, as a forked child has, and no call of `with` in it may go on afterwards.
    pub unsafe fn abandon(&self) {
        self.set_bias_owner(&NOBODY);
        [&self.last, &self.holder].into_iter().for_each(|thread| thread.store(NO_THREAD, Relaxed));
        // SAFETY: no thread is left to use them.
        unsafe {
            self.held.with_mut(|held| held.write(None));
            self.mutex.get().write(Mutex::new(Turns { streak: 0, slots: Vec::new() }));
        }
    }

    fn mutex(&self) -> &Mutex<Turns> {
        // SAFETY: it is written only when nothing else uses it.
        unsafe { &*self.mutex.get() }
    }

    /// # Safety
    /// This thread must be inside, with no other reference to the value.
    #[inline(always)]
    unsafe fn run<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        self.value.with_mut(
            #[inline(always)]
            // SAFETY: passed on from the caller, and the first to enter has made the value.
            |value| body(unsafe { (*value).assume_init_mut() }),
        )
    }

    #[inline(always)]
    fn bias_owner(&self) -> &'static Slot {
        // SAFETY: slots are never freed.
        unsafe { &*self.bias_owner.load(Acquire) }
    }

    fn set_bias_owner(&self, slot: &'static Slot) {
        self.bias_owner.store(std::ptr::from_ref(slot).cast_mut(), Release);
    }

    #[inline(always)]
    fn enter_biased(&self) -> Option<&'static Slot> {
        let (me, slot) = (current_thread(), self.bias_owner());
        if slot.state.load(Relaxed) != me {
            return None;
        }
        slot.state.store(NO_THREAD, Relaxed);
        sync::light_fence();
        if std::ptr::eq(self.bias_owner.load(Relaxed), slot) {
            return Some(slot);
        }
        slot.state.store(me, Release);
        None
    }

    #[cold]
    fn lock(&'static self) {
        let (me, slot) = (current_thread(), self.bias_owner());
        let is_inside = self.holder.load(Relaxed) == me || slot.thread == me && slot.state.load(Relaxed) != me;
        assert!(!is_inside, "MPI was entered from inside itself, perhaps by a signal handler");
        let mut turns = self.mutex().lock().unwrap_or_else(PoisonError::into_inner);
        self.holder.store(me, Relaxed);
        self.revoke();
        match self.last.load(Relaxed) {
            last if last == me => turns.streak = turns.streak.saturating_add(1),
            NO_THREAD => {
                // SAFETY: no thread has entered yet, and the mutex keeps the others out.
                self.value.with_mut(|value| unsafe { value.write(MaybeUninit::new(T::make(self.number))) });
                self.last.store(me, Relaxed);
                turns.streak = TURNS_FOR_BIAS;
            }
            _ => {
                self.last.store(me, Relaxed);
                turns.streak = 1;
                // SAFETY: this thread holds the mutex, and no other has the bias.
                unsafe { self.run(T::change_thread) };
            }
        }
        // SAFETY: only the holder of the mutex touches `held`.
        self.held.with_mut(|held| unsafe { *held = Some(turns) });
    }

    /// Only the holder of the mutex may call this.
    fn revoke(&self) {
        let slot = self.bias_owner();
        if slot.thread != NO_THREAD {
            self.set_bias_owner(&NOBODY);
            // After this, the favoured thread has either shown that it is inside or will see the revocation.
            sync::heavy_fence();
            while slot.state.load(Acquire) != slot.thread {
                sync::yield_now();
            }
        }
    }

    #[cold]
    fn unlock(&self) {
        // SAFETY: this thread holds the mutex.
        let mut turns = self.held.with_mut(|held| unsafe { (*held).take() }).expect("the lock is held");
        if turns.streak == TURNS_FOR_BIAS && sync::has_heavy_fence() {
            self.set_bias_owner(turns.slot_of(current_thread()));
        }
        self.holder.store(NO_THREAD, Relaxed);
    }
}

impl Turns {
    /// A new thread often gets the number of one that has ended, and then its slot too.
    fn slot_of(&mut self, thread: usize) -> &'static Slot {
        self.slots.iter().copied().find(|slot| slot.thread == thread).unwrap_or_else(|| {
            let slot = Box::leak(Box::new(Slot { state: AtomicUsize::new(thread), thread }));
            self.slots.push(slot);
            slot
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Guarded for u64 {
        fn make(_: usize) -> Self {
            0
        }
    }

    fn counter() -> &'static BiasedLock<u64> {
        Box::leak(Box::new(BiasedLock::new(0)))
    }

    /// Returns the new sum.
    fn add(lock: &'static BiasedLock<u64>, amount: u64) -> u64 {
        lock.with(|sum| (*sum = std::hint::black_box(*sum) + amount, *sum).1)
    }

    #[cfg(not(loom))]
    #[test]
    fn no_update_is_lost_when_other_threads_take_the_bias_away() {
        for _ in 0..50 {
            let lock = counter();
            add(lock, 1);
            let others = [(); 2].map(|()| std::thread::spawn(move || (0..10_000).for_each(|_| _ = add(lock, 1))));
            (0..50_000).for_each(|_| _ = add(lock, 1));
            others.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(add(lock, 0), 70_001);
        }
    }

    #[cfg(not(loom))]
    #[test]
    fn a_thread_that_is_alone_again_gets_the_bias_back() {
        let lock = counter();
        let has_bias = || lock.with_if_biased(|_| Some(())).is_some();
        add(lock, 1);
        assert_eq!(has_bias(), sync::has_heavy_fence());
        std::thread::spawn(move || add(lock, 1)).join().unwrap();
        assert!(!has_bias() && !lock.was_mine_last());
        (0..TURNS_FOR_BIAS).for_each(|_| _ = add(lock, 1));
        assert_eq!(has_bias(), sync::has_heavy_fence());
    }

    #[cfg(not(loom))]
    #[test]
    fn entering_from_inside_panics_with_and_without_the_bias() {
        for turns_before in [0, 1] {
            let lock = counter();
            (0..turns_before).for_each(|_| _ = add(lock, 1));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| lock.with(|_| add(lock, 1))));
            assert!(outcome.is_err());
        }
    }

    /// The bias is revoked, moves to the other thread and comes back, with the old owner at any point of entering.
    #[cfg(loom)]
    #[test]
    fn loom_the_bias_moves_and_two_threads_are_never_inside() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(4);
        model.check(|| {
            let lock = counter();
            add(lock, 1);
            let other = loom::thread::spawn(move || (0..3).for_each(|_| _ = add(lock, 1)));
            (0..3).for_each(|_| _ = add(lock, 1));
            other.join().unwrap();
            assert_eq!(add(lock, 0), 7);
        });
    }
}
