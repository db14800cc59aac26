//! The layout of a board: a head with the members' notes, and then each member's lanes for longer data. A step's number
//! picks its note and its lane, in rotation.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ferrule_sys::shared::SharedFile;
use memmap2::MmapRaw;

use crate::coll::scratch::Span;

pub(super) const MOST_MEMBERS: usize = 128;
pub(super) const NOTES: u64 = 16;
pub(super) const LANES: u64 = 4;
pub(super) const LANE: usize = 128 << 10;
/// Data up to this length follows its note's header, and so begins in the same cache line.
pub(super) const INLINE: usize = NOTE - size_of::<Note>();
const NOTE: usize = 512;
/// Bounds the memory of a process that uses very many communicators.
const MOST_BOARDS: usize = 32;

static BOARDS: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
pub(super) struct Note {
    pub(super) step: AtomicU64,
    /// What the members must agree on, or the length that a root gives.
    pub(super) terms: AtomicU64,
}

/// A bit for each member that may be asleep.
type Dozing = [AtomicU64; MOST_MEMBERS / 64];

pub(super) struct Memory {
    map: MmapRaw,
    /// The offset of the first lane.
    lanes: usize,
    /// Two members trade lanes after each rotation, so each writes the lines that it read last. Those are in its own
    /// cache, whereas taking back the lines that it wrote costs as much as the other's reading them.
    trades_lanes: bool,
}

const NOTES_OF_ONE: usize = NOTES as usize * NOTE;
const LANES_OF_ONE: usize = LANES as usize * LANE;
/// The bits come first, in a page of their own.
const FIRST_NOTE: usize = 4096;

fn first_lane(size: usize) -> usize {
    FIRST_NOTE + size * NOTES_OF_ONE
}

impl Memory {
    pub(super) fn file_len(size: usize) -> usize {
        first_lane(size) + size * LANES_OF_ONE
    }

    pub(super) fn is_affordable() -> bool {
        BOARDS.load(Relaxed) < MOST_BOARDS
    }

    /// Each member commits what it writes, so those pages are near its core, and a shortage is an error here.
    pub(super) fn map(file: &SharedFile, rank: usize, size: usize) -> io::Result<Self> {
        let lanes = first_lane(size);
        let notes = (FIRST_NOTE + rank * NOTES_OF_ONE, NOTES_OF_ONE);
        for (offset, len) in [(0, FIRST_NOTE), notes, (lanes + rank * LANES_OF_ONE, LANES_OF_ONE)] {
            file.commit(offset as u64, len as u64)?;
        }
        let map = file.map(0, Self::file_len(size))?;
        BOARDS.fetch_add(1, Relaxed);
        Ok(Self { map, lanes, trades_lanes: size == 2 })
    }

    #[inline(always)]
    pub(super) fn dozing(&self) -> &Dozing {
        // SAFETY: the mapping begins with these, and any bits are valid.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline(always)]
    pub(super) fn spoilt(&self) -> &AtomicBool {
        // SAFETY: it lies in the first page, clear of the lines of the dozers' bits, and is only ever 0 or 1.
        unsafe { &*self.map.as_ptr().add(FIRST_NOTE / 2).cast() }
    }

    #[inline(always)]
    fn note_at(&self, rank: usize, step: u64) -> *mut u8 {
        debug_assert!(first_lane(rank) < self.lanes);
        self.map.as_mut_ptr().wrapping_add(FIRST_NOTE + rank * NOTES_OF_ONE + (step % NOTES) as usize * NOTE)
    }

    /// `rank` must be a member's, here and in `data`.
    #[inline(always)]
    pub(super) fn note(&self, rank: usize, step: u64) -> &Note {
        // SAFETY: the note lies within the mapping, and any bits are valid.
        unsafe { &*self.note_at(rank, step).cast() }
    }

    #[inline(always)]
    pub(super) fn data(&self, rank: usize, step: u64, len: usize) -> Span {
        let start = if len <= INLINE {
            self.note_at(rank, step).wrapping_add(size_of::<Note>())
        } else {
            assert!(len <= LANE);
            let owner = rank ^ ((step / LANES) as usize & usize::from(self.trades_lanes));
            self.map.as_mut_ptr().wrapping_add(self.lanes + owner * LANES_OF_ONE + (step % LANES) as usize * LANE)
        };
        // SAFETY: the bytes lie within the mapping, and the order of steps keeps readers and the writer apart.
        unsafe { Span::new(start, len) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        BOARDS.fetch_sub(1, Relaxed);
    }
}
