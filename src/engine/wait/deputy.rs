//! The deputy: a thread that makes progress for a rank that is computing while another rank of its host waits for it.
//!
//! It is started only once the rank leaves work that no peer can do by single copy, and it sleeps until a peer that has
//! waited for a while pages it. It then borrows the engine, and gives it back as soon as the program calls MPI again.
//! It moves messages and serves windows, and never runs the program's code.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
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

/// A rank that has neither waited nor polled for this long is away.
const ABSENCE: Duration = Duration::from_millis(1);
/// A rank may leave MPI without having served the caller, so the deputy looks again at doubling intervals up to this.
const LONGEST_WATCH: Duration = Duration::from_secs(1);
/// How long the deputy keeps the engine with nothing to do, for the caller's next step.
const LINGER: Duration = Duration::from_micros(500);

/// Where the program is: one of the three constants. Threads that race on it cause at worst a needless stint.
static PRESENCE: AtomicU8 = AtomicU8::new(AWAY);
const AWAY: u8 = 0;
/// It has made progress since the deputy last looked.
const JUST_LEFT: u8 = 1;
/// It is in the wait loop, though perhaps asleep or without a core.
const WAITING: u8 = 2;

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
    PRESENCE.store(WAITING, Relaxed);
}

#[inline(always)]
pub(super) fn note_return() {
    if PRESENCE.load(Relaxed) == WAITING {
        PRESENCE.store(JUST_LEFT, Relaxed);
    }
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
        // Memcheck would blame the thread for filling pending buffers, and take its storage for a leak.
        let is_wanted = ENABLE.is_on() && Policy::current() != Policy::Restart && !ferrule_sys::memcheck::is_running();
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
    let mut watch: Option<Duration> = None;
    loop {
        let is_paged = pager.wait(watch.unwrap_or(Duration::MAX));
        if IS_DISMISSED.load(Relaxed) {
            return;
        }
        watch = if is_paged { Some(ABSENCE) } else { watch.map(|last| 2 * last).filter(|next| *next <= LONGEST_WATCH) };
        if PRESENCE.compare_exchange(JUST_LEFT, AWAY, Relaxed, Relaxed) != Err(AWAY) {
            std::thread::sleep(ABSENCE);
        } else {
            // The call that interrupts a stint may be one that makes no progress.
            watch = (state::borrow_engine(stand_in) == Stint::Interrupted).then_some(ABSENCE);
        }
    }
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
            // One thread may sleep in MPI while another is away.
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
