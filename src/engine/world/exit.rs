//! What a process tells the launcher as it exits.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::process::fork;
use crate::with;

/// The process that must tell the launcher when it exits, or 0. A forked child is not that process.
static REPORTING_PID: AtomicU32 = AtomicU32::new(0);

pub(super) fn set_may_leave(may: bool) {
    REPORTING_PID.store(if may { std::process::id() } else { 0 }, Relaxed);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn leave() {
        if fork::is_stray() {
            return;
        }
        if REPORTING_PID.load(Relaxed) == std::process::id() {
            crate::process::replay::delay_exit_before(|| {
                with(|engine| engine.pml().router.runtime.launcher.leave());
                crate::observe::at_exit(true);
            });
        } else {
            crate::diagnosis::report_dying();
            crate::observe::at_exit(false);
        }
    }
    leave
};
