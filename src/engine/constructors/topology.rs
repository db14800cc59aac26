//! Making communicators with Cartesian and graph topologies.

use std::sync::Arc;

use super::participants::Participants;
use crate::comm::topology::cartesian::Grid;
use crate::comm::topology::graph::Graph;
use crate::comm::topology::{Neighbours, Shape, Topology};
use crate::group::Group;
use crate::handle::CommHandle;
use crate::{Result, wait, with};

/// Collective over `participants`. `topology` is given this process's rank in `group`, if it has one.
pub(super) fn create(
    participants: &Participants,
    group: Group,
    topology: impl FnOnce(usize) -> Topology,
) -> Result<CommHandle> {
    let context = wait::block_on(participants.context())?;
    Ok(participants.finish_with(context, group, None, |comm| comm.topology = Some(Arc::new(topology(comm.rank)))))
}

/// The same over the first `nodes` ranks of `old`.
fn create_on_first(old: CommHandle, nodes: usize, topology: impl FnOnce(usize) -> Topology) -> Result<CommHandle> {
    let participants = with(|engine| engine.map_rank(old, nodes).and_then(|_| Participants::next(engine, old)))?;
    create(&participants, participants.group().pick(0..nodes), topology)
}

pub fn cartesian(old: CommHandle, grid: Grid) -> Result<CommHandle> {
    create_on_first(old, grid.size(), |rank| grid.into_topology(rank))
}

/// The slice through this process along the axes that `remain`. Each member works out its own.
pub fn slice(old: CommHandle, remain: &[bool]) -> Result<CommHandle> {
    let (grid, rank) = (old.get()?.grid()?, old.get()?.rank);
    let mut ranks = vec![0];
    for ((axis, here), &remains) in grid.axes.iter().zip(grid.coordinates(rank)?).zip(remain) {
        let positions = if remains { 0..axis.len } else { here..here + 1 };
        ranks = ranks.iter().flat_map(|rank| positions.clone().map(move |at| rank * axis.len + at)).collect();
    }
    let axes = grid.axes.iter().zip(remain).filter(|(_, remains)| **remains).map(|(axis, _)| *axis).collect();
    let participants = with(|engine| Participants::next(engine, old))?;
    create(&participants, participants.group().pick(ranks), |rank| Grid::of_axes(axes).into_topology(rank))
}

pub fn graph(old: CommHandle, graph: Graph) -> Result<CommHandle> {
    create_on_first(old, graph.index.len(), |rank| {
        let sources: Vec<_> = graph.neighbours(rank).expect("a member is a node").iter().copied().map(Some).collect();
        let neighbours = Neighbours { destinations: sources.clone(), sources, cartesian: false };
        Topology { neighbours, shape: Shape::Graph(Arc::new(graph)) }
    })
}
