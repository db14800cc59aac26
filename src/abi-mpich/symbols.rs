//! What MPICH's header makes programs import besides the MPI functions.

use std::ffi::{c_int, c_void};

use ferrule_ffi::Abi;

use crate::Face;

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: isize = Face::UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: isize = Face::WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: isize = Face::PVAR_ALL_HANDLES;

/// `MPI_COMM_DUP_FN` and its kin.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _object: c_int,
    _keyval: c_int,
    _state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy callback is passed places for both results.
    unsafe { (*copy, *flag) = (value, 1) };
    0
}
