//! The constructors that take counts and displacements: each checks its arguments and describes itself as pieces.

use crate::error::{entries, non_negative};
use crate::predefined::Class;
use crate::tree::{Piece, Shape, Unit};
use crate::{Datatype, Predefined, TypeError, TypeErrorKind};

impl Datatype {
    pub fn contiguous(count: i64, old: &Self) -> Result<Self, TypeError> {
        let length = non_negative(TypeErrorKind::Count, "count", count)?;
        Shape::new(Unit::Extents, vec![Piece::block(0, length, old)])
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
        varied_blocks(Unit::Extents, blocklengths, displacements, |_| old)
    }

    pub fn hindexed(blocklengths: &[i64], displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        varied_blocks(Unit::Bytes, blocklengths, displacements, |_| old)
    }

    pub fn indexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        equal_blocks(Unit::Extents, blocklength, displacements, old)
    }

    pub fn hindexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> Result<Self, TypeError> {
        equal_blocks(Unit::Bytes, blocklength, displacements, old)
    }

    /// `MPI_Type_create_struct`.
    pub fn structure(blocklengths: &[i64], displacements: &[i64], types: &[Self]) -> Result<Self, TypeError> {
        entries("array_of_types", types, displacements.len())?;
        varied_blocks(Unit::Bytes, blocklengths, displacements, |index| &types[index])
    }

    pub fn resized(old: &Self, lb: i64, extent: i64) -> Result<Self, TypeError> {
        Shape { pieces: vec![Piece::block(0, 1, old)], unit: Unit::Bytes, resize: Some((lb as isize, extent as isize)) }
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
    Shape::new(unit, vec![piece]).build().ok_or_else(|| {
        TypeError::overflow(format_args!("count {count}, blocklength {blocklength} and stride {stride} of {old:?}"))
    })
}

fn varied_blocks<'a>(
    unit: Unit,
    blocklengths: &[i64],
    displacements: &[i64],
    child: impl Fn(usize) -> &'a Datatype,
) -> Result<Datatype, TypeError> {
    entries("array_of_blocklengths", blocklengths, displacements.len())?;
    let mut pieces = Vec::with_capacity(displacements.len());
    for (index, (&length, &displacement)) in blocklengths.iter().zip(displacements).enumerate() {
        let length = non_negative(TypeErrorKind::Argument, format_args!("array_of_blocklengths[{index}]"), length)?;
        pieces.push(Piece::block(displacement as isize, length, child(index)));
    }
    listed(unit, pieces)
}

fn equal_blocks(unit: Unit, blocklength: i64, displacements: &[i64], old: &Datatype) -> Result<Datatype, TypeError> {
    let length = non_negative(TypeErrorKind::Argument, "blocklength", blocklength)?;
    listed(unit, displacements.iter().map(|&at| Piece::block(at as isize, length, old)).collect())
}

fn listed(unit: Unit, pieces: Vec<Piece>) -> Result<Datatype, TypeError> {
    let (longest, lowest, highest) = pieces.iter().fold((0, isize::MAX, isize::MIN), |(length, low, high), piece| {
        (piece.length.max(length), piece.displacement.min(low), piece.displacement.max(high))
    });
    Shape::new(unit, pieces).build().ok_or_else(|| {
        TypeError::overflow(format_args!("block lengths up to {longest} and displacements from {lowest} to {highest}"))
    })
}
