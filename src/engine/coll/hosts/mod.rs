//! Collectives whose members are on several hosts. One member of each host, its leader, speaks for it on the network,
//! and the others reach the leader on the ring of their host, or by messages until they have one.
//! Reductions still follow [`Tree`].

mod layout;

use std::ops::Range;

pub(super) use self::layout::{Layout, LazyLayout, Placement};
use super::allgather::bruck_allgather;
use super::allreduce::combine;
use super::broadcast::{binomial_broadcast, dissemination_barrier};
use super::reduce::in_rank_order;
use super::scratch::{Scratch, Span};
use super::sm::local;
use super::steps::{Batch, Steps, Subteam, doublings};
use super::tree::Tree;
use super::{Blocks, Reducer};
use crate::Buffer;

pub(super) async fn barrier(steps: &mut Steps<'_>, layout: &Layout) {
    to_leader(steps, layout, |_| Buffer::EMPTY).await;
    if layout.is_leader() {
        dissemination_barrier(steps, layout.leaders(0)).await;
    }
    within_host(steps, layout.neighbours(), &Buffer::EMPTY, 0).await;
}

/// The data enters each host once. The root leads its own.
pub(super) async fn broadcast(steps: &mut Steps<'_>, layout: &Layout, buffer: &Buffer, root: usize) {
    let neighbours = layout.neighbours();
    let first = layout.own_host().binary_search(&root).unwrap_or(0);
    if neighbours.position == first {
        binomial_broadcast(steps, layout.leaders(root), buffer, layout.host_of(root)).await;
    }
    within_host(steps, neighbours, buffer, first).await;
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
        packed.get(layout.place_of(rank)).copy_from(&all.get(rank));
    }
    to_leader(steps, layout, |member| packed.get(layout.place_of(member))).await;
    if layout.is_leader() {
        let by_host = Blocks::cut(whole, layout.hosts().map(|members| members.iter().map(len).sum()));
        bruck_allgather(steps, layout.leaders(0), &by_host).await;
    }
    within_host(steps, layout.neighbours(), &whole.buffer(), 0).await;
    for other in (0..size).filter(|&other| other != rank && as_they_lie.is_none() && steps.is_ok()) {
        all.get(other).copy_from(&packed.get(layout.place_of(other)));
    }
}

/// Each member sends its block to its leader.
async fn to_leader(steps: &mut Steps<'_>, layout: &Layout, block: impl Fn(usize) -> Buffer) {
    if let Some(ring) = steps.ring.take() {
        local::gather(steps, ring, layout.own_host(), block).await;
        steps.ring = Some(ring);
        return;
    }
    let (&leader, others) = layout.own_host().split_first().expect("this member is on its host");
    if !layout.is_leader() {
        return steps.send(leader, block(steps.team.rank())).await;
    }
    let mut batch: Batch = others.iter().map(|&other| steps.start_receive(other, block(other))).collect();
    steps.finish_all(&mut batch).await;
}

/// A broadcast within `subteam`, which is this host or a run of its members.
async fn within_host(steps: &mut Steps<'_>, subteam: Subteam<impl Fn(usize) -> usize>, buffer: &Buffer, root: usize) {
    if let Some(ring) = steps.ring.take() {
        let on_ring = ring.rank() + root - subteam.position;
        local::broadcast(steps, ring, buffer, on_ring, (subteam.rank_at)(root)).await;
        steps.ring = Some(ring);
        return;
    }
    binomial_broadcast(steps, subteam, buffer, root).await;
}

/// An allreduce of a short vector, or with no reducer a comparison of handshakes. Each node of [`Layout::width`] leaves is
/// reduced at its first rank, those ranks double among themselves, and each passes the result on.
pub(super) async fn allreduce(
    steps: &mut Steps<'_>,
    layout: &Layout,
    reducer: Option<&Reducer>,
    input: Span,
    output: Span,
) {
    let (rank, size) = steps.position();
    let (tree, width) = (Tree::new(size), layout.width());
    let (leaf, incoming, mut value) = (tree.leaf_of(rank), Scratch::new(input.len()), input);
    let Range { start, end } = tree.ranks_of(leaf - leaf % width, width);
    let mut has_climbed = false;
    if let Some(ring) = steps.ring.take_if(|_| width < tree.leaves) {
        let first = ring.rank() + start - rank;
        local::reduce(steps, ring, first..first + end - start, reducer, input, output).await;
        (steps.ring, value, has_climbed) = (Some(ring), output, true);
    }
    let mate = (leaf < tree.pairs).then_some((rank ^ 1, false));
    let others = doublings(tree.leaves).map(|distance| (tree.first_rank(leaf ^ distance), distance >= width));
    for (partner, is_mutual) in mate.into_iter().chain(others) {
        if has_climbed && (!is_mutual || rank != start) {
            continue;
        }
        if is_mutual {
            steps.swap(partner, value.buffer(), partner, incoming.span().buffer()).await;
        } else if rank < partner {
            steps.receive(partner, incoming.span().buffer()).await;
        } else {
            steps.send(partner, value.buffer()).await;
            break;
        }
        if steps.is_ok() {
            let (left, right) = in_rank_order(rank, value, partner, incoming.span());
            steps.note(combine(reducer, left, right, output));
            value = output;
        }
    }
    if width == tree.leaves {
        return broadcast(steps, layout, &output.buffer(), 0).await;
    }
    let node = Subteam { position: rank - start, size: end - start, rank_at: |position| start + position };
    within_host(steps, node, &output.buffer(), 0).await;
}
