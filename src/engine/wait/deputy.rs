//! The deputy: a thread that makes progress for a rank that is computing while another rank of its host waits for it.
//!
//! It is started only once the rank leaves work that no peer can do by single copy, and it sleeps until a peer that has
//! waited for a while pages it. It then borrows the engine, and gives it back as soon as the program calls MPI again.
//! It moves messages and serves windows, and never runs the program's code.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ferrule_btl::Pager;
use ferrule_rte::{Peer, Policy};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::task;
use crate::{Engine, state, with};

tunable!(
    ENABLE,
    "mpi_progress_thread",
    Kind::Flag { default: true },
    "Whether a thread may finish sends and serve windows for a rank that computes while another on its host waits."
);

/// A rank that has not polled for this long is away.
const ABSENCE: Duration = Duration::from_millis(1);
/// A rank that polls in this many such spans has heard the caller by itself.
const WATCHES: u32 = 4;
/// How long the deputy keeps the engine with nothing to do, for the caller's next step.
const LINGER: Duration = Duration::from_micros(500);

static HAS_POLLED: AtomicBool = AtomicBool::new(false);
static IS_DISMISSED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(super) struct Deputy {
    /// There is no thread if it is not wanted or could not be started, and then peers wait for the program.
    thread: Option<JoinHandle<()>>,
    is_decided: bool,
    /// Whether the ranks of this host may read each other's memory, once that has been tried.
    single_copy: Option<bool>,
}

#[inline(always)]
pub(super) fn note_poll() {
    HAS_POLLED.store(true, Relaxed);
}

impl Engine {
    /// For an unfinished send that the program may walk away from. A receiver can fetch only contiguous data.
    pub(crate) fn leave_send(&mut self, peer: Peer, is_contiguous: bool) {
        let (deputy, Some(pml)) = (&mut self.waiting.deputy, &self.pml) else { return };
        if deputy.is_decided || is_contiguous && deputy.single_copy == Some(true) {
            return;
        }
        let Some(single_copy) = pml.router.has_single_copy_with(peer) else { return };
        deputy.single_copy = Some(single_copy);
        if !(single_copy && is_contiguous) {
            self.appoint_deputy();
        }
    }

    #[cold]
    pub(crate) fn appoint_deputy(&mut self) {
        // A replay repeats the program's own rounds of progress, so there must be no others.
        let is_wanted = ENABLE.is_on() && Policy::current() != Policy::Restart;
        if std::mem::replace(&mut self.waiting.deputy.is_decided, true) || !is_wanted {
            return;
        }
        let pager = self.pml().router.pager();
        IS_DISMISSED.store(false, Relaxed);
        self.waiting.deputy.thread = ferrule_sys::thread::spawn_joinable("ferrule-deputy", move || serve(&pager))
            .inspect_err(|error| log::debug!("no thread makes progress while the program computes: {error}"))
            .ok();
    }
}

/// Ends the thread, if there is one. A later session may start another.
pub(crate) fn dismiss_deputy() {
    let Some(thread) = with(|engine| std::mem::take(&mut engine.waiting.deputy).thread) else { return };
    IS_DISMISSED.store(true, Relaxed);
    with(|engine| engine.pml().router.pager()).call();
    thread.join().expect("a panic ends the process");
}

fn serve(pager: &Pager) {
    loop {
        pager.wait();
        if IS_DISMISSED.load(Relaxed) {
            return;
        }
        // It fills buffers that memcheck has been told no one may touch.
        ferrule_sys::memcheck::mute(true);
        // The call that interrupted the work may have been one that makes no progress.
        while is_program_away() && state::borrow_engine(stand_in) == Stint::Interrupted {
            std::thread::sleep(ABSENCE);
        }
        ferrule_sys::memcheck::mute(false);
    }
}

fn is_program_away() -> bool {
    (0..WATCHES).any(|watch| {
        if watch > 0 {
            std::thread::sleep(ABSENCE);
        }
        !HAS_POLLED.swap(false, Relaxed)
    })
}

#[derive(PartialEq, Eq)]
enum Stint {
    Done,
    Interrupted,
}

fn stand_in() -> Stint {
    let mut last_work = None;
    loop {
        if with(|engine| engine.pml().progress()) | task::run_services() {
            last_work = Some(Instant::now());
            // A thread that sleeps in MPI does not poll either, and this may have been what it waits for.
            with(super::rouse_sleepers);
        } else if last_work.is_some_and(|then| then.elapsed() < LINGER) {
            std::thread::yield_now();
        } else {
            return Stint::Done;
        }
        if state::is_engine_wanted() {
            return Stint::Interrupted;
        }
    }
}
