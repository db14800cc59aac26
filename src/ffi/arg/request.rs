//! Arrays of requests, read and cleared in place.

use std::ffi::c_int;

use ferrule_engine::Result;
use ferrule_engine::handle::Handle;
use ferrule_engine::request::RequestList;

use super::{Count, FromC, Name, Request, null_pointer};
use crate::Abi;

/// C: `int count, MPI_Request *{}`
pub struct Requests<A: Abi> {
    start: *mut A::Handle,
    count: usize,
    name: Name,
}
/// For calls that leave the requests as they are.
/// C: `int count, const MPI_Request *{}`
pub type ConstRequests<A> = Requests<A>;
/// C: `MPI_Request *`
pub type OneRequest<A> = Requests<A>;

impl<A: Abi> FromC<A, (c_int, *mut A::Handle)> for Requests<A> {
    #[inline(always)]
    unsafe fn from_c((count, start): (c_int, *mut A::Handle), name: Name) -> Result<Self> {
        // SAFETY: a count holds no pointer.
        let Count(count) = unsafe { FromC::<A, _>::from_c(count, "count") }?;
        if count > 0 && start.is_null() { Err(null_pointer(name)) } else { Ok(Self { start, count, name }) }
    }
}

impl<A: Abi> FromC<A, (c_int, *const A::Handle)> for Requests<A> {
    unsafe fn from_c((count, start): (c_int, *const A::Handle), name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller, whose mode clears no entry.
        unsafe { Self::from_c((count, start.cast_mut()), name) }
    }
}

impl<A: Abi> FromC<A, *mut A::Handle> for Requests<A> {
    #[inline(always)]
    unsafe fn from_c(start: *mut A::Handle, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { Self::from_c((1, start), name) }
    }
}

impl<A: Abi> RequestList for Requests<A> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Result<Request> {
        assert!(index < self.count);
        // SAFETY: the program's array has `count` entries.
        unsafe { <Request as FromC<A, A::Handle>>::from_c(*self.start.add(index), self.name) }
    }

    #[inline(always)]
    fn clear(&mut self, index: usize) {
        assert!(index < self.count);
        // SAFETY: as in `get`.
        unsafe { *self.start.add(index) = A::encode(Request::NULL.0) };
    }
}
