//! A rank's log: records appended to a mapped file, which the launcher holds so that it outlives the process. Every
//! change becomes valid by one store, so the process may be killed at any instruction.
//!
//! A checkpoint makes the records between the program's prologue and the checkpoint needless. Positions count every byte
//! that was ever appended; the bytes after such a gap are moved down over it.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, compiler_fence};

use bytemuck::{Pod, Zeroable};
use memmap2::{Advice, MmapOptions, MmapRaw, RemapOptions};
use rustix::fs::FallocateFlags;
use rustix::process::{Resource, getrlimit};

/// The records follow the head, at an offset that is a whole number of pages on every machine.
const RECORDS_AT: u64 = 64 << 10;
const SMALLEST_STEP: u64 = 64 << 10;
const LARGEST_STEP: u64 = 1 << 20;
const LEN_BITS: u32 = 29;
/// Under `ulimit -v` the log takes at most one part in so many, and leaves the rest to the program.
const ADDRESS_SPACE_PARTS: u64 = 4;

pub(super) type Position = u64;

/// A place in the log, as the same tick of any incarnation finds it.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Bookmark(pub(super) Position);

#[repr(C)]
struct Head {
    end: AtomicU64,
    /// The last tick that any incarnation has finished.
    clock: AtomicU64,
    /// Where the gap begins, and where it ends. There is none while the second is 0.
    gap: [AtomicU64; 2],
    /// How far the records after the gap have been moved down.
    shift: AtomicU64,
    /// The length of `reason`. It is not 0 once the log can no longer bring the rank back.
    reason_len: AtomicU64,
    reason: [u8; 512],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Sent,
    Arrived,
    Value,
    Cut,
    Outcome,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    tick: u64,
    rank: u32,
    /// The kind, above the length of the body.
    shape: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) kind: Kind,
    pub(super) tick: u64,
    pub(super) rank: u32,
    pub(super) body: &'a [u8],
    /// Where the next record is.
    pub(super) after: Position,
}

pub(super) struct Log {
    file: File,
    mapping: MmapRaw,
    /// The bytes of records that may be held.
    limit: u64,
    /// The setting that `limit` comes from.
    limited_by: &'static str,
    /// The bytes of records for which the file has blocks, so that a full disk cannot raise `SIGBUS`.
    allocated: u64,
    pub(super) largest: u64,
}

