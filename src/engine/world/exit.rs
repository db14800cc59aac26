//! What a process tells the launcher as it exits.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::process::fork;
use crate::with;

/// The process that owes the launcher a farewell when it exits, or 0. A forked child is not that process.
static LEAVER: AtomicU32 = AtomicU32::new(0);

pub(super) fn set_may_leave(may: bool) {
    LEAVER.store(if may { std::process::id() } else { 0 }, Relaxed);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn leave() {
        if fork::is_stray() {
            return;
        }
        if LEAVER.load(Relaxed) == std::process::id() {
            crate::process::replay::linger_before(|| {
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
