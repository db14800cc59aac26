//! The process groups of the ranks: each rank leads one, so that a signal also reaches what the rank started.
//!
//! A launcher that is killed with SIGKILL can clean nothing up. A guard process therefore shares its memory, sleeps
//! until the launcher is gone, and then kills the groups that are still listed.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::{Stack, cloned};
use crate::program::MAX_RANKS;

/// A bit for each process id, set while it names one of our groups. Valid at whatever instant the launcher dies.
static LISTED: [AtomicU64; MAX_RANKS / 64] = [const { AtomicU64::new(0) }; MAX_RANKS / 64];

pub struct Groups {
    /// Listed groups whose leader has exited. They are unlisted once empty, because the id may then be reused.
    leaderless: Vec<Pid>,
    _guard: Option<Guard>,
}

struct Guard {
    pid: Pid,
    _lifeline: OwnedFd,
    _stack: Stack,
}

fn bit(group: Pid) -> (&'static AtomicU64, u64) {
    let id = group.as_raw_pid() as usize;
    (&LISTED[id / 64], 1 << (id % 64))
}

fn listed() -> impl Iterator<Item = Pid> {
    let words = LISTED.iter().map(|word| word.load(SeqCst)).zip(0..).filter(|(word, _)| *word != 0);
    let ids =
        words.flat_map(|(word, index)| (0..64).filter(move |at| word >> at & 1 != 0).map(move |at| index * 64 + at));
    ids.filter_map(Pid::from_raw)
}

fn unlist(group: Pid) {
    let (word, mask) = bit(group);
    word.fetch_and(!mask, SeqCst);
}

/// Signals every rank and whatever it has started.
pub fn signal_all(signal: Signal) {
    for group in listed() {
        // A group may have just emptied.
        let _ = process::kill_process_group(group, signal);
    }
}

impl Groups {
    pub fn new() -> Self {
        // Both are refinements that an emulator may lack; ranks themselves still die with the launcher.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        Self { leaderless: Vec::new(), _guard: Guard::start().ok() }
    }

    pub fn add(&mut self, leader: Pid) {
        let (word, mask) = bit(leader);
        word.fetch_or(mask, SeqCst);
    }

    /// Collects the children that have exited: ranks, and orphans of theirs that we have adopted.
    pub fn reap(&mut self) -> Vec<(Pid, WaitStatus)> {
        let exits: Vec<_> = std::iter::from_fn(|| process::wait(WaitOptions::NOHANG).ok().flatten()).collect();
        let is_listed = |(word, mask): (&AtomicU64, u64)| word.load(SeqCst) & mask != 0;
        self.leaderless.extend(exits.iter().map(|(pid, _)| *pid).filter(|pid| is_listed(bit(*pid))));
        self.leaderless.extract_if(.., |group| process::test_kill_process_group(*group).is_err()).for_each(unlist);
        exits
    }

    /// Kills these groups, and returns when their processes are gone.
    pub fn kill(&mut self, groups: &[Pid]) {
        let hit: Vec<_> =
            groups.iter().filter(|group| process::kill_process_group(**group, Signal::KILL).is_ok()).collect();
        for group in hit {
            while process::waitpgid(*group, WaitOptions::empty()).is_ok() {}
        }
        groups.iter().copied().for_each(unlist);
    }

    pub fn kill_all(&mut self) {
        self.kill(&listed().collect::<Vec<_>>());
    }
}

impl Guard {
    fn start() -> io::Result<Self> {
        let (watched, lifeline) = pipe_with(PipeFlags::CLOEXEC)?;
        let mut stack = Stack::new(64 << 10);
        let ends = Box::leak(Box::new([watched.as_raw_fd(), lifeline.as_raw_fd()]));
        // SAFETY: the guard reads only `ends` and `LISTED`, which are never freed, and its stack is freed only after
        // it has been waited for. Having no exit signal, it is not seen by `Groups::reap`.
        let pid = cloned(unsafe { libc::clone(guard, stack.top(), libc::CLONE_VM, ends.as_mut_ptr().cast()) })?;
        let guard = Self { pid, _lifeline: lifeline, _stack: stack };
        // In its own group it also survives a SIGKILL to the launcher's whole group.
        process::setpgid(Some(pid), Some(pid))?;
        Ok(guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = process::kill_process(self.pid, Signal::KILL);
        // SAFETY: a null status pointer is allowed.
        unsafe { libc::waitpid(self.pid.as_raw_pid(), std::ptr::null_mut(), libc::__WALL) };
    }
}

/// Runs beside the launcher in the same memory, so it must not allocate or use thread-local state.
extern "C" fn guard(ends: *mut c_void) -> c_int {
    // SAFETY: `Guard::start` passed the two ends of a pipe, of which this process has its own copies.
    let watched = unsafe {
        let [watched, lifeline] = *ends.cast::<[RawFd; 2]>();
        rustix::io::close(lifeline);
        BorrowedFd::borrow_raw(watched)
    };
    let _ = rustix::thread::set_name(c"ferrule-guard");
    if rustix::io::retry_on_intr(|| rustix::io::read(watched, &mut [0; 1])) == Ok(0) {
        signal_all(Signal::KILL);
    }
    0
}
