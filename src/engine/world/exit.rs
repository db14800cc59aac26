//! The ways in which a process ends: by an abort, by a panic, or by exiting after its last session.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use ferrule_rte::warn;

use super::fork;
use crate::state::{with, with_unless_stuck};

/// The process that owes the launcher a farewell when it exits, or 0. A forked child is not that process.
static LEAVER: AtomicU32 = AtomicU32::new(0);

pub(super) fn set_may_leave(may: bool) {
    LEAVER.store(if may { std::process::id() } else { 0 }, Relaxed);
}

pub(crate) fn flush_c_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the whole job with `code` as its exit status, after printing `reason`. A forked child ends only itself.
pub fn abort(code: i32, reason: &str) -> ! {
    flush_c_streams();
    warn(reason);
    if !fork::is_stray() {
        tell_launcher(code);
    }
    // Only a status's low byte survives, and a failure must not look like success.
    let status = if code != 0 && code & 0xff == 0 { 1 } else { code };
    // SAFETY: `_exit` has no preconditions. The program's exit handlers are skipped, since they may call MPI.
    unsafe { libc::_exit(status) }
}

fn tell_launcher(code: i32) {
    if crate::observe::has_started() {
        with_unless_stuck(crate::observe::flush);
    }
    report_dying();
    ferrule_rte::await_readers();
    // Programs call this from their handlers of crashes. A launcher that is not told still sees the exit.
    with_unless_stuck(|engine| engine.main.pml.iter_mut().for_each(|pml| pml.router.runtime.launcher.abort(code)));
}

fn report_dying() {
    if fork::is_owner() {
        crate::diagnosis::report_dying();
    }
}

/// A panic is a fault of ours. It must not unwind into C or out of the engine's lock.
pub(super) fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        warn(&format!("internal error: {panic}"));
        std::process::abort();
    }));
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn leave() {
        if fork::is_stray() {
            return;
        }
        if LEAVER.load(Relaxed) == std::process::id() {
            crate::ft::replay::linger_before(|| {
                with(|engine| engine.pml().router.runtime.launcher.leave());
                crate::observe::at_exit(true);
            });
        } else {
            report_dying();
            crate::observe::at_exit(false);
        }
    }
    leave
};
