//! The bytes of a file that one access touches, in the order of its data. Regular patterns take constant room.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

/// `count` pieces of `len` bytes, `stride` apart from `offset` on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Strip {
    offset: usize,
    len: usize,
    stride: usize,
    count: usize,
}

impl Strip {
    fn piece(offset: usize, len: usize) -> Self {
        Self { offset, len, stride: len, count: 1 }
    }

    /// The offset past the last piece.
    fn end(&self) -> usize {
        self.offset + (self.count - 1) * self.stride + self.len
    }
}

pub(super) fn pieces(strips: &[Strip]) -> impl Iterator<Item = Range<usize>> + Clone {
    strips.iter().flat_map(|&Strip { offset, len, stride, count }| {
        (0..count).map(move |index| offset + index * stride..offset + index * stride + len)
    })
}

pub(super) fn bytes(strips: &[Strip]) -> usize {
    strips.iter().map(|strip| strip.len * strip.count).sum()
}

/// From the lowest byte to past the highest. It is empty if there are no strips.
pub(super) fn span(strips: &[Strip]) -> Range<usize> {
    strips.iter().map(|strip| strip.offset).min().unwrap_or(0)..strips.iter().map(Strip::end).max().unwrap_or(0)
}

/// Copies `pieces` out of `window`, which holds the file from `origin` on, until one runs past its end. Says how many
/// bytes that was.
pub(super) fn gather(
    pieces: impl Iterator<Item = Range<usize>>,
    origin: usize,
    window: &[u8],
    out: &mut [u8],
) -> usize {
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

#[derive(Default)]
pub(super) struct Layout {
    strips: SmallVec<[Strip; 1]>,
    /// Some piece starts before the end of an earlier one.
    pub overlaps: bool,
}

impl FromIterator<Range<usize>> for Layout {
    /// No piece may be empty.
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(pieces: I) -> Self {
        let (mut layout, mut pieces) = (Self::default(), pieces.into_iter());
        let Some(mut last) = pieces.next() else { return layout };
        let mut strip = Strip::piece(last.start, last.len());
        for piece in pieces {
            let (ascends, stride) = (piece.start >= last.end, piece.start.wrapping_sub(last.start));
            if ascends && piece.len() == strip.len && (strip.count == 1 || stride == strip.stride) {
                (strip.stride, strip.count) = (stride, strip.count + 1);
            } else {
                layout.overlaps |= !ascends;
                layout.strips.push(std::mem::replace(&mut strip, Strip::piece(piece.start, piece.len())));
            }
            last = piece;
        }
        layout.strips.push(strip);
        layout
    }
}

impl Layout {
    pub(super) fn strips(&self) -> &[Strip] {
        &self.strips
    }

    pub(super) fn piece_count(&self) -> usize {
        self.strips.iter().map(|strip| strip.count).sum()
    }
}

/// Hands out a layout that does not overlap, from its lowest bytes up.
pub(super) struct Cutter(Vec<Strip>);

impl Cutter {
    pub(super) fn new(layout: &Layout) -> Self {
        Self(layout.strips.iter().rev().copied().collect())
    }

    /// The offset of the first byte that is left.
    pub(super) fn next_offset(&self) -> Option<usize> {
        self.0.last().map(|strip| strip.offset)
    }

    /// Takes all that lies before `limit`.
    pub(super) fn take_before(&mut self, limit: usize) -> Vec<Strip> {
        let mut taken = Vec::new();
        while let Some(strip) = self.0.pop_if(|strip| strip.offset < limit) {
            let whole = (limit - strip.offset).checked_sub(strip.len).map_or(0, |room| room / strip.stride + 1);
            let count = whole.clamp(1, strip.count);
            if count < strip.count {
                self.0.push(Strip { offset: strip.offset + count * strip.stride, count: strip.count - count, ..strip });
            }
            if whole == 0 {
                self.0.push(Strip::piece(limit, strip.offset + strip.len - limit));
                taken.push(Strip::piece(strip.offset, limit - strip.offset));
            } else {
                taken.push(Strip { count, ..strip });
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_at_any_width_keeps_every_byte_in_its_window() {
        let wanted = [3..7, 10..14, 17..21, 24..28, 30..34, 34..60, 61..62, 63..64, 65..66];
        let layout: Layout = wanted.iter().cloned().collect();
        assert!(!layout.overlaps && pieces(layout.strips()).eq(wanted.iter().cloned()));
        for width in 1..70 {
            let mut cutter = Cutter::new(&layout);
            for start in (0..70).step_by(width) {
                let inside = wanted.iter().cloned().flatten().filter(|byte| (start..start + width).contains(byte));
                assert!(pieces(&cutter.take_before(start + width)).flatten().eq(inside), "{width} bytes at {start}");
            }
            assert_eq!(cutter.next_offset(), None);
        }
    }
}
