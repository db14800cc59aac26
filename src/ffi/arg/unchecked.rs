//! The kinds of parameter of shortcuts. Decoding them never fails, so it needs no stack and no call.

use std::marker::PhantomData;

use ferrule_engine::Result;
use ferrule_engine::handle::Handle;
use ferrule_engine::osc::access::Items;

use super::{CBuffer, CInteger, Comm, FromC, Name, Op, Type, Win};
use crate::Abi;

/// For a shortcut: a value that has not been checked. What is wrong becomes something that no shortcut takes.
pub struct Unchecked<T>(pub T);

#[inline(always)]
fn number<A: Abi, H: Handle>(raw: A::Handle) -> H {
    H::from_number(A::decode(H::KIND, raw).unwrap_or(0))
}

impl<A: Abi, P: CBuffer, C: CInteger> FromC<A, (P, C, A::Handle)> for Unchecked<Items> {
    #[inline(always)]
    unsafe fn from_c((pointer, count, datatype): (P, C, A::Handle), _: Name) -> Result<Self> {
        let address = if pointer.address() as isize == A::MPI_IN_PLACE { 0 } else { pointer.address() as usize };
        Ok(Self(Items { address, count: count.widen() as usize, datatype: number::<A, _>(datatype) }))
    }
}

impl<A: Abi, C: CInteger> FromC<A, C> for Unchecked<i64> {
    #[inline(always)]
    unsafe fn from_c(raw: C, _: Name) -> Result<Self> {
        Ok(Self(raw.widen()))
    }
}

macro_rules! unchecked_handles {
    ($($kind:ty),+) => {$(
        impl<A: Abi> FromC<A, A::Handle> for Unchecked<$kind> {
            #[inline(always)]
            unsafe fn from_c(raw: A::Handle, _: Name) -> Result<Self> {
                Ok(Self(number::<A, _>(raw)))
            }
        }
    )+};
}

unchecked_handles!(Comm, Type, Op, Win);

/// A pointer to a `C` of the ABI `A`, which may be null.
pub struct Place<A, C>(*mut C, PhantomData<A>);

impl<A, C> FromC<A, *mut C> for Place<A, C> {
    #[inline(always)]
    unsafe fn from_c(raw: *mut C, _: Name) -> Result<Self> {
        Ok(Self(raw, PhantomData))
    }
}

impl<A, C> FromC<A, *const C> for Place<A, C> {
    #[inline(always)]
    unsafe fn from_c(raw: *const C, _: Name) -> Result<Self> {
        Ok(Self(raw.cast_mut(), PhantomData))
    }
}

impl<A, C: Copy> Place<A, C> {
    #[inline(always)]
    pub fn address(&self) -> isize {
        self.0 as isize
    }

    /// The pointer must not be one of the ABI's constants.
    #[inline(always)]
    pub fn get(&self) -> Option<C> {
        // SAFETY: the program passed a pointer to a value.
        unsafe { self.0.as_ref() }.copied()
    }

    /// The same holds here, and the parameter must be one that is written.
    #[inline(always)]
    pub fn edit(&mut self) -> Option<&mut C> {
        // SAFETY: as in `get`.
        unsafe { self.0.as_mut() }
    }

    #[inline(always)]
    pub fn set(mut self, value: impl TryInto<C>) -> Option<()> {
        *self.edit()? = value.try_into().ok()?;
        Some(())
    }
}
