//! An access that one rank makes by itself. Reads take close small pieces in one system call and sieve them out.
//! Writes never do: reading the holes and writing them back would undo what others put there meanwhile. They go through a
//! [mapping](super::mapped) where the file allows one, and so do reads of what has been read before.

use std::ops::Range;

use super::descriptor::Descriptor;
use super::hints::{Choice, SMALL_PIECE};
use super::layout::{self, Census, Cutter, Layout};
use super::memory::{Memory, Workspace, at_least};
use super::{Direction, File, folios, mapped};
use crate::{Buffer, Result};

/// Says how many bytes were moved, which is all of them unless a read meets the end of the file.
#[inline]
pub(super) fn transfer(
    file: &File,
    direction: Direction,
    layout: &Layout,
    data: &Buffer,
    atomic: bool,
) -> Result<usize> {
    let descriptor = &file.descriptor;
    let body = || match (layout.only_piece(), data.start()) {
        (Some(piece), Some(_)) => move_piece(descriptor, direction, piece, 0, &mut Memory::new(data, &mut Vec::new())),
        _ => {
            let mut workspace = file.take_workspace();
            let moved = move_pieces(file, direction, layout, data, &mut workspace);
            file.current().workspace = Some(workspace);
            moved
        }
    };
    if atomic || descriptor.needs_locks { descriptor.locked(layout.span(), direction, body) } else { body() }
}

#[inline(never)]
fn move_pieces(
    file: &File,
    direction: Direction,
    layout: &Layout,
    data: &Buffer,
    Workspace { stage, window, mapping, read: stretch, .. }: &mut Workspace,
) -> Result<usize> {
    let (descriptor, hints) = (&file.descriptor, file.current().hints);
    let mut memory = Memory::new(data, stage);
    let (census, choice) = (layout.census(), hints.sieving[direction as usize]);
    // Mapping a page costs as much as copying it.
    let is_worth_faults = direction == Direction::Write || stretch.revisits(layout.span()) || choice == Choice::Enable;
    if !layout.overlaps
        && is_worth_faults
        && mapped::pays_off(descriptor, &hints, direction, census)
        && let Some(moved) = mapping.transfer(file, direction, layout.strips(), &mut memory)?
    {
        return Ok(moved);
    }
    let limit = hints.own_buffer_size[direction as usize];
    let step = memory.step(limit);
    let mut pieces = layout::pieces(layout.strips()).flat_map(move |piece| {
        piece.clone().step_by(step).map(move |start| start..piece.end.min(start.saturating_add(step)))
    });
    if direction == Direction::Write {
        if !layout.overlaps
            && is_dense(census)
            && choice != Choice::Disable
            && descriptor.is_mappable()
            && folios::may_help(descriptor, &layout.span())
        {
            mapped::make_room(file, layout.strips(), &mut memory)?;
        }
        return pieces
            .try_fold(0, |done, piece| Ok(done + move_piece(descriptor, direction, piece, done, &mut memory)?));
    }
    let small = match choice {
        Choice::Automatic => SMALL_PIECE.get() as usize,
        Choice::Enable => limit,
        Choice::Disable => 0,
    };
    if !layout.overlaps && census.pieces > 1 && census.span / census.pieces < small {
        /// A local file has no latency to spread over more than stays in cache.
        const LOCAL_LIMIT: usize = 256 << 10;
        let limit = if descriptor.file_system().is_local() { limit.min(LOCAL_LIMIT) } else { limit };
        return read_dense(descriptor, layout, memory, Sieve { room: window, small, limit });
    }
    read(descriptor, pieces, memory, Sieve { room: window, small, limit })
}

/// Whether these pieces, too long to map, are still too short to get large folios, and fill enough of them.
fn is_dense(Census { pieces, bytes, span }: Census) -> bool {
    pieces >= 4 && bytes / pieces <= 64 << 10 && span / 4 <= bytes
}

/// `position` is that of the piece among the packed bytes.
#[inline(always)]
pub(super) fn move_piece(
    descriptor: &Descriptor,
    direction: Direction,
    piece: Range<usize>,
    position: usize,
    memory: &mut Memory<'_>,
) -> Result<usize> {
    let data = position..position + piece.len();
    match direction {
        Direction::Write => descriptor.write(piece.start, memory.load(data)).map(|()| piece.len()),
        Direction::Read => descriptor.read(piece.start, memory.room(data)).inspect(|got| memory.store(position, *got)),
    }
}

struct Sieve<'a> {
    room: &'a mut Vec<u8>,
    /// Pieces are read together if they and the holes between them are shorter than this.
    small: usize,
    limit: usize,
}

/// For pieces that do not overlap, and are too close on the whole to be worth judging one by one.
fn read_dense(descriptor: &Descriptor, layout: &Layout, mut memory: Memory<'_>, sieve: Sieve<'_>) -> Result<usize> {
    let (mut cutter, end, mut done) = (Cutter::new(layout.strips()), layout.span().end, 0);
    while let Some(start) = cutter.next_offset() {
        let window = at_least(sieve.room, sieve.limit.min(end - start));
        let present = descriptor.read(start, window)?;
        let most = memory.len().min(done + present);
        let room = memory.room(done..most);
        // SAFETY: those strips lie in the window.
        let got = unsafe { layout::gather(cutter.before(start + present), window.as_ptr().wrapping_sub(start), room) };
        memory.store(done, got);
        done += got;
        if present < window.len() {
            break;
        }
    }
    Ok(done)
}

fn read(
    descriptor: &Descriptor,
    pieces: impl Iterator<Item = Range<usize>> + Clone,
    mut memory: Memory<'_>,
    Sieve { room: sieve, small, limit }: Sieve<'_>,
) -> Result<usize> {
    let (mut pieces, mut done) = (pieces.peekable(), 0);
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
            let present = descriptor.read(span.start, at_least(sieve, span.len()))?;
            sift(batch.take(count), span.start, &sieve[..present], room)
        };
        memory.store(done, got);
        done += got;
        if got < wanted {
            return Ok(done);
        }
    }
}

/// Copies `pieces`, which may overlap, out of `window`, which holds the file from `origin` on, until one runs past its
/// end. Says how many bytes that was.
fn sift(pieces: impl Iterator<Item = Range<usize>>, origin: usize, window: &[u8], out: &mut [u8]) -> usize {
    let mut done = 0;
    for piece in pieces {
        let present = window.get(piece.start - origin..(piece.end - origin).min(window.len())).unwrap_or_default();
        out[done..done + present.len()].copy_from_slice(present);
        done += present.len();
        if present.len() < piece.len() {
            break;
        }
    }
    done
}
