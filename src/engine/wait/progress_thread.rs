//! The thread that makes progress for a rank that computes while other ranks wait for it.
//!
//! It is started only once the program leaves work that no peer can do by single copy. While there is such work, it looks
//! now and then whether the program is away from MPI, and at once if a peer of this host signals it. If so, it waits
//! for frames in the program's place until that is back. It moves messages and polls services, and never runs the
//! program's code.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ferrule_btl::ProgressSignal;
use ferrule_rte::{Peer, Policy};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::sleeper::{Alarm, SLEEP_INTERVAL};
use super::{presence, task};
use crate::channel::{Channel, ChannelId, ChannelSet};

tunable!(
    ENABLE,
    "mpi_progress_thread",
    Kind::Flag { default: true },
    "Whether a thread may move messages, run collectives and serve windows for a rank that computes while others wait."
);

/// The manual gives this name, and scripts that pin threads use it.
const NAME: &str = "ferrule-deputy";
/// A program that has neither waited nor polled for this long is away.
const ABSENCE: Duration = Duration::from_millis(1);
/// While the program keeps coming back, the time between looks doubles up to this.
const LONGEST_INTERVAL: Duration = Duration::from_millis(8);
/// How long the thread stays awake with nothing to do, for a peer's next step.
const STAY_AWAKE: Duration = Duration::from_micros(500);
/// A shorter message is eager on every transport.
const SHORTEST_LONG_MESSAGE: usize = 8 << 10;

/// `Some(None)` if the thread is not wanted or could not be started, and then peers wait for the program.
static THREAD: Mutex<Option<Option<JoinHandle<()>>>> = Mutex::new(None);
static IS_STOPPING: AtomicBool = AtomicBool::new(false);
/// Whether the thread may be inside a channel, and how many forks wait for it to stay out.
static IS_WORKING: AtomicBool = AtomicBool::new(false);
static FORKS: AtomicU32 = AtomicU32::new(0);

fn thread() -> MutexGuard<'static, Option<Option<JoinHandle<()>>>> {
    THREAD.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Channel {
    /// For an unfinished send that the program may walk away from. A receiver can fetch contiguous data whose RTS it
    /// has.
    #[inline]
    pub(crate) fn leave_send(&mut self, peer: Peer, is_contiguous: bool) {
        let (known, Some(pml)) = (&mut self.waiting.single_copy, &self.pml) else { return };
        let mut can_fetch = || {
            pml.router.has_ring_to(peer)
                && *known.entry(peer).or_insert_with(|| pml.router.has_single_copy_with(peer) == Some(true))
        };
        if peer != pml.me() && (!is_contiguous || pml.has_backlog() || !can_fetch()) {
            self.leave_work();
        }
    }

    /// For a receive with room for `len` bytes that the program may walk away from.
    #[inline(always)]
    pub(crate) fn leave_receive(&mut self, len: usize) {
        if len > SHORTEST_LONG_MESSAGE {
            self.leave_work();
        }
    }

    #[inline]
    pub(crate) fn leave_work(&mut self) {
        self.id.note_use();
        if !self.id.signs().has_work.load(Relaxed) {
            self.call_progress_thread();
        }
    }

    #[cold]
    fn call_progress_thread(&mut self) {
        self.id.signs().has_work.store(true, Relaxed);
        let (mut thread, progress_signal) = (thread(), self.pml().router.progress_signal());
        match &*thread {
            None => *thread = Some(spawn(progress_signal)),
            Some(Some(_)) => progress_signal.call(),
            Some(None) => {}
        }
    }

    /// Whether anything is left that the thread could do.
    fn keep_work(&mut self) -> bool {
        let is_busy = self.pml.as_ref().is_some_and(|pml| !pml.has_no_operations() || pml.has_backlog());
        let has_work = self.id.signs().has_work.load(Relaxed) && (is_busy || self.waiting.tasks.has_services());
        self.id.signs().has_work.store(has_work, Relaxed);
        has_work
    }
}

