//! The type tree. Every combiner makes the same kind of node, a list of strided pieces, and all that can be asked of a
//! type in constant time is worked out when its node is made. Nothing here recurses on depth.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use crate::Predefined;
use crate::bounds::{Bounds, Span};
use crate::normal::Form;
use crate::predefined::Class;

/// An immutable MPI datatype. Clones share it.
#[derive(Clone)]
pub struct Datatype(pub(crate) Arc<Node>);

/// `count` blocks, `stride` apart from `displacement` on, of `length` consecutive items of `child` each.
#[derive(Clone)]
pub(crate) struct Piece {
    pub displacement: isize,
    pub count: usize,
    pub stride: isize,
    pub length: usize,
    pub child: Datatype,
}

/// What a node's displacements, strides and new bounds are counted in.
#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Unit {
    #[default]
    Bytes,
    /// Extents of the child, which all pieces share. Such a node scales with the data representation.
    Extents,
}

/// How a node is put together.
#[derive(Default)]
pub(crate) struct Shape {
    pub pieces: Vec<Piece>,
    pub unit: Unit,
    /// A lower bound and an extent that replace the pieces' markers.
    pub resize: Option<(isize, isize)>,
}

/// What a reduction treats as one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Named(Predefined),
    /// A value and an index that have no named pair type.
    Pair(Predefined, Predefined),
}

#[derive(Default)]
pub(crate) struct Node {
    pub shape: Shape,
    /// Set if this node is itself a predefined type or a value-index pair.
    pub leaf: Option<Element>,
    /// The one element that all the data is made of.
    pub element: Option<Element>,
    /// The one basic type in the signature, pairs being taken apart.
    pub basic: Option<Predefined>,
    pub size: usize,
    pub external_size: usize,
    pub elements: usize,
    pub form: OnceLock<Form>,
    bounds: Bounds,
    lb: isize,
    extent: isize,
    /// Whether the data of one item is one run of bytes in order.
    pub single_run: bool,
    /// The displacement of the last basic element, if displacements never decrease.
    last_ascending: Option<isize>,
    /// Whether some byte of one item lies at or before an earlier one.
    doubles_back: bool,
}

impl Piece {
    pub fn block(displacement: isize, length: usize, child: &Datatype) -> Self {
        Self { displacement, count: 1, stride: 0, length, child: child.clone() }
    }

    /// How many items of the child hold data.
    pub fn items(&self) -> usize {
        if self.child.size() == 0 { 0 } else { self.count * self.length }
    }
}

impl Shape {
    pub fn new(unit: Unit, pieces: Vec<Piece>) -> Self {
        Self { pieces, unit, resize: None }
    }

    /// The bytes in one [`Unit`].
    pub fn scale(&self) -> isize {
        match (self.unit, self.pieces.first()) {
            (Unit::Extents, Some(piece)) => piece.child.extent(),
            _ => 1,
        }
    }

    /// `None` if a size or a bound overflows.
    pub fn build(self) -> Option<Datatype> {
        Node::new(self).map(|node| Datatype(Arc::new(node)))
    }
}

impl Node {
    fn new(shape: Shape) -> Option<Self> {
        let scale = shape.scale();
        let mut node = Self::default();
        node.single_run = true;
        node.last_ascending = Some(isize::MIN);
        node.element = shape.pieces.first().and_then(|piece| piece.child.0.element);
        for piece in shape.pieces.iter().filter(|piece| piece.count > 0 && piece.length > 0) {
            node.append(piece, scale)?;
        }
        if let Some((lb, extent)) = shape.resize {
            let lb = lb.checked_mul(scale)?;
            node.bounds.lower = Some(Span::at(lb));
            node.bounds.upper = Some(Span::at(lb.checked_add(extent.checked_mul(scale)?)?));
        }
        (node.lb, node.extent) = node.bounds.resolve()?;
        node.bounds.padded =
            node.bounds.upper.is_none().then(|| Span::at(node.lb + node.extent)).filter(|_| node.size > 0);
        node.shape = shape;
        Some(node)
    }

    fn append(&mut self, piece: &Piece, scale: isize) -> Option<()> {
        let child = &*piece.child.0;
        let displacement = piece.displacement.checked_mul(scale)?;
        let stride = if piece.count > 1 { piece.stride.checked_mul(scale)? } else { 0 };
        let origins = Span::at(displacement).repeated(piece.count, stride)?.repeated(piece.length, child.extent)?;
        let earlier = self.bounds.data;
        self.bounds.include(&child.bounds, origins)?;
        let Some(data) = child.bounds.data else { return Some(()) };

        let items = piece.count.checked_mul(piece.length)?;
        self.size = self.size.checked_add(items.checked_mul(child.size)?).filter(|&size| size as isize >= 0)?;
        self.external_size += items * child.external_size;
        self.elements += items * child.elements;
        self.element = child.element.filter(|_| earlier.is_none() || self.element == child.element);
        self.basic = child.basic.filter(|_| earlier.is_none() || self.basic == child.basic);

        let first = displacement + data.low;
        self.single_run &= piece.child.dense(piece.length).is_some()
            && (piece.count == 1 || stride == (piece.length * child.size) as isize)
            && earlier.is_none_or(|earlier| earlier.high == first);
        let block = data.repeated(piece.length, child.extent)?;
        self.doubles_back |= child.doubles_back
            || earlier.is_some_and(|earlier| first < earlier.high)
            || (piece.length > 1 && child.extent < data.high.saturating_sub(data.low))
            || (piece.count > 1 && stride < block.high.saturating_sub(block.low));
        self.last_ascending = self.last_ascending.filter(|&last| last <= first).and_then(|_| {
            let mut last = child.last_ascending?;
            for (count, step) in [(piece.length, child.extent), (piece.count, stride)] {
                if count > 1 && step < last.checked_sub(data.low)? {
                    return None;
                }
                last = last.checked_add((count - 1) as isize * step)?;
            }
            last.checked_add(displacement)
        });
        Some(())
    }

