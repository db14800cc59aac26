//! The constructors that take counts and displacements: each checks its arguments and describes itself as pieces.

use std::borrow::Borrow;

use crate::error::{entries, non_negative};
use crate::predefined::Class;
use crate::shape::{List, Parts, Piece, Shape, Unit};
use crate::{Datatype, Predefined, TypeError, TypeErrorKind};

impl Datatype {
    pub fn contiguous(count: i64, old: &Self) -> Result<Self, TypeError> {
        let length = non_negative(TypeErrorKind::Count, "count", count)?;
        Shape::new(Unit::Extents, Parts::One(Piece::block(0, length, old.clone())))
            .build()
            .ok_or_else(|| TypeError::overflow(format_args!("count {count} of {old:?}")))
    }

    pub fn vector(count: i64, blocklength: i64, stride: i64, old: &Self) -> Result<Self, TypeError> {
        strided(Unit::Extents, count, blocklength, stride, old)
    }

    pub fn hvector(count: i64, blocklength: i64, stride: i64, old: &Self) -> Result<Self, TypeError> {
        strided(Unit::Bytes, count, blocklength, stride, old)
    }

    pub fn indexed(blocklengths: &[i64], displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        varied_blocks(Unit::Extents, blocklengths, displacements, old)
    }

    pub fn hindexed(blocklengths: &[i64], displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        varied_blocks(Unit::Bytes, blocklengths, displacements, old)
    }

    pub fn indexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        equal_blocks(Unit::Extents, blocklength, displacements, old)
    }

    pub fn hindexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        equal_blocks(Unit::Bytes, blocklength, displacements, old)
    }

    /// `MPI_Type_create_struct`.
    pub fn structure<T: Borrow<Self>>(
        blocklengths: &[i64],
        displacements: &[i64],
        types: &[T],
    ) -> Result<Self, TypeError> {
        entries("array_of_types", types, displacements.len())?;
        check_lengths(blocklengths, displacements)?;
        if let [first, rest @ ..] = types
            && rest.iter().all(|other| other.borrow().id() == first.borrow().id())
        {
            return varied_blocks(Unit::Bytes, blocklengths, displacements, first.borrow());
        }
        let mut pieces = Vec::with_capacity(types.len());
        for (index, child) in types.iter().enumerate() {
            pieces.push(Piece::block(
                displacements[index] as isize,
                blocklengths[index] as usize,
                child.borrow().clone(),
            ));
        }
        listed(Unit::Bytes, Parts::Pieces(pieces), blocklengths, displacements)
    }

    pub fn resized(old: &Self, lb: i64, extent: i64) -> Result<Self, TypeError> {
        Shape {
            parts: Parts::One(Piece::block(0, 1, old.clone())),
            unit: Unit::Bytes,
            resize: Some((lb as isize, extent as isize)),
        }
        .build()
        .ok_or_else(|| TypeError::overflow(format_args!("lb {lb} and extent {extent}")))
    }

    /// The pair type for `MPI_MINLOC` and `MPI_MAXLOC`: the named one where [`Predefined::pair_of`] finds one.
    pub fn value_index(value: Predefined, index: Predefined) -> Result<Self, TypeError> {
        if let Some(named) = Predefined::pair_of(value, index) {
            return Ok(named.datatype());
        }
        let complaint = match (value.class(), index.class()) {
            (Class::Integer(_) | Class::Real(_), Class::Integer(_)) => return Ok(Self::unnamed_pair(value, index)),
            (_, Class::Integer(_)) => format!("value_type is {}, but must be an integer or real type", value.name()),
            _ => format!("index_type is {}, but must be an integer type", index.name()),
        };
        Err(TypeError::datatype(complaint))
    }
}

fn strided(unit: Unit, count: i64, blocklength: i64, stride: i64, old: &Datatype) -> Result<Datatype, TypeError> {
    let piece = Piece {
        displacement: 0,
        count: non_negative(TypeErrorKind::Count, "count", count)?,
        stride: stride as isize,
        length: non_negative(TypeErrorKind::Argument, "blocklength", blocklength)?,
        child: old.clone(),
    };
    Shape::new(unit, Parts::One(piece)).build().ok_or_else(|| {
        TypeError::overflow(format_args!("count {count}, blocklength {blocklength} and stride {stride} of {old:?}"))
    })
}

#[inline]
fn check_lengths(blocklengths: &[i64], displacements: &[i64]) -> Result<(), TypeError> {
    entries("array_of_blocklengths", blocklengths, displacements.len())?;
    // The first pass has no branches.
    if blocklengths.iter().fold(0, |signs, length| signs | length) < 0 {
        for (index, &length) in blocklengths.iter().enumerate() {
            non_negative(TypeErrorKind::Argument, format_args!("array_of_blocklengths[{index}]"), length)?;
        }
    }
    Ok(())
}

fn varied_blocks(
    unit: Unit,
    blocklengths: &[i64],
    displacements: &[i64],
    old: &Datatype,
) -> Result<Datatype, TypeError> {
    check_lengths(blocklengths, displacements)?;
    listed(unit, Parts::List(List::new(old, displacements, blocklengths)), blocklengths, displacements)
}

fn equal_blocks(unit: Unit, blocklength: i64, displacements: &[i64], old: &Datatype) -> Result<Datatype, TypeError> {
    non_negative(TypeErrorKind::Argument, "blocklength", blocklength)?;
    listed(unit, Parts::List(List::new(old, displacements, &[blocklength])), &[blocklength], displacements)
}

#[inline(always)]
fn listed(unit: Unit, parts: Parts, blocklengths: &[i64], displacements: &[i64]) -> Result<Datatype, TypeError> {
    let parts = if displacements.is_empty() { Parts::Pieces(Vec::new()) } else { parts };
    Shape::new(unit, parts).build().ok_or_else(|| {
        let [longest, lowest, highest] =
            [blocklengths.iter().max(), displacements.iter().min(), displacements.iter().max()]
                .map(|end| *end.unwrap_or(&0));
        TypeError::overflow(format_args!("block lengths up to {longest} and displacements from {lowest} to {highest}"))
    })
}
