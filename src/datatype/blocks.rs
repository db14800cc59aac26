//! The loops of packing, for whole turns of a form. Short runs are moved by loads and stores of a fixed size,
//! because a call of `memcpy` costs several times as much as the move itself.

use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ptr;

use crate::normal::{Loop, Run, Step, Steps};

/// The most runs in a record that is moved by columns, and how many records make one pass, which stays in cache.
const COLUMNS: usize = 16;
const ROWS: usize = 64;
/// Fewer records than this are not worth moving by columns.
const MANY_RECORDS: usize = 4;

/// So many runs are moved between two branches.
const UNROLLED: usize = 4;

/// A loop that does its body once, in place.
const ONCE: Loop = Loop { offset: 0, count: 1, stride: 0, size: 0 };

/// The address `offset` bytes from `base`, which may be null when offsets are addresses (`MPI_BOTTOM`).
#[inline(always)]
pub(crate) fn address(base: *const u8, offset: isize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add_signed(offset))
}

impl Loop {
    /// Copies these runs of the buffer at `base` to `packed`.
    ///
    /// # Safety
    /// The runs must be readable, and [`Self::bytes`] apart from them writable at `packed`.
    #[inline]
    pub unsafe fn pack(self, base: *const u8, packed: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe { transfer_runs::<true>(base, self, packed) }
    }

    /// # Safety
    /// As for [`Self::pack`], the other way round.
    #[inline]
    pub unsafe fn unpack(self, base: *mut u8, packed: *const u8) {
        // SAFETY: passed on from the caller; unpacking only reads the packed side.
        unsafe { transfer_runs::<false>(base, self, packed.cast_mut()) }
    }
}

/// Copies the `turns` of `body`, in the buffer at `base`, to `packed` if `PACK`, and from it otherwise. It recurses as
/// deep as bodies nest.
///
/// # Safety
/// The bytes, in both places, must be valid for that, and the two places must not overlap.
#[inline]
pub(crate) unsafe fn transfer<const PACK: bool>(
    base: *const u8,
    turns: Loop,
    body: Option<Steps<'_>>,
    packed: *mut u8,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match body {
            None => transfer_runs::<PACK>(base, turns, packed),
            Some(steps) => transfer_turns::<PACK>(base, turns, steps, packed),
        }
    }
}

unsafe fn transfer_turns<const PACK: bool>(base: *const u8, turns: Loop, body: Steps<'_>, packed: *mut u8) {
    let places =
        (0..turns.count).map(|turn| (address(base, turns.offset_of(turn)), packed.wrapping_add(turn * turns.size)));
    // SAFETY: each arm moves just the bytes that the caller vouches for.
    unsafe {
        match body {
            Steps::Loops([Step { turns: runs, body: None, .. }]) => grid::<PACK>(base, &turns, runs, packed, runs.size),
            _ if turns.count >= MANY_RECORDS && are_records(body, turns.stride) => {
                transfer_columns::<PACK>(base, turns, body, packed)
            }
            Steps::Loops(steps) => places.for_each(|(base, packed)| {
                steps.iter().for_each(|step| transfer::<PACK>(base, step.turns, step.steps(), packed.add(step.start)));
            }),
            Steps::Runs(runs, size) => {
                places.for_each(|(base, packed)| transfer_list::<PACK>(base, runs, size, packed))
            }
        }
    }
}

/// # Safety
/// As for [`transfer`].
#[inline(always)]
pub(crate) unsafe fn transfer_runs<const PACK: bool>(base: *const u8, runs: Loop, packed: *mut u8) {
    // SAFETY: passed on from the caller.
    unsafe { grid::<PACK>(base, &ONCE, &runs, packed, runs.size) }
}

/// Moves `runs` in each turn of `rows`. At `packed` they lie `pitch` bytes apart.
#[inline(never)]
unsafe fn grid<const PACK: bool>(base: *const u8, rows: &Loop, runs: &Loop, packed: *mut u8, pitch: usize) {
    let grid = Grid::<PACK> { base, rows: *rows, runs: *runs, packed, pitch };
    // SAFETY: passed on from the caller.
    unsafe {
        match runs.size {
            4 if pitch == 4 => grid.words::<MaybeUninit<u32>>(),
            8 if pitch == 8 => grid.words::<MaybeUninit<u64>>(),
            size => by_size(grid, size),
        }
    }
}

