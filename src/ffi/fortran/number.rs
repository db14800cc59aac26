//! Numbers, and the places where Fortran counts or sizes them differently.

use std::ffi::c_int;

use super::{Ref, finish};

#[inline(always)]
pub unsafe fn value<T>(from: Ref) -> T {
    // SAFETY: the module's contract. A common block or an equivalence may misalign a variable.
    unsafe { from.cast::<T>().read_unaligned() }
}

#[inline(always)]
pub unsafe fn store<T>(to: Ref, value: T) {
    // SAFETY: as in `value`.
    unsafe { to.cast::<T>().write_unaligned(value) }
}

/// The entry at `index` of an array of `INTEGER`.
#[inline(always)]
pub(super) fn entry(array: Ref, index: usize) -> Ref {
    array.cast::<c_int>().wrapping_add(index).cast()
}

/// Displacements that MPI-1 passes as `INTEGER`.
pub unsafe fn widened(array: Ref, len: usize) -> Vec<isize> {
    // SAFETY: the module's contract.
    (0..len).map(|index| unsafe { value::<c_int>(entry(array, index)) } as isize).collect()
}

/// Turns C's indices into Fortran's. `MPI_UNDEFINED` is negative, and stays.
#[inline]
pub unsafe fn count_from_one(indices: Ref, len: usize) {
    for place in (0..len).map(|index| entry(indices, index)) {
        // SAFETY: the module's contract.
        unsafe { store(place, value::<c_int>(place) + c_int::from(value::<c_int>(place) >= 0)) };
    }
}

/// `MPI_Sizeof` for the types of one size.
pub unsafe fn size_is<const BYTES: c_int>(_variable: Ref, size: Ref, ierror: Ref) {
    // SAFETY: the module's contract.
    unsafe {
        store(size, BYTES);
        finish(ierror, 0);
    }
}
