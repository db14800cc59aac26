//! Allreduce: recursive doubling for short vectors, and recursive halving and doubling, piece by piece, for long ones.

use std::ops::Range;

use smallvec::SmallVec;

use super::broadcast::swap_and_broadcast;
use super::reduce::{in_rank_order, reduce_side};
use super::scratch::{Scratch, Span, pieces};
use super::sm::Ring;
use super::steps::{HANDSHAKE_LEN, Steps, compare_handshakes, doublings, write_handshake};
use super::tree::Tree;
use super::{Blocks, Collective, Family, Reducer, Reduction, Team, hosts};
use crate::{Buffer, Result};

const SHORT: usize = 16 << 10;
/// A piece of a long vector stays in the cache from its first step to its last, unless that makes the shares too thin.
const PIECE: usize = 256 << 10;
const THINNEST_SHARE: usize = 16 << 10;

pub struct Allreduce(pub Reduction);

impl Collective for Allreduce {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Allreduce
    }

    fn calls_program(&self) -> bool {
        self.0.reducer.is_programs()
    }

    fn run_alone(&self) -> Option<Result<()>> {
        self.0.keep_input();
        Some(Ok(()))
    }

    async fn run(&self, team: &Team, ring: Option<&mut Ring>) -> Result<()> {
        let (side, packed, reducer) = (team.own_side(), self.0.pack(), &*self.0.reducer);
        let (input, output) = (packed.input, packed.output);
        let mut steps = Steps::new(team).with_ring(ring);
        if let Some(side) = &side {
            let total = reduce_side(&mut steps, side, reducer, input).await;
            swap_and_broadcast(&mut steps, team, side, total.span().buffer(), &output.buffer()).await;
        } else if is_short(input.len()) {
            short(&mut steps, reducer, input, output).await;
        } else if agree(&mut steps, self.0.signature()).await {
            long(&mut steps, reducer, input, output).await;
        }
        self.0.unpack(&packed, steps.outcome())
    }
}

/// Whether a vector goes whole, by [`short`]. Any other algorithm must begin with [`agree`].
pub(super) fn is_short(len: usize) -> bool {
    len <= SHORT && len != HANDSHAKE_LEN
}

pub(super) async fn short(steps: &mut Steps<'_>, reducer: &Reducer, input: Span, output: Span) {
    recursive_doubling(steps, Some(reducer), input, output).await;
}

pub(super) async fn long(steps: &mut Steps<'_>, reducer: &Reducer, input: Span, output: Span) {
    let step = reducer.whole_units(PIECE.max(steps.team.size() * THINNEST_SHARE));
    let incoming = Scratch::new(step.min(input.len()));
    for piece in pieces(input.len(), step) {
        rabenseifner(steps, reducer, input.part(piece.clone()), output.part(piece), incoming.span()).await;
    }
}

/// Says whether all members have the same signature. It takes the steps of [`short`], so it also fails if any runs that.
pub(super) async fn agree(steps: &mut Steps<'_>, signature: u64) -> bool {
    let scratch = Scratch::new(2 * HANDSHAKE_LEN);
    let [own, agreed] = [0, HANDSHAKE_LEN].map(|start| scratch.span().part(start..start + HANDSHAKE_LEN));
    write_handshake(own, signature);
    agreed.copy_from(own);
    recursive_doubling(steps, None, agreed, agreed).await;
    steps.note(compare_handshakes(own, agreed));
    steps.is_ok()
}

/// What a member does before and after the steps between leaves.
enum Role {
    Alone,
    /// It acts for the next rank too.
    First,
    Second,
}

fn role(tree: Tree, rank: usize) -> Role {
    match rank % 2 {
        _ if rank >= 2 * tree.pairs => Role::Alone,
        0 => Role::First,
        _ => Role::Second,
    }
}

/// Reduces two operands, or with no reducer compares two handshakes.
#[inline]
pub(super) fn combine(reducer: Option<&Reducer>, left: Span, right: Span, output: Span) -> Result<()> {
    let Some(reducer) = reducer else { return compare_handshakes(left, right) };
    reducer.apply(left, right, output);
    Ok(())
}

