//! The engine's part in `--on-failure restart`. Messages are logged below the PML; here are the clock, the things that
//! cannot be replayed, and the last wait of a process whose log another rank may still need.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::time::Duration;

use ferrule_sys::clock;
use ferrule_sys::lock::current_thread;

use crate::{Engine, Result, with, world};

/// The thread whose readings of the clock are replayed, or 0. Those of other threads come in no fixed order.
static TIMED_THREAD: AtomicUsize = AtomicUsize::new(0);
static EXIT_CODE: AtomicI32 = AtomicI32::new(0);

/// A coarse clock keeps the log of a program that spins on it short.
const TICKS_PER_SECOND: f64 = 1e6;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

impl Engine {
    /// Once the transports have started.
    pub(crate) fn prepare_replay(&mut self) {
        extern "C" fn note_code(code: c_int, _: *mut c_void) {
            EXIT_CODE.store(code, Relaxed);
        }
        /// A forked child shares the log's mapping, and must not write to it.
        extern "C" fn leave_log_alone() {
            TIMED_THREAD.store(0, Relaxed);
        }
        if self.pml().router.is_logging() {
            TIMED_THREAD.store(current_thread(), Relaxed);
            // SAFETY: the library is never unloaded, so the handlers stay.
            unsafe {
                on_exit(note_code, std::ptr::null_mut());
                libc::pthread_atfork(None, None, Some(leave_log_alone));
            }
        }
    }

    /// Warns, if this rank could be restarted, that it no longer can. `reason` follows the word "because".
    pub(crate) fn forgo_replay(&mut self, reason: &str) {
        self.main.pml.iter_mut().for_each(|pml| pml.router.forgo_replay(reason));
    }

    #[cold]
    pub(crate) fn note_second_thread(&mut self) {
        if self.thread_level().is_ok_and(|level| level == world::ThreadLevel::Multiple) {
            self.forgo_replay("several of its threads call MPI under MPI_THREAD_MULTIPLE");
        }
    }

    /// Fails if ranks may be restarted, since another job would not understand that.
    pub(crate) fn require_no_replay(&self) -> Result<()> {
        let is_logging = self.main.pml.as_ref().is_some_and(|pml| pml.router.is_logging());
        require!(
            !is_logging,
            UnsupportedOperation,
            "a job under --on-failure restart cannot spawn or meet another job"
        );
        Ok(())
    }
}

/// `MPI_Wtime`.
pub fn time() -> f64 {
    let timed = TIMED_THREAD.load(Relaxed);
    if timed == 0 || timed != current_thread() {
        return clock::now();
    }
    with(|engine| engine.pml().router.recorded((clock::now() * TICKS_PER_SECOND) as u64)) as f64 / TICKS_PER_SECOND
}

/// `MPI_Wtick`.
pub fn time_resolution() -> f64 {
    if TIMED_THREAD.load(Relaxed) == 0 { clock::resolution() } else { 1.0 / TICKS_PER_SECOND }
}

/// Keeps an exiting process, and its log, until every rank is exiting.
pub(crate) fn linger() {
    const LONGEST_NAP: Duration = Duration::from_millis(20);
    if TIMED_THREAD.load(Relaxed) == 0 {
        return;
    }
    world::flush_c_streams();
    let serve = || {
        let (moved, fault) = with(|engine| {
            let router = &mut engine.pml().router;
            (router.serve_at_exit(), router.fault().map(str::to_owned))
        });
        fault.map_or(moved, |fault| world::abort(1, &fault))
    };
    serve();
    // Without the launcher there is no one to wait for.
    let _ = with(|engine| engine.pml().router.runtime.ask_to_exit(EXIT_CODE.load(Relaxed) as u8));
    let mut nap = Duration::ZERO;
    while !with(|engine| engine.pml().router.runtime.may_exit(nap)) {
        nap = if serve() { Duration::ZERO } else { (nap + Duration::from_micros(50)).min(LONGEST_NAP) };
    }
}
