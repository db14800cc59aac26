//! What the generated Fortran entries convert their arguments with. An entry calls the private body of the C function,
//! so checks and errors are C's, and a profiling tool sees each call once. A `LOGICAL` is C's `int`, and a status has
//! C's layout.
//!
//! # Safety
//! Every unsafe function here has the same contract: each [`Ref`] is a Fortran argument of the type that MPI gives it.

#![expect(clippy::missing_safety_doc, reason = "the module states the one contract")]

mod attribute;
mod callback;
mod handle;
mod length;
mod number;
mod text;

use std::ffi::{c_int, c_void};

use ferrule_engine::Result;

pub use self::attribute::*;
pub use self::callback::*;
pub use self::handle::*;
pub use self::length::*;
pub use self::number::*;
pub use self::text::*;
use crate::Abi;

/// An argument, which Fortran passes by reference.
pub type Ref = *mut c_void;

/// The addresses that stand for special values. They lie in common blocks, which an ABI exports as `static mut` so that
/// the loader binds it to the program's own.
pub struct Sentinels {
    pub bottom: Ref,
    pub in_place: Ref,
    /// Null if the ABI's Fortran has none.
    pub buffer_automatic: Ref,
    pub status_ignore: Ref,
    pub statuses_ignore: Ref,
    pub errcodes_ignore: Ref,
    pub unweighted: Ref,
    pub weights_empty: Ref,
    pub argv_null: Ref,
    pub argvs_null: Ref,
}

/// What the crate of an ABI must define for Fortran.
pub trait Fortran: Abi {
    /// Whether `Abi::Handle` is the Fortran integer itself.
    const HANDLES_ARE_INTEGERS: bool = false;
    /// What Fortran adds to C's number for a predefined attribute key.
    const PREDEFINED_KEY_OFFSET: c_int = 0;

    fn sentinels() -> Sentinels;
}

/// Exports the variables that tell C what Fortran's `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE` are.
#[macro_export]
macro_rules! export_ignored_statuses {
    ($one:expr, $several:expr) => {
        #[unsafe(no_mangle)]
        static mut MPI_F_STATUS_IGNORE: $crate::fortran::Ref = $one;
        #[unsafe(no_mangle)]
        static mut MPI_F_STATUSES_IGNORE: $crate::fortran::Ref = $several;
    };
}

/// Exports common blocks, each with its size in bytes. `place!(NAME + OFFSET)` is then an address in one.
#[macro_export]
macro_rules! common_blocks {
    ($($name:ident: $bytes:expr),+ $(,)?) => {
        $(
            #[unsafe(no_mangle)]
            static mut $name: [u8; $bytes] = [0; _];
        )+

        macro_rules! place {
            ($block:ident + $offset:expr) => {
                (&raw mut $block).cast::<std::ffi::c_void>().wrapping_byte_add($offset)
            };
        }
    };
}

#[inline(always)]
pub fn buffer<A: Fortran>(address: Ref) -> Ref {
    let sentinels = A::sentinels();
    match address {
        _ if address == sentinels.bottom || address.is_null() => std::ptr::null_mut(),
        _ if address == sentinels.in_place => A::MPI_IN_PLACE as Ref,
        _ if address == sentinels.buffer_automatic => A::MPI_BUFFER_AUTOMATIC as Ref,
        _ => address,
    }
}

#[inline(always)]
pub fn status<A: Fortran>(address: Ref) -> *mut A::Status {
    let sentinels = A::sentinels();
    let is_ignored = address == sentinels.status_ignore || address == sentinels.statuses_ignore;
    if is_ignored { A::MPI_STATUS_IGNORE as _ } else { address.cast() }
}

/// An array of weights or of error codes.
pub fn integers<A: Fortran>(address: Ref) -> Ref {
    let sentinels = A::sentinels();
    match address {
        _ if address == sentinels.unweighted => A::UNWEIGHTED as Ref,
        _ if address == sentinels.weights_empty => A::WEIGHTS_EMPTY as Ref,
        _ if address == sentinels.errcodes_ignore => std::ptr::null_mut(),
        _ => address,
    }
}

/// The end of a routine that has its own function here: raises its error on `object`.
pub fn code<A: Abi>(result: Result<()>, call: &'static str, object: u32) -> c_int {
    result.map_or_else(|error| crate::raise::<A>(error, call, object), |()| A::MPI_SUCCESS)
}

/// A vendor's extension that we do not have.
#[cold]
pub fn unsupported(call: &str) {
    ferrule_engine::process::abort(1, &format!("{call} is another MPI's extension, which Ferrule does not have"))
}

/// C programs that call the Fortran names sometimes pass no `ierror`.
#[inline(always)]
pub unsafe fn finish(ierror: Ref, code: c_int) {
    if !ierror.is_null() {
        // SAFETY: the module's contract.
        unsafe { store(ierror, code) }
    }
}
