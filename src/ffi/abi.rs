//! What the crate of an ABI must define, beyond its constants.

use std::ffi::{c_int, c_void};

use ferrule_engine::handle::Kind;

use crate::{Constants, Resource};

pub trait Abi: Constants + Sized + 'static {
    /// The C type of every handle but a file, which is a pointer in every ABI.
    type Handle: Copy + Send + Sync;
    type Status: CStatus;

    /// What `MPI_Abi_get_version` says.
    const VERSION: (c_int, c_int);
    const UNWEIGHTED: isize;
    const WEIGHTS_EMPTY: isize;
    /// The value of `MPI_COMM_DUP_FN` and its kin, unless they are real functions.
    const DUP_FN: Option<usize>;
    const PVAR_ALL_HANDLES: isize;
    /// `MPIX_TYPECLASS_LOGICAL`, if the ABI has it.
    const TYPECLASS_LOGICAL: Option<c_int> = None;
    /// The vendor's own values of `split_type`, each of which names a part of the machine.
    const SPLIT_TYPES: &[(c_int, Resource)] = &[];

    /// The engine's number for a handle of `kind`, or else the handle's own bits for an error message. The caller checks
    /// that the number is of the kind.
    fn decode(kind: Kind, handle: Self::Handle) -> Result<u32, u64>;
    fn encode(number: u32) -> Self::Handle;

    fn decode_file(file: *mut c_void) -> Result<u32, u64>;
    fn encode_file(number: u32) -> *mut c_void;

    /// The integer that stands for a handle in Fortran.
    fn to_int(number: u32) -> c_int;
    fn from_int(kind: Kind, int: c_int) -> u32;
}

/// An ABI's `MPI_Status`. Source, tag and error are in the ABI's numbering.
pub trait CStatus: Copy + Default + Send + 'static {
    fn source(&mut self) -> &mut c_int;
    fn tag(&mut self) -> &mut c_int;
    fn error(&mut self) -> &mut c_int;

    /// The bytes transferred, and whether the operation was cancelled.
    fn hidden(&self) -> (usize, bool);
    fn set_hidden(&mut self, bytes: usize, cancelled: bool);
}

/// Implements the first three methods of [`CStatus`] for a struct with fields of the same names.
#[macro_export]
macro_rules! public_status_fields {
    () => {
        $crate::public_status_fields!(source, tag, error);
    };
    ($($field:ident),+) => {$(
        #[inline(always)]
        fn $field(&mut self) -> &mut std::ffi::c_int {
            &mut self.$field
        }
    )+};
}
