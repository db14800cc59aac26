//! Futures that run in the background of every wait: nonblocking collectives and their kin. They are taken out of the
//! engine to be polled, so they may run user code.

use std::future::Future;
use std::pin::Pin;

use super::poll_once;
use crate::handle::RequestHandle;
use crate::request::Status;
use crate::{Result, with};

struct Task {
    future: Pin<Box<dyn Future<Output = Result<Status>> + Send>>,
    request: RequestHandle,
    /// The [deputy](super::deputy) may poll it.
    is_service: bool,
}

#[derive(Default)]
pub(super) struct Tasks {
    idle: Vec<Task>,
    /// The activity count when the tasks were last polled.
    seen: u64,
    /// Some task waits on shared memory, which changes no count.
    restless: bool,
    /// How many polls are under way, in other threads or further up this one's stack.
    polls: u32,
}

impl Tasks {
    #[inline(always)]
    pub(super) fn are_due(&self, activity: u64) -> bool {
        !self.idle.is_empty() && (self.restless || self.seen != activity)
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.idle.is_empty()
    }

    pub(super) fn are_being_polled(&self) -> bool {
        self.polls > 0
    }

    pub(super) fn keep_polling(&mut self) {
        self.restless = true;
    }
}

/// Starts a future as a request. Its errors are raised on the communicator, window or file numbered `owner`.
pub fn start(owner: u32, future: impl Future<Output = Result<Status>> + Send + 'static) -> RequestHandle {
    start_boxed(owner, Box::pin(future), false)
}

fn start_boxed(
    owner: u32,
    mut future: Pin<Box<dyn Future<Output = Result<Status>> + Send>>,
    is_service: bool,
) -> RequestHandle {
    let outcome = poll_once(future.as_mut());
    let unfinished = outcome.is_none().then_some(future);
    with(|engine| {
        let request = engine.requests.add_task(owner, outcome);
        if let Some(future) = unfinished {
            engine.waiting.tasks.idle.push(Task { future, request, is_service });
            engine.stir();
        }
        request
    })
}

/// Starts a future that no one will wait for. Its error, having no call to come out of, ends the job, unless it is a
/// failure or revocation, which the calls that depend on the future meet for themselves.
pub fn in_background(future: impl Future<Output = Result<()>> + Send + 'static) {
    start_unwatched(future, false);
}

/// Like [`in_background`], for work that other ranks wait for and that runs none of the program's code.
pub fn as_service(future: impl Future<Output = Result<()>> + Send + 'static) {
    start_unwatched(future, true);
}

fn start_unwatched(future: impl Future<Output = Result<()>> + Send + 'static, is_service: bool) {
    let future = Box::pin(async move {
        if let Err(error) = future.await
            && !error.is_from_failure()
        {
            crate::world::abort(1, error.message());
        }
        Ok(Status::EMPTY)
    });
    let request = start_boxed(0, future, is_service);
    with(|engine| engine.requests.forget(request));
}

/// Polls the tasks if they may be able to go on, and says whether any did anything.
#[inline(never)]
pub(super) fn run_due() -> bool {
    let due = with(|engine| {
        let activity = engine.pml().activity();
        let tasks = &mut engine.waiting.tasks;
        tasks.are_due(activity).then(|| {
            (tasks.seen, tasks.restless, tasks.polls) = (activity, false, tasks.polls + 1);
            (std::mem::take(&mut tasks.idle), activity)
        })
    });
    due.is_some_and(|(tasks, before)| run(tasks, before))
}

/// Polls the services alone, and leaves the other tasks due.
pub(super) fn run_services() -> bool {
    let (services, before) = with(|engine| {
        let tasks = &mut engine.waiting.tasks;
        tasks.polls += 1;
        (tasks.idle.extract_if(.., |task| task.is_service).collect(), engine.pml().activity())
    });
    run(services, before)
}

/// Ends a poll that took `tasks` out when the activity count was `before`.
fn run(mut tasks: Vec<Task>, before: u64) -> bool {
    tasks.retain_mut(|task| {
        let Some(outcome) = poll_once(task.future.as_mut()) else { return true };
        with(|engine| {
            engine.requests.finish_task(task.request, outcome);
            engine.stir();
        });
        false
    });
    with(|engine| {
        let after = engine.pml().activity();
        let state = &mut engine.waiting.tasks;
        // Another poll may have overlapped this one, and reset what these tasks asked for.
        if state.polls > 1 || state.seen != before {
            state.restless = true;
        }
        tasks.append(&mut state.idle);
        (state.idle, state.polls) = (tasks, state.polls - 1);
        after != before
    })
}
