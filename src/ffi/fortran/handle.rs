//! Handles and arrays of them. An integer that is no handle becomes a C value that is none, for the body to refuse.

use std::ffi::c_int;

use ferrule_engine::handle::Kind;
use smallvec::SmallVec;

use super::{Fortran, Ref, entry, store, value};
use crate::arg::{CallbackHandle, FromC};

/// A kind of handle that the ABI `A` can pass in both directions.
pub trait FortranHandle<A: Fortran>: CallbackHandle + FromC<A, Self::C<A>> {
    const IS_INTEGER: bool = A::HANDLES_ARE_INTEGERS && !matches!(Self::KIND, Kind::File);
}

impl<A: Fortran, H: CallbackHandle + FromC<A, H::C<A>>> FortranHandle<A> for H {}

/// The engine's number for a handle, which may be of no kind.
#[inline(always)]
pub(super) unsafe fn number<A: Fortran>(kind: Kind, from: Ref) -> u32 {
    // SAFETY: the module's contract.
    A::from_int(kind, unsafe { value(from) })
}

#[inline(always)]
pub unsafe fn handle<A: Fortran, H: FortranHandle<A>>(from: Ref) -> H::C<A> {
    // SAFETY: the module's contract.
    unsafe { if H::IS_INTEGER { value(from) } else { H::encode::<A>(number::<A>(H::KIND, from)) } }
}

#[inline(always)]
pub fn null_handle<A: Fortran, H: FortranHandle<A>>() -> H::C<A> {
    H::encode::<A>(H::KIND.null())
}

/// `None` for what is no handle.
#[inline(always)]
fn integer<A: Fortran, H: FortranHandle<A>>(mut handle: H::C<A>) -> Option<c_int> {
    if H::IS_INTEGER {
        // SAFETY: the ABI says that the handle is an int.
        return Some(unsafe { value((&raw mut handle).cast()) });
    }
    // SAFETY: decoding a handle reads no memory.
    unsafe { H::from_c(handle, "") }.ok().map(|handle| A::to_int(handle.number()))
}

#[inline]
pub unsafe fn store_handle<A: Fortran, H: FortranHandle<A>>(to: Ref, handle: H::C<A>) {
    if let Some(integer) = integer::<A, H>(handle) {
        // SAFETY: the module's contract.
        unsafe { store(to, integer) }
    }
}

/// Stores only a change, because a program may pass a constant, such as `MPI_REQUEST_NULL`, from read-only memory.
#[inline]
pub unsafe fn update_handle<A: Fortran, H: FortranHandle<A>>(to: Ref, handle: H::C<A>) {
    // SAFETY: the module's contract.
    unsafe {
        if let Some(integer) = integer::<A, H>(handle).filter(|integer| *integer != value::<c_int>(to)) {
            store(to, integer);
        }
    }
}

/// The C copy of an array of handles.
pub struct Handles<A: Fortran, H: FortranHandle<A>> {
    array: Ref,
    copy: SmallVec<[H::C<A>; 32]>,
}

impl<A: Fortran, H: FortranHandle<A>> Handles<A, H> {
    #[inline(never)]
    pub unsafe fn new(array: Ref, len: usize) -> Self {
        // SAFETY: the module's contract.
        Self { array, copy: (0..len).map(|index| unsafe { handle::<A, H>(entry(array, index)) }).collect() }
    }

    pub fn as_mut_ptr(&mut self) -> *mut H::C<A> {
        self.copy.as_mut_ptr()
    }

    #[inline(never)]
    pub unsafe fn write_back(&self) {
        for (index, handle) in self.copy.iter().enumerate() {
            // SAFETY: the module's contract.
            unsafe { update_handle::<A, H>(entry(self.array, index), *handle) };
        }
    }
}
