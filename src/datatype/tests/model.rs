//! The standard's definition of a datatype, written out entry by entry, and random types built both that way and ours.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{Datatype, Distribution, Order, Predefined, Predefined::*};

/// In a map, the last byte of a part's extent, which is not data. No leaf has this type.
const PADDING: Predefined = Packed;

#[derive(Clone, Debug)]
pub struct Model {
    pub datatype: Datatype,
    pub map: Vec<(Predefined, i64)>,
}

impl Model {
    fn named(predefined: Predefined) -> Self {
        let map = match predefined {
            ShortInt => vec![(Short, 0), (Int, 4)],
            DoubleInt => vec![(Double, 0), (Int, 8)],
            _ => vec![(predefined, 0)],
        };
        Self { datatype: predefined.datatype(), map }
    }

    fn markers(&self, kind: Predefined) -> impl Iterator<Item = i64> {
        self.map.iter().filter(move |entry| entry.0 == kind).map(|entry| entry.1)
    }

    pub fn data(&self) -> impl Iterator<Item = (Predefined, i64)> {
        self.map.iter().copied().filter(|entry| entry.0.size() > 0 && entry.0 != PADDING)
    }

    pub fn lb(&self) -> i64 {
        self.markers(Lb).min().or(self.map.iter().map(|entry| entry.1).min()).unwrap_or(0)
    }

    pub fn extent(&self) -> i64 {
        if let Some(ub) = self.markers(Ub).max() {
            return ub - self.lb();
        }
        let end = self.map.iter().map(|&(basic, at)| at + basic.size() as i64).max().unwrap_or(0);
        let alignment = self.data().map(|entry| entry.0.size() as i64).max().unwrap_or(1);
        (end - self.lb()..).find(|extent| extent % alignment == 0).unwrap()
    }

    /// The offset of each packed byte of `count` items.
    pub fn offsets(&self, count: usize) -> Vec<isize> {
        let entries = self.blocks([(count as i64, 0)]);
        entries
            .into_iter()
            .filter(|entry| entry.0 != PADDING)
            .flat_map(|(basic, at)| at as isize..at as isize + basic.size() as isize)
            .collect()
    }

    /// The entries of blocks given by length and byte displacement.
    fn blocks(&self, blocks: impl IntoIterator<Item = (i64, i64)>) -> Vec<(Predefined, i64)> {
        let extent = self.extent();
        let origins = blocks.into_iter().flat_map(|(length, at)| (0..length).map(move |item| at + item * extent));
        let is_padded = self.markers(Ub).next().is_none() && self.data().next().is_some();
        let padding = is_padded.then(|| (PADDING, self.lb() + extent - 1));
        origins
            .flat_map(|origin| self.map.iter().chain(&padding).map(move |&(basic, at)| (basic, origin + at)))
            .collect()
    }

    fn bounded(datatype: Datatype, mut map: Vec<(Predefined, i64)>, lb: i64, extent: i64) -> Self {
        map.retain(|entry| entry.0.size() > 0);
        map.extend([(Lb, lb), (Ub, lb + extent)]);
        Self { datatype, map }
    }

    /// The items of an array of this type whose index on every axis `keeps` picks.
    fn array(&self, datatype: Datatype, sizes: &[i64], order: Order, keeps: impl Fn(usize, i64) -> bool) -> Self {
        let total = sizes.iter().product();
        let kept = (0..total).filter(|item| {
            (0..sizes.len()).all(|axis| {
                let faster = if order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
                keeps(axis, item / faster.iter().product::<i64>() % sizes[axis])
            })
        });
        Self::bounded(datatype, self.blocks(kept.map(|item| (1, item * self.extent()))), 0, total * self.extent())
    }
}

pub fn models() -> impl Strategy<Value = Model> {
    let leaves = select(&[Char, Short, Int, Int, Long, Double, Double, LongDouble, ShortInt, DoubleInt, Lb, Ub]);
    leaves.prop_map(Model::named).prop_recursive(4, 200, 2, |old| {
        prop_oneof![
            3 => vectors(old.clone()),
            3 => indexed(old.clone()),
            3 => structs(old.clone()),
            2 => resized(old.clone()),
            1 => subarrays(old.clone()),
            1 => darrays(old),
        ]
        .prop_filter("small enough to write out", |model| model.map.len() < 1500)
    })
}

