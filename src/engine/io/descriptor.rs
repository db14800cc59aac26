//! The system calls on an open file, with errors that have MPI's class and name the path and the cause.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use ferrule_sys::tunable;
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::OFlags;

use super::Direction;
use super::file_system::FileSystem;
use crate::{Class, Error, Result};

tunable!(
    MAPPING,
    "io_mapping",
    tunable::Kind::Flag { default: true },
    "Whether small pieces of a file on a local file system are read and written through a shared mapping."
);

/// A byte that holds no data, whose lock tests where locks reach.
const MARK: Range<usize> = i64::MAX as usize - 1..i64::MAX as usize;

pub(super) struct Descriptor {
    file: File,
    path: PathBuf,
    /// The name as the program gave it, which may be relative.
    pub(super) opened_as: PathBuf,
    /// The kernel's locks belong to the open file, so they do not keep our own threads apart.
    turn: Mutex<()>,
    /// Every access must lock its range: see [`locking`](super::locking).
    pub(super) needs_locks: bool,
    /// This rank has changed the file since it last synced.
    is_dirty: AtomicBool,
    is_regular: bool,
    file_system: FileSystem,
    /// A mapping needs the right to read, so a file that is open only for writing is opened again.
    readable: OnceLock<Option<File>>,
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

/// The error for a system call that failed to `verb` the file at `path`.
#[cold]
pub(crate) fn failure(verb: &str, path: &Path, cause: &io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::EROFS => Class::ReadOnly,
        libc::ENOSPC => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::EBUSY | libc::ETXTBSY => Class::FileInUse,
        libc::ENOMEM => Class::NoMem,
        libc::EFAULT => Class::Buffer,
        libc::ESPIPE => Class::UnsupportedOperation,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {verb} {path:?}: {cause}"))
}

#[inline]
fn retrying<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

impl Descriptor {
    pub(super) fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        let opened = options.open(path).and_then(|file| match file.metadata()?.file_type() {
            kind if kind.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
            kind => Ok((file, kind.is_file())),
        });
        let (file, is_regular) = opened.map_err(|cause| failure("open", path, &cause))?;
        let opened_as = path.into();
        // The program may change its working directory before the file is deleted.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self {
            file,
            path,
            opened_as,
            turn: Mutex::new(()),
            needs_locks: false,
            is_dirty: AtomicBool::new(false),
            is_regular,
            file_system: FileSystem::Other,
            readable: OnceLock::new(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Until this is called, nothing is assumed of the file system.
    pub(super) fn find_file_system(&mut self, is_writable: bool) {
        self.file_system = match FileSystem::of(self) {
            FileSystem::Overlay if is_writable => FileSystem::Local,
            found => found,
        };
    }

    pub(super) fn file_system(&self) -> FileSystem {
        self.file_system
    }

    pub(super) fn is_mappable(&self) -> bool {
        self.file_system.is_local()
            && self.is_regular
            && !self.needs_locks
            && MAPPING.is_on()
            && !matches!(self.readable.get(), Some(None))
    }

    /// A shared mapping, which is writable if the file is. It may reach past the end.
    pub(super) fn map(&self, offset: usize, len: usize) -> Option<MmapRaw> {
        let mut options = MmapOptions::new();
        options.offset(offset as u64).len(len);
        let flags = rustix::fs::fcntl_getfl(&self.file).ok()?;
        let mapped = if flags.contains(OFlags::WRONLY) {
            let reopen =
                || File::options().read(true).write(true).open(format!("/proc/self/fd/{}", self.as_raw_fd())).ok();
            options.map_raw(self.readable.get_or_init(reopen).as_ref()?)
        } else if flags.contains(OFlags::RDWR) {
            options.map_raw(&self.file)
        } else {
            options.map_raw_read_only(&self.file)
        };
        mapped.ok()
    }

    /// What a message calls the file.
    pub(super) fn name(&self) -> impl std::fmt::Display {
        std::fmt::from_fn(|formatter| write!(formatter, "{:?}", self.path))
    }

    #[inline]
    fn attempt<T>(&self, verb: &str, call: impl FnMut() -> io::Result<T>) -> Result<T> {
        retrying(call).map_err(|cause| failure(verb, &self.path, &cause))
    }

    /// Fills `out` unless the file ends first, and says how many bytes it got.
    #[inline]
    pub(super) fn read(&self, offset: usize, out: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < out.len() {
            match self.attempt("read", || self.file.read_at(&mut out[done..], (offset + done) as u64))? {
                0 => break,
                got => done += got,
            }
        }
        Ok(done)
    }

    pub(super) fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.attempt("write", || self.file.write_all_at(bytes, offset as u64))
    }