/// Runs of one size, with a place for each in the buffer and among the packed bytes.
trait Places {
    fn each(self, copy: impl Fn(*const u8, *mut u8));
}

#[inline(always)]
unsafe fn by_size(places: impl Places, size: usize) {
    // SAFETY: each arm moves exactly `size` bytes a run, which the caller vouches for.
    unsafe {
        match size {
            1 => places.each(|from, to| fixed::<1>(from, to)),
            2 => places.each(|from, to| fixed::<2>(from, to)),
            4 => places.each(|from, to| fixed::<4>(from, to)),
            8 => places.each(|from, to| fixed::<8>(from, to)),
            16 => places.each(|from, to| fixed::<16>(from, to)),
            3 => places.each(|from, to| fixed::<3>(from, to)),
            5..8 => places.each(|from, to| both_ends::<4>(from, to, size)),
            9..16 => places.each(|from, to| both_ends::<8>(from, to, size)),
            17..=32 => places.each(|from, to| both_ends::<16>(from, to, size)),
            33..=64 => places.each(|from, to| both_ends::<32>(from, to, size)),
            _ => places.each(|from, to| ptr::copy_nonoverlapping(from, to, size)),
        }
    }
}

/// Moves all but the last of `runs`. The first goes at `packed`.
///
/// # Safety
/// As for [`transfer`].
pub(crate) unsafe fn transfer_list<const PACK: bool>(
    base: *const u8,
    runs: &[Run],
    common_size: Option<NonZeroUsize>,
    packed: *mut u8,
) {
    if let Some(size) = common_size.map(NonZeroUsize::get) {
        // SAFETY: passed on from the caller.
        return unsafe { by_size(EvenList::<PACK> { base, runs: &runs[..runs.len() - 1], packed, size }, size) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vbmi2") {
        // SAFETY: passed on from the caller, and that feature came after those that are needed.
        return unsafe { masked_list::<PACK>(base, runs, packed) };
    }
    // SAFETY: each arm moves exactly `size` bytes, which the caller vouches for.
    each_run::<PACK>(base, runs, packed, |from, to, size| unsafe {
        match size {
            16..=32 => both_ends::<16>(from, to, size),
            8..16 => both_ends::<8>(from, to, size),
            4..8 => both_ends::<4>(from, to, size),
            _ => ptr::copy_nonoverlapping(from, to, size),
        }
    });
}

/// The lengths of a list follow no pattern, so a branch on them is often mispredicted. A masked move needs none.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,avx512vl,bmi2")]
unsafe fn masked_list<const PACK: bool>(base: *const u8, runs: &[Run], packed: *mut u8) {
    use std::arch::x86_64::{_bzhi_u32, _mm256_mask_storeu_epi8, _mm256_maskz_loadu_epi8};
    // SAFETY: each arm touches exactly `size` bytes, which the caller vouches for.
    each_run::<PACK>(base, runs, packed, |from, to, size| unsafe {
        if size <= 32 {
            let mask = _bzhi_u32(u32::MAX, size as u32);
            _mm256_mask_storeu_epi8(to.cast(), mask, _mm256_maskz_loadu_epi8(mask, from.cast()));
        } else if size <= 64 {
            both_ends::<32>(from, to, size);
        } else {
            ptr::copy_nonoverlapping(from, to, size);
        }
    });
}

#[inline(always)]
fn each_run<const PACK: bool>(
    base: *const u8,
    runs: &[Run],
    packed: *mut u8,
    copy: impl Fn(*const u8, *mut u8, usize),
) {
    let origin = packed.wrapping_sub(runs[0].start);
    for [run, next] in runs.array_windows() {
        let (typed, packed, size) = (address(base, run.offset), origin.wrapping_add(run.start), next.start - run.start);
        if PACK { copy(typed, packed, size) } else { copy(packed, typed, size) }
    }
}

/// Whether records of `steps`, `stride` apart, can go through [`transfer_columns`]: they are a few runs each, and do not
/// reach into one another.
fn are_records(steps: Steps<'_>, stride: isize) -> bool {
    let (mut columns, mut low, mut high) = (0, isize::MAX, isize::MIN);
    for (turns, body, _) in steps.iter() {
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
unsafe fn transfer_columns<const PACK: bool>(base: *const u8, records: Loop, steps: Steps<'_>, packed: *mut u8) {
    for row in (0..records.count).step_by(ROWS) {
        let mut packed = packed.wrapping_add(row * records.size);
        for (turns, ..) in steps.iter() {
            for turn in 0..turns.count {
                let offset = records.offset_of(row).wrapping_add(turns.offset_of(turn));
                let column = Loop { offset, count: ROWS.min(records.count - row), size: turns.size, ..records };
                // SAFETY: the column is part of the records, on both sides.
                unsafe { grid::<PACK>(base, &ONCE, &column, packed, records.size) };
                packed = packed.wrapping_add(turns.size);
            }
        }
    }
}

struct Grid<const PACK: bool> {
    base: *const u8,
    rows: Loop,
    runs: Loop,
    packed: *mut u8,
    pitch: usize,
}

impl<const PACK: bool> Grid<PACK> {
    /// For runs of one word that are packed back to back, and so can be stored or loaded several at once.
    #[inline(always)]
    unsafe fn words<Word: Copy>(self) {
        let Self { base, rows, runs, packed, .. } = self;
        let mut packed = packed.cast::<Word>();
        for row in 0..rows.count {
            let mut typed = address(base, rows.offset_of(row).wrapping_add(runs.offset));
            let mut next = || {
                let word = typed.cast::<Word>();
                typed = typed.wrapping_offset(runs.stride);
                word
            };
            // SAFETY: these are the runs and their packed places, which the caller vouches for.
            unsafe {
                for _ in 0..runs.count / UNROLLED {
                    let (group, places) = (packed.cast::<[Word; UNROLLED]>(), [next(), next(), next(), next()]);
                    if PACK {
                        group.write_unaligned(places.map(|place| place.read_unaligned()));
                    } else {
                        let words = group.read_unaligned();
                        places.into_iter().zip(words).for_each(|(place, word)| place.write_unaligned(word));
                    }
                    packed = packed.add(UNROLLED);
                }
                for _ in 0..runs.count % UNROLLED {
                    let (from, to) = if PACK { (next(), packed) } else { (packed, next()) };
                    to.write_unaligned(from.read_unaligned());
                    packed = packed.add(1);
                }
            }
        }
    }
}

impl<const PACK: bool> Places for Grid<PACK> {
    #[inline(always)]
    fn each(self, copy: impl Fn(*const u8, *mut u8)) {
        let Self { base, rows, runs, mut packed, pitch } = self;
        for row in 0..rows.count {
            let mut typed = address(base, rows.offset_of(row).wrapping_add(runs.offset));
            let mut next = || {
                if PACK {
                    copy(typed, packed)
                } else {
                    copy(packed, typed)
                }
                typed = typed.wrapping_offset(runs.stride);
                packed = packed.wrapping_add(pitch);
            };
            for _ in 0..runs.count / UNROLLED {
                for _ in 0..UNROLLED {
                    next();
                }
            }
            for _ in 0..runs.count % UNROLLED {
                next();
            }
        }
    }
}

struct EvenList<'a, const PACK: bool> {
    base: *const u8,
    runs: &'a [Run],
    packed: *mut u8,
    size: usize,
}

impl<const PACK: bool> Places for EvenList<'_, PACK> {
    #[inline(always)]
    fn each(self, copy: impl Fn(*const u8, *mut u8)) {
        let mut packed = self.packed;
        for run in self.runs {
            let typed = address(self.base, run.offset);
            if PACK {
                copy(typed, packed)
            } else {
                copy(packed, typed)
            }
            packed = packed.wrapping_add(self.size);
        }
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
