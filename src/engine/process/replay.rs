//! The engine's part in `--on-failure restart`. Messages are logged below the PML; here are the clock, the things that
//! cannot be replayed, and the last wait of a process whose log another rank may still need.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ferrule_sys::clock;
use ferrule_sys::lock::current_thread;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Class, Code, Engine, Error, Result, process, with};

/// The thread whose readings of the clock are replayed, or 0. Those of other threads come in no fixed order.
static TIMED_THREAD: AtomicUsize = AtomicUsize::new(0);

/// A coarse clock keeps the log of a program that spins on it short.
const TICKS_PER_SECOND: f64 = 1e6;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

impl Engine {
    /// Once the transports have started.
    pub(crate) fn prepare_replay(&mut self) {
        /// A forked child shares the log's mapping, and must not write to it.
        extern "C" fn leave_log_alone() {
            TIMED_THREAD.store(0, Relaxed);
        }
        if self.pml().router.is_logging() {
            TIMED_THREAD.store(current_thread(), Relaxed);
            // SAFETY: the library is never unloaded, so the handler stays.
            unsafe { libc::pthread_atfork(None, None, Some(leave_log_alone)) };
        }
    }

    /// Makes a call whose outcome depends on the world outside. A replay gets the first outcome, and does not make it.
    pub(crate) fn once<T: Serialize + DeserializeOwned>(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.replay_outcome().unwrap_or_else(|| {
            let outcome = call(self);
            self.log_outcome(&outcome);
            outcome
        })
    }

    fn replay_outcome<T: DeserializeOwned>(&mut self) -> Option<Result<T>> {
        let bytes = self.main.pml.as_mut()?.router.replay_outcome()?;
        let outcome: std::result::Result<T, (usize, String)> = postcard::from_bytes(&bytes).ok()?;
        Some(outcome.map_err(|(class, message)| Error::with_code(Code::Class(Class::ALL[class]), message)))
    }

    fn log_outcome<T: Serialize>(&mut self, outcome: &Result<T>) {
        let Some(pml) = self.main.pml.as_mut().filter(|pml| pml.router.is_logging()) else { return };
        let class = |error: &Error| if let Code::Class(class) = error.code() { class } else { Class::Other };
        let outcome = outcome.as_ref().map_err(|error| (class(error) as usize, error.message()));
        pml.router.log_outcome(&postcard::to_stdvec(&outcome).expect("it is plain data"));
    }

    /// Whether an allocation counts as made, given whether it was. One that failed the first time fails in a replay too.
    pub(crate) fn log_allocation(&mut self, succeeded: bool) -> bool {
        if TIMED_THREAD.load(Relaxed) != current_thread() {
            return succeeded;
        }
        let router = &mut self.pml().router;
        let at_first = router.recorded(succeeded.into()) != 0;
        if at_first && !succeeded {
            router.fail("the replay cannot get memory that the rank got the first time".into());
        }
        at_first && succeeded
    }

    #[cold]
    pub(crate) fn note_second_thread(&mut self) {
        if self.thread_level().is_ok_and(|level| level == process::ThreadLevel::Multiple) {
            self.disable_replay("several of its threads call MPI under MPI_THREAD_MULTIPLE");
        }
    }
}

/// [`Engine::once`] for a call that is made outside the engine.
pub(crate) fn once<T: Serialize + DeserializeOwned>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    with(Engine::replay_outcome).unwrap_or_else(|| {
        let outcome = call();
        with(|engine| engine.log_outcome(&outcome));
        outcome
    })
}

/// Runs `body`, which uses files of the library's own. The launcher guards only the program's against a replay.
pub(crate) fn with_own_files<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let say = |own| {
        with(|engine| match engine.main.pml.as_mut().filter(|pml| pml.router.is_logging()) {
            Some(pml) => pml.router.runtime.use_own_files(own),
            None => Ok(()),
        })
    };
    say(true)?;
    let outcome = body();
    say(false)?;
    outcome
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

/// For the library's destructor: runs `leave`, after waiting for the other ranks if one may yet need our log. That wait
/// comes after every other destructor, so a rank that dies in one of them can still be restarted.
pub(crate) fn delay_exit_before(leave: fn()) {
    extern "C" fn last(code: c_int, leave: *mut c_void) {
        delay_exit(code as u8);
        // SAFETY: it is the function that was passed below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(leave)() }
    }
    // SAFETY: the library is never unloaded. `exit` also calls the handlers that are added while it runs.
    if TIMED_THREAD.load(Relaxed) == 0 || unsafe { on_exit(last, leave as *mut c_void) } != 0 {
        leave();
    }
}

/// Keeps an exiting process, and its log, until every rank is exiting.
fn delay_exit(code: u8) {
    const LONGEST_SLEEP: Duration = Duration::from_millis(20);
    process::flush_c_streams();
    let serve = || {
        let (moved, fault) = with(|engine| {
            let router = &mut engine.pml().router;
            (router.serve_at_exit(), router.fault().map(str::to_owned))
        });
        fault.map_or(moved, |fault| process::abort(1, &fault))
    };
    serve();
    // Without the launcher there is no one to wait for.
    let _ = with(|engine| engine.pml().router.runtime.ask_to_exit(code));
    let mut interval = Duration::ZERO;
    while !with(|engine| engine.pml().router.runtime.may_exit(interval)) {
        interval = if serve() { Duration::ZERO } else { (interval + Duration::from_micros(50)).min(LONGEST_SLEEP) };
    }
}
