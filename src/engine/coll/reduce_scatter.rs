//! Reduce-scatter. A short vector is reduced everywhere; of a long one, each member collects its own block from all,
//! unless hosts can first reduce their own members' vectors.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::allreduce::{agree, is_short, long, short};
use super::alltoall::exchange;
use super::reduce::{Packed, reduce_side};
use super::scratch::{LINE, Scratch, Span, pieces};
use super::sm::Ring;
use super::steps::{Batch, Steps};
use super::tree::fold;
use super::{Blocks, Collective, Family, Reduction, Team};
use crate::{Buffer, Result};

/// How much of its block a member collects from all the others in one round, unless that makes the pieces too thin.
const ROUND: usize = 512 << 10;
const THINNEST_PIECE: usize = 16 << 10;

pub struct ReduceScatter {
    pub(super) reduction: Reduction,
    /// Where each block of this group begins in the packed input, and then where the last ends. It is empty if all blocks
    /// have one length.
    bounds: Vec<usize>,
    /// The least and the greatest length of a block.
    lens: [usize; 2],
}

impl ReduceScatter {
    /// The input is a block like the output for each process of this group.
    #[inline(always)]
    pub fn even(reduction: Reduction) -> Self {
        Self { lens: [reduction.output.len(); 2], reduction, bounds: Vec::new() }
    }

    /// `bounds` is 0, and then for each process of this group the count of the input's items up to the end of its block.
    #[inline(always)]
    pub fn uneven(reduction: Reduction, mut bounds: Vec<usize>) -> Self {
        let item = bounds.last().and_then(|total| reduction.input.len().checked_div(*total)).unwrap_or(0);
        bounds.iter_mut().for_each(|bound| *bound *= item);
        let lens = bounds.windows(2).map(|pair| pair[1] - pair[0]);
        let lens = lens.fold([usize::MAX, 0], |[least, greatest], len| [least.min(len), greatest.max(len)]);
        Self { reduction, bounds, lens }
    }

    #[inline(always)]
    pub(super) fn block(&self, rank: usize) -> Range<usize> {
        self.blocks()(rank)
    }

    #[inline(always)]
    pub(super) fn blocks(&self) -> impl Fn(usize) -> Range<usize> {
        let ([least, greatest], bounds) = (self.lens, self.bounds.as_slice());
        #[inline(always)]
        move |rank| if least == greatest { rank * least..(rank + 1) * least } else { bounds[rank]..bounds[rank + 1] }
    }

    #[inline(always)]
    pub(super) fn signature(&self) -> u64 {
        let signature = self.reduction.signature();
        if self.lens[0] == self.lens[1] {
            signature
        } else {
            FxBuildHasher.hash_one((signature, self.bounds.as_slice()))
        }
    }

    #[inline(always)]
    pub(super) fn shortest_block(&self) -> usize {
        self.lens[0]
    }

    pub(super) fn longest_block(&self) -> usize {
        self.lens[1]
    }

    /// The part of a block that lies within `piece`, counted from the block's start.
    pub(super) fn piece_of(&self, rank: usize, piece: &Range<usize>) -> Range<usize> {
        let len = self.block(rank).len();
        piece.start.min(len)..piece.end.min(len)
    }

    /// Room to build the result in, if the output holds input that is still to be sent. The member's own block will not
    /// do: programs expect what lies beyond the result to stay as it was.
    pub(super) fn room_aside(&self, rank: usize, packed: &Packed) -> Option<Scratch> {
        let block = self.block(rank);
        (packed.input.start() == packed.output.start() && block.start != 0).then(|| Scratch::new(block.len()))
    }

    async fn pairwise(&self, steps: &mut Steps<'_>, packed: &Packed) {
        let (rank, size) = steps.position();
        let reducer = &self.reduction.reducer;
        let step = reducer.whole_units((ROUND / size).max(THINNEST_PIECE));
        let stride = step.min(packed.output.len()).next_multiple_of(LINE);
        let collected = Scratch::new(stride * size);
        let aside = self.room_aside(rank, packed);
        let result = aside.as_ref().map_or(packed.output, Scratch::span);
        for piece in pieces(self.longest_block(), step) {
            let own = self.piece_of(rank, &piece);
            let given = |to| packed.input.part(self.block(to)).part(self.piece_of(to, &piece));
            let operand = |from| match from == rank {
                true => given(rank),
                false => collected.span().part(from * stride..from * stride + own.len()),
            };
            let others = |block: &dyn Fn(usize) -> Span| {
                Blocks::listed(
                    (0..size).map(|other| if other == rank { Buffer::EMPTY } else { block(other).buffer() }).collect(),
                )
            };
            let (outgoing, incoming) = (others(&given), others(&operand));
            exchange(steps, None, &outgoing, &incoming).await;
            fold(reducer, size, operand, result.part(own.clone()));
        }
        packed.output.move_from(result);
    }

    /// Each group's rank 0 gets the other group's result, and deals it out.
    async fn between_groups<'a>(
        &self,
        steps: &mut Steps<'a>,
        team: &'a Team,
        side: &'a Team,
        input: Span,
        output: Span,
    ) {
        let total = reduce_side(steps, side, &self.reduction.reducer, input).await;
        if team.rank() != 0 {
            return steps.receive(0, output.buffer()).await;
        }
        let result = Scratch::new(input.len());
        steps.team = team;
        steps.swap(0, total.span().buffer(), 0, result.span().buffer()).await;
        steps.team = side;
        let block = |rank| result.span().part(self.block(rank));
        let mut batch: Batch = (1..side.size()).map(|to| steps.start_send(to, block(to).buffer())).collect();
        if steps.is_ok() {
            output.copy_from(block(0));
        }
        steps.finish_all(&mut batch).await;
    }
}

impl Collective for ReduceScatter {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::ReduceScatter
    }

    fn calls_program(&self) -> bool {
        self.reduction.reducer.is_programs()
    }

    fn run_alone(&self) -> Option<Result<()>> {
        self.reduction.keep_input();
        Some(Ok(()))
    }

    async fn run(&self, team: &Team, ring: Option<&mut Ring>) -> Result<()> {
        let (side, packed) = (team.own_side(), self.reduction.pack());
        let (input, output) = (packed.input, packed.output);
        let mut steps = Steps::new(team).with_ring(ring);
        if let Some(side) = &side {
            self.between_groups(&mut steps, team, side, input, output).await;
        } else if is_short(input.len()) {
            let total = Scratch::new(input.len());
            short(&mut steps, &self.reduction.reducer, input, total.span()).await;
            output.copy_from(total.span().part(self.block(team.rank())));
        } else if agree(&mut steps, self.signature()).await {
            if team.layout().is_some_and(|layout| layout.suits_tree()) {
                let total = Scratch::new(input.len());
                long(&mut steps, &self.reduction.reducer, input, total.span()).await;
                output.copy_from(total.span().part(self.block(team.rank())));
            } else {
                self.pairwise(&mut steps, &packed).await;
            }
        }
        self.reduction.unpack(&packed, steps.outcome())
    }
}
