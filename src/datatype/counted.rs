//! A counted reference like `Arc`, without most of its atomic operations, which would be half the cost of making a type:
//! it has no weak count, the only holder frees it with none, and a value that lives for good is not counted at all.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

const PERMANENT: usize = 0;

#[repr(C)]
struct Inner<T> {
    /// It cannot overflow: a holder takes memory, and forgetting one each nanosecond would take centuries.
    holders: AtomicUsize,
    value: T,
}

pub struct Counted<T>(NonNull<Inner<T>>);

// SAFETY: as for `Arc`.
unsafe impl<T: Send + Sync> Send for Counted<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Counted<T> {}

impl<T> Counted<T> {
    /// A value that is written where it will stay.
    ///
    /// # Safety
    /// `write` must initialise it.
    #[inline(always)]
    pub unsafe fn in_place(write: impl FnOnce(*mut T)) -> Self {
        let inner: *mut Inner<T> = Box::into_raw(Box::<MaybeUninit<Inner<T>>>::new_uninit()).cast();
        // SAFETY: the allocation is ours, and has that layout.
        unsafe {
            (&raw mut (*inner).holders).write(AtomicUsize::new(1));
            write(&raw mut (*inner).value);
            Self(NonNull::new_unchecked(inner))
        }
    }

    /// A value that is never dropped.
    pub fn permanent(value: T) -> Self {
        Self(NonNull::from(Box::leak(Box::new(Inner { holders: AtomicUsize::new(PERMANENT), value }))))
    }

    /// # Safety
    /// It must never have been cloned.
    #[inline(always)]
    pub unsafe fn unshared(&mut self) -> &mut T {
        // SAFETY: passed on from the caller.
        unsafe { &mut (*self.0.as_ptr()).value }
    }

    /// The value, if this was its last holder.
    pub fn into_inner(self) -> Option<T> {
        ManuallyDrop::new(self).release().map(|inner| inner.value)
    }

    #[inline(always)]
    fn holders(&self) -> &AtomicUsize {
        // SAFETY: it lives as long as any holder.
        unsafe { &(*self.0.as_ptr()).holders }
    }

    /// Nothing may use `self` afterwards.
    #[inline(always)]
    fn release(&mut self) -> Option<Box<Inner<T>>> {
        let is_last = match self.holders().load(Acquire) {
            PERMANENT => false,
            // Only a holder can make another.
            1 => true,
            _ => self.holders().fetch_sub(1, AcqRel) == 1,
        };
        // SAFETY: it came from a box, and the other holders have let go with release ordering.
        is_last.then(|| unsafe { Box::from_raw(self.0.as_ptr()) })
    }
}

impl<T> Clone for Counted<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        if self.holders().load(Relaxed) != PERMANENT {
            self.holders().fetch_add(1, Relaxed);
        }
        Self(self.0)
    }
}

impl<T> Deref for Counted<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it lives as long as any holder.
        unsafe { &(*self.0.as_ptr()).value }
    }
}

impl<T> Drop for Counted<T> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn free<T>(_: Box<Inner<T>>) {}
        if let Some(inner) = self.release() {
            free(inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::Counted;

    #[test]
    fn the_last_of_racing_holders_drops_the_value_once() {
        let witness = Arc::new(());
        for _ in 0..200 {
            // SAFETY: it is written.
            let first = unsafe { Counted::<Arc<()>>::in_place(|place| place.write(Arc::clone(&witness))) };
            std::thread::scope(|scope| {
                for holder in [first.clone(), first.clone(), first] {
                    scope.spawn(move || (0..100).for_each(|_| assert_eq!(Arc::strong_count(&holder.clone()), 2)));
                }
            });
            assert_eq!(Arc::strong_count(&witness), 1);
        }
        assert!(Counted::permanent(Arc::clone(&witness)).clone().into_inner().is_none());
        assert_eq!(Arc::strong_count(&witness), 2);
    }
}
