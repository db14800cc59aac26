//! Keeps a second job from saving in a folder while the first one runs.
//!
//! The locks are POSIX record locks, which NFS honours, a forked child does not inherit, and the kernel drops when their
//! process ends. A job has a byte of the lock file to itself, so several of its ranks can hold the folder at once.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use super::folder::Folder;
use crate::Result;
use crate::io::failure;

const NAME: &str = ".lock";
/// The byte that is held while a process looks for other jobs and then locks its own.
const GATE: i64 = 0;
/// As a length: to the end of the file, and beyond.
const REST: i64 = 0;

pub(super) struct Lock {
    _file: File,
}

/// Returns the type of lock that `fcntl` leaves in the request.
fn control(file: &File, command: i32, kind: i32, start: i64, len: i64) -> io::Result<i32> {
    let mut range =
        libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start, l_len: len, l_pid: 0 };
    // SAFETY: the three commands take a `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(range.l_type.into())
}

/// Says whether no other job was there.
fn enter(file: &File, job: u64) -> io::Result<bool> {
    let own = (job >> 2) as i64 + 2;
    let is_free =
        |start, len| control(file, libc::F_GETLK, libc::F_WRLCK, start, len).map(|kind| kind == libc::F_UNLCK);
    control(file, libc::F_SETLKW, libc::F_WRLCK, GATE, 1)?;
    let is_alone = is_free(GATE + 1, own - 1)? && is_free(own + 1, REST)?;
    if is_alone {
        control(file, libc::F_SETLK, libc::F_RDLCK, own, 1)?;
    }
    control(file, libc::F_SETLK, libc::F_UNLCK, GATE, 1).map(|_| is_alone)
}

impl Lock {
    pub(super) fn take(Folder(folder): &Folder, job: u64) -> Result<Self> {
        let path = folder.join(NAME);
        let open = |()| File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = fs::create_dir_all(folder).and_then(open).map_err(|cause| failure("write", &path, &cause))?;
        match enter(&file, job) {
            Ok(false) => Err(error!(FileInUse, "another job is saving in {folder:?}; choose another folder")),
            // Where a file system has no locks, the manifest alone says whose the folder is.
            Err(cause) if !matches!(cause.raw_os_error(), Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP)) => {
                Err(failure("lock", &path, &cause))
            }
            _ => Ok(Self { _file: file }),
        }
    }
}
