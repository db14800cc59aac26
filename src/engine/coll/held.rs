//! What a collective refers to: shared for as long as it runs, or only borrowed while its first step is tried.

use std::ops::Deref;
use std::sync::Arc;

/// How long a description of a collective is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// For a try of the first step, after which it is forgotten.
    Attempt,
    Operation,
}

/// It fits in two registers, since a short collective takes little longer than moving its description.
pub enum Held<T: 'static> {
    Borrowed(&'static T),
    Shared(Arc<T>),
}

impl<T> Held<T> {
    /// # Safety
    /// For an attempt, the result must not outlive `shared`.
    #[inline(always)]
    pub unsafe fn share(shared: &Arc<T>, lifetime: Lifetime) -> Self {
        match lifetime {
            // SAFETY: passed on from the caller.
            Lifetime::Attempt => Self::Borrowed(unsafe { &*Arc::as_ptr(shared) }),
            Lifetime::Operation => Self::Shared(Arc::clone(shared)),
        }
    }

    /// # Safety
    /// For an attempt, the result must not outlive this one.
    #[inline(always)]
    pub unsafe fn again(&self, lifetime: Lifetime) -> Self {
        match self {
            Self::Shared(shared) if lifetime == Lifetime::Operation => Self::Shared(Arc::clone(shared)),
            // SAFETY: passed on from the caller.
            _ => Self::Borrowed(unsafe { &*std::ptr::from_ref::<T>(self) }),
        }
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        match self {
            Self::Borrowed(value) => value,
            Self::Shared(value) => value,
        }
    }
}
