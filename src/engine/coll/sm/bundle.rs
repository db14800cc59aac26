//! How a member lays out a block for each of the others on a ring. Its signature tells the layout.

use std::ops::Range;

use ferrule_sys::steps::BUFFER;

use super::{Ring, Step};
use crate::coll::Blocks;
use crate::coll::scratch::{LINE, Span};
use crate::coll::steps::check_length;
use crate::{Buffer, Result};

/// A step for thinner pieces would cost more than the messages that it saves.
const THINNEST_PIECE: usize = 4 << 10;
/// A longer block is worth the handshake of a message. Among shorter ones it would also take many nearly empty steps.
pub(super) const LONGEST_CUT: usize = 256 << 10;
/// The length of an entry of a table.
const ENTRY: usize = size_of::<u32>();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bundle {
    /// Blocks of this length, back to back.
    Even(usize),
    /// So many bytes: a table of where each block ends, and then the blocks.
    Listed(usize),
    /// The longest block has this length. Each of several steps has a table of the lengths, and a piece of every block.
    Cut(usize),
    /// The blocks are left to messages.
    Absent,
}

#[inline(always)]
pub(super) fn deliver(source: usize, data: Span, to: &Buffer) -> Result<()> {
    check_length(source, data.len(), to.len())?;
    data.unpack(to, 0);
    Ok(())
}

#[inline(always)]
pub(super) fn entry(table: Span, index: usize) -> usize {
    let entry = table.part(index * ENTRY..(index + 1) * ENTRY);
    // SAFETY: the span holds that many bytes.
    unsafe { entry.start().cast::<u32>().read_unaligned() as usize }
}

#[inline(always)]
pub(super) fn set_entry(table: Span, index: usize, value: usize) {
    let entry = table.part(index * ENTRY..(index + 1) * ENTRY);
    // SAFETY: the span holds that many bytes.
    unsafe { entry.start().cast::<u32>().write_unaligned(value as u32) }
}

/// What follows a table is aligned for most types.
#[inline(always)]
pub(super) fn table_len(entries: usize) -> usize {
    (entries * ENTRY).next_multiple_of(8)
}

/// For a cut bundle: where its first piece lies, the length of a piece, and how many steps it takes.
fn cutting(ring: &Ring, longest: usize) -> (usize, usize, usize) {
    let first = table_len(ring.size() - 1).next_multiple_of(LINE);
    let room = (BUFFER - first) / (ring.size() - 1) / LINE * LINE;
    let steps = longest.div_ceil(room);
    (first, longest.div_ceil(steps).next_multiple_of(LINE), steps)
}

/// The offset in its block of the piece for a step, and that piece's place in the step's data.
#[inline(never)]
fn piece_in(ring: &Ring, longest: usize, data: Span, index: usize, step: usize) -> (usize, Span) {
    let (first, piece, _) = cutting(ring, longest);
    let (len, start) = (entry(data, index), first + index * piece);
    let offset = len.min(step * piece);
    (offset, data.part(start..start + piece.min(len - offset)))
}

impl Bundle {
    /// It goes in one step if it is no longer than `whole`, and else in several if no block is longer than the
    /// limit for even blocks, or for others.
    #[inline(always)]
    pub(super) fn of(ring: &Ring, blocks: &Blocks, whole: usize, [longest_even, longest_uneven]: [usize; 2]) -> Self {
        let bundle = match blocks.even_len() {
            Some(len) => Self::Even(len),
            None if ring.size() == 2 => Self::Even(blocks.len_of(1 - ring.rank())),
            None => {
                let mut total = table_len(ring.size() - 1);
                for to in ring.others() {
                    total = total.saturating_add(blocks.len_of(to));
                }
                Self::Listed(total)
            }
        };
        if bundle.len(ring) <= whole {
            return bundle;
        }
        let mut len = 0;
        for to in ring.others() {
            len = len.max(blocks.len_of(to));
        }
        let longest = if let Self::Even(_) = bundle { longest_even } else { longest_uneven };
        if (1..=longest.min(u32::MAX as usize)).contains(&len) && ring.size() * THINNEST_PIECE <= BUFFER {
            Self::Cut(len)
        } else {
            Self::Absent
        }
    }

