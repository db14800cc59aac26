//! A checked access, and how it is carried out on mapped memory. The data passes through
//! packed chunks, unless both ends allow a straight copy.

use std::ops::Range;

use ferrule_datatype::{Cursor, Datatype, Kernel, Operation};

use super::Window;
use super::memory::View;
use crate::Buffer;

/// Short enough to stay in the cache, and not to hog a guard.
const CHUNK: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Put,
    Get,
    Accumulate(Operation),
    /// The operand is the new item and then the expected one.
    CompareAndSwap,
}

/// Items in a member's memory.
pub(super) struct Place {
    /// From the member's base. It wraps, since only the type's displacements need lead into the window.
    pub offset: usize,
    pub count: usize,
    pub datatype: Datatype,
}

impl Place {
    pub(super) fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    pub(super) fn cursor(&self) -> Cursor {
        Cursor::new(&self.datatype, self.count)
    }
}

pub(super) struct Job {
    pub action: Action,
    pub place: Place,
    /// It may be shorter than the place.
    pub operand: Buffer,
    /// Gets all that the place held.
    pub result: Option<Buffer>,
}

impl Job {
    /// The packed bytes of the place that are touched.
    pub(super) fn len(&self) -> usize {
        if self.result.is_some() { self.place.len() } else { self.operand.len() }
    }

    pub(super) fn kernel(&self) -> Option<Kernel> {
        let Action::Accumulate(operation) = self.action else { return None };
        self.place.datatype.kernel(operation).map(Kernel::packed)
    }

    /// The operand's bytes in `range`, as far as it has them.
    fn operand<'a>(&'a self, range: &Range<usize>, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let len = range.end.min(self.operand.len()).saturating_sub(range.start);
        match self.operand.start() {
            _ if len == 0 => &[],
            // SAFETY: the range lies within the buffer, which is one run.
            Some(start) => unsafe { std::slice::from_raw_parts(start.add(range.start), len) },
            None => {
                scratch.resize(len, 0);
                self.operand.read(range.start, scratch);
                scratch
            }
        }
    }

    fn copy(&self, mut view: View) {
        let origin = self.result.as_ref().unwrap_or(&self.operand);
        let step = if origin.start().is_some() { self.len() } else { CHUNK };
        let mut scratch = Vec::new();
        for piece in pieces(self.len(), step) {
            match (&self.result, origin.start()) {
                (None, _) => view.write(piece.start, self.operand(&piece, &mut scratch)),
                (Some(_), Some(start)) => {
                    // SAFETY: the piece lies within the result, which is one run and ours to write.
                    let out = unsafe { std::slice::from_raw_parts_mut(start.add(piece.start), piece.len()) };
                    view.read(piece.start, out);
                }
                (Some(result), None) => {
                    scratch.resize(piece.len(), 0);
                    view.read(piece.start, &mut scratch);
                    result.write(piece.start, &scratch);
                }
            }
        }
    }

    /// `guard` shuts out other accumulates for as long as its result lives.
    fn accumulate<G>(&self, mut view: View, guard: impl Fn() -> G) {
        let kernel = self.kernel().expect("the origin checked the operation");
        let replaces = self.action == Action::Accumulate(Operation::Replace);
        // SAFETY: each caller below passes as many bytes at `left` as `right` has.
        let combine = |left: *mut u8, right: &[u8]| unsafe {
            kernel.apply(left, right.as_ptr(), left, right.len() / kernel.stride());
        };
        let [mut scratch, mut old, mut new] = [const { Vec::new() }; 3];
        for piece in pieces(self.len(), CHUNK - CHUNK % kernel.stride()) {
            let (at, operand) = (piece.start, self.operand(&piece, &mut scratch));
            let _guard = guard();
            let in_place = view.run(at);
            if self.result.is_some() || !replaces && in_place.is_none() {
                old.resize(piece.len(), 0);
                view.read(at, &mut old);
            }
            match in_place {
                _ if operand.is_empty() => {}
                _ if replaces => view.write(at, operand),
                Some(items) => combine(items, operand),
                None if self.result.is_none() => {
                    combine(old.as_mut_ptr(), operand);
                    view.write(at, &old);
                }
                None => {
                    new.clear();
                    new.extend_from_slice(&old[..operand.len()]);
                    combine(new.as_mut_ptr(), operand);
                    view.write(at, &new);
                }
            }
            // The result is stored last, in case the program gave the operand's memory for it.
            self.result.iter().for_each(|result| result.write(at, &old));
        }
    }

    fn compare_and_swap<G>(&self, mut view: View, _guard: G) {
        let (operands, mut old) = (self.operand.to_vec(), vec![0; self.place.len()]);
        let (new, expected) = operands.split_at(old.len());
        view.read(0, &mut old);
        if old == expected {
            view.write(0, new);
        }
        self.result.iter().for_each(|result| result.write(0, &old));
    }
}

fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step.max(1)).map(move |start| start..len.min(start + step))
}

impl Window {
    /// The place must lie in the memory of `rank`, which must be mapped. On the message path only the server may call
    /// this, which is what makes accumulates atomic there.
    pub(super) fn perform(&self, rank: usize, job: &Job) {
        let member = &self.members[rank];
        assert!(member.memory.is_mapped());
        // SAFETY: the place has been checked against the member's memory.
        let view = unsafe { View::new(member.base, &job.place) };
        let guard = || self.control.as_ref().map(|control| control.guard(rank));
        match job.action {
            Action::Put | Action::Get => job.copy(view),
            Action::Accumulate(_) => job.accumulate(view, guard),
            Action::CompareAndSwap => job.compare_and_swap(view, guard()),
        }
    }
}
