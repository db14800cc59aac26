//! A member's memory as a stream of packed bytes, whether it is mapped here or reached by single copy.

use std::io;
use std::ops::Range;

use ferrule_datatype::Cursor;
use ferrule_sys::remote;

use super::job::Place;
use crate::Error;

/// Single copy spends as long on each run as on copying this many bytes. It is also less than a page, so a gap this
/// short between two runs can always be read.
pub(super) const RUN_COST: usize = 2048;
/// Bounds the scratch memory for gaps.
const RUNS_PER_READ: usize = 4096;

/// How this process reaches a member's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    Mapped,
    /// By single copy from the process with this id.
    Private(u32),
    /// Only through its owner.
    Distant,
}

pub(super) struct View {
    /// `None` for this process.
    pid: Option<u32>,
    base: usize,
    /// `None` if the data is one run, which starts at the base.
    cursor: Option<Cursor>,
}

#[cold]
pub(super) fn unreachable(rank: usize, cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::EFAULT) => error!(RmaRange, "the access met memory that is not valid, here or at rank {rank}"),
        _ => error!(Other, "cannot reach the memory of rank {rank}: {cause}"),
    }
}

/// A copy of the bytes that process `pid` has published.
pub(super) fn fetch(pid: u32, (address, len): (usize, usize)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    // SAFETY: the vector has that length.
    unsafe { remote::read(pid, address as u64, bytes.as_mut_ptr(), len) }.map(|()| bytes)
}

impl View {
    /// # Safety
    /// The place must lie in memory that its owner has exposed, and callers must stay within its packed length.
    pub(super) unsafe fn new(memory: Memory, base: usize, place: &Place) -> Self {
        let pid = if let Memory::Private(pid) = memory { Some(pid) } else { None };
        let base = base.wrapping_add(place.offset);
        match place.datatype.dense(place.count) {
            Some(first) => Self { pid, base: base.wrapping_add_signed(first), cursor: None },
            None => Self { pid, base, cursor: Some(place.cursor()) },
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        self.cursor.is_none()
    }

    /// The address of the packed bytes from `at` on, if they are one run in this process.
    pub(super) fn mapped_run(&self, at: usize) -> Option<*mut u8> {
        (self.pid.is_none() && self.is_dense()).then(|| (self.base + at) as *mut u8)
    }

    fn cursor_at(&mut self, at: usize) -> Option<&mut Cursor> {
        let cursor = self.cursor.as_mut()?;
        if cursor.position() != at {
            cursor.seek(at);
        }
        Some(cursor)
    }

    pub(super) fn read(&mut self, at: usize, out: &mut [u8]) -> io::Result<()> {
        let (base, pid) = (self.base, self.pid);
        // SAFETY: the maker of the view vouches for the place.
        unsafe {
            match (pid, self.cursor_at(at)) {
                (None, None) => out.as_mut_ptr().copy_from((base + at) as *const u8, out.len()),
                (None, Some(cursor)) => cursor.pack(base as *const u8, out),
                (Some(pid), None) => remote::read(pid, (base + at) as u64, out.as_mut_ptr(), out.len())?,
                (Some(pid), Some(cursor)) => {
                    let mut rest = out;
                    for runs in runs(cursor, base, rest.len()).chunks(RUNS_PER_READ) {
                        let (part, after) = rest.split_at_mut(runs.iter().map(Range::len).sum());
                        read_across_gaps(pid, runs, part)?;
                        rest = after;
                    }
                }
            }
        }
        Ok(())
    }

    /// Never touches a byte between the runs, which may be someone else's.
    pub(super) fn write(&mut self, at: usize, bytes: &[u8]) -> io::Result<()> {
        let (base, pid) = (self.base, self.pid);
        // SAFETY: the maker of the view vouches for the place.
        unsafe {
            match (pid, self.cursor_at(at)) {
                (None, None) => bytes.as_ptr().copy_to((base + at) as *mut u8, bytes.len()),
                (None, Some(cursor)) => cursor.unpack(base as *mut u8, bytes),
                (Some(pid), None) => remote::write(pid, (base + at) as u64, bytes.as_ptr(), bytes.len())?,
                (Some(pid), Some(cursor)) => remote::scatter(pid, &runs(cursor, base, bytes.len()), bytes)?,
            }
        }
        Ok(())
    }
}

/// The addresses of the next `len` packed bytes.
fn runs(cursor: &mut Cursor, base: usize, len: usize) -> Vec<Range<usize>> {
    let end = cursor.position() + len;
    let next = || {
        let (offset, len) = cursor.next_run(end - cursor.position())?;
        let start = base.wrapping_add_signed(offset);
        Some(start..start + len)
    };
    std::iter::from_fn(next).collect()
}

/// Reads runs that lie close together as one, in whatever order they come, and picks their bytes out here.
fn read_across_gaps(pid: u32, runs: &[Range<usize>], out: &mut [u8]) -> io::Result<()> {
    let mut at = 0;
    let mut sorted: Vec<_> = runs.iter().map(|run| (run, (at, at += run.len()).0)).collect();
    sorted.sort_unstable_by_key(|(run, _)| run.start);

    let (mut spans, mut before_last): (Vec<Range<usize>>, usize) = (Vec::new(), 0);
    let mut sources = Vec::with_capacity(runs.len());
    for (run, _) in &sorted {
        match spans.last_mut() {
            Some(span) if run.start <= span.end + RUN_COST => span.end = span.end.max(run.end),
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
