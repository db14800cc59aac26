//! The type signature: the basic elements in packing order, and counting between them and bytes.

use smallvec::SmallVec;

use crate::tree::Node;
use crate::{Datatype, Predefined};

/// The signature as runs of one basic type. A pair type counts as its two parts; neighbouring runs may be of one type.
pub struct Signature<'a> {
    path: SmallVec<[Visit<'a>; 4]>,
}

struct Visit<'a> {
    node: &'a Node,
    /// The items left, with the current one.
    items: usize,
    next_piece: usize,
}

impl Iterator for Signature<'_> {
    type Item = (Predefined, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut visit = self.path.pop()?;
            if visit.items == 0 || visit.node.facts.size == 0 {
                continue;
            }
            if let Some(basic) = visit.node.facts.basic {
                return Some((basic, visit.items.saturating_mul(visit.node.facts.elements)));
            }
            let piece = visit.node.shape.piece(visit.next_piece);
            visit.next_piece += 1;
            if visit.next_piece == visit.node.shape.len() {
                visit.next_piece = 0;
                visit.items -= 1;
            }
            self.path.push(visit);
            self.path.push(Visit { node: &piece.child.0, items: piece.items(), next_piece: 0 });
        }
    }
}

impl Datatype {
    /// The signature of `count` items.
    pub fn signature(&self, count: usize) -> Signature<'_> {
        Signature { path: SmallVec::from_iter([Visit { node: &self.0, items: count, next_piece: 0 }]) }
    }

    /// The basic elements in the first `bytes` packed bytes of any number of items; `None` if they end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |node| node.facts.size, |node| node.facts.elements)
    }

    /// The packed bytes of the first `elements` basic elements; `None` on overflow, or if the type has too few: none.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert(elements, |node| node.facts.elements, |node| node.facts.size)
    }

    /// Measures by `to` the prefix that measures `amount` by `from`.
    fn convert(&self, mut amount: usize, from: fn(&Node) -> usize, to: fn(&Node) -> usize) -> Option<usize> {
        let mut node = &*self.0;
        let mut total = 0usize;
        while amount > 0 {
            // The pieces of a type that is all of one basic type need no search.
            if let Some(basic) = node.facts.basic {
                node = &basic.as_datatype().0;
            }
            total = total.checked_add(amount.checked_div(from(node))?.checked_mul(to(node))?)?;
            amount %= from(node);
            let mut pieces = node.shape.pieces();
            while amount > 0 {
                let piece = pieces.next()?;
                node = &piece.child.0;
                let Some(rest) = amount.checked_sub(piece.items() * from(node)) else { break };
                total = total.checked_add(piece.items() * to(node))?;
                amount = rest;
            }
        }
        Some(total)
    }
}
