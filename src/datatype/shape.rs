//! How a node of the type tree is put together. Every combiner gives a sequence of strided pieces.

use smallvec::SmallVec;

use crate::Datatype;

/// `count` blocks, `stride` apart from `displacement` on, of `length` consecutive items of `child` each.
#[derive(Clone, Copy)]
pub(crate) struct Piece<Child = Datatype> {
    pub displacement: isize,
    pub count: usize,
    pub stride: isize,
    pub length: usize,
    pub child: Child,
}

/// A piece of a [list](Parts::List).
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub displacement: isize,
    pub length: usize,
}

pub(crate) enum Parts {
    Pieces(SmallVec<[Piece; 1]>),
    /// The short form of single blocks of one child, of which there may be millions.
    List(Vec<Block>, Datatype),
}

/// What a node's displacements, strides and new bounds are counted in.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Unit {
    Bytes,
    /// Extents of the child, which all pieces share. Such a node scales with the data representation.
    Extents,
}

pub(crate) struct Shape {
    pub parts: Parts,
    pub unit: Unit,
    /// A lower bound and an extent that replace the pieces' markers.
    pub resize: Option<(isize, isize)>,
}

impl<Child> Piece<Child> {
    #[inline]
    pub fn block(displacement: isize, length: usize, child: Child) -> Self {
        Self { displacement, count: 1, stride: 0, length, child }
    }

    #[inline]
    pub fn of<Other>(&self, child: Other) -> Piece<Other> {
        Piece { displacement: self.displacement, count: self.count, stride: self.stride, length: self.length, child }
    }
}

impl Piece<&Datatype> {
    /// How many items of the child hold data.
    #[inline]
    pub fn items(&self) -> usize {
        if self.child.size() == 0 { 0 } else { self.count * self.length }
    }
}

impl Parts {
    pub fn none() -> Self {
        Self::Pieces(SmallVec::new())
    }

    #[inline]
    pub fn one(piece: Piece) -> Self {
        Self::Pieces(SmallVec::from_buf([piece]))
    }

    /// A list, if the pieces can be one.
    pub fn of(pieces: Vec<Piece<&Datatype>>) -> Self {
        match &pieces[..] {
            [first, _, ..] if pieces.iter().all(|piece| piece.count == 1 && piece.child.id() == first.child.id()) => {
                let blocks =
                    pieces.iter().map(|piece| Block { displacement: piece.displacement, length: piece.length });
                Self::List(blocks.collect(), first.child.clone())
            }
            _ => Self::Pieces(pieces.iter().map(|piece| piece.of(piece.child.clone())).collect()),
        }
    }

    /// Moves the children to `out`.
    pub fn surrender(&mut self, out: &mut Vec<Datatype>) {
        match std::mem::replace(self, Self::none()) {
            Self::Pieces(pieces) => out.extend(pieces.into_iter().map(|piece| piece.child)),
            Self::List(_, child) => out.push(child),
        }
    }
}

impl Shape {
    #[inline]
    pub fn new(unit: Unit, parts: Parts) -> Self {
        Self { parts, unit, resize: None }
    }

    /// The number of pieces.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.parts {
            Parts::Pieces(pieces) => pieces.len(),
            Parts::List(blocks, _) => blocks.len(),
        }
    }

    #[inline]
    pub fn piece(&self, index: usize) -> Piece<&Datatype> {
        match &self.parts {
            Parts::Pieces(pieces) => pieces[index].of(&pieces[index].child),
            Parts::List(blocks, child) => Piece::block(blocks[index].displacement, blocks[index].length, child),
        }
    }

    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = Piece<&Datatype>> {
        (0..self.len()).map(|index| self.piece(index))
    }

    /// Each piece's child, but a list's only once.
    #[inline]
    pub fn child(&self, index: usize) -> Option<&Datatype> {
        match &self.parts {
            Parts::Pieces(pieces) => pieces.get(index).map(|piece| &piece.child),
            Parts::List(blocks, child) => (index == 0 && !blocks.is_empty()).then_some(child),
        }
    }

    /// The bytes in one [`Unit`].
    #[inline]
    pub fn scale(&self) -> isize {
        self.child(0).filter(|_| self.unit == Unit::Extents).map_or(1, Datatype::extent)
    }
}
