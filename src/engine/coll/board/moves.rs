//! The collectives that only move data, on a board. `None` means that all members leave the call to messages.

use super::Board;
use super::memory::LANE;
use crate::coll::Blocks;
use crate::coll::steps::{check_length, copy_own};
use crate::{Buffer, Result};

/// A long broadcast goes in pieces, so that the members read one while the root writes the next.
const PIECE: usize = 32 << 10;

#[inline(always)]
pub(in crate::coll) fn barrier(board: &mut Board) -> Result<()> {
    board.draft(0);
    board.meet(0)
}

/// Between two members nothing is read twice, so more than one piece is left to the transport's own pipeline.
#[inline(always)]
fn suits_broadcast(board: &Board, len: usize) -> bool {
    board.size > 2 || len <= PIECE
}

#[inline(always)]
fn broadcast_piece(board: &Board) -> usize {
    if board.crowded { LANE } else { PIECE }
}

#[inline(always)]
pub(in crate::coll) fn broadcast(board: &mut Board, buffer: &Buffer, root: usize) -> Option<Result<()>> {
    if board.rank == root { give(board, buffer).then_some(Ok(())) } else { take(board, buffer, root) }
}

#[inline(always)]
fn give(board: &mut Board, buffer: &Buffer) -> bool {
    let suits = suits_broadcast(board, buffer.len());
    let (mut offset, end) = (0, if suits { buffer.len() } else { 0 });
    loop {
        let len = (end - offset).min(broadcast_piece(board));
        board.draft(len).pack(buffer, offset);
        board.post(buffer.len() as u64);
        board.alert(true);
        offset += len;
        if offset == end {
            return suits;
        }
    }
}

/// Follows the root's length, whatever this member's is.
#[inline(always)]
fn take(board: &mut Board, buffer: &Buffer, root: usize) -> Option<Result<()>> {
    let mut offset = 0;
    loop {
        board.draft(0);
        board.post(0);
        board.await_posts(root..root + 1);
        let given = board.terms(root) as usize;
        if board.is_spoilt() || !suits_broadcast(board, given) {
            return None;
        }
        let len = (given - offset).min(broadcast_piece(board));
        if let Some(room) = buffer.len().checked_sub(offset) {
            board.data(root, len).first(len.min(room)).unpack(buffer, offset);
        }
        offset += len;
        if offset == given {
            return Some(check_length(root, given, buffer.len()));
        }
    }
}

/// `own` is `None` if it is in place.
pub(in crate::coll) fn allgather(board: &mut Board, own: Option<&Buffer>, all: &Blocks) -> Option<Result<()>> {
    let place = all.get(board.rank);
    let given = own.unwrap_or(&place);
    let (len, suits) = (given.len(), given.len() <= LANE);
    board.draft(if suits { len } else { 0 }).pack(given, 0);
    if let Err(error) = board.meet(len as u64) {
        return Some(Err(error));
    }
    suits.then(|| {
        own.map_or(Ok(()), |own| copy_own(board.rank, own, &place))?;
        board.others().for_each(|other| board.data(other, len).unpack(&all.get(other), 0));
        Ok(())
    })
}

/// The blocks must be even. `outgoing` is `None` if it is in place.
pub(in crate::coll) fn alltoall(board: &mut Board, outgoing: Option<&Blocks>, incoming: &Blocks) -> Option<Result<()>> {
    let (rank, source) = (board.rank, outgoing.unwrap_or(incoming));
    let len = source.even_len()?;
    // A member leaves out its own block.
    let total = len * (board.size - 1);
    let place = |from: usize, to: usize| {
        let index = to - usize::from(to > from);
        index * len..(index + 1) * len
    };
    let suits = total <= LANE;
    let draft = board.draft(if suits { total } else { 0 });
    if suits {
        board.others().for_each(|to| draft.part(place(rank, to)).pack(&source.get(to), 0));
    }
    board.post(len as u64);
    let copied =
        outgoing.filter(|_| suits).map_or(Ok(()), |outgoing| copy_own(rank, &outgoing.get(rank), &incoming.get(rank)));
    if let Err(error) = board.join(len as u64) {
        return Some(Err(error));
    }
    suits.then(|| {
        copied?;
        board.others().for_each(|from| board.data(from, total).part(place(from, rank)).unpack(&incoming.get(from), 0));
        Ok(())
    })
}
