//! Whether a type's data ascends in memory. Only file views ask, so it is not worked out when a type is made.

use rustc_hash::FxHashMap;

use crate::Datatype;
use crate::shape::Piece;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ascent {
    /// Each byte of one item lies after all earlier ones, as in a view that is written through.
    Strict,
    /// The displacements of its basic elements never decrease, as those of any view must not.
    Monotonic,
    None,
}

/// What is known of the pieces of a node so far.
#[derive(Clone, Copy)]
struct Course {
    /// The displacement of the last basic element, if displacements never decrease.
    last: Option<isize>,
    /// The end of the last byte, unless they double back.
    high: isize,
    doubles_back: bool,
}

impl Datatype {
    pub fn ascent(&self) -> Ascent {
        if self.dense(1).is_some() {
            return Ascent::Strict;
        }
        let mut known = FxHashMap::<usize, Course>::default();
        for datatype in self.bottom_up(|_| false) {
            let shape = &datatype.0.shape;
            let start = if shape.len() == 0 { 0 } else { isize::MIN };
            let mut course = Course { last: Some(start), high: isize::MIN, doubles_back: false };
            for piece in shape.pieces().filter(|piece| piece.items() > 0) {
                course.follow(piece, known[&piece.child.id()], shape.scale());
            }
            known.insert(datatype.id(), course);
        }
        match known[&self.id()] {
            Course { doubles_back: false, .. } => Ascent::Strict,
            Course { last: Some(_), .. } => Ascent::Monotonic,
            _ => Ascent::None,
        }
    }
}

impl Course {
    /// Sums wrap, since the bounds vouch only for the whole.
    fn follow(&mut self, piece: Piece<&Datatype>, child: Self, scale: isize) {
        let (displacement, low) = (piece.displacement * scale, piece.child.true_lb());
        let first = displacement.wrapping_add(low);
        self.doubles_back |= child.doubles_back || first < self.high;
        // Both count from the first byte.
        let (mut last, mut width) = (child.last.map(|last| last - low), piece.child.true_extent());
        for (count, step) in [(piece.length, piece.child.extent()), (piece.count, piece.stride.wrapping_mul(scale))] {
            if count > 1 {
                let reach = ((count - 1) as isize).wrapping_mul(step);
                self.doubles_back |= step < width;
                last = last.filter(|last| step >= *last).map(|last| last.wrapping_add(reach));
                width = width.wrapping_add(reach);
            }
        }
        self.high = first.wrapping_add(width);
        self.last = self.last.filter(|earlier| *earlier <= first).and(last).map(|last| first.wrapping_add(last));
    }
}
