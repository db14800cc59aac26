//! Message buffers: an address, a count and a datatype.

use std::ffi::c_void;

use ferrule_engine::handle::Handle;
use ferrule_engine::{Buffer, Error, Result, Run, error, types};

use super::{CInteger, Count, FromC, Name, Type};
use crate::Abi;

/// The C pointer types of a buffer.
pub trait CBuffer: Copy {
    fn address(self) -> *const u8;
}

impl CBuffer for *const c_void {
    #[inline(always)]
    fn address(self) -> *const u8 {
        self.cast()
    }
}

impl CBuffer for *mut c_void {
    #[inline(always)]
    fn address(self) -> *const u8 {
        self.cast_const().cast()
    }
}

/// The names of the three C parameters of the Rust parameter `name`.
#[inline(always)]
pub(crate) fn buffer_names(name: Name) -> [Name; 3] {
    match name.as_bytes() {
        b"send" => ["sendbuf", "sendcount", "sendtype"],
        b"recv" => ["recvbuf", "recvcount", "recvtype"],
        b"origin_" => ["origin_buf", "origin_count", "origin_type"],
        b"result_" => ["result_buf", "result_count", "result_type"],
        _ => ["buf", "count", "datatype"],
    }
}

/// C: `const void *{}buf, int|MPI_Count {}count, MPI_Datatype {}type`
pub type SendBuffer = Buffer;
/// C: `void *{}buf, int|MPI_Count {}count, MPI_Datatype {}type`
pub type RecvBuffer = Buffer;

impl<A: Abi, P: CBuffer, C: CInteger> FromC<A, (P, C, A::Handle)> for Buffer {
    #[inline(always)]
    unsafe fn from_c((pointer, count, datatype): (P, C, A::Handle), name: Name) -> Result<Self> {
        let [buffer_name, count_name, type_name] = buffer_names(name);
        // SAFETY: passed on from the caller.
        unsafe {
            let Count(count) = FromC::<A, C>::from_c(count, count_name)?;
            let datatype = <Type as FromC<A, A::Handle>>::from_c(datatype, type_name)?;
            if pointer.address() as isize == A::MPI_IN_PLACE && !is_empty(count, datatype) {
                return Err(not_in_place(buffer_name));
            }
            types::buffer(pointer.address(), count, datatype, buffer_name)
        }
    }
}

/// For a shortcut: the buffer, if it plainly is one run of a predefined type.
pub struct PlainBuffer(pub Option<Run>);

impl<A: Abi, P: CBuffer, C: CInteger> FromC<A, (P, C, A::Handle)> for PlainBuffer {
    #[inline(always)]
    unsafe fn from_c((pointer, count, datatype): (P, C, A::Handle), _: Name) -> Result<Self> {
        let datatype = A::decode(Type::KIND, datatype).ok().filter(|_| pointer.address() as isize != A::MPI_IN_PLACE);
        // SAFETY: passed on from the caller. A negative count becomes one that is too large.
        Ok(Self(datatype.and_then(|number| unsafe { types::run(pointer.address(), count.widen() as usize, number) })))
    }
}

/// Rust gives an empty slice of bytes the address 1, which in two ABIs is `MPI_IN_PLACE`. So where that has no meaning,
/// it is refused only for items that take room. `MPI_DATATYPE_NULL` shows that the program did mean it.
#[cold]
pub(crate) fn is_empty(count: usize, datatype: Type) -> bool {
    ferrule_engine::types::datatype(datatype).is_ok_and(|datatype| count == 0 || datatype.size() == 0)
}

#[cold]
pub(crate) fn not_in_place(name: Name) -> Error {
    error!(Buffer, "{name} is MPI_IN_PLACE, which is not allowed here")
}
