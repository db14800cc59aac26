//! The receiving side. One receive is posted, for the first partition that has yet to come, with room for all from there
//! on. Runs that come out of order are taken from the unexpected queue.
//!
//! A sender may be rounds ahead, but all of a round's messages come before the next one's. So a message is ours as long as
//! some partition has none.
//!
//! Whoever asks about the request takes in what has come. The request's one task does so too when a message has found no
//! receive, since its sender may be waiting for one.

use std::any::Any;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytemuck::Zeroable;
use ferrule_pml::{ANY_TAG, ANYONE, Context, OperationId, Topic};

use super::{Partitions, Terms};
use crate::channel::{Channel, InChannel};
use crate::comm::Subcontext;
use crate::handle::{CommHandle, Handle, RequestHandle};
use crate::p2p::{Partner, Route, Transfer};
use crate::request::{self, Persistent, Status};
use crate::wait::{self, Owner, Waiter};
use crate::{Buffer, Error, Result, with};

/// The receives that a round waits for.
type Awaited = [Option<OperationId>; 2];

struct Receiver {
    data: Partitions,
    route: Route,
    owner: Owner,
    progress: InChannel<Progress>,
}

#[derive(Default)]
struct Progress {
    terms: Option<Result<Terms>>,
    /// That of the round, until it ends.
    request: Option<RequestHandle>,
    round: Round,
    is_freed: bool,
    /// Whether the task counts as dormant.
    is_dormant: bool,
}

/// One of the sender's partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Unmatched,
    Matched,
    Arrived,
}

#[derive(Default)]
struct Round {
    has_begun: bool,
    parts: Vec<Part>,
    /// No partition before this one is unmatched. It is the one that `posted` is for.
    next: usize,
    posted: Option<OperationId>,
    /// Receives that have their message, with its first partition and the one after its last.
    matched: VecDeque<(OperationId, usize, usize)>,
    /// For each of our partitions that has been asked about, how many of the sender's in it are known to have arrived.
    seen: Vec<usize>,
    /// The sender's partitions may split our items, so any buffer but a plain one of the right size is staged.
    staging: Option<Vec<u8>>,
    /// Some partition has ended without its data, so none is said to have arrived.
    failure: Option<Error>,
}

/// `None` receives from `MPI_PROC_NULL`.
struct ReceiveRequest(Option<Arc<Receiver>>, Owner);

pub fn receive_init(data: Partitions, source: Partner) -> Result<RequestHandle> {
    let (route, owner) = source.route_from(Subcontext::Partitioned)?;
    with(|engine| engine.p2p.partitioned_requests_made += 1);
    let progress = InChannel::new(owner.channel, Progress::default());
    let receiver = route.map(|route| Arc::new(Receiver { data, route, owner, progress }));
    if let Some(receiver) = receiver.clone() {
        wait::start_unwatched_service(owner.channel, async move {
            receiver.serve().await;
            Ok(())
        });
    }
    Ok(request::persistent(owner, ReceiveRequest(receiver, owner)))
}

impl Persistent for ReceiveRequest {
    fn start(&self) -> Result<RequestHandle> {
        Ok(self.1.channel.with(|channel| self.begin(channel)))
    }

    fn start_in(&self, channel: &mut Channel) -> Option<Result<RequestHandle>> {
        Some(Ok(self.begin(channel)))
    }

    fn advance(&self, channel: &mut Channel) {
        self.0.as_ref().inspect(|receiver| _ = receiver.update(channel, |_| {}));
    }

    fn release(&self, channel: &mut Channel) {
        let Some(receiver) = &self.0 else { return };
        let mut terms = None;
        receiver.update(channel, |progress| (progress.is_freed, terms) = (true, progress.terms.clone()));
        if let Some(Ok(terms)) = terms {
            channel.pml().announce(Topic::Message(Context(terms.context)));
        }
    }
}

impl ReceiveRequest {
    fn begin(&self, channel: &mut Channel) -> RequestHandle {
        let request = channel.requests.add_task(self.1.number, self.0.is_none().then_some(Ok(Status::NO_PROCESS)));
        if let Some(receiver) = &self.0 {
            receiver.update(channel, |progress| (progress.request, progress.round.has_begun) = (Some(request), false));
            channel.leave_work();
        }
        request
    }
}

