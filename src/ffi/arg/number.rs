//! Numbers, truth values and enumerations.

use std::ffi::c_int;

use ferrule_engine::{Result, error};

use super::{FromC, Name, ToC};
use crate::Abi;

/// Makes an enum a kind, given the constant for each variant and the class of the error for any other value.
macro_rules! enumeration {
    ($type:ty, $class:ident, { $($variant:ident = $constant:ident),+ $(,)? }) => {
        impl<A: $crate::Abi> $crate::arg::FromC<A, std::ffi::c_int> for $type {
            #[inline(always)]
            unsafe fn from_c(raw: std::ffi::c_int, name: $crate::arg::Name) -> ferrule_engine::Result<Self> {
                $(if raw == A::$constant { return Ok(Self::$variant); })+
                Err($crate::arg::none_of(ferrule_engine::Class::$class, name, raw, &[$(stringify!($constant)),+]))
            }
        }

        impl<A: $crate::Abi> $crate::arg::ToC<A, std::ffi::c_int> for $type {
            fn to_c(self, _: $crate::arg::Name) -> ferrule_engine::Result<std::ffi::c_int> {
                Ok(match self { $(Self::$variant => A::$constant),+ })
            }
        }
    };
}

#[cold]
pub(crate) fn none_of(
    class: ferrule_engine::Class,
    name: Name,
    value: c_int,
    constants: &[&str],
) -> ferrule_engine::Error {
    ferrule_engine::Error::new(class, format_args!("{name} is {value}, but must be one of {}", constants.join(", ")))
}

/// `int`, `MPI_Aint`, or `MPI_Count` and `MPI_Offset`.
pub trait CInteger: Copy + TryFrom<i64> {
    fn widen(self) -> i64;
}

macro_rules! c_integers {
    ($($type:ty),+) => {$(
        impl CInteger for $type {
            #[inline(always)]
            fn widen(self) -> i64 {
                self as i64
            }
        }
    )+};
}

c_integers!(c_int, isize, i64);

#[inline]
fn narrow<C: CInteger>(value: i64, name: Name) -> Result<C> {
    C::try_from(value).map_err(|_| error!(ValueTooLarge, "{name} would be {value}, which needs the call's _c form"))
}

/// C: `int`
pub type Int = i32;

impl<A> FromC<A, c_int> for Int {
    #[inline(always)]
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        Ok(raw)
    }
}

impl<A> ToC<A, c_int> for Int {
    #[inline(always)]
    fn to_c(self, _: Name) -> Result<c_int> {
        Ok(self)
    }
}

/// C: `MPI_Aint`
pub type Aint = i64;
/// C: `MPI_Offset`
pub type Offset = i64;
/// C: `MPI_Count`
pub type Large = i64;
/// A number of items that may be negative, or that the callee checks.
/// C: `int|MPI_Count`
pub type Signed = i64;
/// A number of bytes in a datatype.
/// C: `MPI_Aint|MPI_Count`
pub type Extent = i64;
/// C: `int|MPI_Aint`
pub type Displacement = i64;

impl<A, C: CInteger> FromC<A, C> for i64 {
    #[inline(always)]
    unsafe fn from_c(raw: C, _: Name) -> Result<Self> {
        Ok(raw.widen())
    }
}

impl<A, C: CInteger> ToC<A, C> for i64 {
    #[inline]
    fn to_c(self, name: Name) -> Result<C> {
        narrow(self, name)
    }
}

/// A number of items. A negative one is `MPI_ERR_COUNT`.
/// C: `int|MPI_Count`
#[derive(Clone, Copy)]
pub struct Count(pub usize);
/// C: `int`
pub type IntCount = Count;
/// C: `MPI_Count`
pub type LargeCount = Count;

