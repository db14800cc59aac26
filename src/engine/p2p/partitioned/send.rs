//! The sending side. A round needs a task only if some of its messages are unfinished when the last partition is ready.

use std::any::Any;
use std::future::poll_fn;
use std::task::Poll;

use ferrule_pml::{Context, OperationId, Topic};

use super::{Partitions, Terms};
use crate::channel::{Channel, InChannel};
use crate::comm::Subcontext;
use crate::handle::RequestHandle;
use crate::p2p::{Partner, Route, Transfer, finish_all};
use crate::request::{self, Persistent, Status};
use crate::wait::{self, Owner, Waiter};
use crate::{Buffer, Error, Result, hooks, with};

/// A shorter run of ready partitions waits for its neighbours until the next round of progress.
const SHORTEST_URGENT: usize = 16 << 10;

struct Sender {
    data: Partitions,
    route: Option<Route>,
    owner: Owner,
    terms: Terms,
    round: InChannel<Round>,
}

struct Round {
    request: RequestHandle,
    ready: Vec<bool>,
    missing: usize,
    sends: Vec<OperationId>,
    /// The first partition of the last send, and the one after its last.
    last_run: (usize, usize),
}

/// A context of the owner's channel, which is a request's alone.
fn allocate_context(owner: Owner) -> Context {
    let first = with(|engine| engine.allocate_context()).on_channel(owner.channel.index() as u8);
    Context(first.0 + Subcontext::Partitioned as u64)
}

pub fn send_init(data: Partitions, dest: Partner) -> Result<RequestHandle> {
    let (route, owner) = dest.route_to(Subcontext::Partitioned)?;
    with(|engine| engine.p2p.partitioned_requests_made += 1);
    let terms = Terms { context: allocate_context(owner).0, partitions: data.partitions, part_len: data.part_len };
    if let Some(route) = route {
        wait::in_background(owner.channel, async move {
            // SAFETY: the terms live in this future, and the transfer ends before it is dropped.
            let buffer = unsafe { Buffer::contiguous((&raw const terms).cast(), size_of::<Terms>()) };
            Transfer::send(route.dest(), route.envelope, buffer).await.map(drop)
        });
    }
    let round =
        Round { request: RequestHandle::SENT, ready: Vec::new(), missing: 0, sends: Vec::new(), last_run: (0, 0) };
    Ok(request::persistent(owner, Sender { data, route, owner, terms, round: InChannel::new(owner.channel, round) }))
}

impl Persistent for Sender {
    fn start(&self) -> Result<RequestHandle> {
        Ok(self.owner.channel.with(|channel| self.begin(channel)))
    }

    fn start_in(&self, channel: &mut Channel) -> Option<Result<RequestHandle>> {
        Some(Ok(self.begin(channel)))
    }
}

impl Sender {
    fn begin(&self, channel: &mut Channel) -> RequestHandle {
        self.round.with(channel, |round, channel| {
            round.missing = self.data.partitions;
            round.ready.clear();
            round.ready.resize(round.missing, false);
            let outcome = (round.missing == 0).then_some(Ok(Status::EMPTY));
            round.request = channel.requests.add_task(self.owner.number, outcome);
            round.request
        })
    }

    /// Marks the partitions from `low` to `high`, or none of them.
    #[inline(always)]
    fn mark_ready(&self, round: &mut Round, channel: &mut Channel, (low, high): (i32, i32)) -> Result<()> {
        let (first, end) = (self.data.check(low)?, self.data.check(high)? + 1);
        if let Some(repeated) = round.ready[first..end].iter().position(|is_ready| *is_ready) {
            return Err(marked_twice(first + repeated));
        }
        round.ready[first..end].fill(true);
        round.missing -= end - first;
        let Some(route) = self.route else { return Ok(()) };
        let is_next = first == round.last_run.1 && self.terms.part_len > 0;
        match round.sends.last() {
            Some(&last) if is_next && channel.pml().lengthen_send(last, self.data.run(round.last_run.0, end)) => {
                round.last_run.1 = end;
            }
            _ => self.begin_run(round, channel, route, first, end),
        }
        Ok(())
    }

    #[inline(never)]
    fn begin_run(&self, round: &mut Round, channel: &mut Channel, route: Route, first: usize, end: usize) {
        channel.inherit_revocation(route.envelope.context, Context(self.terms.context));
        // The receiver tells a run's partitions from its length, so empty ones go singly.
        let longest = if self.terms.part_len == 0 { 1 } else { end - first };
        for first in (first..end).step_by(longest) {
            let (envelope, data) = (self.terms.envelope(first as i32), self.data.run(first, first + longest));
            round.sends.push(channel.pml().queue_send(route.dest(), envelope, data, route.comm.0));
            round.last_run = (first, first + longest);
        }
    }

