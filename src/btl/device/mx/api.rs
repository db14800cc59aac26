//! The part of the MX C API that we use, loaded at run time.

use std::ffi::{c_char, c_int, c_void};

use libloading::Library;

pub(super) type Code = u32;
pub(super) type Endpoint = *mut c_void;
pub(super) type Request = *mut c_void;

pub(super) const API_VERSION: c_int = 0x301;
pub(super) const ANY_ENDPOINT: u32 = u32::MAX;

pub(super) const SUCCESS: Code = 0;
pub(super) const ALREADY_INITIALIZED: Code = 3;
pub(super) const NO_RESOURCES: Code = 15;

/// Statuses of a request, and not codes of a call.
pub(super) const STATUS_TIMEOUT: u32 = 4;
pub(super) const TRUNCATED: u32 = 5;
pub(super) const STATUS_UNREACHABLE: u32 = 9;

pub(super) const NIC_COUNT: c_int = 1;
pub(super) const LINE_SPEED: c_int = 16;

/// Valid only in the process that got it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Address([u64; 2]);

#[repr(C)]
pub(super) struct Segment {
    pub(super) start: usize,
    pub(super) len: u32,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Status {
    pub(super) code: u32,
    pub(super) source: Address,
    bits: u64,
    pub(super) message_len: u32,
    pub(super) transferred_len: u32,
    pub(super) context: usize,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct MapperState {
    pub(super) board: u32,
    pub(super) mac: [u8; 6],
    port: u16,
    rest: [u32; 6],
}

const _: () = assert!(size_of::<Segment>() == 16 && size_of::<Status>() == 48 && size_of::<MapperState>() == 36);

pub(super) type ErrorHandler = extern "C" fn(*mut c_char, Code) -> Code;
pub(super) type UnexpectedHandler = unsafe extern "C" fn(*mut c_void, Address, u64, u32, *mut c_void) -> c_int;

pub(super) struct Api {
    pub(super) set_error_handler: unsafe extern "C" fn(ErrorHandler) -> *mut c_void,
    pub(super) init: unsafe extern "C" fn(c_int) -> Code,
    pub(super) get_info: unsafe extern "C" fn(Endpoint, c_int, *mut u32, u32, *mut u32, u32) -> Code,
    pub(super) open_endpoint: unsafe extern "C" fn(u32, u32, u32, *mut c_void, u32, *mut Endpoint) -> Code,
    pub(super) close_endpoint: unsafe extern "C" fn(Endpoint) -> Code,
    pub(super) get_endpoint_addr: unsafe extern "C" fn(Endpoint, *mut Address) -> Code,
    pub(super) decompose_endpoint_addr: unsafe extern "C" fn(Address, *mut u64, *mut u32) -> Code,
    pub(super) iconnect: unsafe extern "C" fn(Endpoint, u64, u32, u32, u64, usize, *mut Request) -> Code,
    pub(super) cancel: unsafe extern "C" fn(Endpoint, *mut Request, *mut u32) -> Code,
    pub(super) isend: unsafe extern "C" fn(Endpoint, *mut Segment, u32, Address, u64, usize, *mut Request) -> Code,
    pub(super) irecv: unsafe extern "C" fn(Endpoint, *mut Segment, u32, u64, u64, usize, *mut Request) -> Code,
    pub(super) ipeek: unsafe extern "C" fn(Endpoint, *mut Request, *mut u32) -> Code,
    pub(super) test: unsafe extern "C" fn(Endpoint, *mut Request, *mut Status, *mut u32) -> Code,
    pub(super) register_unexp_handler: Option<unsafe extern "C" fn(Endpoint, UnexpectedHandler, *mut c_void) -> Code>,
    pub(super) open_board: Option<unsafe extern "C" fn(c_int, *mut c_int) -> Code>,
    pub(super) get_mapper_state: Option<unsafe extern "C" fn(c_int, *mut MapperState) -> Code>,
}

impl Api {
    /// The library stays loaded.
    pub(super) fn load(path: &str) -> Result<&'static Self, libloading::Error> {
        // SAFETY: the user named an MX library, whose functions have these types.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Box::leak(Box::new(Self {
                set_error_handler: *library.get(b"mx_set_error_handler")?,
                init: *library.get(b"mx__init_api")?,
                get_info: *library.get(b"mx_get_info")?,
                open_endpoint: *library.get(b"mx_open_endpoint")?,
                close_endpoint: *library.get(b"mx_close_endpoint")?,
                get_endpoint_addr: *library.get(b"mx_get_endpoint_addr")?,
                decompose_endpoint_addr: *library.get(b"mx_decompose_endpoint_addr")?,
                iconnect: *library.get(b"mx_iconnect")?,
                cancel: *library.get(b"mx_cancel")?,
                isend: *library.get(b"mx_isend")?,
                irecv: *library.get(b"mx_irecv")?,
                ipeek: *library.get(b"mx_ipeek")?,
                test: *library.get(b"mx_test")?,
                register_unexp_handler: library.get(b"mx_register_unexp_handler").ok().map(|symbol| *symbol),
                open_board: library.get(b"mx_open_board").ok().map(|symbol| *symbol),
                get_mapper_state: library.get(b"mx__get_mapper_state").ok().map(|symbol| *symbol),
            })))
        }
    }
}

/// `mx_strerror` aborts on codes that it does not know, so the words are our own.
pub(super) fn check(call: &str, code: Code) -> Result<(), String> {
    let meaning = match code {
        SUCCESS => return Ok(()),
        5 => "there is no MX device",
        6 => "there is no MX driver",
        7 => "permission denied",
        8 => "no such card",
        NO_RESOURCES => "out of resources",
        20 => "every endpoint is in use",
        28 | 36 => "the card cannot be found",
        33 => "the endpoint is closed",
        37 | 38 => "the library and the driver or API differ in version",
        39 => "the card is dead",
        _ => "failed",
    };
    Err(format!("{call}: {meaning} (MX code {code})"))
}

/// For a request to connect.
pub(super) fn describe_refusal(status: u32) -> String {
    let meaning = match status {
        7 | 8 | 12 => "the endpoint is closed",
        11 => "the endpoint has another key (btl_mx_filter)",
        _ => "failed",
    };
    format!("mx_iconnect: {meaning} (MX status {status})")
}

pub(super) fn describe_status(code: u32) -> String {
    let meaning = match code {
        3 => "was rejected",
        STATUS_TIMEOUT => "timed out",
        TRUNCATED => "was truncated",
        7 | 8 | 12 => "found its endpoint closed",
        STATUS_UNREACHABLE => "found its endpoint unreachable",
        10 | 11 => "met another session or key",
        _ => "failed",
    };
    format!("a message {meaning} (MX status {code})")
}
