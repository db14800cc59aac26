//! Unnamed shared memory. A process makes a `memfd`; others on its host open that through `/proc`, for as long as the
//! maker keeps it. Nothing outlives the processes, and `/dev/shm` plays no part.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapOptions;
pub use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

/// Where another process of the same host finds a [`SharedFile`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Locator {
    pub pid: u32,
    pub descriptor: u32,
    /// Tells the file from a stranger that took over the process id or the descriptor.
    pub inode: u64,
}

pub struct SharedFile(File);

/// The longest file that this process may make. A longer one would raise `SIGXFSZ`.
pub fn longest_file() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

pub fn page_size() -> usize {
    rustix::param::page_size()
}

impl SharedFile {
    /// A file of `len` zeros that takes no memory until it is touched. `label` shows in `/proc/PID/maps`.
    pub fn create(label: &str, len: u64) -> io::Result<Self> {
        if len > longest_file() {
            return Err(io::Error::other(format!("{len} bytes exceed the limit on file size (ulimit -f)")));
        }
        let file = File::from(rustix::fs::memfd_create(label, MemfdFlags::CLOEXEC)?);
        file.set_len(len)?;
        Ok(Self(file))
    }

    pub fn open(locator: Locator) -> io::Result<Self> {
        let path = format!("/proc/{}/fd/{}", locator.pid, locator.descriptor);
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{path}: {error}"));
        if std::fs::metadata(&path).map_err(named)?.ino() != locator.inode {
            return Err(named(io::Error::other("not the expected shared memory; its process may have ended")));
        }
        OpenOptions::new().read(true).write(true).open(&path).map(Self).map_err(named)
    }

    pub fn locator(&self) -> io::Result<Locator> {
        Ok(Locator { pid: std::process::id(), descriptor: self.0.as_raw_fd() as u32, inode: self.0.metadata()?.ino() })
    }

    /// Gives a range its memory now, so that a shortage is an error here and not a `SIGBUS` later.
    pub fn commit(&self, offset: u64, len: u64) -> io::Result<()> {
        Ok(rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.0, FallocateFlags::empty(), offset, len))?)
    }

    /// Maps a range for reading and writing. The mapping outlives `self`.
    pub fn map(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        // A mapping takes no memory yet, so the kernel's "out of memory" would mislead.
        MmapOptions::new().offset(offset).len(len).map_raw(&self.0).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => io::Error::other(format!(
                "mapping {len} bytes would pass the limit on mappings (vm.max_map_count) or address space (ulimit -v)"
            )),
            _ => error,
        })
    }

    /// Maps the first `len` bytes at a multiple of `alignment`, which is whole pages. Returns what holds the mapping, and
    /// the address.
    pub fn map_aligned(&self, len: usize, alignment: usize) -> io::Result<(MmapRaw, usize)> {
        let room = self.map(0, len.saturating_add(alignment - page_size()))?;
        let start = (room.as_ptr() as usize).next_multiple_of(alignment);
        if start != room.as_ptr() as usize {
            let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
            // SAFETY: this replaces only pages of `room`, which nothing has used.
            unsafe { rustix::mm::mmap(start as *mut _, len, access, flags, &self.0, 0) }?;
        }
        Ok((room, start))
    }
}
