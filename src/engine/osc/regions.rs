//! The memory that is attached to a dynamic window. Each member keeps a map of its own. On the direct path it also
//! publishes a log of changes, and origins keep copies of the map. An origin reads the changes that it lacks when an
//! access misses or the member has detached something.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::job::Place;
use super::memory::{self, Memory};
use super::{Window, hold};
use crate::handle::WinHandle;
use crate::object::attribute::WinFlavor;
use crate::{Error, Result, with};

/// A log may have this many more changes than twice the regions, and then starts again with just those.
const LOG_SLACK: usize = 64;

/// A region has been attached, or detached if it ends where it starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Change {
    start: usize,
    end: usize,
}

/// The end of each region by its start. They do not overlap.
#[derive(Default)]
struct Map(BTreeMap<usize, usize>);

#[derive(Default)]
struct Own {
    map: Map,
    /// The latest changes, which lead from an empty map to `map`.
    log: Vec<Change>,
    /// How many regions without bytes are attached at each address. They may lie anywhere.
    empty: FxHashMap<usize, usize>,
}

/// Another member's map, and that member's counts when it was read.
#[derive(Default)]
struct Replica {
    map: Map,
    logged: u64,
    detached: u64,
}

#[derive(Default)]
pub(super) struct Regions {
    own: Mutex<Own>,
    replicas: Mutex<FxHashMap<usize, Replica>>,
}

impl Map {
    fn apply(&mut self, Change { start, end }: Change) {
        if start == end {
            self.0.remove(&start);
        } else {
            self.0.insert(start, end);
        }
    }

    /// The start and the end of the last region that starts at or before `address`.
    fn last_from(&self, address: usize) -> Option<(usize, usize)> {
        self.0.range(..=address).next_back().map(|(start, end)| (*start, *end))
    }

    fn covers_run(&self, start: usize, len: usize) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        let mut reached = self.last_from(start).map_or(start, |(_, end)| end.max(start));
        while reached < end {
            let Some(next) = self.0.get(&reached) else { return false };
            reached = *next;
        }
        true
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
            return Ok(hold(&self.regions.own).map.covers(place));
        };
        let (slot, mut replicas) = (&control.slots()[rank], hold(&self.regions.replicas));
        let replica = replicas.entry(rank).or_default();
        if replica.detached == slot.detached.load(Acquire) && replica.map.covers(place) {
            return Ok(true);
        }
        let guard = control.guard(rank);
        let ((address, len), logged) = (slot.regions.get(), slot.logged.load(Relaxed));
        let unread = ((logged - replica.logged) as usize * size_of::<Change>()).min(len);
        let changes =
            memory::fetch(pid, (address + len - unread, unread)).map_err(|cause| memory::unreachable(rank, &cause))?;
        (replica.logged, replica.detached) = (logged, slot.detached.load(Acquire));
        drop(guard);
        if unread == len {
            replica.map = Map::default();
        }
        for change in changes.chunks_exact(size_of::<Change>()) {
            replica.map.apply(bytemuck::pod_read_unaligned(change));
        }
        Ok(replica.map.covers(place))
    }

    /// Changes this member's map, and its log while no origin is reading that.
    fn change_regions(&self, Own { map, log, .. }: &mut Own, change: Change) {
        map.apply(change);
        let Some(control) = &self.control else { return };
        let (_guard, slot) = (control.guard(self.rank), control.own());
        let mut logged = 1;
        log.push(change);
        if log.len() > 2 * map.0.len() + LOG_SLACK {
            // All of these count as new, so every origin reads the whole log.
            *log = map.0.iter().map(|(&start, &end)| Change { start, end }).collect();
            logged += log.len() as u64;
        }
        slot.regions.set(bytemuck::cast_slice(log));
        slot.logged.fetch_add(logged, Relaxed);
        slot.detached.fetch_add((change.start == change.end).into(), Release);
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
    let mut own = hold(&window.regions.own);
    if size == 0 {
        *own.empty.entry(base).or_default() += 1;
        return Ok(());
    }
    let end = base.checked_add(size as usize).filter(|_| base != 0);
    let end = end.ok_or_else(|| error!(RmaAttach, "base is {base:#x}, where there cannot be {size} bytes"))?;
    if let Some((start, _)) = own.map.last_from(end - 1).filter(|(_, other_end)| *other_end > base) {
        return Err(error!(RmaAttach, "the {size} bytes at {base:#x} overlap the memory attached at {start:#x}"));
    }
    window.change_regions(&mut own, Change { start: base, end });
    Ok(())
}

pub fn detach(handle: WinHandle, base: usize) -> Result<()> {
    let window = dynamic_window(handle)?;
    let mut own = hold(&window.regions.own);
    match own.empty.remove(&base) {
        Some(1) => {}
        Some(count) => drop(own.empty.insert(base, count - 1)),
        None => {
            require!(own.map.0.contains_key(&base), Base, "base is {base:#x}, where no memory is attached");
            window.change_regions(&mut own, Change { start: base, end: base });
        }
    }
    Ok(())
}
