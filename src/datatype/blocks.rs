//! The innermost loop of packing: equal blocks at a stride, moved by fixed-size loads and stores where they are short,
//! because a call of `memcpy` costs several times as much as the move itself.

use std::ptr;

use crate::normal::{Loop, Step};

/// The most runs in a record that is moved by columns, and how many records make one pass, which stays in cache.
const COLUMNS: usize = 16;
const ROWS: usize = 64;

/// The address `offset` bytes from `base`, which may be null when offsets are addresses (`MPI_BOTTOM`).
#[inline(always)]
fn address(base: *const u8, offset: isize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add_signed(offset))
}

impl Loop {
    /// Copies these runs of the buffer at `base` to `packed`.
    ///
    /// # Safety
    /// The runs must be readable, and [`Self::bytes`] apart from them writable at `packed`.
    pub unsafe fn pack(self, base: *const u8, packed: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { transfer::<true>(base, self, packed, self.size) }
    }

    /// # Safety
    /// As for [`Self::pack`], the other way round.
    pub unsafe fn unpack(self, base: *mut u8, packed: *const u8) {
        // SAFETY: passed on from the caller; unpacking only reads the packed side.
        unsafe { transfer::<false>(base, self, packed.cast_mut(), self.size) }
    }
}

/// Copies the `blocks` of the buffer at `base` to `packed` if `PACK`, and from it otherwise. There they
/// lie `pitch` bytes apart.
///
/// # Safety
/// The blocks, in both places, must be valid for that, and the two places must not overlap.
#[inline(always)]
pub(crate) unsafe fn transfer<const PACK: bool>(base: *const u8, blocks: Loop, packed: *mut u8, pitch: usize) {
    let size = blocks.size;
    // SAFETY: each arm moves exactly `size` bytes a block, which the caller vouches for.
    unsafe {
        match size {
            1 => each::<PACK>(base, blocks, packed, pitch, |from, to| fixed::<1>(from, to)),
            2 => each::<PACK>(base, blocks, packed, pitch, |from, to| fixed::<2>(from, to)),
            4 => each::<PACK>(base, blocks, packed, pitch, |from, to| fixed::<4>(from, to)),
            8 => each::<PACK>(base, blocks, packed, pitch, |from, to| fixed::<8>(from, to)),
            16 => each::<PACK>(base, blocks, packed, pitch, |from, to| fixed::<16>(from, to)),
            3 => each::<PACK>(base, blocks, packed, pitch, |from, to| fixed::<3>(from, to)),
            5..8 => each::<PACK>(base, blocks, packed, pitch, |from, to| both_ends::<4>(from, to, size)),
            9..16 => each::<PACK>(base, blocks, packed, pitch, |from, to| both_ends::<8>(from, to, size)),
            17..=32 => each::<PACK>(base, blocks, packed, pitch, |from, to| both_ends::<16>(from, to, size)),
            33..=64 => each::<PACK>(base, blocks, packed, pitch, |from, to| both_ends::<32>(from, to, size)),
            _ => each::<PACK>(base, blocks, packed, pitch, |from, to| ptr::copy_nonoverlapping(from, to, size)),
        }
    }
}

/// Whether records of `steps`, `stride` apart, can go through [`transfer_columns`]: they are a few runs each, and do not
/// reach into one another.
pub(crate) fn are_records(steps: &[Step], stride: isize) -> bool {
    let (mut columns, mut low, mut high) = (0, isize::MAX, isize::MIN);
    for Step { turns, body, .. } in steps {
        columns += turns.count;
        if body.is_some() || columns > COLUMNS {
            return false;
        }
        let last = turns.offset_of(turns.count - 1);
        low = low.min(turns.offset.min(last));
        high = high.max(turns.offset.max(last).wrapping_add_unsigned(turns.size));
    }
    high.abs_diff(low) <= stride.unsigned_abs()
}

/// Moves `records`, each made of `steps`, field by field, so that a field's size is looked at once for many records.
///
/// # Safety
/// As for [`transfer`], with the records back to back at `packed`. [`are_records`] must hold.
pub(crate) unsafe fn transfer_columns<const PACK: bool>(
    base: *const u8,
    records: Loop,
    steps: &[Step],
    packed: *mut u8,
) {
    for row in (0..records.count).step_by(ROWS) {
        let mut packed = packed.wrapping_add(row * records.size);
        for Step { turns, .. } in steps {
            for turn in 0..turns.count {
                let offset = records.offset_of(row).wrapping_add(turns.offset_of(turn));
                let column = Loop { offset, count: ROWS.min(records.count - row), size: turns.size, ..records };
                // SAFETY: the column is part of the records, on both sides.
                unsafe { transfer::<PACK>(base, column, packed, records.size) };
                packed = packed.wrapping_add(turns.size);
            }
        }
    }
}

#[inline(always)]
fn each<const PACK: bool>(
    base: *const u8,
    blocks: Loop,
    mut packed: *mut u8,
    pitch: usize,
    copy: impl Fn(*const u8, *mut u8),
) {
    let mut typed = address(base, blocks.offset);
    for _ in 0..blocks.count {
        if PACK {
            copy(typed, packed);
        } else {
            copy(packed, typed);
        }
        typed = typed.wrapping_offset(blocks.stride);
        packed = packed.wrapping_add(pitch);
    }
}

#[inline(always)]
unsafe fn fixed<const N: usize>(from: *const u8, to: *mut u8) {
    // SAFETY: the caller gives `N` bytes on each side.
    unsafe { ptr::copy_nonoverlapping(from, to, N) }
}

/// Moves from `N` to `2 * N` bytes as the first `N` and the last `N`.
#[inline(always)]
unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: the caller gives `size` bytes on each side, and `size` is at least `N`.
    unsafe {
        fixed::<N>(from, to);
        fixed::<N>(from.add(size - N), to.add(size - N));
    }
}
