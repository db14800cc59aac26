//! What the header of Open MPI 4.1 makes every C++ program import from `libmpi_cxx`, even one that uses only the C API.
//! The C++ bindings themselves left MPI in version 3.0, and we do not have them.

use std::ffi::{c_int, c_void};

use ferrule_ffi::{Abi, Constants, Kind};

use crate::{ThisAbi, exports};

/// `MPI::Comm`, `MPI::Datatype` and `MPI::Win` all begin like this.
#[repr(C)]
struct Wrapper {
    virtual_table: *const c_void,
    handle: usize,
}

/// `MPI::Comm::Comm()`. The class is abstract, so the constructor of a derived one sets the virtual table.
#[unsafe(export_name = "_ZN3MPI4CommC2Ev")]
unsafe extern "C" fn construct_comm(this: *mut Wrapper) {
    // SAFETY: C++ passes the object's memory.
    unsafe { (*this).handle = ThisAbi::encode(Kind::Comm.null()) };
}

/// `MPI::Datatype::Free()`
#[unsafe(export_name = "_ZN3MPI8Datatype4FreeEv")]
unsafe extern "C-unwind" fn free_datatype(this: *mut Wrapper) {
    // SAFETY: C++ passes the object.
    unsafe { exports::MPI_Type_free(&raw mut (*this).handle) };
}

/// `MPI::Win::Free()`
#[unsafe(export_name = "_ZN3MPI3Win4FreeEv")]
unsafe extern "C-unwind" fn free_window(this: *mut Wrapper) {
    // SAFETY: C++ passes the object.
    unsafe { exports::MPI_Win_free(&raw mut (*this).handle) };
}

/// `MPI::Op::Init` cannot report an error, and an operation that did nothing would give wrong results.
#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback(_op: usize, _function: *const c_void) {
    ferrule_ffi::abort(ThisAbi::MPI_ERR_UNSUPPORTED_OPERATION, NO_BINDINGS)
}

#[unsafe(no_mangle)]
extern "C" fn ompi_mpi_cxx_op_intercept(_: *const c_void, _: *mut c_void, _: *const c_int, _: *const usize) {
    ferrule_ffi::abort(ThisAbi::MPI_ERR_UNSUPPORTED_OPERATION, NO_BINDINGS)
}

const NO_BINDINGS: &str = "MPI::Op::Init: the C++ bindings are not supported; use MPI_Op_create";
