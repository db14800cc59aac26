//! Parts of multidimensional arrays. Each dimension is one node whose extent is that of the whole dimension.

use crate::error::{entries, non_negative};
use crate::tree::{Piece, Shape, Unit};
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
        let mut dimensions = Vec::with_capacity(sizes.len());
        for axis in 0..sizes.len() {
            let size = within("array_of_sizes", axis, sizes[axis], 0, i64::MAX)?;
            let length = within("array_of_subsizes", axis, subsizes[axis], 0, sizes[axis])?;
            let start = within("array_of_starts", axis, starts[axis], 0, sizes[axis] - subsizes[axis])?;
            dimensions.push(Dimension { size, start, length, period: size.max(1) });
        }
        nest(dimensions, order, old)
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
        let mut dimensions = Vec::with_capacity(gsizes.len());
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
        nest(dimensions, order, old)
    }
}

fn within(name: &str, axis: usize, value: i64, least: i64, most: i64) -> Result<usize, TypeError> {
    if (least..=most).contains(&value) {
        return Ok(value as usize);
    }
    let limit = if value < least { format!("at least {least}") } else { format!("at most {most}") };
    Err(TypeError::argument(format!("{name}[{axis}] is {value}, but must be {limit}")))
}

fn nest(mut dimensions: Vec<Dimension>, order: Order, old: &Datatype) -> Result<Datatype, TypeError> {
    if dimensions.is_empty() {
        return Err(TypeError::argument("ndims is 0, but must be at least 1".into()));
    }
    let sizes: Vec<_> = dimensions.iter().map(|dimension| dimension.size).collect();
    if order == Order::C {
        dimensions.reverse();
    }
    dimensions
        .iter()
        .try_fold(old.clone(), |inner, dimension| dimension.of(&inner))
        .ok_or_else(|| TypeError::overflow(format_args!("array sizes {sizes:?} of {old:?}")))
}

impl Dimension {
    fn of(&self, inner: &Datatype) -> Option<Datatype> {
        let room = self.size - self.start;
        let (periods, rest) = (room / self.period, room % self.period);
        let whole = Piece {
            count: periods + usize::from(rest >= self.length),
            stride: self.period.min(self.size) as isize,
            ..Piece::block(self.start as isize, self.length, inner)
        };
        let mut pieces = vec![whole];
        if (1..self.length).contains(&rest) {
            pieces.push(Piece::block((self.size - rest) as isize, rest, inner));
        }
        Shape { pieces, unit: Unit::Extents, resize: Some((0, self.size as isize)) }.build()
    }
}
