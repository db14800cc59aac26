//! Barrier and the reductions in which all members wait for each other, on a ring. They combine the members' operands where those were posted, in the same order as the
//! algorithms that use messages.

use std::ops::Range;

use ferrule_sys::steps::BUFFER;

use super::ring::{FAILED, INLINE};
use super::{Algorithm, Ring, Step};
use crate::Result;
use crate::coll::scratch::{LINE, Scratch, Span, pieces};
use crate::coll::steps::disagreement;
use crate::coll::tree::{Tree, fold};
use crate::coll::{Allreduce, Barrier, ReduceScatter, Reducer, Reduction, Team};

/// While a member would read no more than this from the others, it combines the whole vector itself, in one step.
pub(super) const READ_WHOLE: usize = 8 << 10;
/// The same with more ranks than cores, where a step costs a round of the scheduler.
const READ_WHOLE_OVERSUBSCRIBED: usize = 64 << 10;
/// A large ring reduces vectors up to this long along a tree, whose nodes have so many branches.
const LONGEST_BY_TREE: usize = 4 << 10;
const RADIX: usize = 16;

#[inline(always)]
pub(super) fn goes_whole(ring: &Ring, reduction: &Reduction) -> bool {
    let len = reduction.input.len();
    if len <= INLINE {
        return true;
    }
    let limit = match ring.size() {
        // Shares would save two members no reading, but half of the calls of a function that may be slow.
        2 if reduction.reducer.is_programs() && ring.two_groups.is_none() => 2 * READ_WHOLE,
        2 => BUFFER,
        _ if ring.is_oversubscribed => READ_WHOLE_OVERSUBSCRIBED,
        _ => READ_WHOLE,
    };
    len.saturating_mul(ring.size() - 1) <= limit
}

impl Algorithm for Barrier {
    const SERVES_TWO_GROUPS: bool = true;
    const WAITS_FOR_ALL: bool = true;
    const HAS_LOCAL_PART: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        (!ring.is_large()).then_some(Step { len: 0, signature: 0, awaited: ring.everyone() })
    }

    #[inline(always)]
    fn read(&self, _: &mut Ring) -> Option<Result<()>> {
        Some(Ok(()))
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        by_tree(ring, 0, None).await.map(|()| true)
    }
}

impl Reduction {
    #[inline(always)]
    pub(super) fn fold_whole(&self, ring: &Ring) {
        let (first, count) = (ring.operands.start, ring.operands.len());
        self.with_spans(
            #[inline(always)]
            |input, output| fold(&self.reducer, count, ring.operands_from(first, input), output),
        );
    }

    /// The program's operation may throw, and the others could not tell at which level of the tree.
    #[inline(always)]
    fn takes_tree(&self, ring: &Ring) -> bool {
        ring.is_large() && !self.reducer.is_programs() && ring.two_groups.is_none()
    }
}

impl Algorithm for Allreduce {
    const SERVES_TWO_GROUPS: bool = true;
    const WAITS_FOR_ALL: bool = true;
    const HAS_LOCAL_PART: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let (len, signature) = (self.0.input.len(), self.0.signature());
        (goes_whole(ring, &self.0) && !self.0.takes_tree(ring)).then_some(Step {
            len,
            signature,
            awaited: ring.everyone(),
        })
    }

    #[inline(always)]
    fn write(&self, _: &Ring, room: Span, _: u64) {
        room.pack(&self.0.input, 0);
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let outcome = ring.require_unanimity();
        if outcome.is_ok() {
            self.0.fold_whole(ring);
        }
        Some(outcome)
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        if ring.two_groups.is_some() {
            return decline(ring, self.0.signature()).await;
        }
        if self.0.takes_tree(ring) {
            let is_short = self.0.input.len() <= LONGEST_BY_TREE;
            by_tree(ring, self.0.signature(), is_short.then_some(&self.0)).await?;
            if is_short {
                return Ok(true);
            }
        }
        in_shares(ring, &self.0, true).await
    }
}