impl Log {
    /// Continues the log in `file`, or starts one if that is empty.
    pub(super) fn open(file: File, limit: u64) -> io::Result<Self> {
        let (limit, limited_by) = (limit, "ft_log_limit")
            .min((ferrule_sys::shared::longest_file().saturating_sub(RECORDS_AT), "ulimit -f"))
            .min((getrlimit(Resource::As).current.unwrap_or(u64::MAX) / ADDRESS_SPACE_PARTS, "a share of ulimit -v"));
        let allocated = file.metadata()?.len().saturating_sub(RECORDS_AT);
        rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, RECORDS_AT)?;
        let mapping = MmapOptions::new().len((RECORDS_AT + allocated) as usize).map_raw(&file)?;
        Ok(Self { file, mapping, limit, limited_by, allocated, largest: 0 })
    }

    #[inline]
    fn head(&self) -> &Head {
        // SAFETY: the mapping begins with a head, for which zeros are valid.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    #[inline]
    pub(super) fn end(&self) -> Position {
        self.head().end.load(Relaxed)
    }

    pub(super) fn clock(&self) -> u64 {
        self.head().clock.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_clock(&mut self, tick: u64) {
        self.head().clock.store(tick, Release);
    }

    /// The bytes of records that it holds.
    pub(super) fn len(&self) -> u64 {
        self.offset(self.end())
    }

    #[inline]
    fn offset(&self, position: Position) -> u64 {
        let head = self.head();
        if position < head.gap[1].load(Relaxed) { position } else { position - head.shift.load(Relaxed) }
    }

    #[inline]
    fn address(&self, offset: u64) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add((RECORDS_AT + offset) as usize)
    }

    /// The first record at or after `position`, which is where a record is or was.
    #[inline]
    pub(super) fn read(&self, mut position: Position) -> Option<Record<'_>> {
        let [from, to] = self.head().gap.each_ref().map(|bound| bound.load(Relaxed));
        if (from..to).contains(&position) {
            position = to;
        }
        let address = (position < self.end()).then(|| self.address(self.offset(position)))?;
        // SAFETY: a whole record was stored there before `end` passed it.
        let (Label { tick, rank, shape }, body) = unsafe {
            let label = address.cast::<Label>().read();
            let len = label.shape as usize % (1 << LEN_BITS);
            (label, std::slice::from_raw_parts(address.add(size_of::<Label>()), len))
        };
        let kind = [Kind::Sent, Kind::Arrived, Kind::Value, Kind::Cut, Kind::Outcome][(shape >> LEN_BITS) as usize];
        Some(Record { kind, tick, rank, body, after: position + space_for(body.len()) })
    }

    pub(super) fn records_from(&self, position: Position) -> impl Iterator<Item = Record<'_>> {
        std::iter::successors(self.read(position), |record| self.read(record.after))
    }

    /// Adds a record whose body `fill` writes, and returns the body. The error says why there is no room.
    #[inline]
    pub(super) fn append(
        &mut self,
        (kind, tick, rank): (Kind, u64, u32),
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<&[u8], String> {
        let (end, space) = (self.end(), space_for(len));
        let offset = self.offset(end);
        if offset + space > self.allocated || len >> LEN_BITS != 0 {
            self.grow(offset + space, len)?;
        }
        let address = self.address(offset);
        // SAFETY: the file has blocks for the record, the mapping covers them, and records are aligned.
        let body = unsafe {
            address.cast::<Label>().write(Label { tick, rank, shape: (kind as u32) << LEN_BITS | len as u32 });
            std::slice::from_raw_parts_mut(address.add(size_of::<Label>()), len)
        };
        fill(body);
        self.head().end.store(end + space, Release);
        // Whatever reveals the record to another process must come after that store.
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
        Ok(body)
    }

    /// Takes back the records from `position` on, which nothing has revealed.
    pub(super) fn retract(&mut self, position: Position) {
        self.head().end.store(position, Release);
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
    }

    #[cold]
    fn grow(&mut self, wanted: u64, len: usize) -> Result<(), String> {
        if len >> LEN_BITS != 0 {
            return Err(format!("its message log cannot hold {len} bytes in one record"));
        }
        if wanted > self.limit {
            return Err(format!("its message log has reached {} bytes ({})", self.limit, self.limited_by));
        }
        let step = (self.allocated / 4).clamp(SMALLEST_STEP, LARGEST_STEP);
        let new = (wanted + step).next_multiple_of(SMALLEST_STEP).min(self.limit);
        let (start, more) = (RECORDS_AT + self.allocated, new - self.allocated);
        self.make_room(start, more)
            .map_err(|error| format!("its message log cannot grow past {} bytes: {error}", self.allocated))?;
        // One call is cheaper than a fault for each page, which is what an older kernel leaves us with.
        let _ = self.mapping.advise_range(Advice::PopulateWrite, start as usize, more as usize);
        self.allocated = new;
        Ok(())
    }

    fn make_room(&mut self, start: u64, more: u64) -> io::Result<()> {
        if start + more > self.mapping.len() as u64 {
            let len = (2 * (start + more)).min(RECORDS_AT + self.limit);
            // SAFETY: `&mut self` shows that no record is borrowed, and only the part that the file has is touched.
            unsafe { self.mapping.remap(len as usize, RemapOptions::new().may_move(true)) }?;
        }
        Ok(rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.file, FallocateFlags::empty(), start, more))?)
    }

    /// Drops the records from `from` up to `to`. `from` is the same each time.
    pub(super) fn trim(&mut self, from: Position, to: Position) {
        self.largest = self.largest.max(self.len());
        let (head, source, len) = (self.head(), self.offset(to), self.end() - to);
        if to <= head.gap[1].load(Relaxed).max(from) {
            return;
        }
        head.gap[0].store(from, Release);
        head.gap[1].store(to, Release);
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
        if from + len > source {
            return;
        }
        // SAFETY: both ranges hold or held records, and have just been found not to overlap.
        unsafe { self.address(from).copy_from_nonoverlapping(self.address(source), len as usize) };
        head.shift.store(to - from, Release);
        let kept = (from + len + LARGEST_STEP).next_multiple_of(SMALLEST_STEP);
        if kept < self.allocated && self.file.set_len(RECORDS_AT + kept).is_ok() {
            self.allocated = kept;
        }
    }

    /// Why the log can no longer bring the rank back.
    pub(super) fn why_invalid(&self) -> Option<String> {
        let reason = &self.head().reason[..self.head().reason_len.load(Relaxed) as usize];
        (!reason.is_empty()).then(|| String::from_utf8_lossy(reason).into_owned())
    }

    pub(super) fn invalidate(&mut self, reason: &str) {
        let len = reason.len().min(self.head().reason.len());
        // SAFETY: the field has room, and no reference to it is alive.
        unsafe { self.mapping.as_mut_ptr().add(std::mem::offset_of!(Head, reason)).copy_from(reason.as_ptr(), len) };
        self.head().reason_len.store(len as u64, Release);
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
    }
}

#[inline]
fn space_for(len: usize) -> u64 {
    (size_of::<Label>() + len.next_multiple_of(align_of::<Label>())) as u64
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn new_file() -> File {
        rustix::fs::memfd_create("log", rustix::fs::MemfdFlags::CLOEXEC).unwrap().into()
    }

    fn append(log: &mut Log, tick: u64) -> Result<(), String> {
        log.append((Kind::Sent, tick, 0), 1000 + tick as usize % 7, |body| body.fill(tick as u8)).map(drop)
    }

    fn ticks(log: &Log) -> Vec<u64> {
        let is_whole = |record: &Record<'_>| assert!(record.body.iter().all(|byte| *byte == record.tick as u8));
        log.records_from(0).inspect(is_whole).map(|record| record.tick).collect()
    }

    #[test]
    fn trimming_keeps_the_prologue_and_the_tail_within_the_limit() {
        let file = new_file();
        let mut log = Log::open(file.try_clone().unwrap(), 200_000).unwrap();
        append(&mut log, 0).unwrap();
        let prologue = log.end();
        for (round, tail) in (0..200).zip([1, 30, 99].into_iter().cycle()) {
            let (first, mut kept) = (round * 100 + 1, 0);
            for tick in first..first + if tail == 99 { 100 } else { 40 } {
                kept = if tick == first + 40 - tail.min(39) { log.end() } else { kept };
                append(&mut log, tick).unwrap();
            }
            let expected: Vec<_> = [0].into_iter().chain(log.records_from(kept).map(|record| record.tick)).collect();
            log.trim(prologue, kept);
            log = Log::open(file.try_clone().unwrap(), 200_000).unwrap();
            assert_eq!(ticks(&log), expected);
        }
    }

    #[test]
    fn a_full_log_refuses_by_name_and_keeps_its_records() {
        let mut log = Log::open(new_file(), 10_000).unwrap();
        let refusal = (0..).find_map(|tick| append(&mut log, tick).err()).unwrap();
        assert_eq!(refusal, "its message log has reached 10000 bytes (ft_log_limit)");
        assert_eq!(ticks(&log), (0..9).collect::<Vec<_>>());
    }
}
