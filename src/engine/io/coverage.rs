//! Which bytes of an aggregator's window some rank has written. Only those go to the file.

use std::ops::Range;

use super::layout::Strip;

const BITS: usize = u64::BITS as usize;

/// A bit for each byte.
#[derive(Default)]
pub(super) struct Coverage(Vec<u64>);

/// The pattern of a strip repeats after as many words as its stride has bytes. It is copied if that is at most this.
const LONGEST_PERIOD: usize = 128;

impl Coverage {
    pub(super) fn reset(&mut self, len: usize) {
        self.0.clear();
        self.0.resize(len.div_ceil(BITS), 0);
    }

    /// For a window that starts at `origin` in the file.
    pub(super) fn mark_strip(&mut self, Strip { offset, len, stride, count }: Strip, origin: usize) {
        let piece = |start: usize, index: usize| start + index * stride..start + index * stride + len;
        let (start, mut marked) = (offset - origin, 0);
        if stride <= LONGEST_PERIOD && count >= 4 * BITS {
            // Of two periods, the second also has what reaches into it from the first.
            let mut pattern = Self(vec![0; 2 * stride + 2]);
            (0..2 * BITS).for_each(|index| pattern.mark(piece(start % BITS, index)));
            let (first, period) = (start / BITS, &pattern.0[stride..2 * stride]);
            let periods = self.0[first..].chunks_exact_mut(stride).take(count / BITS);
            for (number, words) in periods.enumerate() {
                let bits = if number == 0 { &pattern.0[..stride] } else { period };
                words.iter_mut().zip(bits).for_each(|(word, bits)| *word |= bits);
                // The last pieces of a period may lie in the next one's first word.
                marked = number * BITS;
            }
        }
        (marked..count).for_each(|index| self.mark(piece(start, index)));
    }

    /// `range` must not be empty.
    #[inline]
    fn mark(&mut self, range: Range<usize>) {
        let (first, last) = (range.start / BITS, (range.end - 1) / BITS);
        let (head, tail) = (u64::MAX << (range.start % BITS), u64::MAX >> (BITS - 1 - (range.end - 1) % BITS));
        if first == last {
            self.0[first] |= head & tail;
        } else {
            self.0[first] |= head;
            self.0[first + 1..last].fill(u64::MAX);
            self.0[last] |= tail;
        }
    }

    /// The first byte from `start` on whose bit is `wanted`.
    fn find(&self, start: usize, wanted: bool) -> Option<usize> {
        let flip = if wanted { 0 } else { u64::MAX };
        let mut index = start / BITS;
        let mut word = (self.0.get(index)? ^ flip) & u64::MAX << (start % BITS);
        while word == 0 {
            index += 1;
            word = self.0.get(index)? ^ flip;
        }
        Some(index * BITS + word.trailing_zeros() as usize)
    }

    /// How many [runs](Self::runs) there are, and how many bytes in them.
    pub(super) fn count(&self) -> (usize, usize) {
        let (mut runs, mut bytes, mut previous) = (0, 0, 0);
        for &word in &self.0 {
            if word == u64::MAX && previous == u64::MAX {
                bytes += BITS;
            } else {
                runs += (word & !(word << 1 | previous >> (BITS - 1))).count_ones() as usize;
                bytes += word.count_ones() as usize;
            }
            previous = word;
        }
        (runs, bytes)
    }

    /// The longest runs of marked bytes, in order.
    pub(super) fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(end, true)?;
            end = self.find(start, false).unwrap_or(self.0.len() * BITS);
            Some(start..end)
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_strip_marks_its_pieces_and_nothing_else() {
        let mut coverage = super::Coverage::default();
        for stride in [2, 3, 8, 24, 63, 64, 65, 128, 129] {
            for (offset, count) in [(0, 256), (1, 257), (63, 319), (64, 320), (100, 700), (5, 3)] {
                for len in [1, stride / 2, stride - 1] {
                    let strip = super::Strip { offset: offset + 1000, len, stride, count };
                    coverage.reset(strip.end() - 1000);
                    coverage.mark_strip(strip, 1000);
                    let wanted = (0..count).map(|index| offset + index * stride).map(|start| start..start + len);
                    assert!(coverage.runs().eq(wanted), "{count} of {len} bytes, {stride} apart from {offset}");
                    assert_eq!(coverage.count(), (count, count * len));
                }
            }
        }
    }

    #[test]
    fn any_range_comes_back_and_joins_its_neighbour() {
        let mut coverage = super::Coverage::default();
        for (start, end) in (0..192).flat_map(|start| (start + 1..=192).map(move |end| (start, end))) {
            coverage.reset(256);
            coverage.mark(start..end);
            coverage.mark(192..256);
            let wanted = if end == 192 { vec![(start, 256)] } else { vec![(start, end), (192, 256)] };
            assert!(coverage.runs().map(|run| (run.start, run.end)).eq(wanted));
        }
    }
}