/// An allreduce in which the first member of each node reads only the nodes below it, and all read the top one. With no
/// reduction it only compares the signatures.
async fn by_tree(ring: &mut Ring, signature: u64, reduction: Option<&Reduction>) -> Result<()> {
    let (tree, len) = (Tree::new(ring.size()), reduction.map_or(0, |reduction| reduction.input.len()));
    let (leaf, room) = (tree.leaf_of(ring.rank()), ring.reserve(len).await?);
    reduction.inspect(|reduction| room.pack(&reduction.input, 0));
    ring.post(signature);
    ring.wake_sleepers();
    let (first_step, mut below) = (ring.stepper.step(), 1);
    while below < tree.leaves {
        let width = tree.leaves.min(below * RADIX);
        let (start, ranks) = (leaf - leaf % width, tree.ranks_of(leaf - leaf % width, width));
        if ranks.start == ring.rank() {
            let count = if below == 1 { ranks.len() } else { width / below };
            let child = |index| if below == 1 { ranks.start + index } else { tree.first_rank(start + index * below) };
            for index in 1..count {
                ring.wait(child(index)..child(index) + 1).await?;
            }
            let is_agreed = (0..count).all(|index| ring.signature(child(index)) == signature);
            let room = ring.reserve(len).await?;
            if let Some(reduction) = reduction.filter(|_| is_agreed) {
                fold(&reduction.reducer, count, |index| ring.data(child(index), len), room);
            }
            ring.post(if is_agreed { signature } else { FAILED });
            ring.wake_sleepers();
        } else {
            ring.empty_step(0, 0..0).await?;
        }
        below = width;
    }
    ring.wait(0..1).await?;
    ring.stepper.raise_floor(first_step);
    if ring.signature(0) != signature {
        return Err(disagreement());
    }
    reduction.inspect(|reduction| ring.data(0, len).unpack(&reduction.output, 0));
    Ok(())
}

/// How a buffer is divided among the members: each has a place, which holds a share of whole units.
#[derive(Clone, Copy)]
struct Shares {
    share: usize,
    stride: usize,
    size: usize,
}

impl Shares {
    /// For shares of up to `longest` bytes. `None` if a place cannot hold even one unit.
    fn new(ring: &Ring, reducer: &Reducer, longest: usize) -> Option<Self> {
        let room = BUFFER / ring.size() / LINE * LINE;
        let share = reducer.whole_units(longest.min(room));
        (share <= room).then(|| Self { share, stride: share.next_multiple_of(LINE), size: ring.size() })
    }

    /// The place for `member` in the buffer of `writer`, whose own comes first so that all buffers are used alike.
    fn of(self, buffer: Span, writer: usize, member: usize, len: usize) -> Span {
        let start = (member + self.size - writer) % self.size * self.stride;
        buffer.part(start..start + len)
    }

    /// What `writer` has posted for `member` in the current step.
    fn posted(self, ring: &Ring, writer: usize, member: usize, len: usize) -> Span {
        self.of(ring.data(writer, BUFFER), writer, member, len)
    }
}

/// The one step of a call that the ring cannot serve.
async fn decline(ring: &mut Ring, signature: u64) -> Result<bool> {
    ring.empty_step(signature, ring.everyone()).await?;
    ring.require_unanimity().map(|()| false)
}

