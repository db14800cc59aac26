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
}
