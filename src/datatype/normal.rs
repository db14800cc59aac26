//! The normal form: a type's data as nested strided loops over runs of bytes, with neighbours merged. Each node is made
//! with its form, which shares its children's, and so costs no more than the description that is new.
//!
//! Offsets wrap. A partial sum may overflow where the whole, which the bounds vouch for, does not.

use std::num::NonZeroUsize;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Datatype;
use crate::shape::{Piece, Shape};

/// A child's steps are copied into its parent up to this many, so that they can merge with their neighbours.
const INLINE_STEPS: usize = 16;

/// `count` turns, `stride` apart from `offset` on, that pack `size` bytes each.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Loop {
    pub offset: isize,
    pub count: usize,
    pub stride: isize,
    pub size: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Step {
    pub turns: Loop,
    /// What one turn does. `None` is a run of bytes.
    pub body: Option<Body>,
    /// The bytes that the earlier steps of the body pack.
    pub start: usize,
}

/// One of a list of runs. It ends, among the packed bytes, where the next starts; the last only marks that end.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub offset: isize,
    pub start: usize,
}

/// Steps in packing order. None is empty of data.
#[derive(Clone)]
pub(crate) enum Body {
    Loops(Arc<[Step]>),
    /// The short form of steps that are one run each, with their size if it is known to be the same for all.
    Runs(Arc<[Run]>, Option<NonZeroUsize>),
}

/// A borrowed [`Body`].
#[derive(Clone, Copy)]
pub(crate) enum Steps<'a> {
    Loops(&'a [Step]),
    Runs(&'a [Run], Option<NonZeroUsize>),
}

impl Loop {
    #[inline]
    pub(crate) fn once(offset: isize, size: usize) -> Self {
        Self { offset, count: 1, stride: 0, size }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.count * self.size
    }

    #[inline]
    pub fn offset_of(&self, turn: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(turn as isize))
    }

    #[inline]
    pub(crate) fn moved(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies of this loop, `stride` apart, if they are still one loop.
    #[inline(always)]
    fn fused(self, is_run: bool, count: usize, stride: isize) -> Option<Self> {
        if count == 1 {
            Some(self)
        } else if self.count > 1 {
            (self.stride.checked_mul(self.count as isize) == Some(stride))
                .then(|| Self { count: self.count * count, ..self })
        } else if is_run && stride == self.size as isize {
            Some(Self { size: self.size * count, ..self })
        } else {
            Some(Self { count, stride, ..self })
        }
    }
}

impl<'a> Steps<'a> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Loops(steps) => steps.len(),
            Self::Runs(runs, _) => runs.len() - 1,
        }
    }

    /// A step's loop, its body, and the bytes that the earlier steps pack.
    #[inline(always)]
    pub fn get(self, index: usize) -> (Loop, Option<Steps<'a>>, usize) {
        match self {
            Self::Loops(steps) => (steps[index].turns, steps[index].steps(), steps[index].start),
            Self::Runs(runs, _) => {
                let Run { offset, start } = runs[index];
                (Loop::once(offset, runs[index + 1].start - start), None, start)
            }
        }
    }

    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = (Loop, Option<Steps<'a>>, usize)> {
        (0..self.len()).map(move |index| self.get(index))
    }

    /// The step that packs this byte.
    pub fn find(self, position: usize) -> usize {
        match self {
            _ if position == 0 => 0,
            Self::Loops(steps) => steps.partition_point(|step| step.start <= position) - 1,
            Self::Runs(runs, _) => runs.partition_point(|run| run.start <= position) - 1,
        }
    }
}

impl Step {
    #[inline]
    pub fn of_runs(turns: Loop) -> Self {
        Self { turns, body: None, start: 0 }
    }