impl<A, C: CInteger> FromC<A, C> for Count {
    #[inline(always)]
    unsafe fn from_c(raw: C, name: Name) -> Result<Self> {
        let count = raw.widen();
        usize::try_from(count).map(Self).map_err(move |_| negative(ferrule_engine::Class::Count, name, count))
    }
}

impl<A, C: CInteger> ToC<A, C> for Count {
    #[inline]
    fn to_c(self, name: Name) -> Result<C> {
        narrow(self.0 as i64, name)
    }
}

#[cold]
fn negative(class: ferrule_engine::Class, name: Name, value: i64) -> ferrule_engine::Error {
    ferrule_engine::Error::new(class, format_args!("{name} is {value}, but must not be negative"))
}

/// Any other number that cannot be negative. A negative one is `MPI_ERR_ARG`.
/// C: `int`
pub type Natural = usize;
/// C: `int|MPI_Count`
pub type WideNatural = usize;
/// C: `MPI_Aint`
pub type Size = usize;

impl<A, C: CInteger> FromC<A, C> for usize {
    #[inline]
    unsafe fn from_c(raw: C, name: Name) -> Result<Self> {
        usize::try_from(raw.widen()).map_err(|_| negative(ferrule_engine::Class::Arg, name, raw.widen()))
    }
}

impl<A, C: CInteger> ToC<A, C> for usize {
    #[inline]
    fn to_c(self, name: Name) -> Result<C> {
        narrow(self as i64, name)
    }
}

/// `None`, or a number too large for the C type, is `MPI_UNDEFINED`.
/// C: `int`
pub type MaybeNatural = Option<usize>;
/// C: `int|MPI_Count`
pub type MaybeCount = Option<usize>;
/// C: `MPI_Count`
pub type MaybeLarge = Option<usize>;
/// A position in an array of requests, which Fortran counts from 1.
/// C: `int`
pub type Index = Option<usize>;

impl<A: Abi, C: CInteger> FromC<A, C> for Option<usize> {
    unsafe fn from_c(raw: C, name: Name) -> Result<Self> {
        match raw.widen() {
            value @ 0.. => Ok(Some(value as usize)),
            value if value == A::MPI_UNDEFINED.into() => Ok(None),
            value => Err(error!(Arg, "{name} is {value}, but must be MPI_UNDEFINED or not negative")),
        }
    }
}

impl<A: Abi, C: CInteger> ToC<A, C> for Option<usize> {
    #[inline]
    fn to_c(self, name: Name) -> Result<C> {
        self.and_then(|value| C::try_from(value as i64).ok()).map_or_else(|| narrow(A::MPI_UNDEFINED.into(), name), Ok)
    }
}

/// C: `int`
pub type Flag = bool;

impl<A> FromC<A, c_int> for Flag {
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        Ok(raw != 0)
    }
}

impl<A> ToC<A, c_int> for Flag {
    #[inline(always)]
    fn to_c(self, _: Name) -> Result<c_int> {
        Ok(self.into())
    }
}

/// C: `double`
pub type Seconds = f64;

impl<A> ToC<A, f64> for Seconds {
    #[inline(always)]
    fn to_c(self, _: Name) -> Result<f64> {
        Ok(self)
    }
}

/// C: `int`
pub type ThreadLevel = ferrule_engine::process::ThreadLevel;

enumeration!(ThreadLevel, Arg, {
    Single = MPI_THREAD_SINGLE,
    Funneled = MPI_THREAD_FUNNELED,
    Serialized = MPI_THREAD_SERIALIZED,
    Multiple = MPI_THREAD_MULTIPLE,
});

/// C: `int`
pub type WinFlavor = ferrule_engine::object::attribute::WinFlavor;

enumeration!(WinFlavor, Arg, {
    Create = MPI_WIN_FLAVOR_CREATE,
    Allocate = MPI_WIN_FLAVOR_ALLOCATE,
    Dynamic = MPI_WIN_FLAVOR_DYNAMIC,
    Shared = MPI_WIN_FLAVOR_SHARED,
});
