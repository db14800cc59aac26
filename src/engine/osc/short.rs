//! The short paths, for atomics on one word of mapped memory. Each says whether it did the work; any other case, errors
//! included, is left to the general path, so that these stay small.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ferrule_datatype::{Kernel, Operation, Predefined, kernel};

use super::Entry;
use super::access::{Items, Target};
use crate::with;

impl Entry {
    /// The address of `len` bytes at the target, if they are mapped and may be accessed now. `stores` says that
    /// plain stores will go there.
    #[inline(always)]
    pub(super) fn locate(&mut self, target: &Target, len: usize, stores: bool) -> Option<usize> {
        let port = self.ports.get(target.rank as u32 as usize)?;
        let offset = (target.displacement as usize).checked_mul(port.unit)?;
        if offset >= port.reach || len > port.reach - offset || !self.is_open_to(port.claim) {
            return None;
        }
        self.issued = true;
        if stores {
            self.stored = true;
        }
        Some(port.base + offset)
    }
}

impl Items {
    #[inline(always)]
    pub(super) fn mirror(&self, target: &Target) -> bool {
        self.count == target.count && self.datatype == target.datatype && self.address != 0
    }
}

/// What an atomic does to its word.
#[derive(Clone, Copy)]
enum Update {
    Add,
    Replace,
    Keep,
    /// Replaces it if it equals the word at this address.
    ReplaceIf(usize),
}

/// The atomics on one width of word. Operands are given by address, at any alignment.
trait Word {
    /// # Safety
    /// The operands that `update` needs must be readable, and `result` must be null or writable.
    unsafe fn change(&self, update: Update, operand: usize, result: usize);

    /// # Safety
    /// As for `change`. `kernel` must be for items as long as the word.
    unsafe fn combine(&self, kernel: Kernel, operand: usize, result: usize);
}

macro_rules! words {
    ($($atomic:ty: $plain:ty),+) => {$(
        impl Word for $atomic {
            #[inline(always)]
            unsafe fn change(&self, update: Update, operand: usize, result: usize) {
                // SAFETY: the caller vouches for the operands that are read, and for the result.
                unsafe {
                    let read = |address| (address as *const $plain).read_unaligned();
                    let old = match update {
                        Update::Add => self.fetch_add(read(operand), SeqCst),
                        Update::Replace => self.swap(read(operand), SeqCst),
                        Update::Keep => self.load(SeqCst),
                        Update::ReplaceIf(expected) => {
                            self.compare_exchange(read(expected), read(operand), SeqCst, SeqCst).unwrap_or_else(|old| old)
                        }
                    };
                    if result != 0 {
                        (result as *mut $plain).write_unaligned(old);
                    }
                }
            }

            unsafe fn combine(&self, kernel: Kernel, operand: usize, result: usize) {
                // SAFETY: passed on from the caller.
                unsafe {
                    let old = self.update(SeqCst, SeqCst, |mut word: $plain| {
                        let place = (&raw mut word).cast();
                        kernel.apply(place, operand as *const u8, place, 1);
                        word
                    });
                    if result != 0 {
                        (result as *mut $plain).write_unaligned(old);
                    }
                }
            }
        }
    )+};
}

words!(AtomicU32: u32, AtomicU64: u64);

/// Runs `narrow` or `wide` on the target's one item, if that is an aligned word of 4 or 8 bytes.
#[inline(always)]
fn on_word(target: &Target, narrow: impl FnOnce(&AtomicU32), wide: impl FnOnce(&AtomicU64)) -> bool {
    let Some(size @ (4 | 8)) = Predefined::dense_size(target.datatype.0) else { return false };
    // Inlining lets the caller's choice of atomic be made at compile time.
    with(
        #[inline(always)]
        |engine| {
            let entry = engine.osc.windows.get_mut(target.window.0)?;
            let address = entry.locate(target, size, false).filter(|address| address & (size - 1) == 0)?;
            let _permit = entry.window.control.as_ref()?.permit(target.rank as usize)?;
            // SAFETY: the word is aligned and in the window, and every other accumulate on it now is atomic too.
            unsafe {
                match size {
                    8 => wide(AtomicU64::from_ptr(address as _)),
                    _ => narrow(AtomicU32::from_ptr(address as _)),
                }
            }
            Some(())
        },
    )
    .is_some()
}

#[inline(always)]
unsafe fn update(update: Update, operand: usize, result: usize, target: &Target) -> bool {
    // SAFETY: passed on from the caller.
    unsafe {
        on_word(
            target,
            #[inline(always)]
            move |word| word.change(update, operand, result),
            #[inline(always)]
            move |word| word.change(update, operand, result),
        )
    }
}

#[inline(never)]
unsafe fn combine(operation: Operation, item: Predefined, operand: usize, result: usize, target: Target) -> bool {
    // SAFETY: passed on from the caller; the kernel is for the target's type.
    kernel(operation, item).is_some_and(|kernel| unsafe {
        on_word(&target, |word| word.combine(kernel, operand, result), |word| word.combine(kernel, operand, result))
    })
}

/// # Safety
/// As for [`accumulate`](super::access::accumulate).
#[inline(always)]
pub(super) unsafe fn accumulate(operation: Operation, origin: &Items, result: Option<&Items>, target: &Target) -> bool {
    let Some(item) = Predefined::from_code(target.datatype.0) else { return false };
    let has_operand = operation == Operation::NoOp || origin.mirror(target);
    if target.count != 1 || !has_operand || result.is_some_and(|result| !result.mirror(target)) {
        return false;
    }
    let (operand, result) = (origin.address, result.map_or(0, |result| result.address));
    // SAFETY: passed on from the caller.
    unsafe {
        let simple = match operation {
            Operation::Sum if item.is_integer() => return update(Update::Add, operand, result, target),
            Operation::Replace => Update::Replace,
            Operation::NoOp => Update::Keep,
            _ => return combine(operation, item, operand, result, target.rebuilt()),
        };
        update(simple, operand, result, target)
    }
}

/// # Safety
/// The three addresses must each hold an item of the target's type.
#[inline(always)]
pub(super) unsafe fn compare_and_swap(origin: usize, compare: usize, result: usize, target: &Target) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { update(Update::ReplaceIf(compare), origin, result, target) }
}
