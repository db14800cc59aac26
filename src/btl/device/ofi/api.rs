//! The part of libfabric's ABI that we use. Its calls are inline functions over tables in each object, so those tables
//! are declared here. Structures only ever grow, and each is given up to the last field that we need.

use std::ffi::{CStr, c_char, c_int, c_void};

use libloading::Library;

pub(super) const VERSION: u32 = 1 << 16 | 9;

pub(super) const TAGGED: u64 = 1 << 3;
pub(super) const RECV: u64 = 1 << 10;
pub(super) const SEND: u64 = 1 << 11;
pub(super) const MODE_CONTEXT: u64 = 1 << 59;
pub(super) const MODE_CONTEXT2: u64 = 1 << 52;

pub(super) const MR_LOCAL: c_int = 1 << 2;
pub(super) const MR_VIRT_ADDR: c_int = 1 << 4;
pub(super) const MR_ALLOCATED: c_int = 1 << 5;
pub(super) const MR_PROV_KEY: c_int = 1 << 6;
pub(super) const MR_ENDPOINT: c_int = 1 << 9;

pub(super) const EP_RDM: c_int = 3;
pub(super) const THREAD_DOMAIN: c_int = 3;
pub(super) const RM_ENABLED: c_int = 2;
pub(super) const CQ_FORMAT_MSG: c_int = 2;
pub(super) const ENABLE: c_int = 6;
pub(super) const ANY_ADDRESS: u64 = u64::MAX;
pub(super) const EAGAIN: isize = -(libc::EAGAIN as isize);
pub(super) const EAVAIL: isize = -259;

type Unused<const WORDS: usize> = [usize; WORDS];
type Void = *mut c_void;

#[repr(C)]
pub(super) struct Info {
    pub(super) next: *mut Info,
    pub(super) caps: u64,
    pub(super) mode: u64,
    _addresses_and_queues: Unused<8>,
    pub(super) endpoint: *mut EndpointAttr,
    pub(super) domain: *mut DomainAttr,
    pub(super) fabric: *mut FabricAttr,
}

#[repr(C)]
pub(super) struct EndpointAttr {
    pub(super) kind: c_int,
    _protocol: [u32; 2],
    pub(super) max_msg_size: usize,
}

#[repr(C)]
pub(super) struct DomainAttr {
    _identity: Unused<2>,
    pub(super) threading: c_int,
    _progress: [c_int; 2],
    pub(super) resource_mgmt: c_int,
    pub(super) av_type: c_int,
    pub(super) mr_mode: c_int,
}

#[repr(C)]
pub(super) struct FabricAttr {
    _identity: Unused<2>,
    pub(super) provider: *mut c_char,
}

/// An object: the part that all have, and then its own tables.
#[repr(C)]
pub(super) struct Object<T> {
    _class_and_context: Unused<2>,
    pub(super) base: &'static BaseOps,
    pub(super) own: T,
}

#[repr(C)]
pub(super) struct BaseOps {
    _size: usize,
    pub(super) close: unsafe extern "C" fn(Void) -> c_int,
    pub(super) bind: unsafe extern "C" fn(Void, Void, u64) -> c_int,
    pub(super) control: unsafe extern "C" fn(Void, c_int, Void) -> c_int,
}

pub(super) type Fabric = Object<&'static FabricOps>;
pub(super) type Domain = Object<DomainTables>;
pub(super) type AddressVector = Object<&'static AddressVectorOps>;
pub(super) type Queue = Object<&'static QueueOps>;
pub(super) type Endpoint = Object<EndpointTables>;
/// Its own part is the descriptor to pass with its memory.
pub(super) type Region = Object<Void>;

#[repr(C)]
pub(super) struct FabricOps {
    _size: usize,
    pub(super) domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Void) -> c_int,
}

#[repr(C)]
pub(super) struct DomainTables {
    pub(super) ops: &'static DomainOps,
    pub(super) memory: &'static MemoryOps,
}

