//! Cartesian topologies. Ranks run through the grid in row-major order.

use super::{Neighbours, Shape, Topology};
use crate::Result;
use crate::comm::Comm;

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    pub periodic: bool,
}

impl Axis {
    /// Where `position` lies on the axis, if anywhere.
    #[inline]
    fn wrap(self, position: i64) -> Option<usize> {
        let len = self.len as i64;
        match position {
            _ if (0..len).contains(&position) => Some(position),
            _ if !self.periodic => None,
            _ if (-len..2 * len).contains(&position) => Some(position - len * position.signum()),
            _ => Some(position.rem_euclid(len)),
        }
        .map(|position| position as usize)
    }
}

pub struct Grid {
    pub axes: Vec<Axis>,
    /// The difference in rank that one step along each axis makes.
    strides: Vec<usize>,
    size: usize,
}

impl Grid {
    pub fn new(dims: &[i32], periods: &[bool]) -> Result<Self> {
        let axis = |(index, (&len, &periodic)): (usize, (&i32, &bool))| {
            require!(len >= 0, Dims, "dims[{index}] is {len}, but must not be negative");
            Ok(Axis { len: len as usize, periodic })
        };
        dims.iter().zip(periods).enumerate().map(axis).collect::<Result<_>>().map(Self::of_axes)
    }

    pub(crate) fn of_axes(axes: Vec<Axis>) -> Self {
        let (mut strides, mut size) = (vec![0; axes.len()], 1usize);
        for (stride, axis) in strides.iter_mut().zip(&axes).rev() {
            (*stride, size) = (size, size.saturating_mul(axis.len));
        }
        Self { axes, strides, size }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn coordinates(&self, rank: usize) -> Result<impl Iterator<Item = usize>> {
        require!(rank < self.size, Rank, "rank is {rank}, but the grid has ranks 0 to {}", self.size - 1);
        Ok(self.strides.iter().scan(rank as u32, |rest, &stride| {
            Some((std::mem::replace(rest, *rest % stride as u32) / stride as u32) as usize)
        }))
    }

    #[inline(always)]
    pub fn rank_at(&self, coordinates: impl Iterator<Item = Result<i32>>) -> Result<usize> {
        self.axes.iter().zip(coordinates).enumerate().try_fold(0, |rank, (index, (axis, position))| {
            let (position, last) = (position?, axis.len - 1);
            let outside = || error!(Arg, "coords[{index}] is {position}, but that dimension runs from 0 to {last}");
            Ok(rank * axis.len + axis.wrap(position.into()).ok_or_else(outside)?)
        })
    }

    /// The ranks `distance` steps down and up from `rank`.
    #[inline]
    pub fn shift(&self, rank: usize, direction: usize, distance: i32) -> Result<[Option<usize>; 2]> {
        let count = self.axes.len();
        require!(direction < count, Arg, "direction is {direction}, but the grid has {count} dimensions");
        Ok(around(rank, self.axes[direction], self.strides[direction], distance.into()))
    }

    pub(crate) fn into_topology(self, rank: usize) -> Topology {
        let pairs = self.axes.iter().zip(&self.strides).map(|(axis, stride)| around(rank, *axis, *stride, 1));
        let sources: Vec<_> = pairs.flatten().collect();
        let neighbours = Neighbours { destinations: sources.clone(), sources, cartesian: true };
        Topology { neighbours, shape: Shape::Cartesian(self) }
    }
}

#[inline]
fn around(rank: usize, axis: Axis, stride: usize, distance: i64) -> [Option<usize>; 2] {
    let here = (rank as u32 / stride as u32 % axis.len as u32) as usize;
    [-distance, distance].map(|step| axis.wrap(here as i64 + step).map(|there| rank - here * stride + there * stride))
}

impl Comm {
    #[inline]
    pub fn grid(&self) -> Result<&Grid> {
        match self.topology.as_ref().map(|topology| &topology.shape) {
            Some(Shape::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "comm has no Cartesian topology")),
        }
    }
}
