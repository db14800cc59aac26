//! The memory that is attached to a dynamic window. Each member keeps a map of its own. On the direct path it also
//! publishes a log of changes, and origins keep copies of the map. An origin reads the changes that it lacks when an
//! access misses or the member has detached something: the last few from shared memory, and more by single copy.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use bytemuck::{Pod, Zeroable};
use ferrule_sys::remote;
use rustc_hash::FxHashMap;

use super::address_map::AddressMap;
use super::control::{Control, Slot};
use super::job::Place;
use super::lock::{Held, LightLock};
use super::memory::{self, Memory};
use super::{Window, hold};
use crate::handle::WinHandle;
use crate::object::attribute::WinFlavor;
use crate::{Error, Result, with};

/// A log has room for this many more changes than twice the regions, and then starts again with just those.
const LOG_SLACK: usize = 256;
const RECENT: u64 = 8;
const NEWEST: usize = 8;

/// A region has been attached, or detached if it ends where it starts.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Change {
    start: usize,
    end: usize,
}

/// A member's log, as the others see it. Changes are numbered from 0 for as long as the window lives.
#[repr(C, align(128))]
pub(super) struct Published {
    /// The number after the last change.
    logged: AtomicU64,
    /// How many regions have been detached.
    detached: AtomicU64,
    /// Where the log lies, and the number of its first change. They change under the member's guard.
    address: AtomicUsize,
    first: AtomicU64,
    /// The last changes, by their numbers' remainders. The oldest may be being overwritten.
    recent: [[AtomicUsize; 2]; RECENT as usize],
}

/// Some attached bytes, and their member's count of detached regions when that was known.
#[derive(Clone, Copy, Default)]
pub(super) struct Region {
    start: usize,
    end: usize,
    detached: u64,
}

impl Region {
    #[inline(always)]
    pub(super) fn still_covers(&self, slot: &Slot, start: usize, len: usize) -> bool {
        (self.start..self.end).contains(&start)
            && len <= self.end - start
            && self.detached == slot.regions.detached.load(Acquire)
    }
}

/// Regions, which do not overlap. Programs attach and detach in their inner loops, so the newest are kept out of the tree.
#[derive(Default)]
struct Map {
    newest: [Change; NEWEST],
    count: usize,
    /// The end of each by its start.
    older: AddressMap,
}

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
    own: LightLock<Own>,
    replicas: Mutex<FxHashMap<usize, Replica>>,
}

impl Map {
    #[inline(always)]
    fn insert(&mut self, region: Change) {
        if self.count == NEWEST {
            self.age();
        }
        self.newest[self.count] = region;
        self.count += 1;
    }

    #[inline(never)]
    fn age(&mut self) {
        self.newest.iter().for_each(|region| self.older.insert(region.start, region.end));
        self.count = 0;
    }

    /// Says whether a region started there.
    #[inline(always)]
    fn remove(&mut self, start: usize) -> bool {
        for index in (0..self.count).rev() {
            if self.newest[index].start == start {
                self.count -= 1;
                self.newest[index] = self.newest[self.count];
                return true;
            }
        }
        self.older.remove(start)
    }

    fn apply(&mut self, change: Change) {
        if change.start == change.end {
            self.remove(change.start);
        } else {
            self.insert(change);
        }
    }

    /// The start and the end of the last region that starts at or before `address`, or zeros.
    #[inline(always)]
    fn last_from(&self, address: usize) -> (usize, usize) {
        let mut last = if self.older.is_empty() { (0, 0) } else { self.last_older_from(address) };
        for region in &self.newest[..self.count] {
            if last.0 < region.start && region.start <= address {
                last = (region.start, region.end);
            }
        }
        last
    }

    #[inline(never)]
    fn last_older_from(&self, address: usize) -> (usize, usize) {
        self.older.last_from(address).unwrap_or_default()
    }

    fn covers_run(&self, start: usize, len: usize) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        let mut reached = start;
        while reached < end {
            match self.last_from(reached) {
                (_, next) if next > reached => reached = next,
                _ => return false,
            }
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

    /// If the place is covered, a region near it.
    fn find(&self, place: &Place, detached: u64) -> Option<Region> {
        let (start, end) = self.last_from(place.offset);
        self.covers(place).then_some(Region { start, end, detached })
    }
}

#[cold]
pub(super) fn unattached(rank: usize) -> Error {
    error!(RmaRange, "an access goes beyond the memory that rank {rank} has attached")
}

impl Replica {
    /// Reads the changes that it lacks from shared memory, if they are all there.
    fn read_recent(&mut self, published: &Published) -> bool {
        let logged = published.logged.load(Acquire);
        let read = |[start, end]: &[AtomicUsize; 2]| Change { start: start.load(Relaxed), end: end.load(Relaxed) };
        let recent = published.recent.each_ref().map(read);
        fence(Acquire);
        let is_whole = published.logged.load(Relaxed) - self.logged < RECENT;
        if is_whole {
            (self.logged..logged).for_each(|number| self.map.apply(recent[(number % RECENT) as usize]));
            self.logged = logged;
        }
        is_whole
    }