    #[inline(always)]
    pub(super) fn from_signature(signature: u64) -> Self {
        match (signature % 4, (signature / 4) as usize) {
            (0, len) => Self::Even(len),
            (1, len) => Self::Listed(len),
            (2, len) => Self::Cut(len),
            _ => Self::Absent,
        }
    }

    #[inline(always)]
    pub(super) fn posted_by(ring: &Ring, member: usize) -> Self {
        Self::from_signature(ring.signature(member))
    }

    #[inline(always)]
    pub(super) fn step(self, ring: &Ring, awaited: Range<usize>) -> Step {
        let signature = match self {
            Self::Even(len) => 4 * len,
            Self::Listed(len) => 4 * len + 1,
            Self::Cut(len) => 4 * len + 2,
            Self::Absent => 3,
        };
        Step { len: self.len(ring), signature: signature as u64, awaited }
    }

    /// How many bytes it takes in each of its steps.
    #[inline(always)]
    pub(super) fn len(self, ring: &Ring) -> usize {
        match self {
            Self::Even(len) => len.saturating_mul(ring.size() - 1),
            Self::Listed(len) => len,
            Self::Cut(_) => BUFFER,
            Self::Absent => 0,
        }
    }

    #[inline(always)]
    pub(super) fn is_whole(self) -> bool {
        matches!(self, Self::Even(_) | Self::Listed(_))
    }

    pub(super) fn steps(self, ring: &Ring) -> usize {
        if let Self::Cut(longest) = self { cutting(ring, longest).2 } else { 1 }
    }

    /// Fills the room for one of its steps.
    #[inline(always)]
    pub(super) fn write(self, ring: &Ring, blocks: &Blocks, room: Span, step: usize) {
        let mut end = match self {
            Self::Even(len) if let Some(all) = blocks.dense() => {
                let own = ring.rank() * len;
                room.first(own).copy_from(all.first(own));
                return room.part(own..room.len()).copy_from(all.part(own + len..all.len()));
            }
            Self::Even(_) => 0,
            Self::Listed(_) => table_len(ring.size() - 1),
            Self::Cut(longest) => {
                for (index, to) in ring.others().enumerate() {
                    set_entry(room, index, blocks.len_of(to));
                    let (offset, piece) = piece_in(ring, longest, room, index, step);
                    piece.pack(&blocks.get(to), offset);
                }
                return;
            }
            Self::Absent => return,
        };
        for (index, to) in ring.others().enumerate() {
            let block = blocks.get(to);
            end += block.len();
            room.part(end - block.len()..end).pack(&block, 0);
            if let Self::Listed(_) = self {
                set_entry(room, index, end);
            }
        }
    }

    /// Takes what the bundle of `from` has for this member in one of its steps, which is the current one.
    #[inline(always)]
    pub(super) fn read(self, ring: &Ring, from: usize, to: &Buffer, step: usize) -> Result<()> {
        let (data, index) = (ring.data(from, self.len(ring)), ring.rank() - usize::from(ring.rank() > from));
        let block = match self {
            Self::Even(len) => index * len..(index + 1) * len,
            Self::Listed(_) if index == 0 => table_len(ring.size() - 1)..entry(data, 0),
            Self::Listed(_) => entry(data, index - 1)..entry(data, index),
            Self::Cut(longest) => {
                check_length(from, entry(data, index), to.len())?;
                let (offset, piece) = piece_in(ring, longest, data, index, step);
                piece.unpack(to, offset);
                return Ok(());
            }
            Self::Absent => unreachable!("its blocks are left to messages"),
        };
        deliver(from, data.part(block), to)
    }
}
