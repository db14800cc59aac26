//! MPI's matching rule: a message takes the oldest receive that fits it, and a receive the oldest message.
//!
//! Each queue is a plain list, which is fastest while matches lie near its head. A search that has to go deep moves the
//! whole list into an ordered index, so no entry is scanned many times. Whatever is indexed is older than the list.

#[cfg(test)]
mod model;
mod posted;
mod unexpected;

pub(crate) use posted::Posted;
pub(crate) use unexpected::{Cancellable, Enveloped, Unexpected};

pub const ANY_SOURCE: i32 = -1;
pub const ANY_TAG: i32 = -2;

/// How many entries a search may pass over before the list is indexed.
const SHALLOW: usize = if cfg!(test) { 3 } else { 32 };

/// The positions of a list that a cancellation looks at before it has the list indexed.
fn near_ends(len: usize) -> impl Iterator<Item = usize> {
    (0..len.min(SHALLOW)).flat_map(move |distance| [distance, len - 1 - distance])
}

/// A space of messages. Nothing sent in one can be received in another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Context(pub u64);

/// How many contexts in a row belong to one communicator, each for another purpose.
pub const SUBCONTEXTS: usize = 8;

/// A queue for each subcontext, so that pending collectives and the like are never in the way of the program's messages.
#[derive(Default)]
pub(crate) struct BySubcontext<Q>([Q; SUBCONTEXTS]);

impl<Q> BySubcontext<Q> {
    #[inline(always)]
    pub(crate) fn of(&mut self, context: Context) -> &mut Q {
        &mut self.0[context.0 as usize % SUBCONTEXTS]
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = &Q> {
        self.0.iter()
    }

    pub(crate) fn queues_mut(&mut self) -> impl Iterator<Item = &mut Q> {
        self.0.iter_mut()
    }
}

/// What a message is matched by. In a receive, it may hold wildcards; otherwise source and tag are not negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Envelope {
    pub context: Context,
    /// The sender's rank in its communicator.
    pub source: i32,
    pub tag: i32,
}

/// Which fields of a pattern are wildcards: bit 0 for the source and bit 1 for the tag.
#[derive(Clone, Copy)]
struct Shape(u8);

/// A set of shapes, so that an index pays only for the wildcards that are in use.
#[derive(Clone, Copy, Default)]
struct Shapes(u8);

impl Shapes {
    /// Says whether the shape is new.
    fn insert(&mut self, shape: Shape) -> bool {
        let before = self.0;
        self.0 |= 1 << shape.0;
        self.0 != before
    }

    fn iter(self) -> impl Iterator<Item = Shape> {
        (0..4).filter(move |shape| self.0 & 1 << shape != 0).map(Shape)
    }
}

impl Envelope {
    /// Whether this pattern takes a message with the envelope `message`.
    #[inline(always)]
    pub fn accepts(&self, message: &Envelope) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == ANY_SOURCE)
            && (self.tag == message.tag || self.tag == ANY_TAG)
    }

    fn shape(&self) -> Shape {
        Shape(u8::from(self.source == ANY_SOURCE) | u8::from(self.tag == ANY_TAG) << 1)
    }

    /// The one pattern of `shape` that accepts this envelope.
    fn widened(self, shape: Shape) -> Envelope {
        let source = if shape.0 & 1 != 0 { ANY_SOURCE } else { self.source };
        let tag = if shape.0 & 2 != 0 { ANY_TAG } else { self.tag };
        Envelope { context: self.context, source, tag }
    }

    /// The keys of an index, ordered by pattern and then by age, that have this pattern.
    fn all_ages(self) -> std::ops::RangeInclusive<(Envelope, u64)> {
        (self, 0)..=(self, u64::MAX)
    }
}
