//! What Open MPI's header makes programs import besides the MPI functions and the predefined objects.

use std::ffi::{c_int, c_void};

type Pointer = *mut c_void;

// No status is at these addresses, since we have no `mpi_f08`.
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: usize = 0;
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: usize = 0;

macro_rules! attribute_callbacks {
    ($($duplicate:ident $no_copy:ident $no_delete:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $duplicate(
            _object: Pointer,
            _keyval: c_int,
            _state: Pointer,
            value: Pointer,
            copy: *mut Pointer,
            flag: *mut c_int,
        ) -> c_int {
            // SAFETY: a copy callback is passed places for both results.
            unsafe { (*copy, *flag) = (value, 1) };
            0
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $no_copy(_: Pointer, _: c_int, _: Pointer, _: Pointer, _: Pointer, flag: *mut c_int) -> c_int {
            // SAFETY: as above.
            unsafe { *flag = 0 };
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn $no_delete(_: Pointer, _: c_int, _: Pointer, _: Pointer) -> c_int {
            0
        }
    )*};
}

attribute_callbacks! {
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN,
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN,
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN,
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN,
}
