//! Reductions on a board, which combine the members' operands where they were posted, in the order of the fixed tree.
//! `None` means that all members leave the call to messages.

use std::ops::Range;

use super::Board;
use super::memory::{INLINE, LANE};
use crate::Result;
use crate::coll::scratch::{LINE, Span, pieces};
use crate::coll::tree::fold;
use crate::coll::{ReduceScatter, Reducer, Reduction};

/// While a member would read no more than this from the others, it combines the whole vector itself, in one step.
const READ_WHOLE: usize = 8 << 10;
/// The same with more ranks than cores, where a step costs a round of the scheduler.
const READ_WHOLE_CROWDED: usize = 64 << 10;

#[inline(always)]
fn goes_whole(board: &Board, len: usize) -> bool {
    let limit = match board.size {
        // Shares would save two members no reading.
        2 => LANE,
        _ if board.crowded => READ_WHOLE_CROWDED,
        _ => READ_WHOLE,
    };
    len <= INLINE || len.saturating_mul(board.size - 1) <= limit
}

/// Gives the result to `root`, or to all members if there is none.
#[inline(always)]
pub(in crate::coll) fn reduce(board: &mut Board, reduction: &Reduction, root: Option<usize>) -> Option<Result<()>> {
    let (len, terms) = (reduction.input.len(), reduction.terms());
    let is_wanted = root.is_none_or(|root| root == board.rank);
    if !goes_whole(board, len) {
        return in_shares(board, reduction, is_wanted);
    }
    board.draft(len).pack(&reduction.input, 0);
    if !is_wanted {
        board.post(terms);
        board.alert(false);
        return Some(Ok(()));
    }
    Some(board.meet(terms).map(|()| {
        reduction.with_spans(|input, output| {
            let operand = |rank| if rank == board.rank { input } else { board.data(rank, len) };
            fold(&reduction.reducer, board.size, operand, output);
        });
    }))
}

/// How a lane is divided among the members: each has a slot, which holds a share of whole units.
#[derive(Clone, Copy)]
struct Slots {
    share: usize,
    stride: usize,
    size: usize,
}

impl Slots {
    /// For shares of up to `longest` bytes. `None` if a slot cannot hold even one unit.
    fn new(board: &Board, reducer: &Reducer, longest: usize) -> Option<Self> {
        let room = LANE / board.size / LINE * LINE;
        let share = reducer.whole_units(longest.min(room));
        (share <= room).then(|| Self { share, stride: share.next_multiple_of(LINE), size: board.size })
    }

    /// The slot for `member` in the lane of `writer`, whose own comes first so that all lanes are used alike.
    fn of(self, lane: Span, writer: usize, member: usize, len: usize) -> Span {
        let start = (member + self.size - writer) % self.size * self.stride;
        lane.part(start..start + len)
    }

    /// What `writer` has posted for `member` in the current step.
    fn posted(self, board: &Board, writer: usize, member: usize, len: usize) -> Span {
        self.of(board.data(writer, LANE), writer, member, len)
    }
}

/// The one step of a call that the board cannot serve.
fn decline(board: &mut Board, terms: u64) -> Option<Result<()>> {
    board.draft(0);
    board.meet(terms).err().map(Err)
}

/// The vector goes in rounds, and each member combines one share of each round. In a step, a member posts its operands
/// for the others' shares of one round, and in its own slot the result for its share of the round before.
#[inline(never)]
fn in_shares(board: &mut Board, reduction: &Reduction, is_wanted: bool) -> Option<Result<()>> {
    let (rank, size, len, terms) = (board.rank, board.size, reduction.input.len(), reduction.terms());
    let reducer = &reduction.reducer;
    let Some(slots) = Slots::new(board, reducer, len.div_ceil(size).next_multiple_of(reducer.unit())) else {
        return decline(board, terms);
    };
    let rounds = len.div_ceil(slots.share * size);
    let share = |round: usize, member: usize| -> Range<usize> {
        let start = (round * size + member) * slots.share;
        start.min(len)..(start + slots.share).min(len)
    };
    let packed = reduction.pack();
    let (input, output) = (packed.input, packed.output);
    let collect = |board: &Board, round: usize| {
        for other in board.others().filter(|_| is_wanted) {
            let result = output.part(share(round, other));
            result.copy_from(slots.posted(board, other, other, result.len()));
        }
    };
    for round in 0..=rounds {
        let draft = board.draft(LANE);
        for other in board.others() {
            let operand = input.part(share(round, other));
            slots.of(draft, rank, other, operand.len()).copy_from(operand);
        }
        if let Some(previous) = round.checked_sub(1) {
            if let Err(error) = board.join(terms) {
                return Some(Err(error));
            }
            let own = share(previous, rank);
            let operand = |member| match member == rank {
                true => input.part(own.clone()),
                false => slots.posted(board, member, rank, own.len()),
            };
            let posted = slots.of(draft, rank, rank, own.len());
            let result = if is_wanted { output.part(own.clone()) } else { posted };
            fold(reducer, size, operand, result);
            posted.copy_from(result);
            if let Some(earlier) = previous.checked_sub(1) {
                collect(board, earlier);
            }
        }
        board.post(terms);
    }
    let outcome = board.join(terms).map(|()| collect(board, rounds - 1));
    Some(reduction.unpack(&packed, outcome))
}

pub(in crate::coll) fn reduce_scatter(board: &mut Board, call: &ReduceScatter) -> Option<Result<()>> {
    let (rank, reducer, terms, longest) = (board.rank, &call.reduction.reducer, call.terms(), call.longest_block());
    let Some(slots) = Slots::new(board, reducer, longest) else { return decline(board, terms) };
    let packed = call.reduction.pack();
    let aside = call.room_aside(rank, &packed);
    let result = aside.as_ref().map_or(packed.output, |aside| aside.span());
    let outcome = pieces(longest.max(1), slots.share).try_for_each(|piece| {
        let given = |to| packed.input.part(call.block(to)).part(call.piece_of(to, &piece));
        let draft = board.draft(LANE);
        board.others().for_each(|to| slots.of(draft, rank, to, given(to).len()).copy_from(given(to)));
        board.meet(terms)?;
        let own = given(rank);
        let operand = |from| if from == rank { own } else { slots.posted(board, from, rank, own.len()) };
        fold(reducer, board.size, operand, result.part(call.piece_of(rank, &piece)));
        Ok(())
    });
    Some(call.reduction.unpack(&packed, outcome.map(|()| packed.output.move_from(result))))
}
