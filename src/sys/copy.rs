//! Memory copies for the cases where a call to `memcpy` is not the fastest way.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

/// The most that [`short`] copies.
pub const SHORT: usize = 48;

/// Where in a page our own buffers begin. If the destination is just ahead of the source in its page, `memcpy` takes up to five
/// times as long on AMD's processors, and `malloc` puts every large block 16 bytes into a page.
const SKEW: usize = PAGE / 2;

/// The first offset from `least` on at which a buffer should begin, in memory that begins with a page.
pub const fn skewed(least: usize) -> usize {
    (least + SKEW).next_multiple_of(PAGE) - SKEW
}

/// Copies up to [`SHORT`] bytes with a few overlapping moves and no call.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn short(from: *const u8, to: *mut u8, len: usize) {
    debug_assert!(len <= SHORT);
    // SAFETY: each move lies within the first `len` bytes.
    unsafe {
        if len >= 8 {
            if len <= 16 {
                ends::<8>(from, to, len);
            } else {
                ends::<16>(from, to, len);
                if len > 32 {
                    from.add(16).copy_to_nonoverlapping(to.add(16), 16);
                }
            }
        } else if len >= 4 {
            ends::<4>(from, to, len);
        } else if len > 0 {
            ends::<1>(from, to, len);
            *to.add(len / 2) = *from.add(len / 2);
        }
    }
}

/// Copies the first and the last `N` of `len` bytes.
#[inline(always)]
unsafe fn ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller has checked that `len >= N`.
    unsafe {
        from.copy_to_nonoverlapping(to, N);
        from.add(len - N).copy_to_nonoverlapping(to.add(len - N), N);
    }
}

/// Copies any number of bytes. The pointers may be null if `len` is 0.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: passed on from the caller.
    unsafe { if len <= SHORT { short(from, to, len) } else { plain(from, to, len) } }
}

#[inline(never)]
unsafe fn plain(from: *const u8, to: *mut u8, len: usize) {
    // See `SKEW`.
    let is_just_ahead = (1..LINE).contains(&(to.addr().wrapping_sub(from.addr()) % PAGE));
    // SAFETY: passed on from the caller; the wide copy is made only where the processor can do it.
    unsafe {
        if len >= SHORTEST_WIDE && is_just_ahead && has_wide_vectors() {
            vectors::<1>(from, to, len)
        } else {
            from.copy_to_nonoverlapping(to, len)
        }
    }
}

/// A way to copy many bytes. Each is the fastest somewhere, so only timing can choose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The C library's `memcpy`.
    #[default]
    Plain,
    /// A loop of vector moves.
    Vector,
    /// The same over several pages at once.
    Interleaved,
    /// Stores that go straight to memory, and so need not first fetch each line, from there or from the cache of the core
    /// that read it last.
    Streaming,
}

