//! The normal form: a type's data as nested strided loops over runs of bytes, with neighbours merged. Each node caches
//! its form and shares its children's, so committing costs no more than the description that is new.
//!
//! Offsets wrap. A partial sum may overflow where the whole, which the bounds vouch for, does not.

use std::sync::Arc;

use crate::Datatype;
use crate::tree::Piece;

/// Steps in packing order. None is empty of data.
pub(crate) type Form = Arc<[Step]>;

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

#[derive(Clone)]
pub(crate) struct Step {
    pub turns: Loop,
    /// What one turn does. `None` is a run of bytes.
    pub body: Option<Form>,
    /// The bytes that the earlier steps of the form pack.
    pub start: usize,
}

impl Loop {
    pub fn bytes(&self) -> usize {
        self.count * self.size
    }

    pub fn offset_of(&self, turn: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(turn as isize))
    }

    /// `count` copies of this loop, `stride` apart, if they are still one loop.
    #[inline]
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

impl Datatype {
    /// Computes the normal form, unless that has been done.
    pub fn commit(&self) {
        self.form();
    }

    #[inline]
    pub(crate) fn form(&self) -> &Form {
        self.0.form.get().unwrap_or_else(|| self.normalise_tree())
    }

    /// The loop over `count` items, which hold data, and its body.
    #[inline]
    pub(crate) fn items(&self, count: usize) -> (Loop, Option<&Form>) {
        let form = self.form();
        if let [only] = &**form
            && let Some(turns) = only.turns.fused(only.body.is_none(), count, self.extent())
        {
            return (turns, only.body.as_ref());
        }
        (Loop { offset: 0, count, stride: self.extent(), size: self.size() }, Some(form))
    }

    #[cold]
    fn normalise_tree(&self) -> &Form {
        for datatype in self.bottom_up(|node| node.single_run || node.form.get().is_some()) {
            datatype.0.form.get_or_init(|| datatype.normalise());
        }
        self.form()
    }

    /// The children's forms must be ready, unless this type is one run.
    fn normalise(&self) -> Form {
        if self.0.single_run && self.size() > 0 {
            let turns = Loop { offset: self.true_lb(), count: 1, stride: 0, size: self.size() };
            return Arc::new([Step { turns, body: None, start: 0 }]);
        }
        let scale = self.0.shape.scale();
        let mut steps = Vec::new();
        for piece in self.0.shape.pieces.iter().filter(|piece| piece.items() > 0) {
            append(&mut steps, piece, scale);
        }
        // Runs are made as long as they can be before any are taken for turns of one loop.
        steps.dedup_by(|next, last| join_runs(last, next));
        steps.dedup_by(|next, last| join_turns(last, next));
        let mut start = 0;
        for step in &mut steps {
            step.start = start;
            start += step.turns.bytes();
        }
        steps.into()
    }
}

fn append(steps: &mut Vec<Step>, piece: &Piece, scale: isize) {
    let stride = piece.stride.wrapping_mul(scale);
    let (block, body) = piece.child.items(piece.length);
    let (turns, body) = match block.fused(body.is_none(), piece.count, stride) {
        Some(turns) => (turns, body.cloned()),
        None => {
            let inner: Form = Arc::new([Step { turns: block, body: body.cloned(), start: 0 }]);
            (Loop { offset: 0, count: piece.count, stride, size: block.bytes() }, Some(inner))
        }
    };
    let moved = |turns: Loop, by: isize| Loop { offset: turns.offset.wrapping_add(by), ..turns };
    let turns = moved(turns, piece.displacement.wrapping_mul(scale));
    match body {
        Some(body) if turns.count == 1 && body.len() <= INLINE_STEPS => {
            steps.extend(body.iter().map(|step| Step { turns: moved(step.turns, turns.offset), ..step.clone() }));
        }
        body => steps.push(Step { turns, body, start: 0 }),
    }
}

/// Lengthens the run `last` by `next`, if that is a run that starts where it ends.
fn join_runs(last: &mut Step, next: &Step) -> bool {
    let is_run = |step: &Step| step.body.is_none() && step.turns.count == 1;
    let joins =
        is_run(last) && is_run(next) && last.turns.offset.wrapping_add_unsigned(last.turns.size) == next.turns.offset;
    if joins {
        last.turns.size += next.turns.size;
    }
    joins
}

/// Adds the turns of `next` to `last`, if they do the same and keep its pace.
fn join_turns(last: &mut Step, next: &Step) -> bool {
    let (ours, theirs) = (last.turns, next.turns);
    let stride = if ours.count == 1 { theirs.offset.wrapping_sub(ours.offset) } else { ours.stride };
    let joined = Loop { count: ours.count + theirs.count, stride, ..ours };
    let joins = ours.size == theirs.size
        && last.body.as_ref().map(Arc::as_ptr) == next.body.as_ref().map(Arc::as_ptr)
        && joined.offset_of(ours.count) == theirs.offset
        && (theirs.count == 1 || theirs.stride == stride);
    if joins {
        last.turns = joined;
    }
    joins
}
