//! Observes the program's calls for `mpiexec --check`, `--profile` and `--trace`, and for Valgrind's memcheck.
//!
//! While [`is_on`], every export describes its call to [`enter`]. The PML's journal is then open, which also turns the
//! shortcuts off. The launcher does all that needs data from two ranks, from the [`Event`]s that they send.

mod buffers;
mod call;
mod collectives;
mod leaks;
mod messages;
mod outbox;
mod totals;
mod work;

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use ferrule_protocol::observe::{CHECK, Event, PROFILE, TRACE};
use ferrule_sys::{clock, memcheck};
use rustc_hash::FxHashMap;

use self::call::{ActiveCall, Plan, Started};
pub use self::call::{CallGuard, enter};
pub use self::work::{Call, Collective, Effect, Items, Outcome, Polling, Transfer, Work};
use crate::state::with_unless_stuck;
use crate::{Engine, process, with};

/// A rank that is killed loses at most about this many nanoseconds of events.
const FLUSH_INTERVAL: u64 = 100_000_000;
/// Short, so that the launcher learns of a mistake before it crashes the program, but is not woken for every message.
const CHECK_INTERVAL: u64 = 1_000_000;

const OFF: u8 = 0;
const ON: u8 = 1;
/// The tunables are read by the call that joins the job, which must itself be observed.
const UNDECIDED: u8 = 2;

static SWITCH: AtomicU8 = AtomicU8::new(UNDECIDED);

/// Whether calls must take the observed path.
#[inline(always)]
pub fn is_on() -> bool {
    SWITCH.load(Relaxed) != OFF
}

/// Whether there is an observer to describe them to.
pub fn has_started() -> bool {
    SWITCH.load(Relaxed) == ON
}

#[derive(Clone, Copy, Default)]
struct Modes {
    check: bool,
    profile: bool,
    trace: bool,
    memcheck: bool,
}

impl Modes {
    fn need_launcher(self) -> bool {
        self.check || self.profile || self.trace
    }
}

#[derive(Default)]
pub(crate) struct Observer {
    modes: Modes,
    /// A forked child has a copy of all this, and must leave the launcher's connection alone.
    pid: u32,
    threads: FxHashMap<usize, Thread>,
    /// The plans of persistent requests, by their handles.
    persistent: FxHashMap<u32, Arc<Plan>>,
    messages: messages::Messages,
    sequences: collectives::Sequences,
    handles: leaks::OpenHandles,
    buffers: buffers::BufferChecks,
    totals: totals::Totals,
    outbox: outbox::Outbox,
    flushed_at: u64,
    /// The end of the time that `totals.elapsed` covers. `None` while no session is open.
    counted_until: Option<u64>,
}

struct Thread {
    number: u32,
    stack: Vec<ActiveCall>,
}

impl Observer {
    fn thread(&mut self, id: usize) -> &mut Thread {
        let number = self.threads.len() as u32;
        self.threads.entry(id).or_insert(Thread { number, stack: Vec::new() })
    }

    fn pairs_messages(&self) -> bool {
        self.modes.check || self.modes.trace
    }

    /// Counts the time up to `now`, at the end of a call that began at `began`.
    fn count_elapsed(&mut self, began: u64, now: u64, engine: &Engine) {
        self.totals.elapsed += now.saturating_sub(self.counted_until.unwrap_or(began));
        self.counted_until = engine.require_session().is_ok().then_some(now);
    }

    fn flush_if_due(&mut self, now: u64, engine: &mut Engine) {
        let interval = if self.modes.check && !self.outbox.is_empty() { CHECK_INTERVAL } else { FLUSH_INTERVAL };
        if self.counted_until.is_none() || self.outbox.is_full() || now >= self.flushed_at + interval {
            self.flush(engine);
        }
    }

    fn flush(&mut self, engine: &mut Engine) {
        self.flushed_at = clock::nanoseconds();
        if let Some(totals) = self.totals.take().filter(|_| self.modes.profile) {
            self.outbox.push(&totals);
        }
        if self.modes.need_launcher() && self.pid == std::process::id() {
            self.outbox.flush(&mut engine.pml().router.runtime);
        } else {
            self.outbox = Default::default();
        }
    }
}

impl Engine {
    /// Decides what is observed, when the job has been joined.
    pub(crate) fn start_observer(&mut self) {
        let runtime = &mut self.pml().router.runtime;
        let memcheck = memcheck::is_running();
        let mut modes =
            Modes { check: CHECK.is_on(), profile: PROFILE.is_on(), trace: !TRACE.text().is_empty(), memcheck };
        if modes.need_launcher() && !runtime.job.own_launcher {
            // A lone process is often one that a rank has run, and it has inherited the variables.
            if runtime.job.rank == 0 && runtime.job.size > 1 {
                process::warn(
                    "mpi_check, mpi_profile and mpi_trace do nothing unless Ferrule's mpiexec starts the job",
                );
            }
            modes = Modes { memcheck, ..Modes::default() };
        }
        if !modes.need_launcher() && !memcheck {
            return SWITCH.store(OFF, Relaxed);
        }
        let mut observer = Box::new(Observer { modes, pid: std::process::id(), ..Observer::default() });
        observer
            .outbox
            .push(&Event::Joined { process: runtime.processes.name(runtime.me()), job_size: runtime.job.size });
        if modes.trace {
            observer.outbox.compare_clocks(runtime);
        }
        self.observer = Some(observer);
        SWITCH.store(ON, Relaxed);
    }

    /// If there is an observer, gives it the journal's records and then runs `body`.
    fn observing<R>(&mut self, body: impl FnOnce(&mut Observer, &mut Self) -> R) -> Option<R> {
        self.absorb_records();
        let mut observer = self.observer.take()?;
        let result = body(&mut observer, self);
        self.observer = Some(observer);
        Some(result)
    }
}

/// Passes on what has been observed, because the process may be killed before its next call ends.
pub(crate) fn flush(engine: &mut Engine) {
    engine.observing(Observer::flush);
}

/// Handles may be freed after the last session has ended, so only now is it known which are leaked.
pub(crate) fn at_exit(has_finalized: bool) {
    if !has_started() {
        return;
    }
    with_unless_stuck(|engine| {
        engine.observing(|observer, engine| {
            if has_finalized && observer.modes.check {
                observer.outbox.push(&Event::Leaked(observer.handles.leaks(engine)));
            }
            observer.flush(engine);
        });
    });
    if has_finalized && memcheck::is_running() {
        SWITCH.store(OFF, Relaxed);
        drop(with(Engine::retire));
    }
}
