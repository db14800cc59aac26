//! Ending the job on an error, or on a fault of ours.

pub use ferrule_rte::warn;

use super::fork;
use crate::hooks;
use crate::state::with_unless_stuck;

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
    hooks::aborting();
    ferrule_rte::await_readers();
    // Programs call this from their handlers of crashes. A launcher that is not told still sees the exit.
    with_unless_stuck(|engine| engine.main.pml.iter_mut().for_each(|pml| pml.router.runtime.launcher.abort(code)));
}

/// A panic is a fault of ours. It must not unwind into C or out of the engine's lock.
pub(super) fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        warn(&format!("internal error: {panic}"));
        std::process::abort();
    }));
}
