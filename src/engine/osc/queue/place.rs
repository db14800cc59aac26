//! The bytes of the target that a command names, as either process reads and writes them, and what that costs the origin.

use std::io;
use std::ops::Range;

use ferrule_datatype::Loop;
use ferrule_sys::{copy, remote};

use super::command::Side;

/// Roughly what single copy takes, in nanoseconds: for a call, and for each further run.
const CALL_COST: u64 = 2000;
const RUN_COST: u64 = 250;
const BYTES_PER_NANOSECOND: u64 = 8;
/// A gap this short is read sooner than it is skipped. It is less than a page, so it can always be read.
const SHORT_GAP: usize = 2048;

/// What single copy takes to read `len` packed bytes.
pub(super) fn read_cost(len: usize, loops: &[Loop]) -> u64 {
    let gaps = |runs: &Loop| runs.count as u64 * RUN_COST.min(gap(runs) as u64 / BYTES_PER_NANOSECOND + 1);
    write_cost(len, &[]) + loops.iter().map(gaps).sum::<u64>()
}

pub(super) fn write_cost(len: usize, loops: &[Loop]) -> u64 {
    CALL_COST + len as u64 / BYTES_PER_NANOSECOND + loops.iter().map(|runs| runs.count as u64 * RUN_COST).sum::<u64>()
}

fn gap(runs: &Loop) -> usize {
    runs.stride.unsigned_abs().saturating_sub(runs.size)
}

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    side: Side,
    base: usize,
    /// With none, the place is one run.
    loops: &'a [Loop],
}

impl<'a> Place<'a> {
    /// # Safety
    /// The place must lie in a window of the target, and every read and write must be of all its bytes.
    #[inline(always)]
    pub(super) unsafe fn new(side: Side, base: usize, loops: &'a [Loop]) -> Self {
        Self { side, base, loops }
    }

    /// Its address, if it is one run in this process.
    #[inline(always)]
    pub(super) fn own_run(self) -> Option<*mut u8> {
        (matches!(self.side, Side::Target) && self.loops.is_empty()).then_some(self.base as *mut u8)
    }

    #[inline]
    pub(super) fn read(self, out: &mut [u8]) -> io::Result<()> {
        let (base, mut packed) = (self.base as *const u8, out.as_mut_ptr());
        // SAFETY: the maker vouches for the place, and for the length.
        unsafe {
            match (self.side, self.loops) {
                (Side::Target, []) => copy::bytes(base, packed, out.len()),
                (Side::Target, loops) => {
                    for runs in loops {
                        runs.pack(base, packed);
                        packed = packed.add(runs.bytes());
                    }
                }
                (Side::Origin(pid), []) => remote::read(pid, self.base as u64, packed, out.len())?,
                (Side::Origin(pid), [runs]) if gap(runs) <= SHORT_GAP => self.read_span(pid, *runs, out)?,
                (Side::Origin(pid), _) => read_across_gaps(pid, &self.runs(), out)?,
            }
        }
        Ok(())
    }

    /// Never touches a byte between the runs, which may be someone else's.
    #[inline]
    pub(super) fn write(self, bytes: &[u8]) -> io::Result<()> {
        let (base, mut packed) = (self.base as *mut u8, bytes.as_ptr());
        // SAFETY: as in `read`.
        unsafe {
            match (self.side, self.loops) {
                (Side::Target, []) => copy::across(packed, base, bytes.len()),
                (Side::Target, loops) => {
                    for runs in loops {
                        runs.unpack(base, packed);
                        packed = packed.add(runs.bytes());
                    }
                }
                (Side::Origin(pid), []) => remote::write(pid, self.base as u64, packed, bytes.len())?,
                (Side::Origin(pid), _) => remote::scatter(pid, &self.runs(), bytes)?,
            }
        }
        Ok(())
    }

    fn runs(self) -> Vec<Range<usize>> {
        let mut all: Vec<Range<usize>> = Vec::with_capacity(self.loops.iter().map(|runs| runs.count).sum());
        for runs in self.loops {
            for start in (0..runs.count).map(|turn| self.base.wrapping_add_signed(runs.offset_of(turn))) {
                match all.last_mut() {
                    Some(last) if last.end == start => last.end += runs.size,
                    _ => all.push(start..start + runs.size),
                }
            }
        }
        all
    }

    /// Reads the place's one loop with its gaps, and picks the bytes out here.
    fn read_span(self, pid: u32, runs: Loop, out: &mut [u8]) -> io::Result<()> {
        let (first, last) = (runs.offset, runs.offset_of(runs.count - 1));
        let (low, len) = (first.min(last), first.abs_diff(last) + runs.size);
        let mut span = Vec::<u8>::with_capacity(len);
        // SAFETY: the span has room for the read, and then holds all the runs, which `out` is as long as.
        unsafe {
            remote::read(pid, self.base.wrapping_add_signed(low) as u64, span.as_mut_ptr(), len)?;
            Loop { offset: first - low, ..runs }.pack(span.as_ptr(), out.as_mut_ptr());
        }
        Ok(())
    }
}

/// Reads runs that lie close together as one, in whatever order they come, and picks their bytes out here.
#[inline(never)]
fn read_across_gaps(pid: u32, runs: &[Range<usize>], out: &mut [u8]) -> io::Result<()> {
    let mut at = 0;
    let mut sorted: Vec<_> = runs.iter().map(|run| (run, (at, at += run.len()).0)).collect();
    sorted.sort_unstable_by_key(|(run, _)| run.start);

    let (mut spans, mut before_last): (Vec<Range<usize>>, usize) = (Vec::new(), 0);
    let mut sources = Vec::with_capacity(runs.len());
    for (run, _) in &sorted {
        match spans.last_mut() {
            Some(span) if run.start <= span.end + SHORT_GAP => span.end = span.end.max(run.end),
            last => {
                before_last += last.map_or(0, |span| span.len());
                spans.push((*run).clone());
            }
        }
        sources.push(before_last + run.start - spans[spans.len() - 1].start);
    }
    if spans.len() == runs.len() {
        return remote::gather(pid, runs, out);
    }
    let mut scratch = vec![0; spans.iter().map(Range::len).sum()];
    remote::gather(pid, &spans, &mut scratch)?;
    for ((run, at), source) in sorted.into_iter().zip(sources) {
        out[at..][..run.len()].copy_from_slice(&scratch[source..][..run.len()]);
    }
    Ok(())
}
