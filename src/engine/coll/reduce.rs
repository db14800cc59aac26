//! The operands that all reductions share, and the reduction to one root.

use std::ops::Range;

use smallvec::SmallVec;

use super::scratch::{Scratch, ShortScratch, Span};
use super::sm::Ring;
use super::steps::Steps;
use super::tree::Tree;
use super::{Collective, Family, Held, Reducer, Role, Team};
use crate::{Buffer, Result};

/// A buffer that this process does not have is empty. In place, both begin at the same address.
pub struct Reduction {
    pub reducer: Held<Reducer>,
    pub input: Buffer,
    pub output: Buffer,
}

/// A reduction's buffers as packed bytes: the program's own if they are one run, else copies.
pub(super) struct Packed {
    pub(super) input: Span,
    pub(super) output: Span,
    _input_copy: Option<Scratch>,
    output_copy: Option<Scratch>,
}

impl Reduction {
    #[inline(always)]
    pub(super) fn pack(&self) -> Packed {
        let span = |buffer, copy: &Option<Scratch>| Span::of(buffer).or(copy.as_ref().map(Scratch::span));
        let input_copy = self.input.start().is_none().then(|| Scratch::packed(&self.input));
        let output_copy = self.output.start().is_none().then(|| Scratch::new(self.output.len()));
        let spans = span(&self.input, &input_copy).zip(span(&self.output, &output_copy));
        let (input, output) = spans.expect("a scattered buffer has a copy");
        Packed { input, output, _input_copy: input_copy, output_copy }
    }

    /// Delivers the result, if there is one, and passes the outcome on.
    #[inline(always)]
    pub(super) fn unpack(&self, packed: &Packed, outcome: Result<()>) -> Result<()> {
        outcome.map(|()| self.deliver(packed))
    }

    /// For a process whose operand is the only one.
    pub(super) fn keep_input(&self) {
        self.with_spans(|input, output| output.move_from(input));
    }

    /// Gives `body` the packed input and output, for it to fill the second.
    #[inline(always)]
    pub(super) fn with_spans(&self, body: impl Fn(Span, Span)) {
        match (Span::of(&self.input), Span::of(&self.output)) {
            (Some(input), Some(output)) => body(input, output),
            _ => self.with_copies(&body),
        }
    }

    #[inline(never)]
    fn with_copies(&self, body: &dyn Fn(Span, Span)) {
        if self.input.len() <= size_of::<ShortScratch>() {
            let (mut input, mut output) = (ShortScratch::new(), ShortScratch::new());
            let (input, output) = (input.span().first(self.input.len()), output.span().first(self.output.len()));
            input.pack(&self.input, 0);
            body(input, output);
            return output.unpack(&self.output, 0);
        }
        let packed = self.pack();
        body(packed.input, packed.output);
        self.deliver(&packed);
    }

    fn deliver(&self, packed: &Packed) {
        if packed.output_copy.is_some() {
            packed.output.unpack(&self.output, 0);
        }
    }

    /// Stands for all that decides how the operands are cut up. Its highest bit is 0.
    #[inline(always)]
    pub(super) fn signature(&self) -> u64 {
        ((self.input.len() as u64) ^ (self.reducer.unit() as u64).rotate_right(20)) & (u64::MAX >> 1)
    }
}

pub struct Reduce {
    pub reduction: Reduction,
    pub role: Role,
}

impl Collective for Reduce {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Reduce
    }

    fn calls_program(&self) -> bool {
        self.reduction.reducer.is_programs()
    }

    fn run_alone(&self) -> Option<Result<()>> {
        self.reduction.keep_input();
        Some(Ok(()))
    }

    async fn run(&self, team: &Team, _: Option<&mut Ring>) -> Result<()> {
        let (side, packed) = (team.own_side(), self.reduction.pack());
        let mut steps = Steps::new(team);
        let reducer = &self.reduction.reducer;
        match (&side, self.role) {
            (None, role) => {
                binomial_reduce(&mut steps, reducer, packed.input, packed.output, role.root(team.rank())).await
            }
            (Some(_), Role::Root) => steps.receive(0, packed.output.buffer()).await,
            (Some(side), Role::Member { root }) => {
                let total = reduce_side(&mut steps, side, reducer, packed.input).await;
                if team.rank() == 0 {
                    steps.team = team;
                    steps.send(root, total.span().buffer()).await;
                }
            }
            (Some(_), Role::Idle) => {}
        }
        self.reduction.unpack(&packed, steps.outcome())
    }
}

/// Reduces over one group of an intercommunicator. Its rank 0 gets the result.
pub(super) async fn reduce_side<'a>(steps: &mut Steps<'a>, side: &'a Team, reducer: &Reducer, input: Span) -> Scratch {
    let total = Scratch::new(if side.rank() == 0 { input.len() } else { 0 });
    steps.team = side;
    binomial_reduce(steps, reducer, input, total.span(), 0).await;
    total
}

/// Goes up the tree. A node's value is held by the root if that is among its ranks, else by the first of them.
async fn binomial_reduce(steps: &mut Steps<'_>, reducer: &Reducer, input: Span, output: Span, root: usize) {
    let (rank, size) = steps.position();
    let holder = |ranks: &Range<usize>| if ranks.contains(&root) { root } else { ranks.start };
    let (tree, mut node, mut parent) = (Tree::new(size), 0..size, None);
    let mut children = SmallVec::<[usize; 16]>::new();
    while node.len() > 1 {
        let [left, right] = tree.split(node.clone());
        let (own, other) = if left.contains(&rank) { (left, right) } else { (right, left) };
        if holder(&node) == rank {
            children.push(holder(&other));
        } else {
            parent = Some(holder(&node));
        }
        node = own;
    }

    let len = if children.is_empty() { 0 } else { input.len() };
    let (incoming, partial) = (Scratch::new(len), Scratch::new(if rank == root { 0 } else { len }));
    let (mut value, out) = (input, if rank == root { output } else { partial.span() });
    for child in children.into_iter().rev() {
        steps.receive(child, incoming.span().buffer()).await;
        if steps.is_ok() {
            let (left, right) = in_rank_order(rank, value, child, incoming.span());
            reducer.apply(left, right, out);
            value = out;
        }
    }
    match parent {
        Some(parent) => steps.send(parent, value.buffer()).await,
        None => output.copy_from(value),
    }
}

#[inline(always)]
pub(super) fn in_rank_order(rank: usize, own: Span, other_rank: usize, other: Span) -> (Span, Span) {
    if rank < other_rank { (own, other) } else { (other, own) }
}
