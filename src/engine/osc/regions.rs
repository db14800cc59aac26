//! The memory that is attached to a dynamic window. Each member keeps a sorted list. On the direct path it publishes
//! that, and origins keep copies, which they renew when an access misses or the member has detached something.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::job::Place;
use super::memory::{self, Memory};
use super::{Window, hold};
use crate::handle::WinHandle;
use crate::object::attribute::WinFlavor;
use crate::{Error, Result, with};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Region {
    start: usize,
    end: usize,
}

/// Sorted, and without overlaps.
#[derive(Default)]
struct List(Vec<Region>);

#[derive(Default)]
pub(super) struct Regions {
    own: Mutex<List>,
    /// The starts of attached regions that have no bytes, and so may lie anywhere.
    empty: Mutex<Vec<usize>>,
    /// Other members' lists, each with the member's count of detached regions at the time.
    copies: Mutex<FxHashMap<usize, (u64, List)>>,
}

impl List {
    /// The index of the first region that ends after `address`.
    fn find(&self, address: usize) -> usize {
        self.0.partition_point(|region| region.end <= address)
    }

    fn covers_run(&self, start: usize, len: usize) -> bool {
        let (Some(end), mut reached) = (start.checked_add(len), start) else { return false };
        for region in &self.0[self.find(start)..] {
            if reached >= end || region.start > reached {
                break;
            }
            reached = region.end;
        }
        reached >= end
    }

    /// The gaps of a type need not be attached.
    fn covers(&self, place: &Place) -> bool {
        let covers = |(offset, len)| self.covers_run(place.offset.wrapping_add_signed(offset), len);
        place.datatype.footprint(place.count).is_some_and(covers) || {
            let mut cursor = place.cursor();
            std::iter::from_fn(|| cursor.next_run(usize::MAX)).all(covers)
        }
    }
}

#[cold]
pub(super) fn unattached(rank: usize) -> Error {
    error!(RmaRange, "an access goes beyond the memory that rank {rank} has attached")
}

impl Window {
    /// Whether a place lies in attached memory, as any does unless the window is dynamic.
    pub(super) fn has_attached(&self, rank: usize, place: &Place) -> Result<bool> {
        if self.flavor != WinFlavor::Dynamic {
            return Ok(true);
        }
        let (Some(control), Memory::Private(pid)) = (&self.control, self.members[rank].memory) else {
            return Ok(hold(&self.regions.own).covers(place));
        };
        let (slot, mut copies) = (&control.slots()[rank], hold(&self.regions.copies));
        let (detached, list) = copies.entry(rank).or_default();
        if *detached == slot.detached.load(Acquire) && list.covers(place) {
            return Ok(true);
        }
        let _guard = control.guard(rank);
        let bytes = memory::fetch(pid, slot.regions.get()).map_err(|cause| memory::unreachable(rank, &cause))?;
        list.0 = bytes.chunks_exact(size_of::<Region>()).map(bytemuck::pod_read_unaligned).collect();
        *detached = slot.detached.load(Acquire);
        Ok(list.covers(place))
    }

    /// Changes this member's list while no origin is reading it.
    fn edit_regions(&self, edit: impl FnOnce(&mut List) -> Result<()>) -> Result<()> {
        let mut list = hold(&self.regions.own);
        let Some(control) = &self.control else { return edit(&mut list) };
        let (_guard, before) = (control.guard(self.rank), list.0.len());
        edit(&mut list)?;
        control.own().regions.set(bytemuck::cast_slice(&list.0));
        control.own().detached.fetch_add((list.0.len() < before).into(), Release);
        Ok(())
    }
}

fn dynamic_window(handle: WinHandle) -> Result<std::sync::Arc<Window>> {
    let window = with(|engine| engine.window(handle))?;
    require!(window.flavor == WinFlavor::Dynamic, RmaFlavor, "win was not made by MPI_Win_create_dynamic");
    Ok(window)
}

pub fn attach(handle: WinHandle, base: usize, size: i64) -> Result<()> {
    let window = dynamic_window(handle)?;
    require!(size >= 0, Size, "size is {size}, but must not be negative");
    if size == 0 {
        hold(&window.regions.empty).push(base);
        return Ok(());
    }
    let end = base.checked_add(size as usize).filter(|_| base != 0);
    let end = end.ok_or_else(|| error!(RmaAttach, "base is {base:#x}, where there cannot be {size} bytes"))?;
    window.edit_regions(|list| {
        let index = list.find(base);
        if let Some(Region { start, .. }) = list.0.get(index).filter(|next| next.start < end) {
            return Err(error!(RmaAttach, "the {size} bytes at {base:#x} overlap the memory attached at {start:#x}"));
        }
        list.0.insert(index, Region { start: base, end });
        Ok(())
    })
}

pub fn detach(handle: WinHandle, base: usize) -> Result<()> {
    let window = dynamic_window(handle)?;
    let mut empty = hold(&window.regions.empty);
    if let Some(index) = empty.iter().position(|&start| start == base) {
        empty.swap_remove(index);
        return Ok(());
    }
    window.edit_regions(|list| {
        let index = list.0.binary_search_by_key(&base, |region| region.start);
        list.0.remove(index.map_err(|_| error!(Base, "base is {base:#x}, where no memory is attached"))?);
        Ok(())
    })
}
