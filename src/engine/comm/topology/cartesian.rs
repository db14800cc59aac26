//! Cartesian topologies. Ranks run through the grid in row-major order.

use std::sync::Arc;

use super::{Neighbours, Shape, Topology};
use crate::handle::CommHandle;
use crate::{Engine, Result};

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    pub periodic: bool,
}

impl Axis {
    /// Where `position` lies on the axis, if anywhere.
    fn wrap(self, position: i64) -> Option<usize> {
        let position = if self.periodic { position.rem_euclid(self.len as i64) } else { position };
        usize::try_from(position).ok().filter(|position| *position < self.len)
    }
}

pub struct Grid {
    pub axes: Vec<Axis>,
}

impl Grid {
    pub fn new(dims: &[i32], periods: &[bool]) -> Result<Self> {
        let axis = |(index, (&len, &periodic)): (usize, (&i32, &bool))| {
            require!(len >= 0, Dims, "dims[{index}] is {len}, but must not be negative");
            Ok(Axis { len: len as usize, periodic })
        };
        Ok(Self { axes: dims.iter().zip(periods).enumerate().map(axis).collect::<Result<_>>()? })
    }

    pub fn size(&self) -> usize {
        self.axes.iter().fold(1, |size, axis| size.saturating_mul(axis.len))
    }

    /// Each axis, last first, with the difference in rank that one step along it makes.
    fn strides(&self) -> impl Iterator<Item = (Axis, usize)> {
        self.axes.iter().rev().scan(1, |stride, axis| Some((*axis, std::mem::replace(stride, *stride * axis.len))))
    }

    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        require!(rank < self.size(), Rank, "rank is {rank}, but the grid has ranks 0 to {}", self.size() - 1);
        let mut coordinates: Vec<_> = self.strides().map(|(axis, stride)| rank / stride % axis.len).collect();
        coordinates.reverse();
        Ok(coordinates)
    }

    pub fn rank_at(&self, coordinates: &[i32]) -> Result<usize> {
        self.axes.iter().zip(coordinates).enumerate().try_fold(0, |rank, (index, (axis, &position))| {
            let last = axis.len - 1;
            let outside = || error!(Arg, "coords[{index}] is {position}, but that dimension runs from 0 to {last}");
            Ok(rank * axis.len + axis.wrap(position.into()).ok_or_else(outside)?)
        })
    }

    /// The ranks `distance` steps down and up from `rank`.
    pub fn shift(&self, rank: usize, direction: usize, distance: i32) -> Result<[Option<usize>; 2]> {
        let count = self.axes.len();
        require!(direction < count, Arg, "direction is {direction}, but the grid has {count} dimensions");
        let (axis, stride) = self.strides().nth(count - 1 - direction).expect("the direction has been checked");
        Ok(around(rank, axis, stride, distance.into()))
    }

    pub(crate) fn into_topology(self, rank: usize) -> Topology {
        let pairs: Vec<_> = self.strides().map(|(axis, stride)| around(rank, axis, stride, 1)).collect();
        let sources: Vec<_> = pairs.into_iter().rev().flatten().collect();
        let neighbours = Neighbours { destinations: sources.clone(), sources, cartesian: true };
        Topology { neighbours, shape: Shape::Cartesian(Arc::new(self)) }
    }
}

fn around(rank: usize, axis: Axis, stride: usize, distance: i64) -> [Option<usize>; 2] {
    let here = rank / stride % axis.len;
    [-distance, distance].map(|step| axis.wrap(here as i64 + step).map(|there| rank - here * stride + there * stride))
}

impl Engine {
    /// A communicator's grid, and this process's rank in it.
    pub fn grid(&self, handle: CommHandle) -> Result<(Arc<Grid>, usize)> {
        match self.shape(handle)? {
            Some(Shape::Cartesian(grid)) => Ok((Arc::clone(grid), self.comm(handle)?.rank)),
            _ => Err(error!(Topology, "comm has no Cartesian topology")),
        }
    }
}
