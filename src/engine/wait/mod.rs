//! The one wait loop. It drives the PML and the background tasks until a condition holds, and spins, yields or sleeps
//! in between.
//!
//! A sleeping thread is woken by an arriving frame, by another thread that changes the PML's activity count or sends
//! to this process, or by a peer's [`wake`](ferrule_btl::Router::wake). It also looks again a few times a second, in
//! case its waker was killed. A condition must not depend on anything else.

mod deputy;
mod pace;
mod sleeper;
mod task;

use std::future::{Future, poll_fn};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use self::deputy::Deputy;
pub(crate) use self::deputy::dismiss_deputy;
use self::pace::Pace;
use self::sleeper::Sleeper;
use self::task::Tasks;
pub use self::task::{as_service, in_background, start};
use crate::diagnosis::{self, Subject};
use crate::{Engine, tool, with};

#[derive(Default)]
pub(crate) struct State {
    tasks: Tasks,
    deputy: Deputy,
    /// Threads that sleep or are about to.
    sleepers: u32,
    /// The activity count that the sleepers have seen.
    seen: u64,
    idle_polls: u32,
    threaded: bool,
}

impl State {
    pub(crate) fn has_no_tasks(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Whether a receive may spin on one ring inside the engine: no task and no other thread needs it meanwhile.
    #[inline(always)]
    pub(crate) fn may_spin_alone(&self) -> bool {
        !self.threaded && self.tasks.is_empty()
    }
}

/// What one round of progress did.
#[derive(Clone, Copy)]
struct Round {
    moved: bool,
    crowded: bool,
}

#[inline(always)]
fn progress() -> Round {
    deputy::note_poll();
    let (mut round, more) = with(
        #[inline(always)]
        |engine| {
            let Some(pml) = &mut engine.pml else { return (Round { moved: false, crowded: true }, false) };
            let round = Round { moved: pml.progress(), crowded: pml.router.is_crowded() };
            (
                round,
                pml.has_records()
                    || pml.has_tidings()
                    || pml.router.fault().is_some()
                    || engine.waiting.tasks.are_due(pml.activity()),
            )
        },
    );
    if more {
        abort_on_fault();
        with(Engine::heed_tidings);
        round.moved |= task::run_due();
        tool::deliver_events();
    }
    round
}

#[cold]
fn abort_on_fault() {
    if let Some(fault) = with(|engine| engine.pml().router.fault().map(str::to_owned)) {
        crate::world::abort(1, &fault);
    }
}

/// One round of progress, for calls that test and return. A program that spins on these yields its core now and then.
pub fn poll() {
    let round = progress();
    deputy::note_return();
    let idle_polls = with(|engine| {
        let idle_polls = &mut engine.waiting.idle_polls;
        *idle_polls = if round.moved { 0 } else { idle_polls.wrapping_add(1) };
        *idle_polls
    });
    if idle_polls > 1 && (round.crowded || idle_polls.is_multiple_of(POLLS_BETWEEN_LOOKS)) {
        pause_polling(idle_polls, round.crowded);
    }
}

const POLLS_BETWEEN_LOOKS: u32 = 128;

#[cold]
fn pause_polling(idle_polls: u32, crowded: bool) {
    const POLLS_BETWEEN_YIELDS: u32 = 4096;
    const POLLS_BETWEEN_PAGES: u32 = 32;
    if idle_polls.is_multiple_of(POLLS_BETWEEN_LOOKS) {
        diagnosis::polled_in_vain(POLLS_BETWEEN_LOOKS);
    }
    if crowded || idle_polls.is_multiple_of(POLLS_BETWEEN_YIELDS) {
        if idle_polls.is_multiple_of(POLLS_BETWEEN_PAGES) {
            with(|engine| engine.pml.iter_mut().for_each(|pml| pml.page_awaited()));
        }
        std::thread::yield_now();
    }
}

/// Drives progress until `check` returns something. It runs outside the engine.
#[inline(always)]
pub fn drive<T>(check: impl FnMut() -> Option<T>) -> T {
    drive_for(Subject::Any, check)
}

/// Like [`drive`]. If the wait grows long, its report names `subject`.
#[inline(always)]
pub(crate) fn drive_for<T>(subject: Subject, mut check: impl FnMut() -> Option<T>) -> T {
    let mut pace = Pace::default();
    let mut prepared: Option<Sleeper> = None;
    loop {
        if let Some(value) = check() {
            deputy::note_return();
            return value;
        }
        // Progress may take the frame that woke us, so a prepared sleep goes ahead only if nothing moved.
        let round = progress();
        if round.moved {
            (pace, prepared) = (Pace::default(), None);
        } else if let Some(sleeper) = prepared.take() {
            (pace, prepared) = (Pace::default(), sleeper.sleep());
        } else if pace.pause(round.crowded) {
            prepared = Sleeper::prepare(subject);
        }
    }
}

/// Like [`drive`], with `check` inside the engine.
#[inline(always)]
pub fn until<T>(check: impl FnMut(&mut Engine) -> Option<T>) -> T {
    until_for(Subject::Any, check)
}

#[inline(always)]
pub(crate) fn until_for<T>(subject: Subject, mut check: impl FnMut(&mut Engine) -> Option<T>) -> T {
    drive_for(
        subject,
        #[inline(always)]
        || {
            with(
                #[inline(always)]
                |engine| check(engine),
            )
        },
    )
}

/// Runs a future to its end, on the stack.
#[inline(always)]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_on_for(Subject::Any, future)
}

#[inline(always)]
pub(crate) fn block_on_for<T>(subject: Subject, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    drive_for(subject, || poll_once(future.as_mut()))
}

#[inline(always)]
pub(crate) fn poll_once<T>(future: std::pin::Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Waits for a condition on the engine. Whoever makes it true without a message must call [`Engine::stir`].
pub fn when<T>(mut check: impl FnMut(&mut Engine) -> Option<T>) -> impl Future<Output = T> {
    poll_fn(move |_| with(&mut check).map_or(Poll::Pending, Poll::Ready))
}

/// Waits for a condition on shared memory. Whoever makes it true must then wake this process.
pub fn when_stored<T>(mut check: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    poll_fn(move |_| {
        check().map(Poll::Ready).unwrap_or_else(|| {
            with(|engine| engine.waiting.tasks.keep_polling());
            Poll::Pending
        })
    })
}

/// Runs as a thread leaves the engine, if several use it: this thread may have done what a sleeper waits for.
pub(crate) fn wake_sleepers(engine: &mut Engine) {
    if !std::mem::replace(&mut engine.waiting.threaded, true) {
        engine.note_second_thread();
    }
    rouse_sleepers(engine);
}

fn rouse_sleepers(engine: &mut Engine) {
    if engine.waiting.sleepers > 0
        && let Some(pml) = &mut engine.pml
        && (std::mem::replace(&mut engine.waiting.seen, pml.activity()) != pml.activity()
            || pml.router.has_own_frames())
    {
        pml.router.wake(pml.me());
    }
}

impl Engine {
    /// Makes waiting threads and tasks look at their conditions again.
    pub(crate) fn stir(&mut self) {
        if let Some(pml) = &mut self.pml {
            pml.stir();
        }
    }
}
