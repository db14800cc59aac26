//! The way out of a call that failed: its error handler runs, and the error becomes the ABI's code.

use std::ffi::c_int;

use ferrule_engine::handle::Handle;
use ferrule_engine::object::errhandler;
use ferrule_engine::{Class, Code, Error};

use crate::Abi;
use crate::arg::{FromC, code_to_c};

/// `object` is the number of the call's first communicator, window, file or session, or 0.
#[cold]
#[inline(never)]
pub fn raise<A: Abi>(error: Error, call: &'static str, object: u32) -> c_int {
    let code = code_to_c::<A>(error.code());
    errhandler::raise(&error, call, object, code.max(1)).map_or(A::MPI_SUCCESS, code_to_c::<A>)
}

/// The whole body of a vendor's extension that we do not implement.
#[cold]
pub fn unsupported<A: Abi>(call: &'static str, object: u32) -> c_int {
    raise::<A>(ferrule_engine::error!(UnsupportedOperation, "this extension to MPI is not supported"), call, object)
}

/// The tool interface has no error handlers, and one code for all the bad arguments that it shares with other calls.
#[cold]
pub fn tool_code<A: Abi>(error: Error) -> c_int {
    log::debug!("MPI_T: {}", error.message());
    match error.code() {
        Code::Class(Class::Arg | Class::Comm | Class::Info | Class::Other) => A::MPI_T_ERR_INVALID,
        code => code_to_c::<A>(code),
    }
}

/// The number of a handle that was passed by value. A bad one counts as null.
#[cold]
pub fn object_in<A: Abi, H: Handle + FromC<A, C>, C>(handle: C) -> u32 {
    // SAFETY: decoding a handle reads no memory.
    unsafe { H::from_c(handle, "") }.unwrap_or(H::NULL).number()
}

/// The number of a handle that was passed by address.
///
/// # Safety
/// `handle` must be null or readable.
#[cold]
pub unsafe fn object_at<A: Abi, H: Handle + FromC<A, C>, C: Copy>(handle: *mut C) -> u32 {
    // SAFETY: passed on from the caller.
    unsafe { handle.as_ref() }.map_or(H::NULL.number(), |handle| object_in::<A, H, C>(*handle))
}
