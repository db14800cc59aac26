//! A checked access, and how it is carried out on mapped memory.

use std::ops::Range;

use ferrule_datatype::{Cursor, Datatype, Kernel, Operation};

use super::Window;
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

    /// `guard` shuts out other accumulates for as long as its result lives.
    fn accumulate<G>(&self, items: Buffer, guard: impl Fn() -> G) {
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
            let in_place = items.start().map(|start| start.wrapping_add(at));
            if self.result.is_some() || !replaces && in_place.is_none() {
                old.resize(piece.len(), 0);
                items.read(at, &mut old);
            }
            match in_place {
                _ if operand.is_empty() => {}
                _ if replaces => items.write(at, operand),
                Some(start) => combine(start, operand),
                None if self.result.is_none() => {
                    combine(old.as_mut_ptr(), operand);
                    items.write(at, &old);
                }
                None => {
                    new.clear();
                    new.extend_from_slice(&old[..operand.len()]);
                    combine(new.as_mut_ptr(), operand);
                    items.write(at, &new);
                }
            }
            // The result is stored last, in case the program gave the operand's memory for it.
            self.result.iter().for_each(|result| result.write(at, &old));
        }
    }

    fn compare_and_swap<G>(&self, items: Buffer, _guard: G) {
        let (operands, mut old) = (self.operand.to_vec(), vec![0; self.place.len()]);
        let (new, expected) = operands.split_at(old.len());
        items.read(0, &mut old);
        if old == expected {
            items.write(0, new);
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
        let Place { offset, count, datatype } = &job.place;
        // SAFETY: the place has been checked against the member's memory.
        let items = unsafe { Buffer::typed(member.base.wrapping_add(*offset) as *const u8, *count, datatype) };
        let guard = || self.control.as_ref().map(|control| control.guard(rank));
        match job.action {
            Action::Put => items.copy_from(&job.operand),
            Action::Get => job.result.iter().for_each(|result| result.copy_from(&items)),
            Action::Accumulate(_) => job.accumulate(items, guard),
            Action::CompareAndSwap => job.compare_and_swap(items, guard()),
        }
    }
}
