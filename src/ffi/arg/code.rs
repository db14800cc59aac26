//! Error codes.

use std::ffi::c_int;

use ferrule_engine::{Class, Code, Error, Result};

use super::{FromC, Name, ToC};
use crate::Abi;

macro_rules! class_values {
    ($($variant:ident $name:ident $meaning:literal,)*) => {
        pub(crate) fn code_to_c<A: Abi>(code: Code) -> c_int {
            match code {
                $(Code::Class(Class::$variant) => A::$name,)*
                Code::User(number) => number,
            }
        }
    };
}

ferrule_engine::for_each_class!(class_values);

/// `None` is `MPI_SUCCESS`.
/// C: `int`
pub type ErrorCode = Option<Code>;

pub(crate) fn code_from_c<A: Abi>(raw: c_int) -> ErrorCode {
    if raw > A::MPI_ERR_LASTCODE {
        return Some(Code::User(raw));
    }
    let mut classes = Class::ALL.iter().map(|class| Code::Class(*class));
    (raw != A::MPI_SUCCESS).then(|| classes.find(|code| code_to_c::<A>(*code) == raw).unwrap_or(Code::User(raw)))
}

impl<A: Abi> FromC<A, c_int> for ErrorCode {
    unsafe fn from_c(raw: c_int, _: Name) -> Result<Self> {
        Ok(code_from_c::<A>(raw))
    }
}

impl<A: Abi> ToC<A, c_int> for ErrorCode {
    fn to_c(self, _: Name) -> Result<c_int> {
        Ok(self.map_or(A::MPI_SUCCESS, code_to_c::<A>))
    }
}

/// What the program's callback, which is a `role`, meant by returning `raw`.
pub(crate) fn callback_result<A: Abi>(raw: c_int, role: &str) -> Result<()> {
    code_from_c::<A>(raw).map_or(Ok(()), |code| Err(Error::with_code(code, format!("the {role} returned {raw}"))))
}
