//! Gather and scatter, which are each other's mirror image.

use std::ops::Range;

use smallvec::SmallVec;

use super::hosts::Layout;
use super::scratch::Scratch;
use super::sm::Ring;
use super::steps::{Batch, Pending, Steps, copy_own};
use super::{Blocks, Collective, Family, Role, Team};
use crate::{Buffer, Result};

/// Blocks of one length travel along a tree with this many branches, so in a small team they all go directly.
const RADIX: usize = 8;
/// How many messages a root has under way at once.
const WINDOW: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Gather,
    Scatter,
}

pub struct Rooted {
    pub direction: Direction,
    pub role: Role,
    /// This process's block, unless it is in place or has none.
    pub own: Option<Buffer>,
    /// At the root, everyone's blocks.
    pub all: Option<Blocks>,
    /// All blocks have one length, so every member knows it.
    pub is_even: bool,
}

impl Collective for Rooted {
    #[inline(always)]
    fn family(&self) -> Family {
        if self.direction == Direction::Gather { Family::Gather } else { Family::Scatter }
    }

    fn run_alone(&self) -> Option<Result<()>> {
        let Some((own, all)) = self.own.as_ref().zip(self.all.as_ref()) else { return Some(Ok(())) };
        Some(match self.direction {
            Direction::Gather => copy_own(0, own, &all.get(0)),
            Direction::Scatter => copy_own(0, &all.get(0), own),
        })
    }

    async fn run(&self, team: &Team, _: Option<&mut Ring>) -> Result<()> {
        let mut steps = Steps::new(team);
        let is_inter = team.own_side().is_some();
        let through_tree = self.is_even && !is_inter && (team.size() > RADIX || team.layout().is_some());
        match (self.role, &self.own, &self.all) {
            (Role::Root, own, Some(all)) => {
                let (rank, size) = steps.position();
                if through_tree {
                    let run = |ranks| all.run(ranks).expect("even blocks are adjacent");
                    self.serve(&mut steps, Branch::of(team, rank).children.into_iter(), run).await;
                } else {
                    let others = (0..size).filter(|&other| is_inter || other != rank).map(|other| other..other + 1);
                    self.serve(&mut steps, others, |ranks| all.get(ranks.start)).await;
                }
                if let Some(own) = own {
                    self.copy_upward(&mut steps, own, &all.get(rank));
                }
            }
            (Role::Member { root }, Some(own), _) if through_tree => self.relay(&mut steps, own, root).await,
            (Role::Member { root }, Some(own), _) => self.with_parent(&mut steps, root, own.clone()).await,
            _ => {}
        }
        steps.outcome()
    }
}

impl Rooted {
    /// Copies between this member's own block and its place among others, in the collective's direction.
    fn copy_upward(&self, steps: &mut Steps<'_>, own: &Buffer, place: &Buffer) {
        match self.direction {
            Direction::Gather => steps.copy(own, place),
            Direction::Scatter => steps.copy(place, own),
        }
    }

    async fn with_parent(&self, steps: &mut Steps<'_>, parent: usize, buffer: Buffer) {
        match self.direction {
            Direction::Gather => steps.send(parent, buffer).await,
            Direction::Scatter => steps.receive(parent, buffer).await,
        }
    }

    fn with_child(&self, steps: &Steps<'_>, child: usize, buffer: Buffer) -> Pending {
        match self.direction {
            Direction::Gather => steps.start_receive(child, buffer),
            Direction::Scatter => steps.start_send(child, buffer),
        }
    }

    /// Moves the blocks of each range of ranks to or from the first of them.
    pub(super) async fn serve(
        &self,
        steps: &mut Steps<'_>,
        children: impl Iterator<Item = Range<usize>>,
        blocks: impl Fn(Range<usize>) -> Buffer,
    ) {
        let mut batch = Batch::new();
        for ranks in children {
            batch.push(self.with_child(steps, ranks.start, blocks(ranks)));
            if batch.len() == WINDOW {
                steps.finish_all(&mut batch).await;
            }
        }
        steps.finish_all(&mut batch).await;
    }

    async fn relay(&self, steps: &mut Steps<'_>, own: &Buffer, root: usize) {
        let rank = steps.team.rank();
        let Branch { parent, ranks, children } = Branch::of(steps.team, root);
        if children.is_empty() {
            return self.with_parent(steps, parent, own.clone()).await;
        }
        let scratch = Scratch::new(ranks.len() * own.len());
        let run = |part: Range<usize>| {
            scratch.span().part((part.start - rank) * own.len()..(part.end - rank) * own.len()).buffer()
        };
        if self.direction == Direction::Scatter {
            self.with_parent(steps, parent, run(ranks.clone())).await;
        }
        self.serve(steps, children.into_iter(), run).await;
        if steps.is_ok() {
            self.copy_upward(steps, own, &run(rank..rank + 1));
        }
        if self.direction == Direction::Gather {
            self.with_parent(steps, parent, run(ranks)).await;
        }
    }
}

/// A member's part of the tree. Each node is a range of ranks, led by the root if it holds that, else by its
/// first rank.
struct Branch {
    parent: usize,
    /// The widest node that the member leads.
    ranks: Range<usize>,
    children: SmallVec<[Range<usize>; RADIX]>,
}

impl Branch {
    fn of(team: &Team, root: usize) -> Self {
        match team.layout() {
            Some(layout) => Self::by_hosts(layout, team.rank(), root),
            None => Self::by_radix(team.rank(), team.size(), root),
        }
    }

    /// The ranks that are in a row on one host are a node below the root, so no block crosses the network twice.
    fn by_hosts(layout: &Layout, rank: usize, root: usize) -> Self {
        let run = layout.runs().find(|run| run.contains(&rank)).expect("every rank has a host");
        let leader = if run.contains(&root) { root } else { run.start };
        if rank != leader {
            return Self { parent: leader, ranks: rank..rank + 1, children: SmallVec::new() };
        }
        let far = layout.runs().filter(|other| rank == root && *other != run);
        let near = run.clone().filter(|&other| other != rank).map(|other| other..other + 1);
        Self { parent: root, children: far.chain(near).collect(), ranks: run }
    }

    fn by_radix(rank: usize, size: usize, root: usize) -> Self {
        let mut branch = Self { parent: root, ranks: rank..rank + 1, children: SmallVec::new() };
        let mut width = 1;
        while width < size {
            let start = rank - rank % (width * RADIX);
            let node = start..size.min(start + width * RADIX);
            branch.parent = if node.contains(&root) { root } else { start };
            if branch.parent != rank {
                break;
            }
            let parts = node.clone().step_by(width).map(|first| first..size.min(first + width));
            branch.children.extend(parts.filter(|part| !part.contains(&rank)));
            (branch.ranks, width) = (node, width * RADIX);
        }
        branch
    }
}
