//! The parts of a collective on several hosts that stay within one. Every member of the host's ring takes each of them.
//! As with messages, a member that has met an error takes its steps all the same, and those who depend on it fail too.

use std::ops::Range;

use super::ring::FAILED;
use super::rooted::LONGEST_DIRECT;
use super::{Ring, broadcast};
use crate::coll::Reducer;
use crate::coll::scratch::Span;
use crate::coll::steps::{Batch, Steps, check_length, compare_handshakes, disagreement};
use crate::coll::tree::fold;
use crate::{Buffer, Result};

/// From the member at `root`, whose rank in the team is `name`. Several roots may each serve some members, if their data
/// is short.
pub(in crate::coll) async fn broadcast(
    steps: &mut Steps<'_>,
    ring: &mut Ring,
    buffer: &Buffer,
    root: usize,
    name: usize,
) {
    let outcome = if ring.rank() != root {
        match ring.empty_step(0, root..root + 1).await {
            Ok(()) => broadcast::receive(ring, buffer, root, name).await,
            Err(error) => Err(error),
        }
    } else if steps.is_ok() {
        broadcast::send(ring, buffer, 0).await
    } else {
        ring.empty_step(FAILED, 0..0).await
    };
    steps.note(outcome);
}

/// Posts a block, if it is no longer than `limit`, or else only its length.
async fn give(ring: &mut Ring, block: &Buffer, limit: usize, is_ok: bool) -> Result<()> {
    let len = if is_ok && block.len() <= limit { block.len() } else { 0 };
    ring.reserve(len).await?.pack(block, 0);
    ring.post(if is_ok { block.len() as u64 } else { FAILED });
    ring.wake_sleepers();
    Ok(())
}

fn given(ring: &Ring, member: usize, name: usize, expected: usize) -> Result<Span> {
    match ring.signature(member) {
        FAILED => Err(disagreement()),
        len => check_length(name, len as usize, expected).map(|()| ring.data(member, expected)),
    }
}

/// Brings each member's block to the first. `ranks` are their ranks in the team, which is what `block` takes.
pub(in crate::coll) async fn gather(
    steps: &mut Steps<'_>,
    ring: &mut Ring,
    ranks: &[usize],
    block: impl Fn(usize) -> Buffer,
) {
    if ring.rank() != 0 {
        let (own, is_ok) = (block(ranks[ring.rank()]), steps.is_ok());
        steps.note(give(ring, &own, LONGEST_DIRECT, is_ok).await);
        if is_ok && own.len() > LONGEST_DIRECT {
            steps.send(ranks[0], own).await;
        }
        return;
    }
    if let Err(error) = ring.empty_step(0, ring.everyone()).await {
        return steps.note(Err(error));
    }
    let mut batch = Batch::new();
    for member in ring.others() {
        let (name, place) = (ranks[member], block(ranks[member]));
        if (LONGEST_DIRECT as u64 + 1..FAILED).contains(&ring.signature(member)) {
            batch.push(steps.start_receive(name, place));
        } else {
            steps.note(given(ring, member, name, place.len()).map(|data| data.unpack(&place, 0)));
        }
    }
    steps.finish_all(&mut batch).await;
}

/// Reduces the short vectors of a node of the reduction tree at the first of its `members`. With no reducer they are
/// handshakes, which are compared. Each node of the host does this in the same step.
pub(in crate::coll) async fn reduce(
    steps: &mut Steps<'_>,
    ring: &mut Ring,
    members: Range<usize>,
    reducer: Option<&Reducer>,
    input: Span,
    output: Span,
) {
    if ring.rank() != members.start {
        return steps.note(give(ring, &input.buffer(), usize::MAX, steps.is_ok()).await);
    }
    let (first, first_name) = (members.start, steps.team.rank());
    let outcome = ring.empty_step(0, members.clone()).await.and_then(|()| {
        (1..members.len()).try_for_each(|index| {
            let operand = given(ring, first + index, first_name + index, input.len())?;
            if reducer.is_some() { Ok(()) } else { compare_handshakes(input, operand) }
        })
    });
    steps.note(outcome);
    if let Some(reducer) = reducer.filter(|_| steps.is_ok()) {
        let operand = |index| if index == 0 { input } else { ring.data(first + index, input.len()) };
        fold(reducer, members.len(), operand, output);
    }
}
