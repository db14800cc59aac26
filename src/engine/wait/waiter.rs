//! Who polls a future, and what the future tells it before it returns `Pending`. A task asks to be woken. A thread that
//! blocks on the future polls it after every round anyway, and needs to know only which channel to drive.

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use ferrule_pml::{OperationId, Topic, Watcher};

use super::Check;
use super::task::TaskId;
use crate::channel::{Channel, ChannelId};

/// A task's waker holds its id shifted up, with this bit. A thread's holds the address of its [`ThreadWaiter`].
const IS_TASK: usize = 1;

static TASK: RawWakerVTable = RawWakerVTable::new(|data| RawWaker::new(data, &TASK), wake_task, wake_task, drop);
/// A copy would outlive the waiter, so it is one that does nothing.
static THREAD: RawWakerVTable = RawWakerVTable::new(|_| RawWaker::new(std::ptr::null(), &THREAD), drop, drop, drop);

/// Must run outside the locks.
fn wake_task(data: *const ()) {
    TaskId((data.addr() >> 1) as Watcher).wake();
}

/// Polls a task's future.
#[inline(always)]
pub(super) fn poll_task<F: Future + ?Sized>(id: TaskId, future: Pin<&mut F>) -> Poll<F::Output> {
    // SAFETY: the table's functions take the data for a number.
    let waker = unsafe { Waker::new(std::ptr::without_provenance((id.0 as usize) << 1 | IS_TASK), &TASK) };
    future.poll(&mut Context::from_waker(&std::mem::ManuallyDrop::new(waker)))
}

/// The channel that a blocked thread's future last waited on.
#[repr(align(2))]
pub(crate) struct ThreadWaiter(Cell<ChannelId>);

impl Default for ThreadWaiter {
    #[inline(always)]
    fn default() -> Self {
        Self(Cell::new(ChannelId::MAIN))
    }
}

impl ThreadWaiter {
    #[inline(always)]
    pub(crate) fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Check<F::Output> {
        // SAFETY: the table's functions ignore the data.
        let waker = std::mem::ManuallyDrop::new(unsafe { Waker::new(std::ptr::from_ref(self).cast(), &THREAD) });
        match future.poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => Ok(value),
            Poll::Pending => Err(self.0.get().into()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Waiter<'a>(&'a Waker);

impl<'a> Waiter<'a> {
    /// All futures here are polled by [`poll_task`] or a [`ThreadWaiter`].
    #[inline(always)]
    pub(crate) fn of(context: &Context<'a>) -> Self {
        Self(context.waker())
    }

    /// Tells a thread which channel to drive, or else gives the task that is to be woken.
    #[inline(always)]
    pub(crate) fn wait_on(self, id: ChannelId) -> Option<Watcher> {
        let data = self.0.data();
        if data.addr() & IS_TASK != 0 {
            return Some((data.addr() >> 1) as Watcher);
        }
        // SAFETY: any other waker has no data, or is borrowed from a waiter that is polling.
        unsafe { data.cast::<ThreadWaiter>().as_ref() }.inspect(|thread| thread.0.set(id));
        None
    }

    /// The future goes on when this unfinished operation ends.
    #[inline(always)]
    pub(crate) fn await_operation(self, channel: &mut Channel, operation: OperationId) {
        if let Some(task) = self.wait_on(channel.id) {
            channel.pml().watch(operation, task);
        }
    }

    /// The future goes on when the topic is announced, and at each failure or revocation.
    #[inline]
    pub(crate) fn await_topic(self, channel: &mut Channel, topic: Topic) {
        if let Some(task) = self.wait_on(channel.id) {
            channel.pml().watch_topic(topic, task);
        }
    }
}

/// Waits for a condition on a channel. Whoever makes it true must [announce](ferrule_pml::Pml::announce) the topic.
pub(crate) fn when<T>(
    id: ChannelId,
    topic: Topic,
    mut check: impl FnMut(&mut Channel) -> Option<T>,
) -> impl Future<Output = T> {
    poll_fn(move |context| {
        id.with(|channel| {
            check(channel).map(Poll::Ready).unwrap_or_else(|| {
                Waiter::of(context).await_topic(channel, topic);
                Poll::Pending
            })
        })
    })
}
