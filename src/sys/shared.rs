//! Unnamed shared memory. A process makes a `memfd`, and others on its host can open that for as long as the maker keeps
//! it: through `/proc`, which needs no help from the maker, or else by asking its [`exports`] thread. Nothing outlives the
//! processes, and `/dev/shm` plays no part.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytemuck::{Pod, Zeroable};
use memmap2::MmapOptions;
pub use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Pid, Resource, getrlimit, test_kill_process};

use crate::passing::Address;
use crate::{exports, host};

/// Where another process of the same host finds a [`SharedFile`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Locator {
    pid: u32,
    pub descriptor: u32,
    /// Tells the file from another that took over the process id or the descriptor.
    pub id: u64,
    pid_space: u64,
    address: Address,
}

impl Locator {
    /// The owner's process id, unless that number means another process here.
    pub fn pid(&self) -> Option<u32> {
        (self.pid_space == host::pid_space()).then_some(self.pid)
    }

    /// Another file of the same owner.
    pub fn of_other_file(self, descriptor: u32, id: u64) -> Self {
        Self { descriptor, id, ..self }
    }

    /// Whether the owner, whose file this process has opened before, is surely gone.
    pub fn owner_has_ended(&self) -> bool {
        match self.pid().and_then(|pid| Pid::from_raw(pid as i32)) {
            Some(pid) => test_kill_process(pid) == Err(Errno::SRCH),
            None => exports::socket().is_ok_and(|socket| self.address.ping(socket) == Err(Errno::CONNREFUSED)),
        }
    }

    /// Letters, digits, `-` and `_`.
    pub fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(bytemuck::bytes_of(self))
    }

    pub fn decode(text: &str) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
    }
}

fn id_of(file: &Metadata) -> u64 {
    file.ino().rotate_left(12) ^ file.dev()
}

pub struct SharedFile(File);

impl Drop for SharedFile {
    fn drop(&mut self) {
        exports::remove(self.0.as_raw_fd());
    }
}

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
        let directly = match locator.pid().map(|pid| Self::open_in_proc(pid, locator)) {
            Some(Ok(file)) => return Ok(file),
            Some(Err(error)) => format!("/proc/{}/fd/{}: {error}", locator.pid, locator.descriptor),
            None => "it is in another PID namespace, or there is no /proc".into(),
        };
        let passed = exports::socket().and_then(|socket| locator.address.request(socket, locator.id)).map(File::from);
        let passed = passed.and_then(|file| Self::expect(&file.metadata()?, locator).map(|()| Self(file)));
        passed.map_err(|error| io::Error::new(error.kind(), format!("{directly}, and its socket: {error}")))
    }

    /// Opens the file only if that needs no answer from its owner.
    pub fn open_unaided(locator: Locator) -> Option<Self> {
        Self::open_in_proc(locator.pid()?, locator).ok()
    }

    fn open_in_proc(pid: u32, locator: Locator) -> io::Result<Self> {
        let path = format!("/proc/{pid}/fd/{}", locator.descriptor);
        // Merely opening another process's device or pipe could disturb it.
        Self::expect(&std::fs::metadata(&path)?, locator)?;
        let file = OpenOptions::new().read(true).write(true).open(&path)?;
        Self::expect(&file.metadata()?, locator).map(|()| Self(file))
    }

    fn expect(file: &Metadata, locator: Locator) -> io::Result<()> {
        let wrong_file = || io::Error::other("not the expected shared memory; its process may have ended");
        (id_of(file) == locator.id).then_some(()).ok_or_else(wrong_file)
    }

    /// Lets whoever is given the result open the file, until `self` is dropped.
    pub fn locator(&self) -> io::Result<Locator> {
        let (descriptor, id, address) = (self.0.as_raw_fd(), id_of(&self.0.metadata()?), exports::address()?);
        exports::add(id, descriptor);
        Ok(Locator {
            pid: std::process::id(),
            descriptor: descriptor as u32,
            id,
            pid_space: host::pid_space(),
            address,
        })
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
