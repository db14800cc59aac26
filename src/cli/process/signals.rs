//! Signals to the launcher, read from a descriptor in the event loop; and their names.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use rustix::process::Signal;

/// Signals that are passed on to the ranks and end the job.
pub const ENDING: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::QUIT, Signal::HUP];

const OTHERS: [Signal; 6] = [Signal::CHILD, Signal::USR1, Signal::USR2, Signal::ALARM, Signal::TSTP, Signal::CONT];

/// Blocked and never read, so that the call which would raise one fails or goes ahead instead.
const SILENCED: [Signal; 3] = [Signal::PIPE, Signal::TTIN, Signal::TTOU];

pub struct Signals(OwnedFd);

fn set_of(signals: &[Signal]) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and the numbers are valid signals.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal.as_raw()));
        set
    }
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the pointers are to locals or null, no handler is installed, and the new descriptor has one owner.
        unsafe {
            let mut hangup: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, null(), &mut hangup);
            let mut taken = [&ENDING[..], &OTHERS].concat();
            // Under `nohup` the job outlives its terminal.
            taken.retain(|&signal| signal != Signal::HUP || hangup.sa_sigaction != libc::SIG_IGN);
            libc::sigprocmask(libc::SIG_BLOCK, &set_of(&[&taken[..], &SILENCED].concat()), null_mut());
            // Ranks would inherit these as ignored, from Rust's runtime or from a shell's `&`.
            for signal in [libc::SIGPIPE, libc::SIGCHLD, libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_DFL);
            }
            match libc::signalfd(-1, &set_of(&taken), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// A signal that ends the job, if one waits to be taken.
    pub fn pending_end(&self) -> Option<Signal> {
        let mut pending = set_of(&[]);
        // SAFETY: the set is a valid local, and the numbers are valid signals.
        unsafe {
            libc::sigpending(&mut pending);
            ENDING.into_iter().find(|signal| libc::sigismember(&pending, signal.as_raw()) == 1)
        }
    }

    pub fn take(&self) -> Option<Signal> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        Signal::from_named_raw(i32::from_ne_bytes(*record.first_chunk()?))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn unblock_all() {
    // SAFETY: the set is valid for the call.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(&[]), null_mut()) };
}

/// Such as `signal 11 (SIGSEGV, segmentation fault)`.
pub fn describe(number: i32) -> String {
    let name = match number {
        libc::SIGHUP => "SIGHUP, hangup",
        libc::SIGINT => "SIGINT, interrupt",
        libc::SIGQUIT => "SIGQUIT, quit",
        libc::SIGILL => "SIGILL, illegal instruction",
        libc::SIGTRAP => "SIGTRAP, breakpoint",
        libc::SIGABRT => "SIGABRT, aborted",
        libc::SIGBUS => "SIGBUS, bus error",
        libc::SIGFPE => "SIGFPE, arithmetic error",
        libc::SIGKILL => "SIGKILL, sent by a user or for lack of memory",
        libc::SIGUSR1 => "SIGUSR1",
        libc::SIGSEGV => "SIGSEGV, segmentation fault",
        libc::SIGUSR2 => "SIGUSR2",
        libc::SIGPIPE => "SIGPIPE, broken pipe",
        libc::SIGALRM => "SIGALRM, alarm clock",
        libc::SIGTERM => "SIGTERM, terminated",
        libc::SIGXCPU => "SIGXCPU, processor time limit",
        libc::SIGXFSZ => "SIGXFSZ, file size limit",
        libc::SIGSYS => "SIGSYS, forbidden system call",
        _ => return format!("signal {number}"),
    };
    format!("signal {number} ({name})")
}
