//! MX's C types and codes.

use std::ffi::{c_int, c_void};

pub(crate) type Code = u32;

pub(crate) const SUCCESS: Code = 0;
pub(crate) const FAILURE: Code = 2;
pub(crate) const ALREADY_INITIALIZED: Code = 3;
pub(crate) const NOT_INITIALIZED: Code = 4;
pub(crate) const NO_DEV: Code = 5;
pub(crate) const BOARD_UNKNOWN: Code = 8;
pub(crate) const BAD_REQUEST: Code = 13;
pub(crate) const BAD_MATCH_MASK: Code = 14;
pub(crate) const BUSY: Code = 20;
pub(crate) const BAD_INFO_KEY: Code = 21;
pub(crate) const BAD_INFO_LENGTH: Code = 35;
pub(crate) const NIC_NOT_FOUND: Code = 36;
pub(crate) const BAD_LIB_VERSION: Code = 38;

pub(crate) const STATUS_TRUNCATED: u32 = 5;
pub(crate) const STATUS_ENDPOINT_CLOSED: u32 = 8;
pub(crate) const STATUS_UNREACHABLE: u32 = 9;
pub(crate) const STATUS_BAD_KEY: u32 = 11;

/// The id of NIC 0. Every process of a host sees the same NICs.
pub(crate) const FIRST_NIC: u64 = 0x0060_dd00_0001;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Address {
    pub(crate) nic: u64,
    pub(crate) endpoint: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Segment {
    pub(crate) start: usize,
    pub(crate) len: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    pub(crate) code: u32,
    pub(crate) source: Address,
    pub(crate) bits: u64,
    pub(crate) message_len: u32,
    pub(crate) transferred_len: u32,
    pub(crate) context: usize,
}

#[repr(C)]
pub struct MapperState {
    pub(crate) board: u32,
    pub(crate) mac: [u8; 6],
}

pub(crate) type UnexpectedHandler = unsafe extern "C" fn(*mut c_void, Address, u64, u32, *mut c_void) -> c_int;