    #[inline(always)]
    fn is_urgent(&self, round: &Round) -> bool {
        round.missing == 0 || (round.last_run.1 - round.last_run.0) * self.terms.part_len >= SHORTEST_URGENT
    }

    /// Sends what should not wait. Returns the work of a task, if the round has no more partitions and needs one.
    #[inline(never)]
    fn dispatch(&self, round: &mut Round, channel: &mut Channel) -> Option<Box<dyn FnOnce()>> {
        if let Some(route) = self.route {
            if round.missing == 0 && round.sends.len() > 1 && self.terms.part_len > 0 {
                channel.pml().merge_sends(&mut round.sends, self.terms.envelope(0), self.data.whole());
            }
            if self.is_urgent(round) {
                channel.pml().send_queued(route.dest());
            }
            channel.id.note_use();
            if round.sends.last().is_some_and(|id| channel.pml().peek(*id).is_none()) {
                channel.leave_send(route.dest(), self.data.start.is_some());
            }
        }
        if round.missing > 0 {
            return None;
        }
        round.sends.retain(|id| request::success_of(channel.pml(), *id).is_none());
        if !round.sends.is_empty() {
            let (request, future) = (round.request, self.finish(std::mem::take(&mut round.sends)));
            return Some(Box::new(move || wait::start_for(request, future)));
        }
        channel.requests.finish_task(round.request, Ok(Status::EMPTY));
        channel.notify_waiters();
        None
    }

    /// Ends a round whose last sends are under way.
    fn finish(&self, sends: Vec<OperationId>) -> impl Future<Output = Result<Status>> + use<> {
        let (owner, route, context) = (self.owner, self.route, Context(self.terms.context));
        async move {
            // The task is woken for the topic at each revocation, which the partitions' context must inherit.
            let (mut ended, topic) = (0, Topic::Event(context, 0));
            poll_fn(|task| {
                owner.channel.with(|channel| {
                    route.inspect(|route| channel.inherit_revocation(route.envelope.context, context));
                    ended += sends[ended..].iter().take_while(|id| channel.pml().peek(**id).is_some()).count();
                    let Some(unfinished) = sends.get(ended) else {
                        channel.pml().forget_topic(topic);
                        return Poll::Ready(());
                    };
                    Waiter::of(task).await_topic(channel, topic);
                    Waiter::of(task).await_operation(channel, *unfinished);
                    Poll::Pending
                })
            })
            .await;
            finish_all(sends.into_iter().map(Transfer::from)).await.map(|()| Status::EMPTY)
        }
    }
}

#[cold]
fn marked_twice(partition: usize) -> Error {
    error!(Arg, "partition is {partition}, which has already been marked ready")
}

/// Each of the `ranges` gives its first partition and its last.
#[inline(always)]
pub fn ready(handle: RequestHandle, ranges: impl IntoIterator<Item = (i32, i32)>) -> Result<()> {
    if handle.channel().with(|channel| channel.pml.as_ref().is_some_and(|pml| pml.has_pending_events())) {
        hooks::events_pending();
    }
    let mut rest = None;
    let marked = request::with_persistent(
        handle,
        #[inline(always)]
        |channel, operation, is_active| {
            let Some(sender) = (operation as &dyn Any).downcast_ref::<Sender>().filter(|_| is_active) else {
                return Err(not_started(handle));
            };
            sender.round.with(
                channel,
                #[inline(always)]
                |round, channel| {
                    let (before, mut marked) = ((round.missing, round.sends.len()), Ok(()));
                    for range in ranges {
                        marked = sender.mark_ready(round, channel, range);
                        if marked.is_err() {
                            break;
                        }
                    }
                    // While the send before waits in the queue, the progress thread has been told.
                    let mut is_told = || before.1 > 0 && channel.pml().is_queued(round.sends[before.1 - 1]);
                    if round.sends.len() > before.1 && !is_told() || round.missing < before.0 && sender.is_urgent(round)
                    {
                        rest = sender.dispatch(round, channel);
                    }
                    marked
                },
            )
        },
    );
    if let Some(start_task) = rest {
        start_task();
    }
    marked
}

#[cold]
fn not_started(handle: RequestHandle) -> Error {
    error!(Request, "request is {:#x}, which is not a partitioned send that has been started", handle.0)
}
