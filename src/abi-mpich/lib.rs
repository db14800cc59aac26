//! The MPICH ABI: `libmpi.so.12`, for programs built with MPICH 4 or 5 or with Intel MPI.

mod constants;
mod fortran;
mod handles;
mod symbols;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
    include!(concat!(env!("OUT_DIR"), "/extensions.rs"));
    include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
}

use std::ffi::{c_int, c_void};

use ferrule_ffi::{Abi, CStatus, Kind};

pub struct ThisAbi;

impl Abi for ThisAbi {
    type Handle = c_int;
    type Status = Status;

    const VERSION: (c_int, c_int) = (-1, -1);
    // Programs read these from our variables, so any values will do that are not addresses.
    const UNWEIGHTED: isize = 10;
    const WEIGHTS_EMPTY: isize = 11;
    const DUP_FN: Option<usize> = None;
    const PVAR_ALL_HANDLES: isize = 1;

    #[inline(always)]
    fn decode(kind: Kind, handle: c_int) -> Result<u32, u64> {
        handles::decode(kind, handle as u32).ok_or(u64::from(handle as u32))
    }

    #[inline(always)]
    fn encode(number: u32) -> c_int {
        handles::encode(number) as c_int
    }

    fn decode_file(file: *mut c_void) -> Result<u32, u64> {
        if file.is_null() { Ok(Kind::File.null()) } else { u32::try_from(file as usize).map_err(|_| file as u64) }
    }

    fn encode_file(number: u32) -> *mut c_void {
        handles::encode(number) as usize as *mut c_void
    }

    fn to_int(number: u32) -> c_int {
        Self::encode(number)
    }

    fn from_int(kind: Kind, int: c_int) -> u32 {
        if kind == Kind::File && int == 0 { kind.null() } else { Self::decode(kind, int).unwrap_or(0) }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    bytes_low: u32,
    /// The rest of the byte count, above a bit for cancellation.
    bytes_high: u32,
    source: c_int,
    tag: c_int,
    error: c_int,
}

impl CStatus for Status {
    ferrule_ffi::public_status_fields!();

    #[inline(always)]
    fn hidden(&self) -> (usize, bool) {
        (self.bytes_low as usize | (self.bytes_high as usize >> 1) << 32, self.bytes_high & 1 != 0)
    }

    #[inline(always)]
    fn set_hidden(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes_low, self.bytes_high) = (bytes as u32, ((bytes >> 32) as u32) << 1 | u32::from(cancelled));
    }
}
