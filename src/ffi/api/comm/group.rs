//! Groups.

use ferrule_engine::group::Group as Members;
use ferrule_engine::handle::Handle;
use ferrule_engine::{Result, with};

use crate::arg::comm::*;
use crate::arg::*;

fn members(group: Group) -> Result<Members> {
    with(|engine| engine.group(group))
}

fn give(newgroup: Out<Group>, members: Members) -> Result<()> {
    newgroup.set(with(|engine| engine.add_group(members)))
}

fn read_ranks(ranks: Array<Rank>, n: usize) -> Result<Vec<usize>> {
    Ok(ranks.read(n)?.into_iter().map(|rank| rank.0 as usize).collect())
}

#[inline]
pub fn group_size(group: Group, size: Out<Natural>) -> Result<()> {
    size.set(with(|engine| engine.group_size(group))?)
}

#[inline]
pub fn group_rank(group: Group, rank: Out<MaybeNatural>) -> Result<()> {
    rank.set(with(|engine| engine.group_rank(group))?)
}

#[inline(always)]
pub fn group_translate_ranks(
    group1: Group,
    n: Natural,
    ranks1: Array<Dest>,
    group2: Group,
    ranks2: OutArray<OrUndefined<Dest>>,
) -> Result<()> {
    with(
        #[inline(always)]
        |engine| {
            let translate = engine.translation(group1, group2)?;
            for (index, rank) in ranks1.iter(n)?.enumerate() {
                ranks2.set(index, OrUndefined(translate(rank?.0)?.map(Dest)))?;
            }
            Ok(())
        },
    )
}

pub fn group_compare(group1: Group, group2: Group, result: Out<Comparison>) -> Result<()> {
    result.set(members(group1)?.compare(&members(group2)?))
}

pub fn group_union(group1: Group, group2: Group, newgroup: Out<Group>) -> Result<()> {
    give(newgroup, members(group1)?.union(&members(group2)?))
}

pub fn group_intersection(group1: Group, group2: Group, newgroup: Out<Group>) -> Result<()> {
    give(newgroup, members(group1)?.intersection(&members(group2)?))
}

pub fn group_difference(group1: Group, group2: Group, newgroup: Out<Group>) -> Result<()> {
    give(newgroup, members(group1)?.difference(&members(group2)?))
}

pub fn group_incl(group: Group, n: Natural, ranks: Array<Rank>, newgroup: Out<Group>) -> Result<()> {
    give(newgroup, members(group)?.include(&read_ranks(ranks, n)?, "ranks")?)
}

pub fn group_excl(group: Group, n: Natural, ranks: Array<Rank>, newgroup: Out<Group>) -> Result<()> {
    give(newgroup, members(group)?.exclude(&read_ranks(ranks, n)?, "ranks")?)
}

pub fn group_range_incl(group: Group, n: Natural, ranges: Ranges, newgroup: Out<Group>) -> Result<()> {
    let group = members(group)?;
    give(newgroup, group.include(&group.expand(&ranges.0.read(n)?)?, "ranges")?)
}

pub fn group_range_excl(group: Group, n: Natural, ranges: Ranges, newgroup: Out<Group>) -> Result<()> {
    let group = members(group)?;
    give(newgroup, group.exclude(&group.expand(&ranges.0.read(n)?)?, "ranges")?)
}

#[inline(always)]
pub fn group_free(group: InOut<Group>) -> Result<()> {
    with(
        #[inline(always)]
        |engine| engine.free_group(group.value),
    )?;
    group.set(Group::NULL)
}
