//! The kinds of parameter of one-sided communication.

use std::ffi::c_int;

use ferrule_datatype::Operation;
use ferrule_engine::handle::Handle;
use ferrule_engine::osc::access::Items;
use ferrule_engine::osc::passive::LockKind;
use ferrule_engine::{Error, Result, error};

use super::{CBuffer, CInteger, Count, FromC, Name, Op, Type, is_empty, not_in_place};
use crate::Abi;

/// C: `const void *{}_addr, int|MPI_Count {}_count, MPI_Datatype {}_datatype`
pub type SentItems = Items;
/// C: `void *{}_addr, int|MPI_Count {}_count, MPI_Datatype {}_datatype`
pub type FetchedItems = Items;

impl<A: Abi, P: CBuffer, C: CInteger> FromC<A, (P, C, A::Handle)> for Items {
    #[inline(always)]
    unsafe fn from_c((pointer, count, datatype): (P, C, A::Handle), name: Name) -> Result<Self> {
        let [address_name, count_name, type_name] = match name.as_bytes() {
            b"result" => ["result_addr", "result_count", "result_datatype"],
            _ => ["origin_addr", "origin_count", "origin_datatype"],
        };
        // SAFETY: none of these kinds reads memory.
        unsafe {
            let Count(count) = FromC::<A, C>::from_c(count, count_name)?;
            let datatype = <Type as FromC<A, A::Handle>>::from_c(datatype, type_name)?;
            if pointer.address() as isize == A::MPI_IN_PLACE && !is_empty(count, datatype) {
                return Err(not_in_place(address_name));
            }
            Ok(Self { address: pointer.address() as usize, count, datatype })
        }
    }
}

/// The address of one item, whose type is another parameter.
/// C: `void *`
pub struct Item(pub usize);
/// C: `const void *`
pub type ConstItem = Item;

impl<A: Abi, P: CBuffer> FromC<A, P> for Item {
    #[inline(always)]
    unsafe fn from_c(pointer: P, name: Name) -> Result<Self> {
        let address = pointer.address() as usize;
        if address as isize == A::MPI_IN_PLACE { Err(not_in_place(name)) } else { Ok(Self(address)) }
    }
}

/// C: `MPI_Op`
pub type PredefinedOp = Operation;

impl<A: Abi> FromC<A, A::Handle> for Operation {
    #[inline(always)]
    unsafe fn from_c(raw: A::Handle, name: Name) -> Result<Self> {
        #[cold]
        fn refuse(op: Op) -> Error {
            if op == Op::NULL {
                op.invalid()
            } else {
                error!(Op, "op is {:#x}, but must be a predefined operation", op.0)
            }
        }
        // SAFETY: decoding a handle reads no memory.
        let op = unsafe { <Op as FromC<A, A::Handle>>::from_c(raw, name) }?;
        Self::from_code(op.0).ok_or_else(|| refuse(op))
    }
}

/// C: `int`
pub type LockType = LockKind;

enumeration!(LockType, Locktype, { Shared = MPI_LOCK_SHARED, Exclusive = MPI_LOCK_EXCLUSIVE });

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Assertion {
    NoCheck,
    NoStore,
    NoPut,
    NoPrecede,
    NoSucceed,
}

/// The `assert` argument of a synchronization.
/// C: `int`
pub struct Assertions {
    raw: c_int,
    /// The ABI's bit for each [`Assertion`].
    bits: [c_int; 5],
}

impl<A: Abi> FromC<A, c_int> for Assertions {
    #[inline]
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        let bits =
            [A::MPI_MODE_NOCHECK, A::MPI_MODE_NOSTORE, A::MPI_MODE_NOPUT, A::MPI_MODE_NOPRECEDE, A::MPI_MODE_NOSUCCEED];
        Ok(Self { raw, bits })
    }
}

impl Assertions {
    /// Refuses any assertion that the call does not take.
    #[inline]
    pub fn among(self, allowed: &[Assertion]) -> Result<Self> {
        const NAMES: [&str; 5] =
            ["MPI_MODE_NOCHECK", "MPI_MODE_NOSTORE", "MPI_MODE_NOPUT", "MPI_MODE_NOPRECEDE", "MPI_MODE_NOSUCCEED"];
        if allowed.iter().fold(self.raw, |rest, &assertion| rest & !self.bits[assertion as usize]) == 0 {
            return Ok(self);
        }
        let names: Vec<_> = allowed.iter().map(|&assertion| NAMES[assertion as usize]).collect();
        Err(error!(Assert, "assert is {}, but may hold only {}", self.raw, names.join(", ")))
    }

    #[inline]
    pub fn has(&self, assertion: Assertion) -> bool {
        self.raw & self.bits[assertion as usize] != 0
    }
}