impl Receiver {
    /// Hears the sender's terms, and then attends to the rounds until the last has ended.
    async fn serve(&self) {
        let (id, mut terms) = (self.owner.channel, Terms::zeroed());
        // SAFETY: the terms live in this future, and the transfer ends before it is dropped.
        let buffer = unsafe { Buffer::contiguous((&raw mut terms).cast(), size_of::<Terms>()) };
        // It is no request of the program's, so it has no owner.
        let route = Route { comm: CommHandle(0), ..self.route };
        let heard = Transfer::from(id.with(|channel| channel.post(route, buffer))).await;
        let topic = heard.is_ok().then_some(Topic::Message(Context(terms.context)));
        id.with(|channel| self.update(channel, |progress| progress.terms = Some(heard.map(|_| terms))));
        let Some(topic) = topic else { return };
        poll_fn(|context| {
            id.with(|channel| {
                let (mut is_freed, waiter) = (false, Waiter::of(context));
                let awaited = self.update(channel, |progress| is_freed = progress.is_freed);
                if is_freed && awaited == [None; 2] {
                    channel.pml().forget_topic(topic);
                    return Poll::Ready(());
                }
                // No one else will ask about a request that has been freed.
                awaited.into_iter().flatten().filter(|_| is_freed).for_each(|id| waiter.await_operation(channel, id));
                waiter.await_topic(channel, topic);
                Poll::Pending
            })
        })
        .await;
    }

    /// Makes a change, takes the round as far as it goes, and says what that waits for.
    #[inline(always)]
    fn update(&self, channel: &mut Channel, change: impl FnOnce(&mut Progress)) -> Awaited {
        self.progress.with(channel, |progress, channel| {
            change(progress);
            let awaited = self.run_round(progress, channel).err().unwrap_or_default();
            let is_dormant = matches!(progress.terms, Some(Ok(_))) && progress.request.is_none() && !progress.is_freed;
            channel.waiting.dormant_tasks += usize::from(is_dormant);
            channel.waiting.dormant_tasks -= usize::from(std::mem::replace(&mut progress.is_dormant, is_dormant));
            awaited
        })
    }

    fn run_round(&self, progress: &mut Progress, channel: &mut Channel) -> std::result::Result<(), Awaited> {
        let Progress { terms: Some(terms), request: Some(request), round, .. } = progress else { return Ok(()) };
        let outcome = match *terms {
            Ok(terms) => {
                if !round.has_begun {
                    self.begin(round, terms);
                }
                self.advance(round, channel, terms)?;
                self.end(round, terms)
            }
            Err(ref error) => Err(error.clone()),
        };
        channel.requests.finish_task(*request, outcome);
        channel.notify_waiters();
        progress.request = None;
        Ok(())
    }

    #[inline(always)]
    fn end(&self, round: &mut Round, terms: Terms) -> Result<Status> {
        round.staging = None;
        let (len, room) = (terms.len(), self.data.partitions * self.data.part_len);
        require!(len <= room, Truncate, "the partitions sent have {len} bytes, but the buffer holds {room}");
        round.failure.as_ref().map_or(Ok(Status::of_message(self.route.envelope, len)), |error| Err(error.clone()))
    }

    fn begin(&self, round: &mut Round, terms: Terms) {
        let whole = self.data.whole();
        (round.has_begun, round.next, round.failure) = (true, 0, None);
        round.parts.clear();
        round.seen.clear();
        round.parts.resize(terms.partitions, Part::Unmatched);
        round.staging = (whole.start().is_none() || terms.len() > whole.len()).then(|| vec![0; terms.len()]);
    }

    /// Where a run that starts with partition `first` goes.
    fn room_from(&self, round: &mut Round, terms: Terms, first: usize) -> Buffer {
        let start = round.staging.as_mut().map(|staging| staging.as_mut_ptr()).or_else(|| self.data.whole().start());
        let (start, offset) = (start.expect("any other buffer is staged"), first * terms.part_len);
        // SAFETY: it lies within the buffer or the staging area, which are kept until the receive is collected.
        unsafe { Buffer::contiguous(start.wrapping_add(offset), terms.len() - offset) }
    }

