//! The memory that the library provides for a window: one mapping, which holds the members' control slots and then
//! their parts. It is given its memory at once, or [promised](super::promise) it, so a shortage is an error now and
//! not a signal later. A process keeps the last small one that it has freed, for the next window of the same members.

use std::io;
use std::ops::Range;

use ferrule_sys::shared::{Locator, MmapRaw, SharedFile, page_size};
use ferrule_sys::{copy, memory};

use super::promise::{self, Promise};
use crate::Result;
use crate::coll::{Team, share};

/// Asking how much memory is left costs more than making a segment of this size.
const UNCHECKED_UP_TO: usize = 1 << 20;
/// A longer part would take a noticeable time to get its memory, and programs often use little of one.
const LONGEST_COMMITTED: usize = 8 << 20;
/// Bounds the memory that a freed window goes on holding.
const LONGEST_SPARE: usize = 8 << 20;
/// A longer part begins with a page, since programs give those to calls such as `madvise` and `mincore`.
const LONGEST_SKEWED: usize = 64 << 20;

pub(super) struct Layout {
    /// Each member's bytes, as offsets.
    parts: Vec<Range<usize>>,
    len: usize,
    alignment: usize,
}

impl Layout {
    /// Parts follow the `header` either without gaps or each at a multiple of `alignment`, as the first always is. Those
    /// begin in a new page, and if they are long, [half way into it](copy::skewed). Sizes saturate, and are refused later.
    pub(super) fn new(header: usize, sizes: impl Iterator<Item = usize>, alignment: usize, contiguous: bool) -> Self {
        let skew = Some(copy::skewed(0)).filter(|skew| alignment <= *skew).unwrap_or(0);
        let alignment = alignment.max(page_size());
        let align = |offset: usize| offset.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        let mut len = align(header);
        let mut place = |(index, size): (usize, usize)| {
            let start = match contiguous {
                true if index > 0 => len,
                _ => align(len).saturating_add(if (skew + 1..=LONGEST_SKEWED).contains(&size) { skew } else { 0 }),
            };
            len = start.saturating_add(size);
            start..len
        };
        let parts = sizes.enumerate().map(&mut place).collect();
        Self { parts, len: len.max(1), alignment }
    }

    fn create_file(&self) -> io::Result<SharedFile> {
        if self.len > UNCHECKED_UP_TO {
            promise::check_room(self.len)?;
        }
        SharedFile::create("ferrule-window", self.len as u64)
    }
}

pub(super) struct Segment {
    _promise: Option<Promise>,
    reservation: MmapRaw,
    start: usize,
    parts: Vec<Range<usize>>,
    /// Tells a shared segment from all others of the host. It is 0 for a private one.
    pub(super) id: u64,
}

impl Segment {
    /// A segment for this process alone, whose layout has one part.
    pub(super) fn private(layout: Layout) -> io::Result<Self> {
        Self::map(&layout.create_file()?, layout, 0, 0)
    }

    /// Collective. Rank 0 also gets the file, to keep until all have opened it. If it has none, it alone gets an
    /// error and the others get nothing.
    pub(super) async fn shared(team: &Team, layout: Layout) -> Result<io::Result<Option<(Self, SharedFile)>>> {
        let made = (team.rank() == 0).then(|| layout.create_file().and_then(|file| Ok((file.locator()?, file))));
        let own_locator = made.iter().flatten().next().map_or(Locator::default(), |(locator, _)| *locator);
        let locator = share::broadcast(team, own_locator, 0).await?;
        let file = match made {
            Some(made) => made.map(|(_, file)| file),
            None if locator == Locator::default() => return Ok(Ok(None)),
            None => SharedFile::open(locator),
        };
        Ok(file.and_then(|file| Ok(Some((Self::map(&file, layout, team.rank(), locator.id)?, file)))))
    }

    /// Each member commits its own part, so that the pages lie near it.
    fn map(file: &SharedFile, layout: Layout, rank: usize, id: u64) -> io::Result<Self> {
        let own = &layout.parts[rank];
        let from = if rank == 0 { 0 } else { own.start };
        let is_long = |part: &Range<usize>| part.len() > LONGEST_COMMITTED;
        let is_lazy = layout.parts.iter().any(is_long) && !memory::is_strictly_accounted();
        let until = if is_lazy && is_long(own) { own.start } else { own.end };
        if until > from {
            file.commit(from as u64, (until - from) as u64)?;
        }
        let (reservation, start) = file.map_aligned(layout.len, layout.alignment)?;
        let promise = is_lazy.then(|| Promise::new(start..start + layout.len));
        Ok(Self { _promise: promise, reservation, start, parts: layout.parts, id })
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        self.parts.len() > 1
            && self.reservation.len() <= LONGEST_SPARE
            && self.start == self.reservation.as_ptr() as usize
    }

    /// Whether a window with this layout can have the segment, given that each of its members keeps it. They are then
    /// all that had it before, and all get the same answer.
    pub(super) fn suits(&self, layout: &Layout) -> bool {
        let len = self.reservation.len();
        layout.parts.len() == self.parts.len()
            && layout.alignment == page_size()
            && (len / 8..=len).contains(&layout.len)
    }

    /// Makes this member's share of a segment that [suits](Self::suits) the layout as good as new. No member may still be
    /// using the old window, or use the new one before all have done this.
    pub(super) fn reuse(mut self, layout: Layout, rank: usize) -> Self {
        let from = if rank == 0 { 0 } else { layout.parts[rank].start };
        // SAFETY: the layout fits the mapping, and no one else touches these bytes.
        unsafe { ((self.start + from) as *mut u8).write_bytes(0, layout.parts[rank].end - from) };
        self.parts = layout.parts;
        self
    }

    pub(super) fn header(&self) -> usize {
        self.start
    }

    pub(super) fn part(&self, index: usize) -> usize {
        self.start + self.parts[index].start
    }
}
