//! Memory copies for the cases where a call to `memcpy` is not the fastest way.

/// The most that [`short`] copies.
pub const SHORT: usize = 48;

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
    unsafe { if len <= SHORT { short(from, to, len) } else { from.copy_to_nonoverlapping(to, len) } }
}

/// Like [`bytes`], for data that another core may have just written.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn from_afar(from: *const u8, to: *mut u8, len: usize) {
    #[inline(never)]
    unsafe fn long(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: passed on from the caller; the wide copy is made only where the processor can do it.
        unsafe {
            let done = if len >= 2 * PAGE && has_wide_vectors() { page_by_page(from, to, len) } else { 0 };
            from.add(done).copy_to_nonoverlapping(to.add(done), len - done);
        }
    }
    // SAFETY: passed on from the caller.
    unsafe { if len <= SHORT { short(from, to, len) } else { long(from, to, len) } }
}

const PAGE: usize = 4096;

/// Copies whole pages, up to four of them in turn, and returns how many bytes that was. A prefetcher follows each page
/// apart, so several pages keep more lines on their way from a distant cache than one does.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn page_by_page(from: *const u8, to: *mut u8, len: usize) -> usize {
    const STEP: usize = 128;
    let mut done = 0;
    while let pages @ 2.. = ((len - done) / PAGE).min(4) {
        for step in (done..done + PAGE).step_by(STEP) {
            for offset in (0..pages).map(|page| step + page * PAGE) {
                // SAFETY: the step lies within `len`.
                unsafe { from.add(offset).copy_to_nonoverlapping(to.add(offset), STEP) };
            }
        }
        done += pages * PAGE;
    }
    done
}

/// Whether this processor has the vectors with which [`past_cache`] and [`from_afar`] beat a plain copy.
pub fn has_wide_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Copies with stores that go straight to memory, and so need not first take each line from the cache of the core that
/// read it last. They are complete when this returns.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`]. `to` must be aligned to 64 bytes, and [`has_wide_vectors`] must hold.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
pub unsafe fn past_cache(from: *const u8, to: *mut u8, len: usize) {
    let whole_lines = if cfg!(target_arch = "x86_64") { len & !63 } else { 0 };
    // SAFETY: every offset lies within `len`, and the streamed ones are aligned.
    unsafe {
        bytes(from.add(whole_lines), to.add(whole_lines), len - whole_lines);
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
            for offset in (0..whole_lines / 64).flat_map(|line| [64 * line, 64 * line + 32]) {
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
    #[test]
    fn every_length_copies_exactly_its_bytes() {
        let from: Vec<u8> = (1..=200).collect();
        for len in 0..from.len() {
            let mut to = vec![0; from.len()];
            // SAFETY: both vectors are longer than `len`.
            unsafe { super::bytes(from.as_ptr(), to.as_mut_ptr(), len) };
            assert!(to[..len] == from[..len] && to[len..].iter().all(|&byte| byte == 0), "{len} bytes");
        }
    }

    #[test]
    fn a_copy_from_afar_is_exact_around_whole_groups_of_pages() {
        let from: Vec<u8> = (0..60_000).map(|index| (index % 251 + 1) as u8).collect();
        for (start, len) in [(0, 49), (5, 8192), (1, 16_383), (0, 16_384), (3, 16_385), (7, 50_001)] {
            let mut to = vec![0; from.len()];
            // SAFETY: both vectors are long enough.
            unsafe { super::from_afar(from[start..].as_ptr(), to.as_mut_ptr(), len) };
            assert!(to[..len] == from[start..][..len] && to[len..].iter().all(|&byte| byte == 0), "{len} bytes");
        }
    }

    #[test]
    fn a_copy_past_the_cache_is_exact_from_any_alignment() {
        #[repr(align(64))]
        struct Lines([u8; 256]);
        let from: Vec<u8> = (1..=255).collect();
        let copy = if super::has_wide_vectors() { super::past_cache } else { super::bytes };
        for (start, len) in (0..5).flat_map(|start| (0..250).map(move |len| (start, len))) {
            let mut to = Lines([0; 256]);
            // SAFETY: both are long enough, and the destination is aligned.
            unsafe { copy(from[start..].as_ptr(), to.0.as_mut_ptr(), len) };
            assert!(to.0[..len] == from[start..][..len] && to.0[len..].iter().all(|&byte| byte == 0), "{len} bytes");
        }
    }
}
