//! An access that one rank makes by itself. Reads take close small pieces in one system call and sieve them out.
//! Writes never do: reading the holes and writing them back would undo what others put there meanwhile.

use std::ops::Range;

use super::descriptor::Descriptor;
use super::hints::SMALL_PIECE;
use super::layout::{self, Layout};
use super::memory::{Memory, at_least};
use super::{Direction, File};
use crate::{Buffer, Result};

/// Says how many bytes were moved, which is all of them unless a read meets the end of the file.
pub(super) fn transfer(file: &File, direction: Direction, layout: &Layout, data: Buffer) -> Result<usize> {
    let (atomic, limit) = {
        let current = file.current();
        (current.atomic, current.hints.buffer_size)
    };
    let memory = Memory::new(data);
    let step = memory.step(limit);
    let pieces = layout::pieces(layout.strips()).flat_map(move |piece| {
        piece.clone().step_by(step).map(move |start| start..piece.end.min(start.saturating_add(step)))
    });
    let body = || match direction {
        Direction::Read => read(&file.descriptor, pieces, memory, limit),
        Direction::Write => write(&file.descriptor, pieces, memory),
    };
    let must_lock = atomic || file.descriptor.needs_locks;
    if must_lock { file.descriptor.locked(layout::span(layout.strips()), direction, body) } else { body() }
}

fn write(descriptor: &Descriptor, pieces: impl Iterator<Item = Range<usize>>, mut memory: Memory) -> Result<usize> {
    let mut done = 0;
    for piece in pieces {
        descriptor.write(piece.start, memory.load(done..done + piece.len()))?;
        done += piece.len();
    }
    Ok(done)
}

fn read(
    descriptor: &Descriptor,
    pieces: impl Iterator<Item = Range<usize>> + Clone,
    mut memory: Memory,
    limit: usize,
) -> Result<usize> {
    let (mut pieces, mut sieve, mut done) = (pieces.peekable(), Vec::new(), 0);
    let small = SMALL_PIECE.get() as usize;
    loop {
        let batch = pieces.clone();
        let Some(mut span) = pieces.next() else { return Ok(done) };
        let (mut count, mut wanted, first_is_small) = (1, span.len(), span.len() < small);
        while let Some(piece) = pieces.next_if(|piece| {
            let is_close = (span.start..span.end + small).contains(&piece.start);
            first_is_small
                && piece.len() < small
                && is_close
                && (piece.end - span.start).max(wanted + piece.len()) <= limit
        }) {
            (span.end, count, wanted) = (span.end.max(piece.end), count + 1, wanted + piece.len());
        }
        let room = memory.room(done..done + wanted);
        let got = if count == 1 {
            descriptor.read(span.start, room)?
        } else {
            let present = descriptor.read(span.start, at_least(&mut sieve, span.len()))?;
            layout::gather(batch.take(count), span.start, &sieve[..present], room)
        };
        memory.store(done, got);
        done += got;
        if got < wanted {
            return Ok(done);
        }
    }
}
