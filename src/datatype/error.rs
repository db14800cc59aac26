//! Why a datatype could not be made.

use std::fmt::Display;

/// The MPI error class that a [`TypeError`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeErrorKind {
    Count,
    Argument,
    Type,
}

/// A refused constructor. The message names the argument and its value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TypeError {
    pub kind: TypeErrorKind,
    pub message: String,
}

impl TypeError {
    pub(crate) fn argument(message: String) -> Self {
        Self { kind: TypeErrorKind::Argument, message }
    }

    pub(crate) fn datatype(message: String) -> Self {
        Self { kind: TypeErrorKind::Type, message }
    }

    /// `arguments` are those whose values are to blame.
    pub(crate) fn overflow(arguments: impl Display) -> Self {
        Self::argument(format!("with {arguments}, the datatype's size or bounds do not fit in 64 bits"))
    }
}

#[inline(always)]
pub(crate) fn non_negative(kind: TypeErrorKind, name: impl Display, value: i64) -> Result<usize, TypeError> {
    usize::try_from(value)
        .map_err(|_| TypeError { kind, message: format!("{name} is {value}, but must not be negative") })
}

/// Checks that the array called `name` has as many entries as its companions.
#[inline(always)]
pub(crate) fn entries<T>(name: &str, array: &[T], expected: usize) -> Result<(), TypeError> {
    if array.len() == expected {
        return Ok(());
    }
    Err(TypeError::argument(format!("{name} has {} entries, but must have {expected}", array.len())))
}