fn spawn(progress_signal: ProgressSignal) -> Option<JoinHandle<()>> {
    // A replay repeats the program's own rounds of progress, so there must be no others.
    // Memcheck would blame the thread for filling pending buffers, and take its storage for a leak.
    if !ENABLE.is_on() || Policy::current() == Policy::Restart || ferrule_sys::memcheck::is_running() {
        return None;
    }
    IS_STOPPING.store(false, Relaxed);
    static HANDLERS: Once = Once::new();
    // SAFETY: the library is never unloaded, so the handlers stay.
    HANDLERS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), None) });
    ferrule_sys::thread::spawn_joinable(NAME, move || serve(&progress_signal))
        .inspect_err(|error| log::debug!("no thread makes progress while the program computes: {error}"))
        .ok()
}

/// Ends the thread, if there is one. A later session may start another.
pub(crate) fn stop() {
    let running = thread().take().flatten();
    if let Some(running) = running {
        IS_STOPPING.store(true, Relaxed);
        ChannelId::MAIN.with(|channel| {
            channel.notify_waiters();
            channel.pml().router.progress_signal().call();
        });
        running.join().expect("a panic ends the process");
    }
    ChannelSet::open().iter().for_each(|id| id.signs().has_work.store(false, Relaxed));
}

/// For a forked child, which has no such thread.
pub(crate) fn forget() {
    FORKS.store(0, Relaxed);
    IS_WORKING.store(false, Relaxed);
    if let Ok(mut thread) = THREAD.try_lock() {
        std::mem::forget(thread.take());
        ChannelSet::open().iter().for_each(|id| id.signs().has_work.store(false, Relaxed));
    }
}

/// Keeps the thread out of the channels, so that the child gets them whole. The wait has a limit, since a signal handler
/// may fork from inside a channel that the thread waits for.
extern "C" fn before_fork() {
    const LONGEST_WAIT: Duration = Duration::from_secs(2);
    FORKS.fetch_add(1, SeqCst);
    let start = Instant::now();
    while IS_WORKING.load(SeqCst) && start.elapsed() < LONGEST_WAIT {
        std::thread::yield_now();
    }
}

extern "C" fn after_fork() {
    FORKS.fetch_sub(1, SeqCst);
}

/// Lets the program fork while `body` runs, and until its forks are over.
fn stand_aside<R>(body: impl FnOnce() -> R) -> R {
    IS_WORKING.store(false, SeqCst);
    let result = body();
    loop {
        IS_WORKING.store(true, SeqCst);
        if FORKS.load(SeqCst) == 0 {
            return result;
        }
        IS_WORKING.store(false, SeqCst);
        std::thread::sleep(ABSENCE);
    }
}

fn has_work() -> bool {
    ChannelSet::open().iter().any(|id| id.signs().has_work.load(Relaxed))
}

fn serve(progress_signal: &ProgressSignal) {
    let mut interval = ABSENCE;
    loop {
        let is_signalled = progress_signal.wait(if has_work() { interval } else { Duration::MAX });
        if IS_STOPPING.load(Relaxed) {
            return;
        }
        interval = if is_signalled { ABSENCE } else { LONGEST_INTERVAL.min(2 * interval) };
        if presence::look_for_absence() {
            stand_in();
            IS_WORKING.store(false, SeqCst);
            interval = ABSENCE;
        } else if is_signalled {
            // The next signal must not bring the next look forward.
            std::thread::sleep(ABSENCE);
        }
    }
}

/// Returns when the program is back, or no work is left.
fn stand_in() {
    let (mut last_work, mut alarm) = (None, None::<Alarm>);
    while presence::is_still_absent() && !IS_STOPPING.load(Relaxed) {
        stand_aside(|| {});
        let round = |id: ChannelId| id.with(|channel| channel.pml().progress()) | task::run_ready(id, true);
        if ChannelSet::open().iter().fold(false, |moved, id| round(id) | moved) {
            (last_work, alarm) = (Some(Instant::now()), None);
        } else if let Some(set) = alarm.take() {
            alarm = (set.is_quiet() && !IS_STOPPING.load(Relaxed) && stand_aside(|| set.sleep_for(SLEEP_INTERVAL)))
                .then_some(set);
        } else if !ChannelSet::open().iter().fold(false, |any, id| id.with(Channel::keep_work) | any) {
            return;
        } else {
            let stays_awake = last_work.is_some_and(|then| then.elapsed() < STAY_AWAKE);
            alarm = if stays_awake { None } else { Alarm::set(true) };
            if alarm.is_none() {
                std::thread::yield_now();
            }
        }
    }
}