impl Method {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Plain, Self::Vector, Self::Interleaved, Self::Streaming];

    /// Copies plainly if the processor lacks this method, or the bytes are few.
    ///
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`].
    #[inline]
    pub unsafe fn copy(self, from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: passed on from the caller; the wide copies are made only where the processor can do them.
        unsafe {
            match self {
                Self::Vector if len >= SHORTEST_WIDE && has_wide_vectors() => vectors::<1>(from, to, len),
                Self::Interleaved if len >= SHORTEST_WIDE && has_wide_vectors() => vectors::<4>(from, to, len),
                Self::Streaming if len >= SHORTEST_WIDE && has_wide_vectors() => past_cache(from, to, len),
                _ => bytes(from, to, len),
            }
        }
    }
}

/// Threads that choose at once cost each other only speed.
static ACROSS: AtomicU8 = AtomicU8::new(Method::Plain as u8);

/// Chooses the method of [`across`].
#[inline]
pub fn set_method_across(method: Method) {
    if method_across() != method {
        ACROSS.store(method as u8, Relaxed);
    }
}

#[inline(always)]
fn method_across() -> Method {
    Method::ALL.get(usize::from(ACROSS.load(Relaxed))).copied().unwrap_or_default()
}

/// Like [`bytes`], where the source is likely to be in another core's cache.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn across(from: *const u8, to: *mut u8, len: usize) {
    #[inline(never)]
    unsafe fn long(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            match if len >= SHORTEST_WIDE { method_across() } else { Method::Plain } {
                Method::Plain | Method::Streaming => plain(from, to, len),
                method => method.copy(from, to, len),
            }
        }
    }
    // SAFETY: passed on from the caller.
    unsafe { if len <= SHORT { short(from, to, len) } else { long(from, to, len) } }
}

/// Like [`across`], where the destination would not stay in the cache. Only this call streams.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn across_or_past_cache(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: passed on from the caller.
    unsafe { method_across().copy(from, to, len) }
}

const LINE: usize = 64;
const STEP: usize = 2 * LINE;
const PAGE: usize = 4096;
/// Below about this, `memcpy` is itself a loop of vector moves.
const SHORTEST_WIDE: usize = 2048;

/// Copies up to `PAGES` pages in turn. Intel's prefetchers follow each page apart, so there several keep more lines on their
/// way from a distant cache than one does. `len` must be at least [`STEP`].
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn vectors<const PAGES: usize>(from: *const u8, to: *mut u8, len: usize) {
    let step = |offset: usize| {
        if PAGES > 1 {
            prepare_to_write(to.wrapping_add(offset + 2 * STEP));
            prepare_to_write(to.wrapping_add(offset + 2 * STEP + LINE));
        }
        // SAFETY: each step below lies within `len`.
        unsafe { from.add(offset).copy_to_nonoverlapping(to.add(offset), STEP) }
    };
    // A store that straddles two lines costs double, so only the first and the last step may.
    let mut done = to.addr().wrapping_neg() % LINE;
    if done > 0 {
        step(0);
    }
    while let pages @ 2.. = ((len - done) / PAGE).min(PAGES) {
        for offset in (done..done + PAGE).step_by(STEP) {
            (0..pages).for_each(|page| step(offset + page * PAGE));
        }
        done += pages * PAGE;
    }
    while done < len {
        step(done.min(len - STEP));
        done += STEP;
    }
}

fn has_wide_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The stores are complete when this returns.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn past_cache(from: *const u8, to: *mut u8, len: usize) {
    let start = (to.addr().wrapping_neg() % LINE).min(len);
    let lines = if cfg!(target_arch = "x86_64") { (len - start) / LINE } else { 0 };
    let end = start + lines * LINE;
    // SAFETY: every offset lies within `len`, and the streamed ones are aligned.
    unsafe {
        bytes(from, to, start);
        bytes(from.add(end), to.add(end), len - end);
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
            for offset in (0..lines).flat_map(|line| [start + LINE * line, start + LINE * line + 32]) {
                _mm256_stream_si256(to.add(offset).cast(), _mm256_loadu_si256(from.add(offset).cast()));
            }
            _mm_sfence();
        }
    }
}

/// Starts taking a cache line for writing, so that a later store need not wait for it. Any address is harmless.
#[inline(always)]
pub fn prepare_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and processors that lack this one skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address as usize, options(nostack, nomem, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tries every alignment of the destination, with lengths on both sides of each change of method.
    fn assert_exact(copy: impl Fn(*const u8, *mut u8, usize)) {
        let edges = [SHORTEST_WIDE, PAGE, 2 * PAGE, 2 * PAGE + LINE, 3 * PAGE, 4 * PAGE, 6 * PAGE + STEP, 50_000];
        let from: Vec<u8> = (0..60_000).map(|index| (index % 251 + 1) as u8).collect();
        for len in (0..200).chain(edges.into_iter().flat_map(|edge| edge - 1..=edge + 1)) {
            for start in 0..LINE {
                let (source, mut to) = (&from[start % 7..][..len], vec![0; start + len + STEP]);
                copy(source.as_ptr(), to[start..].as_mut_ptr(), len);
                assert!(to == [&[0; LINE][..start], source, &[0; STEP]].concat(), "{len} bytes at {start}");
            }
        }
    }

    #[test]
    fn a_copy_changes_exactly_its_bytes() {
        for method in Method::ALL {
            set_method_across(method);
            // SAFETY: both sides are long enough.
            assert_exact(|from, to, len| unsafe { across(from, to, len) });
            // SAFETY: as above.
            assert_exact(|from, to, len| unsafe { across_or_past_cache(from, to, len) });
        }
    }
}
