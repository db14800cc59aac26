//! The bytes of a file that one access touches, in the order of its data. Regular patterns take constant room.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use ferrule_datatype::Loop;
use ferrule_sys::copy;
use smallvec::SmallVec;

/// `count` pieces of `len` bytes, `stride` apart from `offset` on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Strip {
    pub offset: usize,
    pub len: usize,
    pub stride: usize,
    pub count: usize,
}

impl Strip {
    #[inline(always)]
    pub(super) fn piece(offset: usize, len: usize) -> Self {
        Self { offset, len, stride: len, count: 1 }
    }

    /// The offset past the last piece.
    #[inline(always)]
    pub(super) fn end(&self) -> usize {
        self.offset + (self.count - 1) * self.stride + self.len
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        self.len * self.count
    }

    #[inline(always)]
    fn runs(&self) -> Loop {
        Loop { offset: self.offset as isize, count: self.count, stride: self.stride as isize, size: self.len }
    }
}

pub(super) fn pieces(strips: &[Strip]) -> impl Iterator<Item = Range<usize>> + Clone {
    strips.iter().flat_map(|&Strip { offset, len, stride, count }| {
        (0..count).map(move |index| offset + index * stride..offset + index * stride + len)
    })
}

pub(super) fn bytes(strips: &[Strip]) -> usize {
    strips.iter().map(Strip::bytes).sum()
}

/// From the lowest byte to past the highest. It is empty if there are no strips.
pub(super) fn span(strips: &[Strip]) -> Range<usize> {
    strips.iter().map(|strip| strip.offset).min().unwrap_or(0)..strips.iter().map(Strip::end).max().unwrap_or(0)
}

/// Packs `strips` into `out`, and says how many bytes that was.
///
/// # Safety
/// They must be readable in memory where the file's first byte would be at `file`.
pub(super) unsafe fn gather(strips: impl Iterator<Item = Strip>, file: *const u8, out: &mut [u8]) -> usize {
    let mut done = 0;
    for strip in strips {
        let room = out[done..done + strip.bytes()].as_mut_ptr();
        // SAFETY: the slice has room for the strip, and the caller vouches for the other side.
        unsafe {
            match strip.count {
                1 => copy::bytes(file.wrapping_add(strip.offset), room, strip.len),
                _ => strip.runs().pack(file, room),
            }
        }
        done += strip.bytes();
    }
    done
}

/// Spreads `packed` over `strips`.
///
/// # Safety
/// As for [`gather`], but they must be writable.
pub(super) unsafe fn scatter(strips: impl Iterator<Item = Strip>, mut packed: &[u8], file: *mut u8) {
    for strip in strips {
        let data = packed.split_off(..strip.bytes()).expect("data for every piece");
        // SAFETY: as in `gather`.
        unsafe {
            match strip.count {
                1 => copy::bytes(data.as_ptr(), file.wrapping_add(strip.offset), strip.len),
                _ => strip.runs().unpack(file, data.as_ptr()),
            }
        }
    }
}

/// Within a strip, each piece lies after the one before it.
#[derive(Default)]
pub(super) struct Layout {
    strips: SmallVec<[Strip; 1]>,
    /// Some piece starts before the end of an earlier one.
    pub overlaps: bool,
}

impl Layout {
    /// `len` must not be zero.
    #[inline]
    pub(super) fn of_piece(offset: usize, len: usize) -> Self {
        Self { strips: SmallVec::from_buf([Strip::piece(offset, len)]), overlaps: false }
    }

    /// Adds runs whose offsets count from `origin`.
    #[inline(always)]
    pub(super) fn push(&mut self, origin: usize, runs: Loop) {
        let (offset, len) = (origin.wrapping_add_signed(runs.offset), runs.size);
        if runs.count > 1 && runs.stride > len as isize {
            return self.push_strip(Strip { offset, len, stride: runs.stride as usize, count: runs.count });
        }
        for turn in 0..runs.count {
            self.push_strip(Strip::piece(origin.wrapping_add_signed(runs.offset_of(turn)), len));
        }
    }