/// The vector goes in rounds, and each member combines one share of each round. In a step, a member posts its operands
/// for the others' shares of one round, and in its own place the result for its share of the round before.
pub(super) async fn in_shares(ring: &mut Ring, reduction: &Reduction, is_wanted: bool) -> Result<bool> {
    let (rank, size, len, signature) = (ring.rank(), ring.size(), reduction.input.len(), reduction.signature());
    let reducer = &reduction.reducer;
    let Some(shares) = Shares::new(ring, reducer, len.div_ceil(size).next_multiple_of(reducer.unit())) else {
        return decline(ring, signature).await;
    };
    let rounds = len.div_ceil(shares.share * size);
    let share = |round: usize, member: usize| -> Range<usize> {
        let start = (round * size + member) * shares.share;
        start.min(len)..(start + shares.share).min(len)
    };
    let packed = reduction.pack();
    let (input, output) = (packed.input, packed.output);
    let collect = |ring: &Ring, round: usize| {
        for other in ring.others().filter(|_| is_wanted) {
            let result = output.part(share(round, other));
            result.copy_from(shares.posted(ring, other, other, result.len()));
        }
    };
    for round in 0..=rounds {
        let room = ring.reserve(BUFFER).await?;
        for other in ring.others() {
            let operand = input.part(share(round, other));
            shares.of(room, rank, other, operand.len()).copy_from(operand);
        }
        if let Some(previous) = round.checked_sub(1) {
            ring.wait(ring.everyone()).await?;
            ring.require_unanimity()?;
            let own = share(previous, rank);
            let posted = shares.of(room, rank, rank, own.len());
            let result = if is_wanted { output.part(own.clone()) } else { posted };
            ring.owes_step = true;
            let operand = |member| match member == rank {
                true => input.part(own.clone()),
                false => shares.posted(ring, member, rank, own.len()),
            };
            fold(reducer, size, operand, result);
            ring.owes_step = false;
            posted.copy_from(result);
            if let Some(earlier) = previous.checked_sub(1) {
                collect(ring, earlier);
            }
        }
        ring.post(signature);
    }
    ring.wait(ring.everyone()).await?;
    let outcome = ring.require_unanimity().map(|()| collect(ring, rounds - 1));
    reduction.unpack(&packed, outcome).map(|()| true)
}

impl ReduceScatter {
    #[inline(always)]
    fn fold_block(&self, ring: &Ring, input: Span, output: Span) {
        let (rank, own, len) = (ring.rank(), self.block(ring.rank()), input.len() - self.shortest_block());
        let mut given = input.part(own.clone());
        // In place, the output may overlap this member's block. All else has been posted.
        if input.start() == output.start() {
            output.move_from(given);
            given = output;
        }
        let blocks = self.blocks();
        fold(
            &self.reduction.reducer,
            ring.size(),
            #[inline(always)]
            move |from| {
                let start = own.start - if from < rank { blocks(from).len() } else { 0 };
                if from == rank { given } else { ring.data(from, len).part(start..start + own.len()) }
            },
            output,
        );
    }
}

impl Algorithm for ReduceScatter {
    const WAITS_FOR_ALL: bool = true;
    const HAS_LOCAL_PART: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        // Members with one signature must all take a buffer, or none.
        let len = self.reduction.input.len() - self.shortest_block();
        (len <= BUFFER).then_some(Step { len, signature: self.signature(), awaited: ring.everyone() })
    }

    /// A member posts its vector without its own block.
    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span, _: u64) {
        let (input, own) = (&self.reduction.input, self.block(ring.rank()));
        room.first(own.start).pack(input, 0);
        room.part(own.start..input.len() - own.len()).pack(input, own.end);
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let outcome = ring.require_unanimity();
        if outcome.is_ok() {
            self.reduction.with_spans(
                #[inline(always)]
                |input, output| self.fold_block(ring, input, output),
            );
        }
        Some(outcome)
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        let (rank, reducer, signature) = (ring.rank(), &self.reduction.reducer, self.signature());
        let longest = self.longest_block();
        let Some(shares) = Shares::new(ring, reducer, longest) else { return decline(ring, signature).await };
        let packed = self.reduction.pack();
        let aside = self.room_aside(rank, &packed);
        let result = aside.as_ref().map_or(packed.output, Scratch::span);
        for piece in pieces(longest, shares.share) {
            let given = |to| packed.input.part(self.block(to)).part(self.piece_of(to, &piece));
            let room = ring.reserve(BUFFER).await?;
            ring.others().for_each(|to| shares.of(room, rank, to, given(to).len()).copy_from(given(to)));
            ring.post(signature);
            ring.wait(ring.everyone()).await?;
            ring.require_unanimity()?;
            let own = given(rank);
            ring.owes_step = piece.end < longest;
            let operand = |from| if from == rank { own } else { shares.posted(ring, from, rank, own.len()) };
            fold(reducer, ring.size(), operand, result.part(self.piece_of(rank, &piece)));
            ring.owes_step = false;
        }
        packed.output.move_from(result);
        self.reduction.unpack(&packed, Ok(())).map(|()| true)
    }
}
