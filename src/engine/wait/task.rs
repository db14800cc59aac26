//! Futures that run in the background of every wait: nonblocking collectives and the like. Each lives in a channel, and
//! is polled only once it has been woken. It is taken out of the channel for that, so it may run the program's code.

use std::future::Future;
use std::pin::Pin;
use std::task::Poll;

use ferrule_pml::{CHANNELS, Watcher};
use smallvec::SmallVec;

use super::waiter::poll_task;
use crate::Result;
use crate::channel::{Channel, ChannelId};
use crate::handle::RequestHandle;
use crate::request::Status;

type Work = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

pub(super) struct Task {
    work: Work,
    request: Option<RequestHandle>,
}

pub(super) type Tasks = ferrule_sys::tasks::Tasks<Task>;

/// A task's channel, and its number there. It is never 0.
#[derive(Clone, Copy)]
pub(super) struct TaskId(pub(super) Watcher);

impl TaskId {
    #[inline(always)]
    fn new(channel: ChannelId, number: usize) -> Self {
        Self(((number + 1) * CHANNELS + channel.index()) as Watcher)
    }

    #[inline(always)]
    fn channel(self) -> ChannelId {
        ChannelId::from_bits(self.0)
    }

    #[inline(always)]
    fn number(self) -> usize {
        self.0 as usize / CHANNELS - 1
    }

    /// Must run outside the locks.
    pub(super) fn wake(self) {
        self.channel().with(|channel| {
            channel.waiting.tasks.wake(self.number());
            channel.pml().router.wake_sleepers();
        });
    }
}

/// Where a request lives, and the number of the communicator, window or file that its errors are raised on.
#[derive(Clone, Copy)]
pub struct Owner {
    pub(crate) number: u32,
    pub(crate) channel: ChannelId,
}

/// An object whose operations use the main channel.
impl From<u32> for Owner {
    fn from(number: u32) -> Self {
        Self { number, channel: ChannelId::MAIN }
    }
}

/// Starts a future as a request.
pub fn start(owner: impl Into<Owner>, future: impl Future<Output = Result<Status>> + Send + 'static) -> RequestHandle {
    start_request(owner.into(), Box::pin(future), false)
}

/// Like [`start`], for work that other ranks wait for and that runs none of the program's code. The
/// [progress thread](super::progress_thread) may poll such a *service*.
pub(crate) fn start_service(
    owner: Owner,
    future: impl Future<Output = Result<Status>> + Send + 'static,
) -> RequestHandle {
    start_request(owner, Box::pin(future), true)
}

/// Starts a future that ends a request which has so far run without one.
pub(crate) fn start_for(request: RequestHandle, future: impl Future<Output = Result<Status>> + Send + 'static) {
    let number = request.channel().with(|channel| channel.waiting.tasks.add(false));
    run(TaskId::new(request.channel(), number), Task { work: Box::pin(future), request: Some(request) }, Turn::Later);
}

fn start_request(owner: Owner, work: Work, is_service: bool) -> RequestHandle {
    let (number, request) = owner
        .channel
        .with(|channel| (channel.waiting.tasks.add(is_service), channel.requests.add_task(owner.number, None)));
    let first = if is_service { Turn::FirstOfService } else { Turn::First };
    run(TaskId::new(owner.channel, number), Task { work, request: Some(request) }, first);
    request
}

/// Starts a future that no one will wait for. Its error, having no call to come out of, ends the job, unless it is a
/// failure or revocation, which the calls that depend on the future meet for themselves.
pub(crate) fn in_background(channel: ChannelId, future: impl Future<Output = Result<()>> + Send + 'static) {
    start_unwatched(channel, future, false);
}

/// Like [`in_background`], for a service.
pub(crate) fn start_unwatched_service(channel: ChannelId, future: impl Future<Output = Result<()>> + Send + 'static) {
    start_unwatched(channel, future, true);
}

fn start_unwatched(channel: ChannelId, future: impl Future<Output = Result<()>> + Send + 'static, is_service: bool) {
    let work = Box::pin(async move {
        if let Err(error) = future.await
            && !error.is_from_failure()
        {
            crate::process::abort(1, error.message());
        }
        Ok(Status::EMPTY)
    });
    let number = channel.with(|channel| channel.waiting.tasks.add(is_service));
    run(TaskId::new(channel, number), Task { work, request: None }, Turn::First);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    First,
    FirstOfService,
    Later,
}

/// Ends a task whose poll unwinds, as it does when the program's callback throws, and leaves the others as they are.
struct Unwinding(TaskId, Option<RequestHandle>, Turn);

impl Drop for Unwinding {
    #[cold]
    fn drop(&mut self) {
        let Self(id, request, turn) = *self;
        id.channel().with(|channel| {
            channel.end_task(id, request, Err(error!(Other, "an exception from a callback has ended the operation")));
            // The call that started it returns no handle.
            request.filter(|_| turn != Turn::Later).inspect(|request| channel.requests.forget(*request));
        });
    }
}

/// Polls a task that is out of its channel, and says whether it has ended.
#[inline]
fn run(id: TaskId, mut task: Task, turn: Turn) -> bool {
    let unwinding = Unwinding(id, task.request, turn);
    let polled = poll_task(id, task.work.as_mut());
    std::mem::forget(unwinding);
    if let Poll::Ready(outcome) = polled {
        id.channel().with(|channel| channel.end_task(id, task.request, outcome));
        return true;
    }
    id.channel().with(|channel| {
        channel.waiting.tasks.put_back(id.number(), task);
        if channel.waiting.tasks.count_ready(false) > 0 {
            channel.pml().router.wake_sleepers();
        }
        if turn == Turn::FirstOfService {
            channel.leave_work();
        }
    });
    false
}

impl Channel {
    #[inline]
    fn end_task(&mut self, id: TaskId, request: Option<RequestHandle>, outcome: Result<Status>) {
        self.waiting.tasks.remove(id.number());
        if let Some(request) = request {
            self.requests.finish_task(request, outcome);
        }
        self.notify_waiters();
    }

    /// Makes the tasks ready that the PML has woken. Those of other channels are left to the caller.
    fn take_woken(&mut self, elsewhere: &mut SmallVec<[TaskId; 4]>) {
        for id in self.pml.iter_mut().flat_map(|pml| pml.take_woken()).map(TaskId) {
            if id.channel() == self.id { self.waiting.tasks.wake(id.number()) } else { elsewhere.push(id) }
        }
    }

    #[inline(always)]
    pub(super) fn has_ready_tasks(&self, only_services: bool) -> bool {
        self.waiting.tasks.count_ready(only_services) > 0 || self.pml.as_ref().is_some_and(|pml| pml.has_woken())
    }
}

/// Polls the tasks that are ready now, and says whether any did something.
#[inline(never)]
pub(super) fn run_ready(id: ChannelId, only_services: bool) -> bool {
    let mut elsewhere = SmallVec::new();
    let (count, before, mut next) = id.with(|channel| {
        channel.take_woken(&mut elsewhere);
        let tasks = &mut channel.waiting.tasks;
        let (count, first) = (tasks.count_ready(only_services), tasks.take_ready(only_services));
        (count, channel.activity(), first)
    });
    let mut moved = !elsewhere.is_empty();
    elsewhere.into_iter().for_each(TaskId::wake);
    for left in (0..count).rev() {
        let Some((number, task)) = next else { break };
        moved |= run(TaskId::new(id, number), task, Turn::Later);
        next = if left > 0 { id.with(|channel| channel.waiting.tasks.take_ready(only_services)) } else { None };
    }
    moved || id.with(|channel| channel.activity()) != before
}
