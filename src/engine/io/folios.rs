//! Asks ext4 for large folios in a hole that is about to be filled in pieces.
//!
//! A fault or a short write gives the page cache one page, which then costs each rank a fault. A long write gives it a large
//! folio, which one fault maps whole. Since Linux 6.16 that happens before the data is read, so a write from memory that
//! cannot be read leaves the folio, zeroed where the file has a hole, and fails having stored nothing. On other kernels it
//! only fails.

use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ferrule_sys::memcheck;
use ferrule_sys::shared::page_size;
use rustix::mm::{MapFlags, ProtFlags};

use super::descriptor::Descriptor;
use super::file_system::FileSystem;
use crate::Result;

const LARGEST: usize = 2 << 20;
/// A shorter hole is not worth the calls.
const SHORTEST_HOLE: usize = 32 << 10;

pub(super) fn may_help(descriptor: &Descriptor, span: &Range<usize>) -> bool {
    descriptor.file_system() == FileSystem::Ext4 && span.len() >= SHORTEST_HOLE && !memcheck::is_running()
}

/// Runs `lengthen`, which makes the file reach the end of `span`, and prepares `span` from its first hole on. Ranks that
/// share `turn` do that one after the other, so that none faults single pages into a hole that another is preparing.
pub(super) fn prepare_after(
    descriptor: &Descriptor,
    span: Range<usize>,
    turn: Option<&AtomicUsize>,
    lengthen: impl FnOnce() -> Result<()>,
) -> Result<()> {
    /// Only speed depends on the turn, so a holder that is slow or dead is not waited for.
    const PATIENCE: Duration = Duration::from_millis(1);
    let began = Instant::now();
    while turn.is_some_and(|turn| turn.swap(1, Relaxed) != 0) && began.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
    let hole = first_hole(descriptor, &span);
    let outcome = lengthen();
    if let (Some(hole), Ok(())) = (hole, &outcome) {
        prepare(descriptor, hole..span.end);
    }
    turn.inspect(|turn| turn.store(0, Relaxed));
    outcome
}

/// Where `span` first meets a hole or the end of the file, if enough of it is left from there on.
fn first_hole(descriptor: &Descriptor, span: &Range<usize>) -> Option<usize> {
    let hole = match rustix::fs::seek(descriptor, rustix::fs::SeekFrom::Hole(span.start as u64)) {
        Ok(hole) => hole as usize,
        Err(rustix::io::Errno::NXIO) => span.start,
        Err(_) => return None,
    };
    (hole + SHORTEST_HOLE <= span.end).then_some(hole)
}

/// `range` must lie within the file. Nothing that can be read of it changes.
fn prepare(descriptor: &Descriptor, range: Range<usize>) {
    let (page, Some(unreadable)) = (page_size(), unreadable()) else { return };
    let (mut offset, end) = (range.start / page * page, range.end / page * page);
    while offset < end {
        // A folio lies at a multiple of its length.
        let len = 1 << (offset | LARGEST).trailing_zeros().min((end - offset).ilog2());
        if len > page {
            // SAFETY: the kernel checks the address. A library that watches the program's writes is not to see this one.
            unsafe { libc::syscall(libc::SYS_pwrite64, descriptor.as_raw_fd(), unreadable, len, offset) };
        }
        offset += len;
    }
}

fn unreadable() -> Option<usize> {
    static ADDRESS: OnceLock<Option<usize>> = OnceLock::new();
    *ADDRESS.get_or_init(|| {
        // SAFETY: it is a new mapping, which is kept for good and takes no memory.
        let mapped = unsafe { rustix::mm::mmap_anonymous(null_mut(), LARGEST, ProtFlags::empty(), MapFlags::PRIVATE) };
        mapped.ok().map(|start| start.addr())
    })
}