/// Each step exchanges and [combines](combine) whole vectors.
async fn recursive_doubling(steps: &mut Steps<'_>, reducer: Option<&Reducer>, input: Span, output: Span) {
    if let Some(layout) = steps.team.layout() {
        return hosts::allreduce(steps, layout, reducer, input, output).await;
    }
    let (rank, size) = steps.position();
    let tree = Tree::new(size);
    let is_first = match role(tree, rank) {
        Role::Second => return through_first(steps, input, output).await,
        role => matches!(role, Role::First),
    };
    let (incoming, mut value) = (Scratch::new(input.len()), input);
    let partners = doublings(tree.leaves).map(|distance| tree.first_rank(tree.leaf_of(rank) ^ distance));
    for partner in is_first.then_some(rank + 1).into_iter().chain(partners) {
        if is_first && partner == rank + 1 {
            steps.receive(partner, incoming.span().buffer()).await;
        } else {
            steps.swap(partner, value.buffer(), partner, incoming.span().buffer()).await;
        }
        if steps.is_ok() {
            let (left, right) = in_rank_order(rank, value, partner, incoming.span());
            steps.note(combine(reducer, left, right, output));
            value = output;
        }
    }
    output.copy_from(value);
    if is_first {
        steps.send(rank + 1, output.buffer()).await;
    }
}

/// The part of the second rank of a pair.
async fn through_first(steps: &mut Steps<'_>, input: Span, output: Span) {
    let first = steps.team.rank() - 1;
    steps.send(first, input.buffer()).await;
    steps.receive(first, output.buffer()).await;
}

/// Each step halves the share that a member reduces, and the same steps backward collect the shares. Where those
/// steps would carry a share into one host several times, the shares are collected by hosts.
async fn rabenseifner(steps: &mut Steps<'_>, reducer: &Reducer, input: Span, output: Span, incoming: Span) {
    let (rank, size) = steps.position();
    let (tree, mut value) = (Tree::new(size), input);
    let scattered = steps.team.layout().filter(|layout| !layout.suits_tree());
    match role(tree, rank) {
        Role::Second if let Some(layout) = scattered => {
            steps.send(rank - 1, input.buffer()).await;
            return hosts::allgather(steps, layout, &shares(reducer, size, output)).await;
        }
        Role::Second => return through_first(steps, input, output).await,
        Role::First => {
            steps.receive(rank + 1, incoming.first(input.len()).buffer()).await;
            reducer.apply(input, incoming.first(input.len()), output);
            value = output;
        }
        Role::Alone if size == 1 => output.copy_from(input),
        Role::Alone => {}
    }
    let mut share = 0..input.len();
    let mut taken = SmallVec::<[(usize, Range<usize>, Range<usize>); 8]>::new();
    for distance in doublings(tree.leaves) {
        let partner = tree.first_rank(tree.leaf_of(rank) ^ distance);
        let (kept, given) = halves(reducer, share, rank < partner);
        steps.swap(partner, value.part(given.clone()).buffer(), partner, incoming.first(kept.len()).buffer()).await;
        let (left, right) = in_rank_order(rank, value.part(kept.clone()), partner, incoming.first(kept.len()));
        reducer.apply(left, right, output.part(kept.clone()));
        (value, share) = (output, kept.clone());
        taken.push((partner, kept, given));
    }
    if let Some(layout) = scattered {
        return hosts::allgather(steps, layout, &shares(reducer, size, output)).await;
    }
    for (partner, kept, given) in taken.into_iter().rev() {
        steps.swap(partner, output.part(kept).buffer(), partner, output.part(given).buffer()).await;
    }
    if let Role::First = role(tree, rank) {
        steps.send(rank + 1, output.buffer()).await;
    }
}

/// The half of a share that a member keeps, and the half that it gives.
#[inline]
fn halves(reducer: &Reducer, share: Range<usize>, keeps_lower: bool) -> (Range<usize>, Range<usize>) {
    let middle = share.start + share.len() / reducer.unit() / 2 * reducer.unit();
    let (lower, upper) = (share.start..middle, middle..share.end);
    if keeps_lower { (lower, upper) } else { (upper, lower) }
}

/// What each member has of the result when the halving is over.
fn shares(reducer: &Reducer, size: usize, output: Span) -> Blocks {
    let tree = Tree::new(size);
    let share = |rank| {
        let halve = |share, distance| halves(reducer, share, tree.leaf_of(rank) & distance == 0).0;
        match role(tree, rank) {
            Role::Second => Buffer::EMPTY,
            Role::First | Role::Alone => output.part(doublings(tree.leaves).fold(0..output.len(), halve)).buffer(),
        }
    };
    Blocks::listed((0..size).map(share).collect())
}
