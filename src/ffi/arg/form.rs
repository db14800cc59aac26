//! The three forms of an operation, which one function serves.

use ferrule_engine::Result;

use super::{FromC, Hints, Name, Out, Request};
use crate::Abi;

/// A function `send` with this parameter is exported as `MPI_Send`, `MPI_Isend` and `MPI_Send_init`.
/// C: `; MPI_Request *request; MPI_Request *request`
pub enum Form {
    Blocking,
    Nonblocking(Out<Request>),
    Persistent(Out<Request>),
}

/// The same for a collective, whose persistent form takes hints. None of them changes what we do.
/// C: `; MPI_Request *request; MPI_Info info, MPI_Request *request`
pub type CollectiveForm = Form;

/// `apigen` wraps the C values of the persistent form in this, to tell them from the nonblocking form's.
pub struct Init<C>(pub C);

impl<A> FromC<A, ()> for Form {
    #[inline(always)]
    unsafe fn from_c((): (), _: Name) -> Result<Self> {
        Ok(Self::Blocking)
    }
}

impl<A: Abi> FromC<A, *mut A::Handle> for Form {
    #[inline(always)]
    unsafe fn from_c(request: *mut A::Handle, _: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { FromC::<A, _>::from_c(request, "request") }.map(Self::Nonblocking)
    }
}

impl<A: Abi> FromC<A, Init<*mut A::Handle>> for Form {
    #[inline(always)]
    unsafe fn from_c(Init(request): Init<*mut A::Handle>, _: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe { FromC::<A, _>::from_c(request, "request") }.map(Self::Persistent)
    }
}

impl<A: Abi> FromC<A, Init<(A::Handle, *mut A::Handle)>> for Form {
    #[inline]
    unsafe fn from_c(Init((info, request)): Init<(A::Handle, *mut A::Handle)>, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        unsafe {
            <Hints as FromC<A, _>>::from_c(info, "info")?;
            FromC::<A, _>::from_c(Init(request), name)
        }
    }
}
