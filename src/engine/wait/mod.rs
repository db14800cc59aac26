//! The one wait loop. It makes progress on the channels that a condition depends on until that holds, and spins, yields
//! or sleeps in between.
//!
//! A sleeping thread is woken by an arriving frame, by another thread that
//! [notifies](crate::channel::Channel::notify_waiters) a channel's waiters or sends to this process, or by a peer's
//! [`wake`](ferrule_btl::Router::wake). It also looks again a few times a second, in case its waker was killed. A
//! condition must not depend on anything else.

mod pace;
mod presence;
mod progress;
mod progress_thread;
mod sleeper;
mod spin;
mod task;
mod waiter;

use std::future::Future;
use std::pin::pin;

use ferrule_pml::{Context, Envelope, OperationId};
use rustc_hash::FxHashMap;

use self::pace::Pace;
use self::presence::Presence;
pub use self::progress::poll;
pub(crate) use self::progress::{drain, poll_on};
pub(crate) use self::progress_thread::{forget as forget_progress_thread, stop as stop_progress_thread};
use self::sleeper::Sleeper;
pub use self::task::{Owner, start};
pub(crate) use self::task::{in_background, start_for, start_service, start_unwatched_service};
pub(crate) use self::waiter::{ThreadWaiter, Waiter, when};
use crate::channel::{Channel, ChannelId, ChannelSet};
use crate::group::Peer;
use crate::handle::RequestHandle;
use crate::{Engine, with};

/// What each channel has for the threads that wait on it.
#[derive(Default)]
pub(crate) struct State {
    tasks: task::Tasks,
    /// How many of those only wait in case something happens, and hold no work.
    pub(crate) dormant_tasks: usize,
    rounds: progress::Rounds,
    /// Threads that sleep or are about to.
    sleepers: u32,
    /// Whether a peer can read this process's memory, once that has been tried.
    single_copy: FxHashMap<Peer, bool>,
}

impl State {
    pub(crate) fn has_no_tasks(&self) -> bool {
        self.tasks.len() == self.dormant_tasks
    }

    /// A thread checks its condition once more after this has become true, and before it sleeps.
    pub(crate) fn has_sleepers(&self) -> bool {
        self.sleepers > 0
    }
}

/// What a wait is for, as far as its caller can say at no cost.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// Whatever is pending.
    Any,
    Operation(OperationId),
    Request(RequestHandle),
    /// A message that this pattern accepts.
    Message(Envelope),
    /// The lock of a member of the window with this context.
    Lock(Context, usize),
    /// The other members of that window.
    Window(Context),
}

/// A condition's value, or else the channels on which it waits.
pub(crate) type Check<T> = Result<T, ChannelSet>;

/// Makes progress until `check` holds. It runs outside the locks. If the wait grows long, its report names `subject`.
#[inline(always)]
pub(crate) fn drive_for<T>(subject: Subject, mut check: impl FnMut() -> Check<T>) -> T {
    let mut wait = None;
    loop {
        match check() {
            Ok(value) => return value,
            Err(awaited) => wait.get_or_insert_with(Wait::default).go_on(awaited, subject),
        }
    }
}

/// A wait whose condition did not hold at once.
#[derive(Default)]
struct Wait {
    pace: Pace,
    prepared: Option<Sleeper>,
    presence: Presence,
}

impl Wait {
    #[inline(never)]
    fn go_on(&mut self, awaited: ChannelSet, subject: Subject) {
        self.presence.wait_on(awaited);
        // Progress may take the frame that woke us, so a prepared sleep goes ahead only if nothing moved anywhere.
        let round = progress::round(if self.prepared.is_some() { ChannelSet::open() } else { awaited });
        if round.moved {
            (self.pace, self.prepared) = (Pace::default(), None);
        } else if let Some(sleeper) = self.prepared.take() {
            (self.pace, self.prepared) = (Pace::default(), sleeper.sleep());
        } else if self.pace.pause(round.oversubscribed) {
            self.prepared = Sleeper::prepare(subject);
        }
    }
}

/// Lets another process run, with no round of progress. Says whether it did, which it does not while yields are slow.
pub(crate) fn yield_core() -> bool {
    !Pace::default().pause(true)
}

/// Makes progress on the main channel until `check` returns something. It runs outside the locks.
#[inline(always)]
pub fn drive<T>(mut check: impl FnMut() -> Option<T>) -> T {
    drive_for(Subject::Any, || check().ok_or(ChannelSet::MAIN))
}

/// Like [`drive`], with `check` inside the engine.
#[inline(always)]
pub fn until<T>(mut check: impl FnMut(&mut Engine) -> Option<T>) -> T {
    drive(|| with(&mut check))
}

/// Makes progress on a channel until `check`, which runs inside it, returns something.
#[inline(always)]
pub(crate) fn until_on<T>(id: ChannelId, subject: Subject, mut check: impl FnMut(&mut Channel) -> Option<T>) -> T {
    let mut may_spin = true;
    drive_for(
        subject,
        #[inline(always)]
        || {
            id.with(
                #[inline(always)]
                |channel| channel.spin_for(std::mem::take(&mut may_spin), &mut check),
            )
            .ok_or(id.into())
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
    let (mut future, waiter) = (pin!(future), ThreadWaiter::default());
    drive_for(subject, || waiter.poll(future.as_mut()))
}
