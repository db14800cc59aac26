//! The kinds of parameter that only the calls of datatypes take.

use std::ffi::{c_char, c_int};

use ferrule_engine::handle::Handle;
use ferrule_engine::types::{self, HeldType};
use ferrule_engine::{Result, error, require, with};

use super::{Address, FromC, Name, Text, ToC, Type};
use crate::Abi;

/// A datatype with its recipe, looked up as it is decoded. Going out makes a new handle, unless it is predefined.
/// C: `MPI_Datatype`
pub type KnownType = HeldType;

impl<A: Abi> FromC<A, A::Handle> for KnownType {
    #[inline(always)]
    unsafe fn from_c(raw: A::Handle, name: Name) -> Result<Self> {
        // SAFETY: decoding a handle reads no memory.
        let handle = unsafe { <Type as FromC<A, _>>::from_c(raw, name) }?;
        ferrule_engine::types::hold(handle).map_err(|_| Type::KIND.refuse(name, handle.0.into()))
    }
}

impl<A: Abi> ToC<A, A::Handle> for KnownType {
    fn to_c(self, _: Name) -> Result<A::Handle> {
        Ok(A::encode(with(|engine| engine.handle_for(&self)).0))
    }
}

/// Tells the C types of a `_c` form from those of the plain one.
pub trait CWidth {
    const LARGE: bool = false;
}

impl CWidth for c_int {}
impl CWidth for isize {}

impl CWidth for i64 {
    const LARGE: bool = true;
}

impl<C: CWidth> CWidth for *const C {
    const LARGE: bool = C::LARGE;
}

/// An argument, and whether it came through the `_c` form, which a type's recipe must remember.
/// C: `T`
pub struct WithWidth<T> {
    pub value: T,
    pub large: bool,
}

impl<A, C: CWidth, T: FromC<A, C>> FromC<A, C> for WithWidth<T> {
    unsafe fn from_c(raw: C, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        Ok(Self { value: unsafe { T::from_c(raw, name) }?, large: C::LARGE })
    }
}

/// An `int` that may be a named constant, with the ABI's number for it, which goes into a type's recipe.
/// C: `T`
pub struct Spelled<T> {
    pub value: T,
    pub number: i64,
}

impl<A, T: FromC<A, c_int>> FromC<A, c_int> for Spelled<T> {
    unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        Ok(Self { value: unsafe { T::from_c(raw, name) }?, number: raw.into() })
    }
}

/// C: `int`
pub type ArrayOrder = ferrule_datatype::Order;

enumeration!(ArrayOrder, Arg, { C = MPI_ORDER_C, Fortran = MPI_ORDER_FORTRAN });

/// C: `int`
pub enum Distribute {
    None,
    Block,
    Cyclic,
}

enumeration!(Distribute, Arg, {
    None = MPI_DISTRIBUTE_NONE,
    Block = MPI_DISTRIBUTE_BLOCK,
    Cyclic = MPI_DISTRIBUTE_CYCLIC,
});

/// The size of a distributed block. `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
/// C: `int`
pub struct Darg(pub Option<i64>);

impl<A: Abi> FromC<A, c_int> for Darg {
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        Ok(Self((raw != A::MPI_DISTRIBUTE_DFLT_DARG).then_some(raw.into())))
    }
}

/// A Fortran precision or range. `None` is `MPI_UNDEFINED`.
/// C: `int`
pub struct Digits(pub Option<i64>);

impl<A: Abi> FromC<A, c_int> for Digits {
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        Ok(Self((raw != A::MPI_UNDEFINED).then_some(raw.into())))
    }
}

/// C: `int`
pub type Typeclass = ferrule_datatype::TypeClass;

impl<A: Abi> FromC<A, c_int> for Typeclass {
    unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
        match raw {
            _ if raw == A::MPI_TYPECLASS_INTEGER => Ok(Self::Integer),
            _ if raw == A::MPI_TYPECLASS_REAL => Ok(Self::Real),
            _ if raw == A::MPI_TYPECLASS_COMPLEX => Ok(Self::Complex),
            _ if Some(raw) == A::TYPECLASS_LOGICAL => Ok(Self::Logical),
            _ => Err(error!(Arg, "{name} is {raw}, but must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX")),
        }
    }
}

/// C: `int`
pub type Combiner = types::Combiner;

enumeration!(Combiner, Arg, {
    Named = MPI_COMBINER_NAMED,
    Dup = MPI_COMBINER_DUP,
    Contiguous = MPI_COMBINER_CONTIGUOUS,
    Vector = MPI_COMBINER_VECTOR,
    Hvector = MPI_COMBINER_HVECTOR,
    Indexed = MPI_COMBINER_INDEXED,
    Hindexed = MPI_COMBINER_HINDEXED,
    IndexedBlock = MPI_COMBINER_INDEXED_BLOCK,
    HindexedBlock = MPI_COMBINER_HINDEXED_BLOCK,
    Struct = MPI_COMBINER_STRUCT,
    Subarray = MPI_COMBINER_SUBARRAY,
    Darray = MPI_COMBINER_DARRAY,
    F90Real = MPI_COMBINER_F90_REAL,
    F90Complex = MPI_COMBINER_F90_COMPLEX,
    F90Integer = MPI_COMBINER_F90_INTEGER,
    Resized = MPI_COMBINER_RESIZED,
    ValueIndex = MPI_COMBINER_VALUE_INDEX,
});

/// An `int` that is kept among wider numbers.
/// C: `int`
pub type RecipeInt = i64;

/// A number of packed bytes in an external representation.
/// C: `MPI_Aint|MPI_Count`
pub type ExternalSize = usize;

/// A variable of any type, or `MPI_BOTTOM`, whose address is wanted.
/// C: `const void *`
pub type Location = Address;

/// The name of the one representation that the external packing calls have.
/// C: `const char *`
pub struct External32;

impl<A> FromC<A, *const c_char> for External32 {
    unsafe fn from_c(raw: *const c_char, name: Name) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let text = unsafe { <Text as FromC<A, _>>::from_c(raw, name) }?;
        require!(text == "external32", UnsupportedDatarep, "{name} is {text:?}, but must be \"external32\"");
        Ok(Self)
    }
}
