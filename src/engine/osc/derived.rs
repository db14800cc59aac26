//! The middle path for a derived type in mapped memory, and as many items of a predefined type at the origin. The data is
//! not packed on its way. Like the [plain](super::plain) path, it leaves every mistake to the general one.

use std::mem::MaybeUninit;

use ferrule_datatype::{Cursor, Datatype, Kernel, Loop, Operation, Predefined, kernel};

use super::access::{Items, Target};
use super::job::Action;
use super::plain::STEP;
use crate::{types, with};

/// A shorter run is gathered with others, since a call of the kernel costs more than moving it twice.
const SHORTEST_IN_PLACE: usize = 64;
const GATHERED: usize = 2048;

/// `None` if it has done nothing.
///
/// # Safety
/// As for [`put`](super::access::put), for `origin` and `result`.
#[inline(always)]
pub(super) unsafe fn access(action: Action, origin: Items, result: Option<Items>, target: Target) -> Option<()> {
    let items = if action == Action::Get { result? } else { origin };
    // SAFETY: passed on from the caller.
    let len = unsafe { types::run(items.address as *const u8, items.count, items.datatype.0) }?.as_slice().len();
    let access = |datatype: &Datatype| {
        datatype.size().checked_mul(target.count).filter(|size| *size == len && len > 0)?;
        let kernel = match action {
            Action::Put | Action::Get => None,
            Action::Accumulate(operation) => Some(kernel_for(operation, origin, result, datatype, len)?),
            Action::CompareAndSwap => return None,
        };
        let (low, span) = datatype.footprint(target.count)?;
        let end = usize::try_from(low).ok()?.checked_add(span)?;
        // SAFETY: the window is used only during this call. It has all bytes from the base to the end of the items.
        unsafe {
            let (window, base) = with(|engine| {
                let entry = engine.osc.windows.get_mut(target.window.0)?;
                Some((entry.borrow_window(), entry.locate(&target, end, action != Action::Get)? as *mut u8))
            })?;
            let (control, data) = (window.control.as_ref()?, items.address as *mut u8);
            match kernel {
                None if action == Action::Put => datatype.unpack(base, len, 0, std::slice::from_raw_parts(data, len)),
                None => datatype.pack(base, len, 0, std::slice::from_raw_parts_mut(data, len)),
                Some(kernel) => {
                    let (mut cursor, mut done) = (Cursor::new(datatype, target.count), 0);
                    while done < len {
                        let (_guard, end) = (control.guard(target.rank as usize), done + STEP);
                        while let Some(runs) = cursor.next_runs(end - done, usize::MAX) {
                            if let Some(result) = result {
                                runs.pack(base, (result.address + done) as *mut u8);
                            }
                            combine(kernel, base, runs, data.add(done));
                            done += runs.bytes();
                        }
                    }
                }
            }
        }
        Some(())
    };
    types::is_committed(target.datatype).then(|| types::measure(target.datatype, access).ok()?)?
}

/// The kernel, if all sides are made of one type and the result is apart from the operand.
#[inline(always)]
fn kernel_for(
    operation: Operation,
    origin: Items,
    result: Option<Items>,
    target: &Datatype,
    len: usize,
) -> Option<Kernel> {
    let item = Predefined::from_code(origin.datatype.0).filter(|item| target.uniform() == Some(*item))?;
    let suits = |result: Items| {
        (result.count, result.datatype) == (origin.count, origin.datatype)
            && result.address != 0
            && result.address.abs_diff(origin.address) >= len
    };
    kernel(operation, item).filter(|_| result.is_none_or(suits))
}

/// # Safety
/// The runs at `base` must hold whole items of the kernel's, and `operand` as many that are packed.
#[inline(always)]
unsafe fn combine(kernel: Kernel, base: *mut u8, runs: Loop, operand: *const u8) {
    // Every dense type's size is a power of two.
    let per_run = runs.size >> kernel.stride().trailing_zeros();
    // SAFETY: passed on from the caller. No more runs are gathered than there is room for.
    unsafe {
        if runs.size >= SHORTEST_IN_PLACE || runs.count == 1 {
            for turn in 0..runs.count {
                let items = base.wrapping_offset(runs.offset_of(turn));
                kernel.apply(items, operand.add(turn * runs.size), items, per_run);
            }
            return;
        }
        let (mut room, most) = ([const { MaybeUninit::<u8>::uninit() }; GATHERED], GATHERED / runs.size);
        let gathered = room.as_mut_ptr().cast::<u8>();
        for first in (0..runs.count).step_by(most) {
            let some = Loop { offset: runs.offset_of(first), count: most.min(runs.count - first), ..runs };
            some.pack(base, gathered);
            kernel.apply(gathered, operand.add(first * runs.size), gathered, some.count * per_run);
            some.unpack(base, gathered);
        }
    }
}
