//! The sending side. A round needs a task only if some of its messages are unfinished when the last partition is ready.

use std::any::Any;

use ferrule_pml::{Context, OperationId};

use super::{Partitions, Terms, allocate_context};
use crate::channel::{Channel, InChannel};
use crate::comm::Subcontext;
use crate::handle::RequestHandle;
use crate::p2p::{Partner, Route, Transfer, finish_all};
use crate::request::{self, Persistent, Status};
use crate::wait::{self, Owner};
use crate::{Buffer, Result, hooks, with};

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
        Ok(self.owner.channel.with(|channel| {
            self.round.with(channel, |round, channel| {
                round.missing = self.data.partitions;
                round.ready.clear();
                round.ready.resize(round.missing, false);
                let outcome = (round.missing == 0).then_some(Ok(Status::EMPTY));
                round.request = channel.requests.add_task(self.owner.number, outcome);
                round.request
            })
        }))
    }
}

impl Sender {
    #[inline(always)]
    fn mark_ready(&self, round: &mut Round, channel: &mut Channel, partition: i32) -> Result<()> {
        let index = self.data.check(partition)?;
        require!(!round.ready[index], Arg, "partition is {partition}, which has already been marked ready");
        (round.ready[index], round.missing) = (true, round.missing - 1);
        let Some(route) = self.route else { return Ok(()) };
        // The receiver tells a run's partitions from its length.
        let is_next = index == round.last_run.1 && self.terms.part_len > 0;
        let lengthen = |id: &OperationId| channel.pml().lengthen_send(*id, self.data.run(round.last_run.0, index + 1));
        if round.sends.last().filter(|_| is_next).is_some_and(lengthen) {
            round.last_run.1 += 1;
            return Ok(());
        }
        channel.inherit_revocation(route.envelope.context, Context(self.terms.context));
        let (envelope, data) = (self.terms.envelope(index as i32), self.data.run(index, index + 1));
        round.sends.push(channel.pml().queue_send(route.dest(), envelope, data, route.comm.0));
        round.last_run = (index, index + 1);
        Ok(())
    }

    #[inline(always)]
    fn is_urgent(&self, round: &Round) -> bool {
        round.missing == 0 || (round.last_run.1 - round.last_run.0) * self.terms.part_len >= SHORTEST_URGENT
    }

    /// Sends what should not wait. Returns the sends that a task must finish, if the round has no more partitions.
    fn dispatch(&self, round: &mut Round, channel: &mut Channel) -> Option<Vec<OperationId>> {
        if let Some(route) = self.route {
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
            return Some(std::mem::take(&mut round.sends));
        }
        channel.requests.finish_task(round.request, Ok(Status::EMPTY));
        channel.notify_waiters();
        None
    }

    /// Ends a round whose last sends are under way.
    fn finish(&self, sends: Vec<OperationId>) -> impl Future<Output = Result<Status>> + use<> {
        let (owner, route, context) = (self.owner, self.route, Context(self.terms.context));
        async move {
            let mut ended = 0;
            super::when(owner, ferrule_pml::Topic::Event(context, 0), |channel| {
                route.inspect(|route| channel.inherit_revocation(route.envelope.context, context));
                ended += sends[ended..].iter().take_while(|id| channel.pml().peek(**id).is_some()).count();
                sends.get(ended).map_or(Ok(()), |unfinished| Err([Some(*unfinished), None]))
            })
            .await;
            finish_all(sends.into_iter().map(Transfer::from)).await.map(|()| Status::EMPTY)
        }
    }
}

#[inline]
pub fn ready(handle: RequestHandle, partitions: impl IntoIterator<Item = i32>) -> Result<()> {
    if handle.channel().with(|channel| channel.pml.as_ref().is_some_and(|pml| pml.has_pending_events())) {
        hooks::events_pending();
    }
    let mut rest = None;
    let marked = request::with_persistent(handle, |channel, operation, is_active| {
        let Some(sender) = (operation as &dyn Any).downcast_ref::<Sender>().filter(|_| is_active) else {
            return Err(error!(
                Request,
                "request is {:#x}, which is not a partitioned send that has been started", handle.0
            ));
        };
        sender.round.with(channel, |round, channel| {
            let before = (round.missing, round.sends.len());
            let marked = partitions.into_iter().try_for_each(|partition| sender.mark_ready(round, channel, partition));
            if round.sends.len() > before.1 || round.missing < before.0 && sender.is_urgent(round) {
                rest = sender.dispatch(round, channel).map(|sends| (round.request, sender.finish(sends)));
            }
            marked
        })
    });
    if let Some((request, future)) = rest {
        wait::start_for(request, future);
    }
    marked
}
