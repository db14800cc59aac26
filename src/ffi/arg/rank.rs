//! Ranks and tags, whose special values differ between ABIs. The engine checks a rank against its communicator.

use std::ffi::c_int;

use ferrule_engine::{ANY_SOURCE, ANY_TAG, Class, Error, PROC_NULL, ROOT, Result};

use super::{FromC, Name, ToC};
use crate::Abi;

macro_rules! with_specials {
    ($(#[$doc:meta])* pub struct $kind:ident; $class:ident, $noun:literal $(, $constant:ident = $special:ident)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $kind(pub i32);

        impl<A: Abi> FromC<A, c_int> for $kind {
            #[inline(always)]
            unsafe fn from_c(raw: c_int, name: Name) -> Result<Self> {
                match raw {
                    0.. => Ok(Self(raw)),
                    $(_ if raw == A::$constant => Ok(Self($special)),)*
                    _ => Err(refuse(Class::$class, name, raw, concat!($noun $(, " or ", stringify!($constant))*))),
                }
            }
        }

        impl<A: Abi> ToC<A, c_int> for $kind {
            #[inline(always)]
            fn to_c(self, _: Name) -> Result<c_int> {
                Ok(match self.0 {
                    $($special => A::$constant,)*
                    other => other,
                })
            }
        }
    };
}

#[cold]
fn refuse(class: Class, name: Name, value: c_int, expected: &str) -> Error {
    Error::new(class, format_args!("{name} is {value}, but must be {expected}"))
}

with_specials! {
    /// C: `int`
    pub struct Rank; Rank, "a rank"
}
with_specials! {
    /// C: `int`
    pub struct Dest; Rank, "a rank", MPI_PROC_NULL = PROC_NULL
}
with_specials! {
    /// C: `int`
    pub struct Source; Rank, "a rank", MPI_ANY_SOURCE = ANY_SOURCE, MPI_PROC_NULL = PROC_NULL
}
with_specials! {
    /// C: `int`
    pub struct Root; Root, "a rank", MPI_ROOT = ROOT, MPI_PROC_NULL = PROC_NULL
}
with_specials! {
    /// C: `int`
    pub struct Tag; Tag, "from 0 to 2147483647"
}
with_specials! {
    /// C: `int`
    pub struct TagOrAny; Tag, "from 0 to 2147483647", MPI_ANY_TAG = ANY_TAG
}
