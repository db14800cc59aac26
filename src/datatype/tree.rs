//! The type tree. All that can be asked of a type in constant time is worked out when its node is made. Nothing
//! recurses on the depth of a tree, unless that is [shallow](Datatype::is_shallow).

use std::fmt;

use rustc_hash::FxHashSet;

use crate::Predefined;
use crate::bounds::Span;
use crate::counted::Counted;
use crate::facts::Facts;
use crate::normal::{Loop, Step};
use crate::predefined::Class;
use crate::shape::{Parts, Piece, Shape, Unit};

/// Any stack has room to recurse over a tree of this depth.
const SHALLOW: usize = 16;

/// An immutable MPI datatype. Clones share it.
#[derive(Clone)]
pub struct Datatype(pub(crate) Counted<Node>);

/// What a reduction treats as one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Named(Predefined),
    /// A value and an index that have no named pair type.
    Pair(Predefined, Predefined),
}

pub(crate) struct Node {
    /// It is dropped before the children, whose own forms keep alive all that it shares: so it unwinds flat.
    pub form: Step,
    pub shape: Shape,
    /// Set if this node is itself a predefined type or a value-index pair.
    pub leaf: Option<Element>,
    pub facts: Facts,
    /// The levels of the tree below this node.
    depth: usize,
}

impl Shape {
    fn depth(&self) -> usize {
        (0..).map_while(|index| self.child(index)).map(|child| child.0.depth + 1).max().unwrap_or(0)
    }

    /// `None` if a size or a bound overflows.
    #[inline(always)]
    pub fn build(self) -> Option<Datatype> {
        // The node is too large to be moved cheaply, so it is filled in place.
        // SAFETY: it is written whole, and no one else has it yet.
        let node = unsafe {
            let mut node = Counted::<Node>::in_place(|place| place.write(Node::blank(self)));
            node.unshared().fill()?;
            node
        };
        Some(Datatype(node))
    }
}

impl Node {
    #[inline(always)]
    fn blank(shape: Shape) -> Self {
        Self { form: Step::default(), shape, leaf: None, facts: Facts::default(), depth: 0 }
    }

    fn fill(&mut self) -> Option<()> {
        let Self { form, shape, facts, depth, .. } = self;
        let scale = shape.scale();
        facts.single_run = true;
        if let Some(first) = shape.child(0) {
            (facts.element, *depth) = (first.0.facts.element, first.0.depth + 1);
        }
        match &shape.parts {
            Parts::One(piece) => {
                facts.append(piece.borrowed(), scale)?;
                *form = facts.plain_form().unwrap_or_else(|| Step::of_piece(piece.borrowed(), scale));
            }
            Parts::List(list) if list.child.size() > 0 && list.child.dense(2).is_some() => {
                *form = facts.append_list(list, scale)?;
            }
            Parts::Pieces(pieces) if pieces.iter().all(|piece| piece.count == 1 && piece.child.is_basic()) => {
                *form = facts.append_basics(pieces, scale)?;
            }
            _ => (*form, *depth) = (facts.append_all(shape, scale)?, shape.depth()),
        }
        let bounds = &mut facts.bounds;
        if let Some((lb, extent)) = shape.resize {
            let lb = lb.checked_mul(scale)?;
            bounds.lower = Some(Span::at(lb));
            bounds.upper = Some(Span::at(lb.checked_add(extent.checked_mul(scale)?)?));
        }
        (facts.lb, facts.extent) = bounds.resolve()?;
        bounds.padded = bounds.upper.is_none().then(|| Span::at(facts.lb + facts.extent)).filter(|_| facts.size > 0);
        Some(())
    }

    fn pair(value: Predefined, index: Predefined, element: Element) -> Self {
        let index_at = value.scalar().pair_layout(index.scalar()).0 as isize;
        let pieces = [Piece::block(0, 1, value.datatype()), Piece::block(index_at, 1, index.datatype())];
        let mut node = Self::blank(Shape::new(Unit::Bytes, Parts::Pieces(pieces.into())));
        node.fill().expect("a pair is a few bytes long");
        node.leaf = Some(element);
        node.facts.element = Some(element);
        node
    }

