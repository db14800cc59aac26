//! The standard ABI: `libmpi_abi.so.1`, with the MPI-5 standard ABI. The engine numbers its handles the same way, so
//! a handle is its number, held in a pointer.

mod constants;
mod fortran;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}

use std::ffi::{c_int, c_void};

use ferrule_ffi::{Abi, CStatus, Kind};

pub struct ThisAbi;

impl Abi for ThisAbi {
    type Handle = usize;
    type Status = Status;

    const VERSION: (c_int, c_int) = (1, 0);
    const UNWEIGHTED: isize = 10;
    const WEIGHTS_EMPTY: isize = 11;
    const DUP_FN: Option<usize> = Some(1);
    const PVAR_ALL_HANDLES: isize = 1;
    const TYPECLASS_LOGICAL: Option<c_int> = Some(191);

    #[inline(always)]
    fn decode(_: Kind, handle: usize) -> Result<u32, u64> {
        u32::try_from(handle).map_err(|_| handle as u64)
    }

    #[inline(always)]
    fn encode(number: u32) -> usize {
        number as usize
    }

    fn decode_file(file: *mut c_void) -> Result<u32, u64> {
        Self::decode(Kind::File, file as usize)
    }

    fn encode_file(number: u32) -> *mut c_void {
        Self::encode(number) as *mut c_void
    }

    fn to_int(number: u32) -> c_int {
        number as c_int
    }

    fn from_int(_: Kind, int: c_int) -> u32 {
        int as u32
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    source: c_int,
    tag: c_int,
    error: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
    unused: [c_int; 2],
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
