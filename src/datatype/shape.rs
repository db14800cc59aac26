//! How a node of the type tree is put together. Every combiner gives a sequence of strided pieces.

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

pub(crate) enum Parts {
    One(Piece),
    Pieces(Vec<Piece>),
    List(List),
}

/// The short form of single blocks of one child, of which there is at least one and may be millions.
pub(crate) struct List {
    pub child: Datatype,
    blocks: usize,
    /// The displacements, and then a length for each or one for all.
    numbers: Vec<i64>,
}

impl List {
    /// No length may be negative.
    #[inline]
    pub fn new(child: &Datatype, displacements: &[i64], lengths: &[i64]) -> Self {
        let mut numbers = Vec::with_capacity(displacements.len() + lengths.len());
        numbers.extend_from_slice(displacements);
        numbers.extend_from_slice(lengths);
        Self { child: child.clone(), blocks: displacements.len(), numbers }
    }

    #[inline]
    pub fn displacements_and_lengths(&self) -> (&[i64], &[i64]) {
        self.numbers.split_at(self.blocks)
    }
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

impl Piece {
    #[inline(always)]
    pub fn borrowed(&self) -> Piece<&Datatype> {
        self.of(&self.child)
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
    /// A list, if the pieces can be one.
    pub fn of(pieces: Vec<Piece<&Datatype>>) -> Self {
        let is_block = |piece: &Piece<_>| piece.count == 1 && i64::try_from(piece.length).is_ok();
        match &pieces[..] {
            [first, _, ..] if pieces.iter().all(|piece| is_block(piece) && piece.child.id() == first.child.id()) => {
                let (displacements, lengths): (Vec<_>, Vec<_>) =
                    pieces.iter().map(|piece| (piece.displacement as i64, piece.length as i64)).unzip();
                Self::List(List::new(first.child, &displacements, &lengths))
            }
            _ => Self::Pieces(pieces.iter().map(|piece| piece.of(piece.child.clone())).collect()),
        }
    }

    /// Moves the children to `out`.
    pub fn surrender(&mut self, out: &mut Vec<Datatype>) {
        match std::mem::replace(self, Self::Pieces(Vec::new())) {
            Self::One(piece) => out.push(piece.child),
            Self::Pieces(pieces) => out.extend(pieces.into_iter().map(|piece| piece.child)),
            Self::List(list) => out.push(list.child),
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
            Parts::One(_) => 1,
            Parts::Pieces(pieces) => pieces.len(),
            Parts::List(list) => list.blocks,
        }
    }

    #[inline]
    pub fn piece(&self, index: usize) -> Piece<&Datatype> {
        match &self.parts {
            Parts::Pieces(pieces) => pieces[index].borrowed(),
            Parts::One(piece) => piece.borrowed(),
            Parts::List(list) => {
                let (displacements, lengths) = list.displacements_and_lengths();
                Piece::block(displacements[index] as isize, lengths[index.min(lengths.len() - 1)] as usize, &list.child)
            }
        }
    }

    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = Piece<&Datatype>> {
        (0..self.len()).map(|index| self.piece(index))
    }

    /// The bytes in one [`Unit`].
    #[inline(always)]
    pub fn scale(&self) -> isize {
        match (self.unit, self.child(0)) {
            (Unit::Extents, Some(child)) => child.extent(),
            _ => 1,
        }
    }

    /// Each piece's child, but a list's only once.
    #[inline]
    pub fn child(&self, index: usize) -> Option<&Datatype> {
        match &self.parts {
            Parts::Pieces(pieces) => pieces.get(index).map(|piece| &piece.child),
            Parts::One(piece) => (index == 0).then_some(&piece.child),
            Parts::List(list) => (index == 0).then_some(&list.child),
        }
    }
}
