//! Which bytes of an aggregator's window some rank has written. Only those go to the file.

use std::ops::Range;

const BITS: usize = u64::BITS as usize;

/// A bit for each byte.
#[derive(Default)]
pub(super) struct Coverage(Vec<u64>);

impl Coverage {
    pub(super) fn reset(&mut self, len: usize) {
        self.0.clear();
        self.0.resize(len.div_ceil(BITS), 0);
    }

    /// `range` must not be empty.
    #[inline]
    pub(super) fn mark(&mut self, range: Range<usize>) {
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
