//! The Open MPI ABI: `libmpi.so.40`, for programs built with Open MPI 4.1 or 5.0.

mod constants;
mod cxx;
mod fortran;
mod handles;
mod objects;
mod symbols;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
    include!(concat!(env!("OUT_DIR"), "/extensions.rs"));
    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}

use std::ffi::{c_int, c_void};

use ferrule_ffi::{Abi, CStatus, Kind, Resource};

pub struct ThisAbi;

impl Abi for ThisAbi {
    type Handle = usize;
    type Status = Status;

    const VERSION: (c_int, c_int) = (-1, -1);
    const UNWEIGHTED: isize = 2;
    const WEIGHTS_EMPTY: isize = 3;
    const DUP_FN: Option<usize> = None;
    const PVAR_ALL_HANDLES: isize = -1;
    // `OMPI_COMM_TYPE_HWTHREAD` to `OMPI_COMM_TYPE_HOST`. A board counts as its host.
    const SPLIT_TYPES: &[(c_int, Resource)] = &[
        (1, Resource::Thread),
        (2, Resource::Core),
        (3, Resource::L1Cache),
        (4, Resource::L2Cache),
        (5, Resource::L3Cache),
        (6, Resource::Package),
        (7, Resource::NumaNode),
        (8, Resource::Machine),
        (9, Resource::Machine),
    ];

    #[inline(always)]
    fn decode(kind: Kind, handle: usize) -> Result<u32, u64> {
        handles::decode(kind, handle).ok_or(handle as u64)
    }

    #[inline(always)]
    fn encode(number: u32) -> usize {
        handles::encode(number)
    }

    fn decode_file(file: *mut c_void) -> Result<u32, u64> {
        Self::decode(Kind::File, file as usize)
    }

    fn encode_file(number: u32) -> *mut c_void {
        Self::encode(number) as *mut c_void
    }

    #[inline(always)]
    fn to_int(number: u32) -> c_int {
        handles::to_int(number)
    }

    #[inline(always)]
    fn from_int(kind: Kind, int: c_int) -> u32 {
        handles::from_int(kind, int)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    source: c_int,
    tag: c_int,
    error: c_int,
    cancelled: c_int,
    /// A `size_t`, which in a Fortran array is aligned only like an integer.
    bytes: [u8; size_of::<usize>()],
}

impl CStatus for Status {
    ferrule_ffi::public_status_fields!();

    #[inline(always)]
    fn hidden(&self) -> (usize, bool) {
        (usize::from_ne_bytes(self.bytes), self.cancelled != 0)
    }

    #[inline(always)]
    fn set_hidden(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes.to_ne_bytes(), cancelled.into());
    }
}