    /// Takes in what has come, and says what the round waits for unless it is over.
    fn advance(&self, round: &mut Round, channel: &mut Channel, terms: Terms) -> std::result::Result<(), Awaited> {
        channel.inherit_revocation(self.route.envelope.context, Context(terms.context));
        while round.next < terms.partitions && self.match_one(round, channel, terms) {
            round.next += round.parts[round.next..].iter().take_while(|part| **part != Part::Unmatched).count();
        }
        // Looking only at the oldest keeps a round's cost linear in its partitions.
        while let Some(&(id, first, end)) = round.matched.front()
            && let Some(completion) = channel.pml().collect(id)
        {
            round.matched.pop_front();
            round.failure = round.failure.take().or(channel.failure_of(&completion));
            round.parts[first..end].fill(Part::Arrived);
            if let (Some(staging), None) = (&round.staging, &round.failure) {
                let whole = self.data.whole();
                let [start, end] = [first, end].map(|index| (index * terms.part_len).min(whole.len()));
                whole.write(start, &staging[start..end]);
            }
        }
        match [round.posted, round.matched.front().map(|(id, ..)| *id)] {
            [None, None] => Ok(()),
            awaited => Err(awaited),
        }
    }

    /// Says whether one more message has been matched. If not, a receive is posted.
    fn match_one(&self, round: &mut Round, channel: &mut Channel, terms: Terms) -> bool {
        let pml = channel.pml();
        let posted = round.posted.unwrap_or_else(|| {
            let (pattern, room) = (terms.envelope(round.next as i32), self.room_from(round, terms, round.next));
            *round.posted.insert(pml.start_checked_receive(self.route.source(), pattern, room, 0))
        });
        let any = terms.envelope(ANY_TAG);
        let (id, first, len) = if let Some(len) = pml.matched_len(posted) {
            round.posted = None;
            (posted, round.next, len)
        } else if let Some(message) = pml.failure_for(ANYONE, any).is_none().then(|| pml.take_message(any)).flatten() {
            let (envelope, len) = message.summary();
            let first = envelope.tag as usize;
            (pml.receive_message(message, self.room_from(round, terms, first), 0), first, len)
        } else {
            return false;
        };
        let end = first + len.checked_div(terms.part_len).unwrap_or(1).max(1);
        round.parts[first..end].fill(Part::Matched);
        round.matched.push_back((id, first, end));
        true
    }

    fn has_arrived(&self, progress: &mut Progress, index: usize) -> bool {
        let Progress { terms: Some(Ok(terms)), round: round @ Round { has_begun: true, .. }, .. } = progress else {
            return false;
        };
        // Empty partitions also arrive only once they are ready, so they count as equal shares of the whole.
        let (len, sent_len) = match terms.part_len {
            0 => (terms.partitions, self.data.partitions),
            sent_len => (self.data.part_len, sent_len),
        };
        let [first, end] = [index * len / sent_len, ((index + 1) * len).div_ceil(sent_len)];
        let parts = &round.parts[first.min(terms.partitions)..end.min(terms.partitions)];
        round.seen.resize(self.data.partitions, 0);
        let seen = &mut round.seen[index];
        *seen += parts[*seen..].iter().take_while(|part| **part == Part::Arrived).count();
        round.failure.is_none() && *seen == parts.len()
    }
}

pub fn arrived(handle: RequestHandle, partition: i32) -> Result<bool> {
    if handle == RequestHandle::NULL {
        return Ok(true);
    }
    let look = || {
        request::with_persistent(handle, |channel, operation, is_active| {
            let Some(ReceiveRequest(receiver, _)) = (operation as &dyn Any).downcast_ref() else {
                return Err(error!(Request, "request is {:#x}, which is not a partitioned receive", handle.0));
            };
            let Some(receiver) = receiver else { return Ok(true) };
            let index = receiver.data.check(partition)?;
            let has_arrived =
                |channel: &mut _| receiver.progress.with(channel, |it, _| receiver.has_arrived(it, index));
            Ok(!is_active || has_arrived(channel) || (receiver.update(channel, |_| {}), has_arrived(channel)).1)
        })
    };
    Ok(look()? || wait::poll_on(handle.channel().into()) && look()?)
}