    pub(super) fn size(&self) -> Result<usize> {
        // Unlike `fstat`, this also knows the size of a block device.
        let seek = || io::Seek::seek(&mut &self.file, io::SeekFrom::End(0)).map(|end| end as usize);
        self.coherently(0..1, Direction::Read, || self.attempt("find the size of", seek))
    }

    pub(super) fn resize(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.coherently(0..MARK.start, Direction::Write, || self.attempt("resize", || self.file.set_len(size as u64)))
    }

    pub(super) fn allocate(&self, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let allocate = || {
            // SAFETY: the call takes only numbers. It writes blocks where the file system cannot reserve them.
            match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } {
                0 => Ok(()),
                number => Err(io::Error::from_raw_os_error(number)),
            }
        };
        self.is_dirty.store(true, Relaxed);
        self.coherently(0..size, Direction::Write, || self.attempt("allocate space for", allocate))
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.is_dirty.load(Relaxed)
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.is_dirty.store(false, Relaxed);
        self.attempt("sync", || match self.file.sync_all() {
            // A device such as /dev/null has nothing to sync.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            outcome => outcome,
        })
    }

    /// Network file systems send their data, and report its errors, when any copy of a descriptor is closed.
    pub(super) fn flush(&self) -> Result<()> {
        if self.file_system.is_local() {
            return Ok(());
        }
        // With no descriptor to spare, the data still goes out when the file is dropped.
        let Ok(copy) = self.file.try_clone() else { return Ok(()) };
        // SAFETY: the copy is ours, and is not used again.
        match unsafe { libc::close(copy.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(failure("close", &self.path, &io::Error::last_os_error())),
        }
    }

    /// Runs `body`, which accesses `range`, so that it neither sees nor leaves anything in a cache that hosts do not share.
    pub(super) fn coherently<T>(
        &self,
        range: Range<usize>,
        direction: Direction,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.needs_locks { self.locked(range, direction, body) } else { body() }
    }

    /// Runs `body` with `range` locked against other locked accesses that conflict with it. `body` must not wait for
    /// another rank.
    pub(super) fn locked<T>(
        &self,
        mut range: Range<usize>,
        direction: Direction,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if range.is_empty() {
            return body();
        }
        if self.needs_locks {
            // The client caches whole pages.
            let page = rustix::param::page_size();
            range = range.start / page * page..range.end.next_multiple_of(page).min(MARK.end);
        }
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let kind = if direction == Direction::Read { self.weakest_lock()? } else { libc::F_WRLCK };
        self.lock_call(libc::F_OFD_SETLKW, &range, kind)?;
        let outcome = body();
        self.lock_call(libc::F_OFD_SETLKW, &range, libc::F_UNLCK).and(outcome)
    }

    /// Takes or drops a lock that stands in no access's way.
    pub(super) fn mark(&self, is_set: bool) -> Result<()> {
        self.lock_call(libc::F_OFD_SETLKW, &MARK, if is_set { self.weakest_lock()? } else { libc::F_UNLCK }).map(drop)
    }

    pub(super) fn is_marked_by_another(&self) -> Result<bool> {
        self.lock_call(libc::F_OFD_GETLK, &MARK, libc::F_WRLCK).map(|kind| kind != libc::F_UNLCK)
    }

    /// A file that is open only for writing cannot take a lock for reading.
    fn weakest_lock(&self) -> Result<libc::c_int> {
        let flags = self.attempt("lock", || Ok(rustix::fs::fcntl_getfl(&self.file)?))?;
        Ok(if flags.contains(OFlags::WRONLY) { libc::F_WRLCK } else { libc::F_RDLCK })
    }

    /// Returns the kind of lock that the call leaves in its argument.
    fn lock_call(&self, command: libc::c_int, range: &Range<usize>, kind: libc::c_int) -> Result<libc::c_int> {
        let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
        let mut lock =
            libc::flock { l_type, l_whence, l_start: range.start as i64, l_len: range.len() as i64, l_pid: 0 };
        // SAFETY: the commands take a pointer to such a structure.
        self.attempt("lock", || match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        })
    }
}