    fn basic(predefined: Predefined) -> Self {
        let mut node = Self::blank(Shape::new(Unit::Bytes, Parts::Pieces(Vec::new())));
        node.leaf = Some(Element::Named(predefined));
        node.form = Step::of_runs(Loop::once(0, predefined.size()));
        node.facts = Facts::of_basic(predefined);
        node
    }

    #[cold]
    fn dismantle(&mut self) {
        self.form.body = None;
        let mut pending = Vec::new();
        self.shape.parts.surrender(&mut pending);
        while let Some(child) = pending.pop() {
            if let Some(mut orphan) = child.0.into_inner() {
                orphan.shape.parts.surrender(&mut pending);
            }
        }
    }
}

impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        if self.depth > SHALLOW {
            self.dismantle();
        }
    }
}

impl Datatype {
    pub(crate) fn named(predefined: Predefined) -> Self {
        Self(Counted::permanent(match predefined.class() {
            Class::Pair(value, index) => Node::pair(value, index, Element::Named(predefined)),
            _ => Node::basic(predefined),
        }))
    }

    pub(crate) fn unnamed_pair(value: Predefined, index: Predefined) -> Self {
        let pair = Node::pair(value, index, Element::Pair(value, index));
        // SAFETY: it is written whole.
        Self(unsafe { Counted::in_place(|place: *mut Node| place.write(pair)) })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.facts.size
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.0.facts.lb
    }

    #[inline]
    pub fn ub(&self) -> isize {
        self.0.facts.lb + self.0.facts.extent
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.0.facts.extent
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.0.facts.bounds.data.map_or(0, |data| data.low)
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.facts.bounds.data.map_or(0, |data| data.high - data.low)
    }

    /// The offset of the lowest byte that `count` items touch, and the length from there to past the highest: what a
    /// temporary buffer or a window must cover. `None` on overflow.
    pub fn footprint(&self, count: usize) -> Option<(isize, usize)> {
        let Some(data) = self.0.facts.bounds.data.filter(|_| count > 0) else { return Some((0, 0)) };
        let all = data.repeated(count, self.extent())?;
        Some((all.low, all.high.checked_sub(all.low)? as usize))
    }

    /// The offset from the base address at which `count` items lie, if they are one run of bytes in order.
    #[inline]
    pub fn dense(&self, count: usize) -> Option<isize> {
        if count == 0 || self.size() == 0 { Some(0) } else { self.0.facts.is_one_run(count).then(|| self.true_lb()) }
    }

    /// The one kind of operand that all the data is made of.
    pub fn element(&self) -> Option<Element> {
        self.0.facts.element
    }

    /// The one predefined type that all the data is made of.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        match self.0.facts.element? {
            Element::Named(predefined) => Some(predefined),
            Element::Pair(..) => None,
        }
    }

    /// Whether this is a predefined type of one element.
    #[inline]
    fn is_basic(&self) -> bool {
        self.0.depth == 0 && self.size() > 0
    }

    #[inline]
    pub(crate) fn is_shallow(&self) -> bool {
        self.0.depth <= SHALLOW
    }

    /// Tells nodes apart while they live.
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref::<Node>(&self.0).addr()
    }

    /// Each distinct node once, children before parents, without looking inside those that `opaque` picks.
    pub(crate) fn bottom_up(&self, opaque: impl Fn(&Node) -> bool) -> Vec<&Self> {
        let mut order = Vec::new();
        let mut seen = FxHashSet::default();
        let mut path = vec![(self, 0)];
        while let Some((datatype, next)) = path.pop() {
            match datatype.0.shape.child(next).filter(|_| next > 0 || !opaque(&datatype.0)) {
                Some(child) => {
                    path.push((datatype, next + 1));
                    if seen.insert(child.id()) {
                        path.push((child, 0));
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