    #[inline(always)]
    pub fn steps(&self) -> Option<Steps<'_>> {
        self.body.as_ref().map(|body| match body {
            Body::Loops(steps) => Steps::Loops(steps),
            Body::Runs(runs, size) => Steps::Runs(runs, *size),
        })
    }

    #[inline(never)]
    pub fn of_pieces(shape: &Shape, scale: isize) -> Self {
        let mut merged = Merged::default();
        for index in 0..shape.len() {
            let piece = shape.piece(index);
            if piece.items() > 0 {
                merged.add(Self::of_piece(piece, scale));
            }
        }
        merged.finish()
    }

    /// No run of a list starts where the one before it ends.
    #[inline]
    pub fn of_list(runs: Arc<[Run]>, common_size: Option<usize>) -> Self {
        let turns = Loop::once(0, runs[runs.len() - 1].start);
        Self { turns, body: Some(Body::Runs(runs, common_size.and_then(NonZeroUsize::new))), start: 0 }
    }

    /// The form of a list that is one loop, or a sequence of long ones.
    #[inline]
    pub fn of_regular_list(runs: &[Run]) -> Option<Self> {
        let (count, size) = (runs.len() - 1, runs[1].start);
        let stride = if count > 1 { runs[1].offset.wrapping_sub(runs[0].offset) } else { 0 };
        let turns = Loop { offset: runs[0].offset, count, stride, size };
        for turn in 1..count {
            if runs[turn].offset != turns.offset_of(turn) || runs[turn + 1].start - runs[turn].start != size {
                return if count > INLINE_STEPS { Self::of_long_loops(runs) } else { None };
            }
        }
        Some(Self::of_runs(turns))
    }

    fn of_long_loops(runs: &[Run]) -> Option<Self> {
        /// Loops of this many turns are quicker than a list.
        const LONG: usize = 8;
        // Most lists show at once that they have no such loops.
        let pace = |at: usize| (runs[at + 1].offset.wrapping_sub(runs[at].offset), runs[at + 1].start - runs[at].start);
        if pace(1) != pace(2) && pace(4) != pace(5) {
            return None;
        }
        let mut merged = Merged::default();
        for (index, [run, next]) in runs.array_windows().enumerate() {
            merged.settle(Self::of_runs(Loop::once(run.offset, next.start - run.start)));
            if merged.steps.len() > 2 + index / LONG {
                return None;
            }
        }
        Some(merged.finish())
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        self.body.is_none() && self.turns.count == 1
    }

    /// The piece must have data.
    #[inline(always)]
    pub fn of_piece(piece: Piece<&Datatype>, scale: isize) -> Self {
        let block = piece.child.0.form.clone().repeated(piece.length, piece.child.extent());
        let mut step = block.repeated(piece.count, piece.stride.wrapping_mul(scale));
        step.turns = step.turns.moved(piece.displacement.wrapping_mul(scale));
        step
    }

    #[inline(always)]
    fn repeated(self, count: usize, stride: isize) -> Self {
        if let Some(turns) = self.turns.fused(self.body.is_none(), count, stride) {
            return Self { turns, ..self };
        }
        let turns = Loop { offset: 0, count, stride, size: self.turns.bytes() };
        Self { turns, body: Some(Body::Loops(Arc::new([self]))), start: 0 }
    }

    /// Lengthens this run by `next`, if that is a run that starts where it ends.
    #[inline]
    fn join_run(&mut self, next: &Self) -> bool {
        let touches = self.turns.offset.wrapping_add_unsigned(self.turns.size) == next.turns.offset;
        let joins = touches && self.is_run() && next.is_run();
        if joins {
            self.turns.size += next.turns.size;
        }
        joins
    }

    /// Adds the turns of `next`, if they do the same and keep this step's pace.
    #[inline]
    fn join_turns(&mut self, next: &Self) -> bool {
        let (ours, theirs) = (self.turns, next.turns);
        let stride = if ours.count == 1 { theirs.offset.wrapping_sub(ours.offset) } else { ours.stride };
        let joined = Loop { count: ours.count + theirs.count, stride, ..ours };
        let does_the_same = match (&self.body, &next.body) {
            (None, None) => ours.size == theirs.size,
            (Some(Body::Loops(one)), Some(Body::Loops(other))) => Arc::ptr_eq(one, other),
            (Some(Body::Runs(one, _)), Some(Body::Runs(other, _))) => Arc::ptr_eq(one, other),
            _ => false,
        };
        let joins = does_the_same
            && joined.offset_of(ours.count) == theirs.offset
            && (theirs.count == 1 || theirs.stride == stride);
        if joins {
            self.turns = joined;
        }
        joins
    }
}

/// A body in the making. Runs are made as long as they can be before any are taken for turns of one loop.
#[derive(Default)]
struct Merged {
    steps: SmallVec<[Step; 4]>,
    growing: Option<Step>,
}

impl Merged {
    #[inline(always)]
    fn add(&mut self, step: Step) {
        match step.steps() {
            Some(body) if step.turns.count == 1 && body.len() <= INLINE_STEPS => {
                self.add_copies(body, step.turns.offset)
            }
            _ => self.push(step),
        }
    }

    fn add_copies(&mut self, body: Steps<'_>, origin: isize) {
        for index in 0..body.len() {
            let inner = if let Steps::Loops(steps) = body { steps[index].body.clone() } else { None };
            self.push(Step { turns: body.get(index).0.moved(origin), body: inner, start: 0 });
        }
    }

    #[inline(always)]
    fn push(&mut self, next: Step) {
        if !self.growing.as_mut().is_some_and(|growing| growing.join_run(&next))
            && let Some(grown) = self.growing.replace(next)
        {
            self.settle(grown);
        }
    }

    #[inline(always)]
    fn settle(&mut self, step: Step) {
        if !self.steps.last_mut().is_some_and(|last| last.join_turns(&step)) {
            self.steps.push(Step { start: self.bytes(), ..step });
        }
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.steps.last().map_or(0, |last| last.start + last.turns.bytes())
    }

    fn finish(&mut self) -> Step {
        if let Some(grown) = self.growing.take() {
            self.settle(grown);
        }
        if self.steps.len() <= 1 {
            return self.steps.pop().unwrap_or_default();
        }
        let turns = Loop::once(0, self.bytes());
        let body = self.steps.iter_mut().map(std::mem::take).collect();
        Step { turns, body: Some(Body::Loops(body)), start: 0 }
    }
}

impl Datatype {
    /// The loop over `count` items, which hold data, and its body.
    #[inline]
    pub(crate) fn items(&self, count: usize) -> (Loop, Option<Steps<'_>>) {
        let form = &self.0.form;
        match form.turns.fused(form.body.is_none(), count, self.extent()) {
            Some(turns) => (turns, form.steps()),
            None => {
                let turns = Loop { offset: 0, count, stride: self.extent(), size: self.size() };
                (turns, Some(Steps::Loops(std::slice::from_ref(form))))
            }
        }
    }
}
