//! Collectives whose members are on several hosts. One member of each host, its leader, speaks for it on the network,
//! and the others exchange messages with the leader through shared memory. Reductions still follow [`Tree`].

mod layout;

use std::ops::Range;

pub(super) use self::layout::{Layout, Placement};
use super::Blocks;
use super::allgather::disseminate;
use super::broadcast::{meet, spread};
use super::reduce::in_rank_order;
use super::scratch::{Scratch, Span};
use super::steps::{Batch, Circle, Steps, doublings};
use super::tree::Tree;
use crate::{Buffer, Result};

pub(super) async fn barrier(steps: &mut Steps<'_>, layout: &Layout) {
    to_leader(steps, layout, |_| Buffer::EMPTY).await;
    if layout.is_leader() {
        meet(steps, layout.leaders(0)).await;
    }
    spread(steps, layout.neighbours(), &Buffer::EMPTY, 0).await;
}

/// The data enters each host once. The root leads its own.
pub(super) async fn broadcast(steps: &mut Steps<'_>, layout: &Layout, buffer: &Buffer, root: usize) {
    let neighbours = layout.neighbours();
    let first = layout.own_host().binary_search(&root).unwrap_or(0);
    if neighbours.position == first {
        spread(steps, layout.leaders(root), buffer, layout.host_of(root)).await;
    }
    spread(steps, neighbours, buffer, first).await;
}

/// Each block enters each host once. A member's own must already be in place.
pub(super) async fn allgather(steps: &mut Steps<'_>, layout: &Layout, all: &Blocks) {
    let (rank, size) = steps.position();
    let len = |rank: &usize| all.get(*rank).len();
    // The blocks travel packed in the order of hosts, which is often how they lie.
    let as_they_lie = all.run(0..size).filter(|_| layout.by_host().is_sorted()).as_ref().and_then(Span::of);
    let scratch = Scratch::new(if as_they_lie.is_some() { 0 } else { layout.by_host().iter().map(len).sum() });
    let whole = as_they_lie.unwrap_or(scratch.span());
    let packed = Blocks::cut(whole, layout.by_host().iter().map(len));
    if as_they_lie.is_none() {
        packed.get(layout.seat_of(rank)).copy_from(&all.get(rank));
    }
    to_leader(steps, layout, |member| packed.get(layout.seat_of(member))).await;
    if layout.is_leader() {
        let by_host = Blocks::cut(whole, layout.hosts().map(|members| members.iter().map(len).sum()));
        disseminate(steps, layout.leaders(0), &by_host).await;
    }
    spread(steps, layout.neighbours(), &whole.buffer(), 0).await;
    for other in (0..size).filter(|&other| other != rank && as_they_lie.is_none() && steps.is_sound()) {
        all.get(other).copy_from(&packed.get(layout.seat_of(other)));
    }
}

/// Each member sends its block to its leader.
async fn to_leader(steps: &mut Steps<'_>, layout: &Layout, block: impl Fn(usize) -> Buffer) {
    let (&leader, others) = layout.own_host().split_first().expect("this member is on its host");
    if !layout.is_leader() {
        return steps.send(leader, block(steps.team.rank())).await;
    }
    let mut batch: Batch = others.iter().map(|&other| steps.start_receive(other, block(other))).collect();
    steps.finish_all(&mut batch).await;
}

/// An allreduce of a short vector. Each node of [`Layout::width`] leaves is reduced at its first rank, those ranks
/// double among themselves, and each passes the result on. `combine` puts its result in `output`.
pub(super) async fn combine(
    steps: &mut Steps<'_>,
    layout: &Layout,
    input: Span,
    output: Span,
    combine: impl Fn(Span, Span) -> Result<()>,
) {
    let (rank, size) = steps.position();
    let (tree, width) = (Tree::new(size), layout.width());
    let (leaf, incoming, mut value) = (tree.leaf_of(rank), Scratch::new(input.len()), input);
    let mate = (leaf < tree.pairs).then_some((rank ^ 1, false));
    let others = doublings(tree.leaves).map(|distance| (tree.first_rank(leaf ^ distance), distance >= width));
    for (partner, is_mutual) in mate.into_iter().chain(others) {
        if is_mutual {
            steps.swap(partner, value.buffer(), partner, incoming.span().buffer()).await;
        } else if rank < partner {
            steps.receive(partner, incoming.span().buffer()).await;
        } else {
            steps.send(partner, value.buffer()).await;
            break;
        }
        if steps.is_sound() {
            let (left, right) = in_rank_order(rank, value, partner, incoming.span());
            steps.note(combine(left, right));
            value = output;
        }
    }
    if width == tree.leaves {
        return broadcast(steps, layout, &output.buffer(), 0).await;
    }
    let Range { start, end } = tree.ranks_of(leaf - leaf % width, width);
    let node = Circle { position: rank - start, size: end - start, rank_at: |position| start + position };
    spread(steps, node, &output.buffer(), 0).await;
}