    fn pair(value: Predefined, index: Predefined, element: Element) -> Self {
        let index_at = value.scalar().pair_layout(index.scalar()).0 as isize;
        let pieces = vec![Piece::block(0, 1, value.as_datatype()), Piece::block(index_at, 1, index.as_datatype())];
        let mut node = Self::new(Shape::new(Unit::Bytes, pieces)).expect("a pair is a few bytes long");
        node.leaf = Some(element);
        node.element = Some(element);
        node
    }

    fn basic(predefined: Predefined) -> Self {
        let mut node = Self::default();
        node.leaf = Some(Element::Named(predefined));
        node.single_run = true;
        node.last_ascending = Some(0);
        match predefined {
            Predefined::Lb => node.bounds.lower = Some(Span::at(0)),
            Predefined::Ub => node.bounds.upper = Some(Span::at(0)),
            _ => {
                node.element = node.leaf;
                node.basic = Some(predefined);
                node.size = predefined.size();
                node.external_size = predefined.external32_size();
                node.elements = 1;
                node.extent = node.size as isize;
                node.bounds.data = Some(Span { low: 0, high: node.extent });
                node.bounds.alignment = predefined.scalar().size();
            }
        }
        node
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // A form goes before the children, whose own forms keep alive all that it shares: so it too unwinds flat.
        self.form.take();
        let mut pending = std::mem::take(&mut self.shape.pieces);
        while let Some(piece) = pending.pop() {
            if let Some(mut orphan) = Arc::into_inner(piece.child.0) {
                pending.append(&mut orphan.shape.pieces);
            }
        }
    }
}

impl Datatype {
    pub(crate) fn named(predefined: Predefined) -> Self {
        Self(Arc::new(match predefined.class() {
            Class::Pair(value, index) => Node::pair(value, index, Element::Named(predefined)),
            _ => Node::basic(predefined),
        }))
    }

    pub(crate) fn unnamed_pair(value: Predefined, index: Predefined) -> Self {
        Self(Arc::new(Node::pair(value, index, Element::Pair(value, index))))
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.0.lb
    }

    #[inline]
    pub fn ub(&self) -> isize {
        self.0.lb + self.0.extent
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.0.extent
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.0.bounds.data.map_or(0, |data| data.low)
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.bounds.data.map_or(0, |data| data.high - data.low)
    }

    /// The offset of the lowest byte that `count` items touch, and the length from there to past the highest: what a
    /// temporary buffer or a window must cover. `None` on overflow.
    pub fn footprint(&self, count: usize) -> Option<(isize, usize)> {
        let Some(data) = self.0.bounds.data.filter(|_| count > 0) else { return Some((0, 0)) };
        let all = data.repeated(count, self.extent())?;
        Some((all.low, all.high.checked_sub(all.low)? as usize))
    }

    /// The offset from the base address at which `count` items lie, if they are one run of bytes in order.
    #[inline]
    pub fn dense(&self, count: usize) -> Option<isize> {
        let node = &*self.0;
        if count == 0 || node.size == 0 {
            return Some(0);
        }
        (node.single_run && (count == 1 || node.extent == node.size as isize)).then(|| self.true_lb())
    }

    /// The one kind of operand that all the data is made of.
    pub fn element(&self) -> Option<Element> {
        self.0.element
    }

    /// The one predefined type that all the data is made of.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        match self.0.element? {
            Element::Named(predefined) => Some(predefined),
            Element::Pair(..) => None,
        }
    }

    /// Whether the displacements of one item's data never decrease, as those of a file view must not.
    pub fn is_monotonic(&self) -> bool {
        self.0.last_ascending.is_some()
    }

    /// Whether each byte of one item lies after all earlier ones, as in a view that is written through.
    pub fn is_strictly_ascending(&self) -> bool {
        !self.0.doubles_back
    }

    /// Tells nodes apart while they live.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Each distinct node once, children before parents, without looking inside those that `opaque` picks.
    pub(crate) fn bottom_up(&self, opaque: impl Fn(&Node) -> bool) -> Vec<&Self> {
        let mut order = Vec::new();
        let mut seen = FxHashSet::default();
        let mut path = vec![(self, 0)];
        while let Some((datatype, next)) = path.pop() {
            match datatype.0.shape.pieces.get(next).filter(|_| next > 0 || !opaque(&datatype.0)) {
                Some(piece) => {
                    path.push((datatype, next + 1));
                    if seen.insert(piece.child.id()) {
                        path.push((&piece.child, 0));
                    }
                }
                None => order.push(datatype),
            }
        }
        order
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.leaf {
            Some(Element::Named(predefined)) => formatter.write_str(predefined.name()),
            _ => write!(formatter, "a datatype of size {}, lb {} and extent {}", self.size(), self.lb(), self.extent()),
        }
    }
}
