//! Memory for long unexpected messages. `malloc` would give the pages of each back to the system, and fault them in again for the next.

const SHORTEST: usize = 8 << 10;
const MOST_KEPT: usize = 4 << 20;
const MOST_TRIED: usize = 8;

#[derive(Default)]
pub(crate) struct Spares {
    vectors: Vec<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// An empty vector with room for `len` bytes, and at most twice that.
    pub(crate) fn take(&mut self, len: usize) -> Vec<u8> {
        let fits = |index: &usize| (len..=2 * len).contains(&self.vectors[*index].capacity());
        let found = (0..self.vectors.len()).rev().take(MOST_TRIED).find(fits).map(|index| self.vectors.remove(index));
        found.inspect(|found| self.bytes -= found.capacity()).unwrap_or_else(|| Vec::with_capacity(len))
    }

    pub(crate) fn keep(&mut self, mut vector: Vec<u8>) {
        if (SHORTEST..=MOST_KEPT).contains(&vector.capacity()) {
            self.bytes += vector.capacity();
            while self.bytes > MOST_KEPT {
                self.bytes -= self.vectors.remove(0).capacity();
            }
            vector.clear();
            self.vectors.push(vector);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_again_and_little_is_kept() {
        let mut spares = Spares::default();
        let vectors: Vec<_> = (0..1000).map(|index| vec![7; SHORTEST + index]).collect();
        let last = vectors[999].as_ptr();
        vectors.into_iter().for_each(|vector| spares.keep(vector));
        assert!(spares.vectors.iter().map(Vec::capacity).sum::<usize>() <= MOST_KEPT);
        assert_eq!(spares.take(100).capacity(), 100);
        let taken = spares.take(SHORTEST);
        assert!(taken.is_empty() && taken.as_ptr() == last);
    }
}
