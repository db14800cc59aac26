//! The middle path for one predefined type on both sides, and any memory that is reached directly. It needs no datatype
//! and counts no reference. Like the [short paths](super::short), it leaves every mistake to the general one.

use ferrule_datatype::{Element, Kernel, Operation, Predefined, kernel};
use ferrule_sys::copy;

use super::Entry;
use super::access::{Items, Target};
use super::control::Control;
use super::job::Action;
use super::memory::{self, Memory};
use super::queue::Access;
use crate::object::attribute::WinFlavor;
use crate::{Buffer, Result, with};

/// An accumulate holds the guard for this many bytes at a time. One that fetches them finds them still in the cache.
pub(super) const STEP: usize = 16 << 10;

impl Entry {
    /// The address of `len` bytes at the target, if they are known to be in the window and may be accessed now.
    #[inline(always)]
    fn locate_anywhere(&self, target: &Target, len: usize) -> Option<usize> {
        let (rank, window) = (target.rank as u32 as usize, &*self.window);
        let (port, control) =
            (self.ports.get(rank).filter(|port| self.is_open_to(port.claim))?, window.control.as_ref()?);
        let offset = (target.displacement as usize).checked_mul(port.unit)?;
        let is_inside = match window.flavor {
            WinFlavor::Dynamic => port.region.still_covers(&control.slots()[rank], offset, len),
            _ => offset.checked_add(len)? <= window.members[rank].size,
        };
        is_inside.then_some(port.base + offset)
    }
}

/// `None` if it has done nothing. A compare-and-swap's origin is both its operands.
///
/// # Safety
/// As for [`put`](super::access::put), for `origin` and `result`.
#[inline(always)]
pub(super) unsafe fn access(
    action: Action,
    origin: Items,
    result: Option<Items>,
    target: Target,
) -> Option<Result<()>> {
    let (item, size) = (Predefined::from_code(target.datatype.0)?, Predefined::dense_size(target.datatype.0)?);
    let len = size.checked_mul(target.count).filter(|len| isize::try_from(*len).is_ok())?;
    let operand_len = match action {
        Action::Get | Action::Accumulate(Operation::NoOp) => 0,
        Action::CompareAndSwap => origin.count,
        _ => origin.mirror(&target).then_some(len)?,
    };
    if result.is_some_and(|result| !result.mirror(&target)) {
        return None;
    }
    let kernel = if let Action::Accumulate(operation) = action { Some(kernel(operation, item)?) } else { None };
    let (window, address, is_active) = with(
        #[inline(always)]
        |engine| {
            let entry = engine.osc.windows.get_mut(target.window.0)?;
            let address = entry.locate_anywhere(&target, len)?;
            if len > 0 {
                (entry.issued, entry.stored) = (true, true);
            }
            // SAFETY: it is used only during this call.
            Some((unsafe { entry.borrow_window() }, address, !entry.is_passive()))
        },
    )?;
    let (rank, result) = (target.rank as usize, result.map(|result| result.address));
    // SAFETY: the place is in the window, and the caller vouches for the rest.
    unsafe {
        match (&window.members[rank].memory, kernel) {
            _ if len == 0 => {}
            (Memory::Private(pid, neighbour), _) => {
                let operand = &Buffer::contiguous(origin.address as *const u8, operand_len);
                let result = result.map(|result| Buffer::contiguous(result as *const u8, len));
                let (element, result) = (kernel.map(|_| (Element::Named(item), size)), result.as_ref());
                let access = Access { action, address, layout: None, len, element, operand, result, is_active };
                return Some(neighbour.submit(*pid, access).map_err(|cause| memory::unreachable(rank, &cause)));
            }
            (_, None) if action == Action::Put => (address as *mut u8).copy_from(origin.address as *const u8, len),
            (_, None) if action == Action::Get => (result? as *mut u8).copy_from(address as *const u8, len),
            (_, kernel) => {
                // Programs give the operand's memory for the result, which takes a copy.
                if result.is_some_and(|result| result.abs_diff(origin.address) < len || result.abs_diff(address) < len)
                {
                    return None;
                }
                let operand = (operand_len > 0).then_some(origin.address);
                accumulate_in_place(window.control.as_ref()?, rank, kernel?, (address, operand, result), len);
            }
        }
    }
    Some(Ok(()))
}

/// # Safety
/// `len` bytes must be mapped at each address, of which the first must be in the memory of `rank`.
#[inline(always)]
unsafe fn accumulate_in_place(
    control: &Control,
    rank: usize,
    kernel: Kernel,
    (address, operand, result): (usize, Option<usize>, Option<usize>),
    len: usize,
) {
    // Every dense type's size is a power of two.
    let shift = kernel.stride().trailing_zeros();
    let mut done = 0;
    while done < len {
        let (items, step) = ((address + done) as *mut u8, STEP.min(len - done));
        let _guard = control.guard(rank);
        // SAFETY: passed on from the caller.
        unsafe {
            if let Some(result) = result {
                copy::bytes(items, (result + done) as *mut u8, step);
            }
            if let Some(operand) = operand {
                kernel.apply(items, (operand + done) as *const u8, items, step >> shift);
            }
        }
        done += step;
    }
}