fn vectors(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    (old, 0..3, 0..5i64, 0..4i64, -3..6i64).prop_map(|(old, combiner, count, length, stride)| {
        let (datatype, length, bytes) = match combiner {
            0 => (Datatype::contiguous(count, &old.datatype), 1, old.extent()),
            1 => (Datatype::vector(count, length, stride, &old.datatype), length, stride * old.extent()),
            _ => (Datatype::hvector(count, length, stride * 6, &old.datatype), length, stride * 6),
        };
        Model { datatype: datatype.unwrap(), map: old.blocks((0..count).map(|block| (length, block * bytes))) }
    })
}

fn indexed(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    // Rows of evenly spaced blocks.
    let rows = (1..3i64, 1..4i64, 7..12i64)
        .prop_map(|(length, stride, row)| (0..26).map(|block| (length, block * stride + block / row * 5)).collect());
    let blocks = prop_oneof![8 => vec((0..4i64, -4..9i64), 0..5), 2 => vec((1..3i64, -9..40i64), 14..24), 1 => rows];
    (old, 0..4, blocks).prop_map(|(old, combiner, blocks)| {
        let (mut lengths, places): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        let bytes: Vec<_> =
            places.iter().map(|place| place * if combiner % 2 == 0 { old.extent() } else { 4 }).collect();
        let length = lengths.first().copied().unwrap_or(1);
        if combiner >= 2 {
            lengths.fill(length);
        }
        let datatype = match combiner {
            0 => Datatype::indexed(&lengths, &places, &old.datatype),
            1 => Datatype::hindexed(&lengths, &bytes, &old.datatype),
            2 => Datatype::indexed_block(length, &places, &old.datatype),
            _ => Datatype::hindexed_block(length, &bytes, &old.datatype),
        };
        Model { datatype: datatype.unwrap(), map: old.blocks(lengths.into_iter().zip(bytes)) }
    })
}

fn structs(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    vec((old, 0..3i64, prop_oneof![Just(0), -20..20i64]), 0..5).prop_map(|members| {
        let (mut lengths, mut places, mut types, mut map) = (vec![], vec![], vec![], vec![]);
        let mut end = 0;
        for (member, length, gap) in members {
            map.extend(member.blocks([(length, end + gap)]));
            lengths.push(length);
            places.push(end + gap);
            end += gap + length * member.extent();
            types.push(member.datatype);
        }
        Model { datatype: Datatype::structure(&lengths, &places, &types).unwrap(), map }
    })
}

fn resized(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    (old, -9..9i64, proptest::option::of(-9..40i64)).prop_map(|(old, lb, extent)| {
        let extent = extent.unwrap_or(old.datatype.size() as i64);
        Model::bounded(Datatype::resized(&old.datatype, lb, extent).unwrap(), old.map, lb, extent)
    })
}

fn orders() -> impl Strategy<Value = Order> {
    select(&[Order::C, Order::Fortran])
}

fn subarrays(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    (old, orders(), vec([0..3i64, 0..4, 0..2], 1..4)).prop_map(|(old, order, axes)| {
        let sizes: Vec<_> = axes.iter().map(|axis| axis.iter().sum()).collect();
        let (starts, lengths): (Vec<_>, Vec<_>) = axes.iter().map(|axis| (axis[0], axis[1])).unzip();
        let datatype = Datatype::subarray(&sizes, &lengths, &starts, order, &old.datatype).unwrap();
        old.array(datatype, &sizes, order, |axis, index| (0..lengths[axis]).contains(&(index - starts[axis])))
    })
}

fn darrays(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    (old, orders(), 0..99i64, vec((1..9i64, 1..4i64, 0..5, 1..4i64), 1..4)).prop_map(|(old, order, rank, axes)| {
        let (sizes, grid): (Vec<_>, Vec<_>) = axes.iter().map(|axis| (axis.0, axis.1)).unzip();
        let deal = |&(size, processes, kind, block): &(i64, i64, i32, i64)| match kind {
            0 => (Distribution::None, size),
            1 => (Distribution::Block(None), (size + processes - 1) / processes),
            2 => (Distribution::Block(Some(size / processes + block)), size / processes + block),
            3 => (Distribution::Cyclic(None), 1),
            _ => (Distribution::Cyclic(Some(block)), block),
        };
        let (distributions, blocks): (Vec<_>, Vec<_>) = axes.iter().map(deal).unzip();
        let ranks = grid.iter().product();
        let datatype = Datatype::darray(ranks, rank % ranks, &sizes, &distributions, &grid, order, &old.datatype);
        old.array(datatype.unwrap(), &sizes, order, |axis, index| {
            index / blocks[axis] % grid[axis] == rank / grid[axis + 1..].iter().product::<i64>() % grid[axis]
        })
    })
}
