//! Finds the predefined type for a Fortran kind, by size or by precision and range, as gfortran chooses kinds.

use crate::scalar::Scalar;
use crate::{Datatype, Predefined, Predefined::*, TypeError};

/// The `typeclass` of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Logical,
    Integer,
    Real,
    Complex,
}

impl Predefined {
    pub fn match_size(class: TypeClass, size: i64) -> Result<Self, TypeError> {
        let candidates: &[Self] = match class {
            TypeClass::Logical => &[Logical1, Logical2, Logical4, Logical8, Logical16],
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        candidates.iter().copied().find(|candidate| candidate.size() as i64 == size).ok_or_else(|| {
            let sizes: Vec<_> = candidates.iter().map(|candidate| candidate.size()).collect();
            TypeError::argument(format!("size is {size}, but the sizes of type class {class:?} are {sizes:?}"))
        })
    }
}

impl Datatype {
    /// An integer of `range` decimal digits.
    pub fn f90_integer(range: i64) -> Result<Self, TypeError> {
        [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)]
            .into_iter()
            .find_map(|(digits, kind)| (range <= digits).then(|| kind.datatype()))
            .ok_or_else(|| TypeError::argument(format!("r is {range}, but no integer has more than 38 digits")))
    }

    /// A real of `precision` decimal digits and decimal exponent `range`. `None` is `MPI_UNDEFINED`.
    pub fn f90_real(precision: Option<i64>, range: Option<i64>) -> Result<Self, TypeError> {
        floating_kind(precision, range).map(|(real, _)| real.datatype())
    }

    /// A complex number of two [`Self::f90_real`] parts.
    pub fn f90_complex(precision: Option<i64>, range: Option<i64>) -> Result<Self, TypeError> {
        floating_kind(precision, range).map(|(_, complex)| complex.datatype())
    }
}

fn floating_kind(precision: Option<i64>, range: Option<i64>) -> Result<(Predefined, Predefined), TypeError> {
    if precision.is_none() && range.is_none() {
        return Err(TypeError::argument("p and r are both MPI_UNDEFINED, but one must be given".into()));
    }
    match (precision.unwrap_or(0), range.unwrap_or(0)) {
        (..=6, ..=37) => Ok((Real4, Complex8)),
        (..=15, ..=307) => Ok((Real8, Complex16)),
        (..=18, ..=4931) if Scalar::LONG_DOUBLE == Scalar::F80 => Ok((LongDouble, CLongDoubleComplex)),
        (..=33, ..=4931) => Ok((Real16, Complex32)),
        (..=33, range) => Err(TypeError::argument(format!("r is {range}, but no real has a range above 4931"))),
        (digits, _) => Err(TypeError::argument(format!("p is {digits}, but no real has more than 33 digits"))),
    }
}