    fn read_log(&mut self, control: &Control, rank: usize, pid: u32) -> std::io::Result<()> {
        let (guard, published) = (control.guard(rank), &control.slots()[rank].regions);
        let (first, logged) = (published.first.load(Relaxed), published.logged.load(Acquire));
        let from = self.logged.max(first);
        let mut changes = vec![Change::zeroed(); (logged - from) as usize];
        let address = published.address.load(Relaxed) + (from - first) as usize * size_of::<Change>();
        // SAFETY: the vector has that length.
        unsafe { remote::read(pid, address as u64, changes.as_mut_ptr().cast(), size_of_val(changes.as_slice())) }?;
        drop(guard);
        if self.logged < first {
            self.map = Map::default();
        }
        changes.into_iter().for_each(|change| self.map.apply(change));
        self.logged = logged;
        Ok(())
    }
}

impl Window {
    /// `None` unless the place lies in attached memory, as any does unless the window is dynamic.
    pub(super) fn attached_region(&self, rank: usize, place: &Place) -> Result<Option<Region>> {
        if self.flavor != WinFlavor::Dynamic {
            return Ok(Some(Region::default()));
        }
        // A region is counted as detached once that is in the log, so the map that follows is at least as new.
        let detached = self.control.as_ref().map_or(0, |control| control.slots()[rank].regions.detached.load(Acquire));
        let (Some(control), Memory::Private(pid, _)) = (&self.control, &self.members[rank].memory) else {
            return Ok(self.regions.own.hold().map.find(place, detached));
        };
        let mut replicas = hold(&self.regions.replicas);
        let replica = replicas.entry(rank).or_default();
        if replica.detached >= detached
            && let Some(region) = replica.map.find(place, detached)
        {
            return Ok(Some(region));
        }
        if !replica.read_recent(&control.slots()[rank].regions) {
            replica.read_log(control, rank, *pid).map_err(|cause| memory::unreachable(rank, &cause))?;
        }
        replica.detached = detached;
        Ok(replica.map.find(place, detached))
    }

    /// Logs a change that has been made to this member's map.
    #[inline(always)]
    fn log_change(&self, own: &mut Own, change: Change) {
        let Some(control) = &self.control else { return };
        let published = &control.own().regions;
        if own.log.len() < own.log.capacity() {
            let number = published.logged.load(Relaxed);
            own.log.push(change);
            // Whoever sees a part of this change must see that the one which it replaces is too old.
            fence(Release);
            let [start, end] = &published.recent[(number % RECENT) as usize];
            start.store(change.start, Relaxed);
            end.store(change.end, Relaxed);
            published.logged.store(number + 1, Release);
        } else {
            self.restart_log(control, own);
        }
        if change.start == change.end {
            published.detached.store(published.detached.load(Relaxed) + 1, Release);
        }
    }

    /// Gives the log new memory, in which it lists just the regions, while no origin is reading it.
    #[cold]
    fn restart_log(&self, control: &Control, Own { map, log, .. }: &mut Own) {
        let (_guard, published) = (control.guard(self.rank), &control.own().regions);
        let is_first = log.capacity() == 0;
        *log = Vec::with_capacity(2 * (map.count + map.older.len()) + LOG_SLACK);
        log.extend(&map.newest[..map.count]);
        log.extend(map.older.iter().map(|(start, end)| Change { start, end }));
        // The numbers that are skipped make every origin read the whole log. The first has one change, which is recent.
        let first = if is_first { 0 } else { published.logged.load(Relaxed) + RECENT };
        if let ([change], [start, end], true) = (log.as_slice(), &published.recent[0], is_first) {
            start.store(change.start, Relaxed);
            end.store(change.end, Relaxed);
        }
        published.address.store(log.as_ptr() as usize, Relaxed);
        published.first.store(first, Relaxed);
        published.logged.store(first + log.len() as u64, Release);
    }
}

#[inline(always)]
fn own_regions<'a>(handle: WinHandle) -> Result<(&'a Window, Held<'a, Own>)> {
    let (window, own) = with(|engine| {
        // SAFETY: the callers use it only during the program's call.
        let window = unsafe { engine.win(handle)?.borrow_window() };
        require!(window.flavor == WinFlavor::Dynamic, RmaFlavor, "win was not made by MPI_Win_create_dynamic");
        Ok((window, window.regions.own.try_hold(engine)))
    })?;
    Ok((window, own.unwrap_or_else(|| window.regions.own.hold())))
}

pub fn attach(handle: WinHandle, base: usize, size: i64) -> Result<()> {
    let (window, mut own) = own_regions(handle)?;
    require!(size >= 0, Size, "size is {size}, but must not be negative");
    if size == 0 {
        *own.empty.entry(base).or_default() += 1;
        return Ok(());
    }
    let end = base.checked_add(size as usize).filter(|_| base != 0);
    let end = end.ok_or_else(|| error!(RmaAttach, "base is {base:#x}, where there cannot be {size} bytes"))?;
    let (start, other_end) = own.map.last_from(end - 1);
    require!(other_end <= base, RmaAttach, "the {size} bytes at {base:#x} overlap the memory attached at {start:#x}");
    own.map.insert(Change { start: base, end });
    window.log_change(&mut own, Change { start: base, end });
    Ok(())
}

pub fn detach(handle: WinHandle, base: usize) -> Result<()> {
    let (window, mut own) = own_regions(handle)?;
    match if own.empty.is_empty() { None } else { own.empty.remove(&base) } {
        Some(1) => {}
        Some(count) => drop(own.empty.insert(base, count - 1)),
        None => {
            require!(own.map.remove(base), Base, "base is {base:#x}, where no memory is attached");
            window.log_change(&mut own, Change { start: base, end: base });
        }
    }
    Ok(())
}
