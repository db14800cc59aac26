//! The one order in which reductions combine their operands, which depends only on the team's size.
//!
//! The leaves of a perfect binary tree are in rank order. If the size is not a power of two, the first leaves are each
//! a pair of ranks, combined first.

use std::ops::Range;

use super::Reducer;
use super::scratch::{LINE, Scratch, ShortScratch, Span, pieces};

/// How many bytes of each operand are combined at a time, so that partial results stay in the nearest cache.
const TILE: usize = 4 << 10;

#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub(super) leaves: usize,
    /// How many of the leaves are pairs.
    pub(super) pairs: usize,
}

impl Tree {
    #[inline]
    pub(super) fn new(size: usize) -> Self {
        let leaves = 1 << size.ilog2();
        Self { leaves, pairs: size - leaves }
    }

    #[inline]
    pub(super) fn leaf_of(self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    #[inline]
    pub(super) fn first_rank(self, leaf: usize) -> usize {
        leaf + leaf.min(self.pairs)
    }

    /// The ranks of so many leaves from `leaf` on.
    pub(super) fn ranks_of(self, leaf: usize, count: usize) -> Range<usize> {
        self.first_rank(leaf)..self.first_rank(leaf + count)
    }

    /// The two children of a node of at least two ranks.
    #[inline]
    pub(super) fn split(self, Range { start, end }: Range<usize>) -> [Range<usize>; 2] {
        let middle =
            if end - start == 2 { start + 1 } else { self.first_rank((self.leaf_of(start) + self.leaf_of(end)) / 2) };
        [start..middle, middle..end]
    }
}

/// Combines the operands of all `size` ranks, each as long as `out`, which may be one of them.
#[inline(always)]
pub(super) fn fold(reducer: &Reducer, size: usize, operand: impl Fn(usize) -> Span, out: Span) {
    match size {
        1 => out.copy_from(operand(0)),
        2 => reducer.apply(operand(0), operand(1), out),
        _ => {
            let tree = Tree::new(size);
            fold_in_tiles(reducer, size, move |ranks| tree.split(ranks), operand, out);
        }
    }
}

/// The same for the first `count` ranks, in the order of a scan: the right side of each node is a power of two.
#[inline(always)]
pub(super) fn fold_prefix(reducer: &Reducer, count: usize, operand: impl Fn(usize) -> Span, out: Span) {
    let split = |Range { start, end }: Range<usize>| {
        let middle = end - (1 << (end - start - 1).ilog2());
        [start..middle, middle..end]
    };
    match count {
        0 => {}
        1 | 2 => fold(reducer, count, operand, out),
        _ => fold_in_tiles(reducer, count, split, operand, out),
    }
}

#[inline(never)]
fn fold_in_tiles(
    reducer: &Reducer,
    size: usize,
    split: impl Fn(Range<usize>) -> [Range<usize>; 2],
    operand: impl Fn(usize) -> Span,
    out: Span,
) {
    let partials = 2 * (size.ilog2() as usize + 1);
    let stride = out.len().next_multiple_of(LINE);
    if stride * partials <= size_of::<ShortScratch>() {
        let mut spare = ShortScratch::new();
        return Folding { reducer, split: &split, stride, operand }.node(0..size, out, spare.span());
    }
    let tile = reducer.whole_units(TILE);
    let stride = tile.min(out.len()).next_multiple_of(LINE);
    let spare = Scratch::new(stride * partials);
    for piece in pieces(out.len(), tile) {
        let operand = |rank| operand(rank).part(piece.clone());
        Folding { reducer, split: &split, stride, operand }.node(0..size, out.part(piece.clone()), spare.span());
    }
}

struct Folding<'a, S, F> {
    reducer: &'a Reducer,
    /// Gives the two children of a node.
    split: S,
    /// The distance between partial results in the spare memory.
    stride: usize,
    operand: F,
}

impl<S: Fn(Range<usize>) -> [Range<usize>; 2], F: Fn(usize) -> Span> Folding<'_, S, F> {
    /// Only the last operation writes `out`.
    fn node(&self, ranks: Range<usize>, out: Span, spare: Span) {
        let [left, right] = (self.split)(ranks);
        let child = |ranks: Range<usize>, at: usize| {
            if ranks.len() == 1 {
                return (self.operand)(ranks.start);
            }
            let partial = spare.part(at..at + out.len());
            self.node(ranks, partial, spare.part(2 * self.stride..spare.len()));
            partial
        };
        self.reducer.apply(child(left, 0), child(right, self.stride), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(tree: Tree, ranks: Range<usize>) -> String {
        if ranks.len() == 1 {
            return ranks.start.to_string();
        }
        let [left, right] = tree.split(ranks).map(|child| written(tree, child));
        format!("({left} {right})")
    }

    #[test]
    fn pairs_come_first_and_ranks_stay_in_order() {
        let shapes = [2, 3, 5, 7, 8].map(|size| written(Tree::new(size), 0..size));
        let expected =
            ["(0 1)", "((0 1) 2)", "(((0 1) 2) (3 4))", "(((0 1) (2 3)) ((4 5) 6))", "(((0 1) (2 3)) ((4 5) (6 7)))"];
        assert_eq!(shapes, expected);
    }
}
