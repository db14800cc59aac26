//! A process that a rank has detached keeps the rank's filter, and could open no file if nobody answered its calls.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::process::seccomp::{Answer, Call};
use crate::process::signals;

/// If the filter of `listener` still has users, leaves a process that lets all their calls go ahead, and ends with the last.
pub(super) fn serve_from_now_on(listener: BorrowedFd<'_>) {
    let wait = |timeout| {
        let mut state = [PollFd::new(&listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut state, timeout)).map_or(PollFlags::HUP, |_| state[0].revents())
    };
    let is_over = |events: PollFlags| events.intersects(!PollFlags::IN);
    let at_once = Timespec::default();
    // SAFETY: the child only makes system calls, and never returns.
    if is_over(wait(Some(&at_once))) || unsafe { libc::fork() } != 0 {
        return;
    }
    // It must not hold the launcher's terminal, folder, pipes or logs.
    let _ = (rustix::process::setsid(), rustix::process::chdir(c"/"), rustix::thread::set_name(c"ferrule-orphans"));
    let kept = listener.as_raw_fd();
    for (first, last) in [(0, kept - 1), (kept + 1, i32::MAX)] {
        // SAFETY: this process uses no other descriptor again.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    signals::unblock_all();
    while !is_over(wait(None)) {
        if let Some(call) = Call::take(listener.as_fd()) {
            call.answer(listener, Answer::Proceed);
        }
    }
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}
