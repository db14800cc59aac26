//! What MPICH's header makes programs import besides the MPI functions and those of `extensions.rs`.

use std::ffi::{c_int, c_void};

use ferrule_ffi::arg::{Flag, FromC, Out};
use ferrule_ffi::{Abi, Constants, raise};

use crate::{ThisAbi, exports};

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: isize = ThisAbi::UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: isize = ThisAbi::WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: isize = ThisAbi::PVAR_ALL_HANDLES;

// No status is at these addresses, since we have no `mpi_f08`.
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: usize = 0;
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: usize = 0;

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

macro_rules! queries {
    ($($gpu:ident $is_complete:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $gpu(_kind: c_int, is_supported: *mut c_int) -> c_int {
            // SAFETY: the program passes a place for the answer, or null.
            let answer = unsafe { <Out<Flag> as FromC<ThisAbi, _>>::from_c(is_supported, "is_supported") };
            let result = answer.and_then(|answer| answer.set(false));
            result.map_or_else(|error| raise::<ThisAbi>(error, "MPIX_GPU_query_support", 0), |()| 0)
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $is_complete(request: c_int) -> c_int {
            let mut flag = 0;
            // SAFETY: there is a place for the flag, and the status is ignored.
            unsafe { exports::PMPI_Request_get_status(request, &mut flag, ThisAbi::MPI_STATUS_IGNORE as *mut _) };
            flag
        }
    )*};
}

queries! {
    MPIX_GPU_query_support MPIX_Request_is_complete,
    PMPIX_GPU_query_support PMPIX_Request_is_complete,
}
