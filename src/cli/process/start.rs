//! Starts one rank. The child borrows the launcher's memory until it calls `exec`, so nothing is copied;
//! `posix_spawn` does the same, but cannot set the affinity, the limits or the parent-death signal.

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::sched_setaffinity;

use super::seccomp::Filter;
use super::{Stack, cloned, signals};
use crate::placement::Affinity;
use crate::program::Image;

pub struct Start<'a> {
    pub image: &'a Image,
    /// Variables for this rank alone, as `NAME=VALUE`.
    pub variables: &'a [CString],
    /// Our descriptors, each with the different number that it has in the rank.
    pub descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    pub affinity: Affinity,
    pub descriptor_limit: Rlimit,
    /// For a rank whose files are watched, with the socket to answer on.
    pub filter: Option<(&'a Filter, BorrowedFd<'a>)>,
}

struct Child<'a> {
    start: &'a Start<'a>,
    launcher: Pid,
    words: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    error: Option<io::Error>,
}

impl Start<'_> {
    /// Returns once the program is running, as the leader of a new process group.
    pub fn run(&self) -> io::Result<Pid> {
        // Of two entries with one name, libc takes the first and a shell the last.
        let names: Vec<_> = self.variables.iter().map(name_of).collect();
        let shared = self.image.environment.iter().filter(|entry| !names.contains(&name_of(entry)));
        let mut child = Child {
            start: self,
            launcher: process::getpid(),
            words: pointers(self.image.words.iter()),
            environment: pointers(self.variables.iter().chain(shared)),
            error: None,
        };
        // `execvpe` copies the argument pointers to the stack for a script without a `#!` line.
        let mut stack = Stack::new((64 << 10) + size_of_val(&child.words[..]));
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread sleeps until the child has called `exec` or exited, so the child alone uses the stack
        // and `child`. It only makes system calls.
        let pid = cloned(unsafe { libc::clone(enter, stack.top(), flags, (&raw mut child).cast()) })?;
        let Some(error) = child.error else { return Ok(pid) };
        process::waitpid(Some(pid), WaitOptions::empty())?;
        Err(error)
    }
}

fn name_of(entry: &CString) -> Option<&[u8]> {
    entry.as_bytes().split(|&byte| byte == b'=').next()
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `Start::run` passed its `Child`, and does not touch it while we run.
    let child = unsafe { &mut *child.cast::<Child<'_>>() };
    child.error = child.exec().err();
    127
}

impl Child<'_> {
    fn exec(&self) -> io::Result<Infallible> {
        let start = self.start;
        process::setpgid(None, None)?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(self.launcher) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        start.filter.iter().try_for_each(|(filter, socket)| filter.install(*socket))?;
        for (fd, number) in start.descriptors {
            // SAFETY: the child has its own descriptor table, so nothing of the launcher's is closed.
            if unsafe { libc::dup2(fd.as_raw_fd(), *number) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        if let Some(directory) = &start.image.directory {
            process::chdir(&**directory)?;
        }
        process::setrlimit(Resource::Nofile, start.descriptor_limit)?;
        for mask in start.affinity.start.iter().chain(&start.affinity.keep) {
            // Where a sandbox forbids this, the rank still runs correctly.
            let _ = sched_setaffinity(None, mask);
        }
        signals::unblock_all();
        // SAFETY: both arrays end in a null pointer, and their strings outlive the call.
        unsafe { libc::execvpe(start.image.file.as_ptr(), self.words.as_ptr(), self.environment.as_ptr()) };
        Err(io::Error::last_os_error())
    }
}
