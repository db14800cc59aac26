//! Small pieces of a local file, copied through a shared mapping of its page cache. That takes no system call for each
//! piece and no lock, and it touches no byte between the pieces, so it cannot undo what anyone else writes there.

use std::ops::Range;

use memmap2::MmapRaw;

use super::descriptor::Descriptor;
use super::hints::{Choice, Hints, SMALL_PIECE};
use super::layout::{self, Census, Cutter, Strip};
use super::memory::Memory;
use super::{Direction, File, bus_error, folios};
use crate::Result;

/// How much of a file is mapped at once. What has been touched of it counts as the rank's resident memory.
const WINDOW: usize = 32 << 20;
/// Data with gaps in memory is staged for this much of the file at a time, and so stays in cache.
const STAGED_SPAN: usize = 256 << 10;

/// The window that was last used, kept with its pages in place for the next access.
#[derive(Default)]
pub(super) struct Mapping(Option<(usize, MmapRaw)>);

/// The part of a file that the latest accesses have gone over.
#[derive(Default)]
pub(super) struct Stretch(Range<usize>);

impl Stretch {
    /// Takes in an access, and says whether it goes over old ground. A mapping pays for each page only once.
    pub(super) fn revisits(&mut self, span: Range<usize>) -> bool {
        const NEAR: usize = 64 << 10;
        let Range { start, end } = self.0;
        let is_again = start <= span.start && span.end <= end;
        self.0 = if (start..end + NEAR).contains(&span.start) { start..end.max(span.end) } else { span };
        is_again
    }
}

pub(super) fn pays_off(
    descriptor: &Descriptor,
    hints: &Hints,
    direction: Direction,
    Census { pieces, bytes, span }: Census,
) -> bool {
    // A write faults for each page and a read for sixteen, and a fault costs about as much as a system call.
    let (widest_pitch, is_brief) = match direction {
        Direction::Write => (16 << 10, pieces < 4),
        Direction::Read => (64 << 10, pieces < 64 && span <= 16 << 10),
    };
    descriptor.is_mappable()
        && match hints.sieving[direction as usize] {
            Choice::Disable => false,
            _ if pieces < 2 => false,
            Choice::Enable => true,
            Choice::Automatic => {
                !is_brief && bytes / pieces < SMALL_PIECE.get() as usize && span / pieces <= widest_pitch
            }
        }
}

/// Writes the last byte of `strips`, and prepares the page cache for the rest. A mapping cannot lengthen a file, and
/// `ftruncate` could cut off what another has just added. The write also sets the file's time, and waits for another that
/// is clearing the page at the old end.
pub(super) fn make_room(file: &File, strips: &[Strip], memory: &mut Memory<'_>) -> Result<()> {
    let (descriptor, len) = (&file.descriptor, memory.len());
    let span = strips[0].offset..strips[strips.len() - 1].end();
    let mut lengthen = || descriptor.write(span.end - 1, memory.load(len - 1..len));
    match folios::may_help(descriptor, &span) {
        true => folios::prepare_after(descriptor, span.clone(), file.shared_pointer.spare_word(), lengthen),
        false => lengthen(),
    }
}

impl Mapping {
    /// Moves `strips`, which have all of `memory` and do not overlap, and says how many bytes that was.
    /// `None` leaves all of them to system calls,
    /// which will either succeed or name the cause.
    pub(super) fn transfer(
        &mut self,
        file: &File,
        direction: Direction,
        strips: &[Strip],
        memory: &mut Memory<'_>,
    ) -> Result<Option<usize>> {
        let (Some(last), mut done) = (strips.last(), 0) else { return Ok(Some(0)) };
        let descriptor = &file.descriptor;
        let end = match direction {
            Direction::Read => last.end().min(descriptor.size()?),
            Direction::Write => make_room(file, strips, memory).and(Ok(last.end()))?,
        };
        let mut cutter = Cutter::new(strips);
        while let Some(start) = cutter.next_offset().filter(|start| *start < end) {
            let origin = start / WINDOW * WINDOW;
            let limit = end.min(origin + WINDOW).min(start.saturating_add(memory.step(STAGED_SPAN)));
            let data = match limit == last.end() {
                true => done..memory.len(),
                false => done..done + cutter.clone().before(limit).map(|strip| strip.bytes()).sum::<usize>(),
            };
            if !self.copy(descriptor, direction, origin, cutter.before(limit), memory, data.clone()) {
                self.0 = None;
                let (size, name) = (descriptor.size()?, descriptor.name());
                require!(size >= end, Io, "{name} was cut to {size} bytes during an access that reaches byte {end}");
                return Ok(None);
            }
            done = data.end;
        }
        Ok(Some(done))
    }

    /// Moves `strips`, which lie in the window at `origin` and have the bytes of `data`. Says whether it could.
    fn copy(
        &mut self,
        descriptor: &Descriptor,
        direction: Direction,
        origin: usize,
        strips: impl Iterator<Item = Strip>,
        memory: &mut Memory<'_>,
        data: Range<usize>,
    ) -> bool {
        if self.0.as_ref().is_none_or(|(mapped, _)| *mapped != origin) {
            self.0 = None;
            self.0 = descriptor.map(origin, WINDOW).map(|window| (origin, window));
        }
        let Some((_, window)) = &self.0 else { return false };
        let file = window.as_mut_ptr().wrapping_sub(origin);
        if direction == Direction::Write {
            let packed = memory.load(data);
            // SAFETY: the strips lie in the window, which is writable since the file is.
            return bus_error::survive(window, || unsafe { layout::scatter(strips, packed, file) });
        }
        let room = memory.room(data.clone());
        // SAFETY: the strips lie in the window.
        let is_whole = bus_error::survive(window, || _ = unsafe { layout::gather(strips, file, room) });
        memory.store(data.start, if is_whole { data.len() } else { 0 });
        is_whole
    }
}
