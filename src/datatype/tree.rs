//! The type tree. All that can be asked of a type in constant time is worked out when its node is made. Nothing
//! recurses on the depth of a tree, unless that is [shallow](Datatype::is_shallow).

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::Predefined;
use crate::bounds::Span;
use crate::facts::Facts;
use crate::normal::{Loop, Step};
use crate::predefined::Class;
use crate::shape::{Parts, Piece, Shape, Unit};

/// Any stack has room to recurse over a tree of this depth.
const SHALLOW: usize = 16;

/// An immutable MPI datatype. Clones share it.
#[derive(Clone)]
pub struct Datatype(pub(crate) Arc<Node>);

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
    /// `None` if a size or a bound overflows.
    #[inline]
    pub fn build(self) -> Option<Datatype> {
        // The node is too large to be moved cheaply, so it is filled in place.
        let mut node = Arc::new(Node::blank(self));
        Arc::get_mut(&mut node)?.fill()?;
        Some(Datatype(node))
    }
}

impl Node {
    #[inline]
    fn blank(shape: Shape) -> Self {
        Self { form: Step::default(), shape, leaf: None, facts: Facts::default(), depth: 0 }
    }

    fn fill(&mut self) -> Option<()> {
        let Self { form, shape, facts, depth, .. } = self;
        let scale = shape.scale();
        (facts.single_run, facts.last_ascending) = (true, Some(isize::MIN));
        facts.element = shape.child(0).and_then(|child| child.0.facts.element);
        *depth = (0..).map_while(|index| shape.child(index)).map(|child| child.0.depth + 1).max().unwrap_or(0);
        match &shape.parts {
            Parts::List(blocks, child) if child.size() > 0 && child.dense(2).is_some() => {
                *form = facts.append_list(blocks, &child.0.facts, scale)?;
            }
            _ => {
                for piece in shape.pieces().filter(|piece| piece.count > 0 && piece.length > 0) {
                    facts.append(piece, scale)?;
                }
                if let Some(data) = facts.bounds.data {
                    let only_run = || Step::of_runs(Loop::once(data.low, facts.size));
                    *form = if facts.single_run { only_run() } else { Step::of_shape(shape) };
                }
            }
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
        let mut node = Self::blank(Shape::new(Unit::Bytes, Parts::Pieces(pieces.into_iter().collect())));
        node.fill().expect("a pair is a few bytes long");
        node.leaf = Some(element);
        node.facts.element = Some(element);
        node
    }

    fn basic(predefined: Predefined) -> Self {
        let mut node = Self::blank(Shape::new(Unit::Bytes, Parts::none()));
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
            if let Some(mut orphan) = Arc::into_inner(child.0) {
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
        self.0.element
    }

    /// The one predefined type that all the data is made of.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        match self.0.facts.element? {
            Element::Named(predefined) => Some(predefined),
            Element::Pair(..) => None,
        }
    }

    /// Whether the displacements of one item's data never decrease, as those of a file view must not.
    pub fn is_monotonic(&self) -> bool {
        self.0.facts.last_ascending.is_some()
    }

    /// Whether each byte of one item lies after all earlier ones, as in a view that is written through.
    pub fn is_strictly_ascending(&self) -> bool {
        !self.0.facts.doubles_back
    }

    #[inline]
    pub(crate) fn is_shallow(&self) -> bool {
        self.0.depth <= SHALLOW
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