    #[inline(always)]
    fn push_strip(&mut self, next: Strip) {
        let Some(last) = self.strips.last_mut() else { return self.strips.push(next) };
        let Some(gap) = next.offset.checked_sub(last.end()) else {
            self.overlaps = true;
            return self.strips.push(next);
        };
        let keeps_pace = |strip: &Strip| strip.count == 1 || strip.stride == gap + strip.len;
        if gap == 0 && last.count == 1 && next.count == 1 {
            *last = Strip::piece(last.offset, last.len + next.len);
        } else if next.len == last.len && keeps_pace(last) && keeps_pace(&next) {
            (last.stride, last.count) = (gap + last.len, last.count + next.count);
        } else {
            self.strips.push(next);
        }
    }

    pub(super) fn strips(&self) -> &[Strip] {
        &self.strips
    }

    #[inline]
    pub(super) fn only_piece(&self) -> Option<Range<usize>> {
        if let [Strip { offset, len, count: 1, .. }] = *self.strips { Some(offset..offset + len) } else { None }
    }

    pub(super) fn span(&self) -> Range<usize> {
        match (self.strips.first(), self.strips.last()) {
            (Some(first), Some(last)) if !self.overlaps => first.offset..last.end(),
            _ => span(&self.strips),
        }
    }

    pub(super) fn census(&self) -> Census {
        let pieces = self.strips.iter().map(|strip| strip.count).sum();
        Census { pieces, bytes: bytes(&self.strips), span: self.span().len() }
    }
}

/// What decides how pieces are best moved.
#[derive(Clone, Copy)]
pub(super) struct Census {
    pub pieces: usize,
    pub bytes: usize,
    /// The length from the lowest byte to the highest.
    pub span: usize,
}

/// Hands out strips that do not overlap, from their lowest bytes up.
#[derive(Clone)]
pub(super) struct Cutter<'a> {
    rest: &'a [Strip],
    /// The bytes of the first that are gone.
    taken: usize,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(strips: &'a [Strip]) -> Self {
        Self { rest: strips, taken: 0 }
    }

    /// The offset of the first byte that is left.
    pub(super) fn next_offset(&self) -> Option<usize> {
        self.rest.first().map(|strip| strip.offset + self.taken / strip.len * strip.stride + self.taken % strip.len)
    }

    /// Takes all that lies before `limit`.
    pub(super) fn before(&mut self, limit: usize) -> impl Iterator<Item = Strip> {
        std::iter::from_fn(
            #[inline(always)]
            move || match self.rest.split_first()? {
                (strip, rest) if self.taken == 0 && strip.end() <= limit => {
                    self.rest = rest;
                    Some(*strip)
                }
                (strip, _) => self.part_of(*strip, limit),
            },
        )
    }

    fn part_of(&mut self, strip: Strip, limit: usize) -> Option<Strip> {
        let offset = self.next_offset().filter(|offset| *offset < limit)?;
        let (room, passed) = (limit - offset, self.taken % strip.len);
        let part = if passed > 0 || room < strip.len {
            Strip::piece(offset, room.min(strip.len - passed))
        } else {
            let left = strip.count - self.taken / strip.len;
            Strip { offset, count: left.min((room - strip.len) / strip.stride + 1), ..strip }
        };
        self.taken += part.bytes();
        if self.taken == strip.bytes() {
            (self.rest, self.taken) = (&self.rest[1..], 0);
        }
        Some(part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_at_any_width_keeps_every_byte_in_its_window() {
        let wanted = [3..7, 10..14, 17..21, 24..28, 30..34, 34..60, 61..62, 63..64, 65..66];
        let mut layout = Layout::default();
        wanted.iter().for_each(|piece| layout.push(piece.start, Strip::piece(0, piece.len()).runs()));
        assert!(!layout.overlaps && pieces(layout.strips()).flatten().eq(wanted.iter().cloned().flatten()));
        for width in 1..70 {
            let mut cutter = Cutter::new(layout.strips());
            for start in (0..70).step_by(width) {
                let inside = wanted.iter().cloned().flatten().filter(|byte| (start..start + width).contains(byte));
                let taken: Vec<_> = cutter.before(start + width).collect();
                assert!(pieces(&taken).flatten().eq(inside), "{width} bytes at {start}");
            }
            assert_eq!(cutter.next_offset(), None);
        }
    }
}
