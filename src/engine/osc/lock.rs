//! A lock between this process's threads that needs no atomic instruction, because it is taken only inside the engine.
//! Such an instruction would wait for every earlier store, and those to a queue take as long as a line takes to come
//! from another core.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::control::spin_while;
use crate::{Engine, with};

/// It may be held outside the engine, but never while waiting for another rank to call MPI.
#[derive(Default)]
pub(super) struct LightLock<T> {
    is_held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for LightLock<T> {}

pub(super) struct Held<'a, T>(&'a LightLock<T>);

impl<T> LightLock<T> {
    pub(super) fn new(value: T) -> Self {
        Self { is_held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub(super) fn try_hold(&self, _inside: &mut Engine) -> Option<Held<'_, T>> {
        (!self.is_held.load(Acquire)).then(|| {
            self.is_held.store(true, Relaxed);
            Held(self)
        })
    }

    #[inline(always)]
    pub(super) fn hold(&self) -> Held<'_, T> {
        loop {
            match with(|engine| self.try_hold(engine)) {
                Some(held) => return held,
                None => spin_while(|| self.is_held.load(Relaxed)),
            }
        }
    }

    pub(super) fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the one holder.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_held.store(false, Release);
    }
}
