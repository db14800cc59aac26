//! Parts of multidimensional arrays. A node stands for one dimension or two, and has the extent of their whole.

use smallvec::SmallVec;

use crate::error::{entries, non_negative};
use crate::shape::{Parts, Piece, Shape, Unit};
use crate::{Datatype, TypeError, TypeErrorKind};

/// Which index of an array varies fastest: the last in C, the first in Fortran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

/// How one dimension is dealt out to processes. A block size of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    None,
    Block(Option<i64>),
    Cyclic(Option<i64>),
}

/// Of `size` indices, blocks of `length` that begin at `start` and every `period` after; the last may be cut short.
struct Dimension {
    size: usize,
    start: usize,
    length: usize,
    period: usize,
}

type Dimensions = SmallVec<[Dimension; 4]>;

impl Datatype {
    pub fn subarray(
        sizes: &[i64],
        subsizes: &[i64],
        starts: &[i64],
        order: Order,
        old: &Self,
    ) -> Result<Self, TypeError> {
        entries("array_of_subsizes", subsizes, sizes.len())?;
        entries("array_of_starts", starts, sizes.len())?;
        let mut dimensions = Dimensions::new();
        for axis in 0..sizes.len() {
            let size = within("array_of_sizes", axis, sizes[axis], 0, i64::MAX)?;
            let length = within("array_of_subsizes", axis, subsizes[axis], 0, sizes[axis])?;
            let start = within("array_of_starts", axis, starts[axis], 0, sizes[axis] - subsizes[axis])?;
            dimensions.push(Dimension { size, start, length, period: size.max(1) });
        }
        nest(&mut dimensions, sizes, order, old)
    }

    /// The part of an array that `rank` holds in a row-major grid of `size` processes.
    pub fn darray(
        size: i64,
        rank: i64,
        gsizes: &[i64],
        distributions: &[Distribution],
        psizes: &[i64],
        order: Order,
        old: &Self,
    ) -> Result<Self, TypeError> {
        entries("array_of_distribs", distributions, gsizes.len())?;
        entries("array_of_psizes", psizes, gsizes.len())?;
        let mut inner_ranks = non_negative(TypeErrorKind::Argument, "size", size)?;
        if !(0..size).contains(&rank) {
            return Err(TypeError::argument(format!("rank is {rank}, but must be at least 0 and below size, {size}")));
        }
        if psizes.iter().try_fold(1i64, |product, &psize| product.checked_mul(psize)) != Some(size) {
            return Err(TypeError::argument(format!(
                "array_of_psizes is {psizes:?}, whose product is not size, {size}"
            )));
        }
        let mut dimensions = Dimensions::new();
        for axis in 0..gsizes.len() {
            let size = within("array_of_gsizes", axis, gsizes[axis], 0, i64::MAX)?;
            let processes = within("array_of_psizes", axis, psizes[axis], 1, i64::MAX)?;
            let fair_share = size.div_ceil(processes).max(1);
            let length = match distributions[axis] {
                Distribution::None => size.max(1),
                Distribution::Block(None) => fair_share,
                Distribution::Block(Some(darg)) => within("array_of_dargs", axis, darg, fair_share as i64, i64::MAX)?,
                Distribution::Cyclic(darg) => within("array_of_dargs", axis, darg.unwrap_or(1), 1, i64::MAX)?,
            };
            inner_ranks /= processes;
            let start = (rank as usize / inner_ranks % processes).saturating_mul(length).min(size);
            dimensions.push(Dimension { size, start, length, period: length.saturating_mul(processes) });
        }
        nest(&mut dimensions, gsizes, order, old)
    }
}

#[inline]
fn within(name: &str, axis: usize, value: i64, least: i64, most: i64) -> Result<usize, TypeError> {
    if (least..=most).contains(&value) { Ok(value as usize) } else { Err(outside(name, axis, value, least, most)) }
}

#[cold]
fn outside(name: &str, axis: usize, value: i64, least: i64, most: i64) -> TypeError {
    let limit = if value < least { format!("at least {least}") } else { format!("at most {most}") };
    TypeError::argument(format!("{name}[{axis}] is {value}, but must be {limit}"))
}

fn nest(dimensions: &mut [Dimension], sizes: &[i64], order: Order, old: &Datatype) -> Result<Datatype, TypeError> {
    if dimensions.is_empty() {
        return Err(TypeError::argument("ndims is 0, but must be at least 1".into()));
    }
    if order == Order::C {
        dimensions.reverse();
    }
    let (mut rest, mut datatype) = (&*dimensions, old.clone());
    while let Some(inner) = rest.split_off_first() {
        let built = match rest.first() {
            Some(outer) if inner.is_one_block() && outer.is_one_block() => {
                rest = &rest[1..];
                inner.across(outer, datatype)
            }
            _ => inner.of(datatype),
        };
        datatype = built.ok_or_else(|| TypeError::overflow(format_args!("array sizes {sizes:?} of {old:?}")))?;
    }
    Ok(datatype)
}

impl Dimension {
    fn is_one_block(&self) -> bool {
        self.period >= self.size && self.length <= self.size - self.start
    }

    /// For this dimension and the next slower one, which are one block each.
    fn across(&self, outer: &Self, child: Datatype) -> Option<Datatype> {
        let size = isize::try_from(self.size.checked_mul(outer.size)?).ok()?;
        let displacement = isize::try_from(outer.start * self.size + self.start).ok()?;
        let piece = Piece { displacement, count: outer.length, stride: self.size as isize, length: self.length, child };
        Shape { parts: Parts::One(piece), unit: Unit::Extents, resize: Some((0, size)) }.build()
    }

    fn of(&self, child: Datatype) -> Option<Datatype> {
        let room = self.size - self.start;
        let (periods, rest) = (room / self.period, room % self.period);
        let cut =
            (1..self.length).contains(&rest).then(|| Piece::block((self.size - rest) as isize, rest, child.clone()));
        let whole = Piece {
            displacement: self.start as isize,
            count: periods + usize::from(rest >= self.length),
            stride: self.period.min(self.size) as isize,
            length: self.length,
            child,
        };
        let parts = match cut {
            Some(cut) => Parts::Pieces(vec![whole, cut]),
            None => Parts::One(whole),
        };
        Shape { parts, unit: Unit::Extents, resize: Some((0, self.size as isize)) }.build()
    }
}
