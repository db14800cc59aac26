//! Whole calls on mapped memory, for the thread that has the engine to itself. Each does all the work or none, and says
//! which. It takes arguments that have not been checked.

use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::fence;

use ferrule_datatype::{Operation, Predefined, kernel};
use ferrule_sys::copy;

use super::Entry;
use super::access::{Items, Target};
use super::passive::Completion;
use super::plain::STEP;
use crate::channel::ChannelId;
use crate::handle::WinHandle;
use crate::{hooks, state};

#[inline(always)]
fn with_entry<R>(handle: WinHandle, body: impl FnOnce(&mut Entry) -> Option<R>) -> Option<R> {
    if hooks::calls_are_observed() {
        return None;
    }
    ChannelId::MAIN.lock().with_if_biased(
        #[inline(always)]
        |main| {
            state::with_engine_of(
                main,
                #[inline(always)]
                |engine| body(engine.osc.windows.get_mut(handle.0)?),
            )
        },
    )
}

impl Entry {
    /// Counts a call of a passive epoch, unless it is [due to poll](Self::is_due_to_poll).
    #[inline(always)]
    fn count_spin(&mut self) -> Option<()> {
        let spins = self.spins.wrapping_add(1);
        (self.is_passive() && spins & self.poll_mask != 0).then(|| self.spins = spins)
    }
}

/// A put if `is_put`, and else a get.
///
/// # Safety
/// As for [`put`](super::access::put).
#[inline(always)]
pub unsafe fn copy(is_put: bool, has_request: bool, origin: Items, target: Target) -> Option<()> {
    let len = Predefined::dense_size(target.datatype.0)?.checked_mul(target.count)?;
    origin.mirror(&target).then_some(())?;
    let address = with_entry(
        target.window,
        #[inline(always)]
        |entry| {
            if has_request {
                entry.count_spin()?;
            }
            entry.locate(&target, len, is_put)
        },
    )?;
    let (from, to) = if is_put { (origin.address, address) } else { (address, origin.address) };
    // SAFETY: the window has these bytes, and the caller vouches for the origin's.
    unsafe {
        match len {
            8 => (to as *mut u64).write_unaligned((from as *const u64).read_unaligned()),
            _ => (to as *mut u8).copy_from(from as *const u8, len),
        }
    }
    Some(())
}

/// For several items, which are few enough to be combined inside the engine. One word is left to an atomic.
///
/// # Safety
/// As for [`accumulate`](super::access::accumulate).
#[inline(always)]
pub unsafe fn accumulate(
    operation: u32,
    has_request: bool,
    origin: Items,
    result: Option<Items>,
    target: Target,
) -> Option<()> {
    (2..STEP).contains(&target.count).then_some(())?;
    let len = Some(Predefined::dense_size(target.datatype.0)? * target.count).filter(|len| *len <= STEP)?;
    let operation = Operation::from_code(operation).filter(|operation| *operation != Operation::NoOp)?;
    let is_apart = |other: usize| result.is_none_or(|result| result.address.abs_diff(other) >= len);
    (origin.mirror(&target) && result.is_none_or(|result| result.mirror(&target)) && is_apart(origin.address))
        .then_some(())?;
    with_entry(
        target.window,
        #[inline(always)]
        |entry| {
            entry.all_mapped.then_some(())?;
            let kernel = kernel(operation, Predefined::from_code(target.datatype.0)?)?;
            if has_request {
                entry.count_spin()?;
            }
            let items = entry.locate(&target, len, true).filter(|items| is_apart(*items))? as *mut u8;
            let _guard = entry.window.control.as_ref()?.try_guard(target.rank as usize)?;
            // SAFETY: the window has these bytes, and the caller vouches for the origin's and the result's.
            unsafe {
                if let Some(result) = result {
                    copy::bytes(items, result.address as *mut u8, len);
                }
                kernel.apply(items, origin.address as *const u8, items, target.count);
            }
            Some(())
        },
    )
}

/// Flushes the accesses to one rank, or to all for `None`.
#[inline(always)]
pub fn flush(handle: WinHandle, rank: Option<i32>, completion: Completion) -> Option<()> {
    with_entry(
        handle,
        #[inline(always)]
        |entry| {
            (entry.all_mapped && rank.is_none_or(|rank| (rank as u32 as usize) < entry.ports.len())).then_some(())?;
            entry.count_spin()?;
            // Only a plain store can be overtaken by a later load.
            if completion == Completion::Both && entry.stored {
                entry.stored = false;
                fence(SeqCst);
            } else {
                fence(AcqRel);
            }
            Some(())
        },
    )
}