#[repr(C)]
pub(super) struct DomainOps {
    _size: usize,
    pub(super) av_open:
        unsafe extern "C" fn(*mut Domain, *mut AddressVectorAttr, *mut *mut AddressVector, Void) -> c_int,
    pub(super) cq_open: unsafe extern "C" fn(*mut Domain, *mut QueueAttr, *mut *mut Queue, Void) -> c_int,
    pub(super) endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Endpoint, Void) -> c_int,
}

#[repr(C)]
pub(super) struct MemoryOps {
    _size: usize,
    /// Domain, start, length, access, offset, requested key, flags, result, context.
    pub(super) register:
        unsafe extern "C" fn(*mut Domain, usize, usize, u64, u64, u64, u64, *mut *mut Region, Void) -> c_int,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct AddressVectorAttr {
    pub(super) kind: c_int,
    pub(super) _context_bits: c_int,
    pub(super) _rest: Unused<5>,
}

#[repr(C)]
pub(super) struct AddressVectorOps {
    _size: usize,
    pub(super) insert: unsafe extern "C" fn(*mut AddressVector, *const u8, usize, *mut u64, u64, Void) -> c_int,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct QueueAttr {
    pub(super) size: usize,
    pub(super) flags: u64,
    pub(super) format: c_int,
    pub(super) _waiting: [c_int; 5],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Entry {
    pub(super) context: usize,
    _flags: u64,
    pub(super) len: usize,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct ErrorEntry {
    pub(super) context: usize,
    _message: Unused<6>,
    pub(super) error: c_int,
    _provider_error: c_int,
    _data: Unused<3>,
}

#[repr(C)]
pub(super) struct QueueOps {
    _size: usize,
    pub(super) read: unsafe extern "C" fn(*mut Queue, *mut Entry, usize) -> isize,
    _read_from: usize,
    pub(super) read_error: unsafe extern "C" fn(*mut Queue, *mut ErrorEntry, u64) -> isize,
}

#[repr(C)]
pub(super) struct EndpointTables {
    _ops: usize,
    pub(super) naming: &'static NamingOps,
    _messages_and_rma: Unused<2>,
    pub(super) tagged: &'static TaggedOps,
}

#[repr(C)]
pub(super) struct NamingOps {
    _size_and_set_name: Unused<2>,
    pub(super) get_name: unsafe extern "C" fn(*mut Endpoint, *mut u8, *mut usize) -> c_int,
}

#[repr(C)]
pub(super) struct TaggedOps {
    _size: usize,
    /// Endpoint, start, length, descriptor, source, tag, bits to ignore, context.
    pub(super) receive: unsafe extern "C" fn(*mut Endpoint, usize, usize, Void, u64, u64, u64, Void) -> isize,
    _other_receives: Unused<2>,
    /// Endpoint, start, length, descriptor, destination, tag, context.
    pub(super) send: unsafe extern "C" fn(*mut Endpoint, usize, usize, Void, u64, u64, Void) -> isize,
}

pub(super) struct Api {
    pub(super) dup_info: unsafe extern "C" fn(*const Info) -> *mut Info,
    pub(super) free_info: unsafe extern "C" fn(*mut Info),
    pub(super) get_info: unsafe extern "C" fn(u32, Void, Void, u64, *const Info, *mut *mut Info) -> c_int,
    pub(super) fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Api {
    /// The library stays loaded.
    pub(super) fn load(path: &str) -> Result<&'static Self, libloading::Error> {
        // SAFETY: the user named libfabric, whose functions have these types.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Box::leak(Box::new(Self {
                dup_info: *library.get(b"fi_dupinfo")?,
                free_info: *library.get(b"fi_freeinfo")?,
                get_info: *library.get(b"fi_getinfo")?,
                fabric: *library.get(b"fi_fabric")?,
                strerror: *library.get(b"fi_strerror")?,
            })))
        }
    }

    /// `code` is negative for an error.
    pub(super) fn check(&self, call: &str, code: c_int) -> Result<(), String> {
        if code >= 0 {
            return Ok(());
        }
        // SAFETY: `fi_strerror` returns a static string for any number.
        Err(format!("{call}: {}", unsafe { CStr::from_ptr((self.strerror)(-code)) }.to_string_lossy()))
    }
}
