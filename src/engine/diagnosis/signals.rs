//! Signals that may yet end a wait, although every thread is blocked: a handler can complete a request or end the program.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::Duration;

use rustix::process::{WaitId, WaitIdOptions, waitid};

/// A timer that repeats this often is taken for a profiler's, whose samples end no wait.
const LONGEST_SAMPLING_INTERVAL: Duration = Duration::from_millis(10);

/// A timer that counts real time, and is armed. Those that count processor time stand still in a blocked rank.
struct Timer {
    signal: c_int,
    /// Zero if it expires only once.
    interval: Duration,
}

/// Why a signal may let this rank go on, to follow its name in a sentence.
pub(super) fn doubt(has_generalized_request: bool, survives_deaths: bool) -> Option<&'static str> {
    let may_act = |signal| match disposition(signal) {
        libc::SIG_IGN => false,
        libc::SIG_DFL => survives_deaths,
        _ => true,
    };
    let is_sampler = |timer: &Timer| !timer.interval.is_zero() && timer.interval <= LONGEST_SAMPLING_INTERVAL;
    if alarm().into_iter().chain(posix_timers()).any(|timer| may_act(timer.signal) && !is_sampler(&timer)) {
        return Some("has an armed timer");
    }
    let mut notifications = [libc::SIGALRM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGCHLD, libc::SIGIO]
        .into_iter()
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    if !notifications.any(|signal| ![libc::SIG_DFL, libc::SIG_IGN].contains(&disposition(signal))) {
        None
    } else if has_generalized_request {
        Some("has a generalized request, which a signal handler may complete")
    } else {
        has_children().then_some("has a child process, which may signal it")
    }
}

fn disposition(signal: c_int) -> libc::sighandler_t {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: zeros are a valid action, which the call overwrites if the signal exists.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    }
}

fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// The timer of `alarm` and `setitimer`.
fn alarm() -> Option<Timer> {
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    // SAFETY: zeros are a valid `itimerval`, which the call fills.
    let timer = unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer);
        timer
    };
    let interval = duration(timer.it_interval);
    // A timer that repeats reads as zero while its signal is pending.
    (!(duration(timer.it_value) + interval).is_zero()).then_some(Timer { signal: libc::SIGALRM, interval })
}

/// The timers of `timer_create`. The kernel lists each in lines such as `ID: 0`, `signal: 14/0000` and `ClockID: 1`.
fn posix_timers() -> Vec<Timer> {
    let duration = |time: libc::timespec| Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
    let list = std::fs::read_to_string("/proc/self/timers").unwrap_or_default();
    let column = |name| list.lines().filter_map(move |line| line.strip_prefix(name)?.split('/').next());
    let entries = column("ID: ").zip(column("signal: ")).zip(column("notify: ")).zip(column("ClockID: "));
    let armed = |(((id, signal), notify), clock): (((&str, &str), &str), &str)| {
        let (id, signal, clock): (c_int, c_int, c_int) = (id.parse().ok()?, signal.parse().ok()?, clock.parse().ok()?);
        let counts_real_time =
            clock >= 0 && ![libc::CLOCK_PROCESS_CPUTIME_ID, libc::CLOCK_THREAD_CPUTIME_ID].contains(&clock);
        // SAFETY: zeros are a valid `itimerspec`, which the call fills. It takes the kernel's id, unlike glibc's.
        let timer = unsafe {
            let mut timer: libc::itimerspec = std::mem::zeroed();
            libc::syscall(libc::SYS_timer_gettime, id, &raw mut timer);
            timer
        };
        (counts_real_time && notify != "none" && !duration(timer.it_value).is_zero())
            .then(|| Timer { signal, interval: duration(timer.it_interval) })
    };
    entries.filter_map(armed).collect()
}
