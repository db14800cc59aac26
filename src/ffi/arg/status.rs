//! Statuses. The error field is written only where the standard says so.

use std::ffi::c_int;

use ferrule_engine::request::Status;
use ferrule_engine::{ANY_SOURCE, ANY_TAG, PROC_NULL, Result, error};

use super::{FromC, Name, null_pointer};
use crate::{Abi, CStatus};

/// The special values are negative in every ABI, and a status that the program filled may hold anything.
#[inline(always)]
pub(crate) fn write_status<A: Abi>(to: &mut A::Status, status: Status) {
    (*to.source(), *to.tag()) = (status.source, status.tag);
    if status.source | status.tag < 0 {
        *to.source() = translate(status.source, [(ANY_SOURCE, A::MPI_ANY_SOURCE), (PROC_NULL, A::MPI_PROC_NULL)]);
        *to.tag() = translate(status.tag, [(ANY_TAG, A::MPI_ANY_TAG)]);
    }
    to.set_hidden(status.bytes, status.cancelled);
}

pub(crate) fn read_status<A: Abi>(mut from: A::Status) -> Status {
    let (bytes, cancelled) = from.hidden();
    let source = translate(*from.source(), [(A::MPI_ANY_SOURCE, ANY_SOURCE), (A::MPI_PROC_NULL, PROC_NULL)]);
    Status { source, tag: translate(*from.tag(), [(A::MPI_ANY_TAG, ANY_TAG)]), bytes, cancelled }
}

#[inline(always)]
fn translate<const N: usize>(value: c_int, pairs: [(c_int, c_int); N]) -> c_int {
    pairs.iter().find(|(from, _)| *from == value).map_or(value, |(_, to)| *to)
}

/// A place for a status, or `MPI_STATUS_IGNORE`.
/// C: `MPI_Status *`
pub struct OutStatus {
    to: *mut (),
    write: unsafe fn(*mut (), Status),
}

impl<A: Abi> FromC<A, *mut A::Status> for OutStatus {
    #[inline(always)]
    unsafe fn from_c(raw: *mut A::Status, name: Name) -> Result<Self> {
        #[inline(always)]
        unsafe fn write<A: Abi>(to: *mut (), status: Status) {
            // SAFETY: `to` is the program's status.
            write_status::<A>(unsafe { &mut *to.cast() }, status);
        }
        if raw.is_null() && A::MPI_STATUS_IGNORE != 0 {
            return Err(null_pointer(name));
        }
        let to = if raw as isize == A::MPI_STATUS_IGNORE { std::ptr::null_mut() } else { raw.cast() };
        Ok(Self { to, write: write::<A> })
    }
}

impl OutStatus {
    #[inline(always)]
    pub fn set(&self, status: Status) {
        if !self.to.is_null() {
            // SAFETY: the function was made for this pointer.
            unsafe { (self.write)(self.to, status) }
        }
    }
}

/// The statuses of a wait or a test, or `MPI_STATUSES_IGNORE`.
/// C: `MPI_Status *`
pub struct Statuses<A: Abi>(*mut A::Status, Name);
/// The same, where there is only one.
/// C: `MPI_Status *`
pub type OneStatus<A> = Statuses<A>;

impl<A: Abi> FromC<A, *mut A::Status> for Statuses<A> {
    #[inline(always)]
    unsafe fn from_c(raw: *mut A::Status, name: Name) -> Result<Self> {
        Ok(Self(raw, name))
    }
}

impl<A: Abi> Statuses<A> {
    #[inline(always)]
    fn is_ignored(&self) -> bool {
        self.0 as isize == A::MPI_STATUSES_IGNORE
    }

    /// Refuses a null pointer if `len` statuses may be stored.
    #[inline(always)]
    pub fn expect(&self, len: usize) -> Result<()> {
        if len > 0 && self.0.is_null() && !self.is_ignored() { Err(null_pointer(self.1)) } else { Ok(()) }
    }

    /// `index` must be below a length that was passed to `expect`.
    #[inline(always)]
    pub fn get(&mut self, index: usize) -> Option<&mut A::Status> {
        // SAFETY: the program's array has that entry.
        (!self.is_ignored()).then(|| unsafe { &mut *self.0.add(index) })
    }
}

/// A status that the call reads or edits, which cannot be ignored.
/// C: `MPI_Status *`
pub struct EditStatus<A: Abi>(pub &'static mut A::Status);

/// C: `const MPI_Status *`
pub struct RawStatus<A: Abi>(pub A::Status);

/// What a status says.
/// C: `const MPI_Status *`
pub type InStatus = Status;

fn require_status<A: Abi>(raw: *const A::Status, name: Name) -> Result<()> {
    match raw as isize {
        ignore if ignore == A::MPI_STATUS_IGNORE => {
            Err(error!(Arg, "{name} is MPI_STATUS_IGNORE, but must be a status"))
        }
        0 => Err(null_pointer(name)),
        _ => Ok(()),
    }
}

impl<A: Abi> FromC<A, *mut A::Status> for EditStatus<A> {
    unsafe fn from_c(raw: *mut A::Status, name: Name) -> Result<Self> {
        // SAFETY: the pointer is a status, and the reference does not outlive the call.
        require_status::<A>(raw, name).map(|()| Self(unsafe { &mut *raw }))
    }
}

impl<A: Abi> FromC<A, *const A::Status> for RawStatus<A> {
    unsafe fn from_c(raw: *const A::Status, name: Name) -> Result<Self> {
        // SAFETY: the pointer is a status.
        require_status::<A>(raw, name).map(|()| Self(unsafe { *raw }))
    }
}

impl<A: Abi> FromC<A, *const A::Status> for InStatus {
    unsafe fn from_c(raw: *const A::Status, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { RawStatus::<A>::from_c(raw, name) }.map(|status| read_status::<A>(status.0))
    }
}
