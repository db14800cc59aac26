//! One step of an access, described so that either process can run it with no window, no datatype and no engine.

use std::io;

use ferrule_datatype::{Element, Kernel, Loop, Operation, Predefined};
use ferrule_sys::copy;

use super::place::Place;

/// The [`Command::line`] of a payload that lies in the slot.
pub(super) const IN_SLOT: u16 = u16::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Verb {
    Put,
    Get,
    Accumulate,
    GetAccumulate,
    /// The payload is the new item and then the expected one.
    CompareAndSwap,
}

/// Its payload is the place's loops and then the packed data, over which any result is written.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Command {
    pub verb: Verb,
    /// The codes of an accumulate's operation and of its [`Element`], the second of which is 0 for a named one.
    pub operation: u8,
    pub element: [u16; 2],
    /// The packed bytes of the place.
    pub len: u16,
    /// With none, the place is one run.
    pub loops: u16,
    /// Where in the area the payload lies.
    pub line: u16,
    /// In the target.
    pub address: usize,
}

/// The process that runs a command.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Target,
    /// It reaches the target, which has this id, by single copy.
    Origin(u32),
}

pub(super) fn encode(element: Element) -> [u16; 2] {
    match element {
        Element::Named(item) => [item as u16, 0],
        Element::Pair(value, index) => [value as u16, index as u16],
    }
}

impl Command {
    pub(super) fn needs_guard(&self) -> bool {
        matches!(self.verb, Verb::Accumulate | Verb::GetAccumulate | Verb::CompareAndSwap)
    }

    fn kernel(&self) -> Option<Kernel> {
        let [first, second] = self.element.map(|code| Predefined::from_code(code.into()));
        let element = match second {
            None => Element::Named(first?),
            Some(index) => Element::Pair(first?, index),
        };
        element.kernel(Operation::from_code(self.operation.into())?).map(Kernel::packed)
    }

    /// # Safety
    /// `payload` must be this command's. The caller must hold the queue's lock, and the guard if that is needed.
    #[inline]
    pub(super) unsafe fn run(&self, side: Side, payload: *mut u8, scratch: &mut Vec<u8>) -> io::Result<()> {
        let (len, loops) = (usize::from(self.len), usize::from(self.loops));
        // SAFETY: the origin has checked the place, and has made the payload as long as the verb needs.
        unsafe {
            let place = Place::new(side, self.address, std::slice::from_raw_parts(payload.cast::<Loop>(), loops));
            let data = std::slice::from_raw_parts_mut(payload.add(loops * size_of::<Loop>()), len);
            match self.verb {
                Verb::Put => place.write(data),
                Verb::Get => place.read(data),
                Verb::Accumulate | Verb::GetAccumulate => self.accumulate(place, data, scratch),
                Verb::CompareAndSwap => {
                    let (old, expected) = (room(scratch, len), std::slice::from_raw_parts(payload.add(len), len));
                    place.read(old)?;
                    if old == expected {
                        place.write(data)?;
                    }
                    data.copy_from_slice(old);
                    Ok(())
                }
            }
        }
    }

    fn accumulate(&self, place: Place, data: &mut [u8], scratch: &mut Vec<u8>) -> io::Result<()> {
        let (fetches, len) = (self.verb == Verb::GetAccumulate, data.len());
        let replaces = self.operation == Operation::Replace as u8;
        if self.operation == Operation::NoOp as u8 {
            return place.read(data);
        } else if replaces && !fetches {
            return place.write(data);
        }
        let (kernel, operand) = (self.kernel().expect("the origin checked the operation"), data.as_mut_ptr());
        // SAFETY: each caller below passes `len` bytes, and `out` is one of the operands or apart from both.
        let combine =
            |left: *const u8, out: *mut u8| unsafe { kernel.apply(left, operand, out, len / kernel.stride()) };
        if let Some(items) = place.own_run().filter(|_| !fetches) {
            combine(items, items);
            return Ok(());
        }
        let old = room(scratch, len);
        place.read(old)?;
        match place.own_run() {
            _ if replaces => place.write(data)?,
            Some(items) => combine(items, items),
            None if fetches => {
                combine(old.as_ptr(), operand);
                place.write(data)?;
            }
            None => {
                let items = old.as_mut_ptr();
                combine(items, items);
                place.write(old)?;
            }
        }
        if fetches {
            // SAFETY: both have that length.
            unsafe { copy::bytes(old.as_ptr(), data.as_mut_ptr(), len) };
        }
        Ok(())
    }
}

fn room(scratch: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if scratch.len() < len {
        scratch.resize(len, 0);
    }
    &mut scratch[..len]
}
