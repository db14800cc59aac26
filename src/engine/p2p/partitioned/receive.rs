//! The receiving side. One receive is posted, for the first partition that has yet to come, with room for all from there
//! on. Runs that come out of order are taken from the unexpected queue.
//!
//! A sender may be rounds ahead, but all of a round's messages come before the next one's. So a message is ours as long as
//! some partition has none.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Zeroable;
use ferrule_pml::{ANY_TAG, ANYONE, Context, OperationId, Topic};

use super::{Awaited, Partitions, Terms, allocate_context, when};
use crate::channel::{Channel, InChannel};
use crate::comm::Subcontext;
use crate::handle::{CommHandle, Handle, RequestHandle};
use crate::p2p::{Partner, Route, Transfer};
use crate::request::{self, Persistent, Status};
use crate::wait::{self, Owner};
use crate::{Buffer, Error, Result, with};

struct Receiver {
    data: Partitions,
    route: Route,
    owner: Owner,
    /// Announced when the terms have come.
    paired: Topic,
    progress: InChannel<Progress>,
}

#[derive(Default)]
struct Progress {
    terms: Option<Result<Terms>>,
    round: Round,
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
    let paired = Topic::Event(allocate_context(owner), 0);
    let progress = InChannel::new(owner.channel, Progress::default());
    let receiver = route.map(|route| Arc::new(Receiver { data, route, owner, paired, progress }));
    if let Some(receiver) = receiver.clone() {
        wait::start_unwatched_service(owner.channel, async move {
            let mut terms = Terms::zeroed();
            // SAFETY: the terms live in this future, and the transfer ends before it is dropped.
            let buffer = unsafe { Buffer::contiguous((&raw mut terms).cast(), size_of::<Terms>()) };
            // It is no request of the program's, so it has no owner.
            let route = Route { comm: CommHandle(0), ..receiver.route };
            let heard = Transfer::from(owner.channel.with(|channel| channel.post(route, buffer))).await;
            owner.channel.with(|channel| {
                receiver.progress.with(channel, |progress, _| progress.terms = Some(heard.map(|_| terms)));
                channel.pml().announce(receiver.paired);
            });
            Ok(())
        });
    }
    Ok(request::persistent(owner, ReceiveRequest(receiver, owner)))
}

impl Persistent for ReceiveRequest {
    fn start(&self) -> Result<RequestHandle> {
        let Some(receiver) = self.0.clone() else { return Ok(request::ended(self.1, Ok(Status::NO_PROCESS))) };
        Ok(wait::start_service(self.1, async move { receiver.run_round().await }))
    }
}

impl Receiver {
    async fn run_round(&self) -> Result<Status> {
        let terms = when(self.owner, self.paired, |channel| {
            self.progress.with(channel, |progress, _| {
                progress.round.has_begun = false;
                let terms = progress.terms.clone().ok_or([None; 2])?;
                Ok(terms.inspect(|terms| self.begin(&mut progress.round, *terms)))
            })
        })
        .await?;
        let outcome = when(self.owner, Topic::Message(Context(terms.context)), |channel| {
            self.progress.with(channel, |Progress { round, .. }, channel| {
                self.advance(round, channel, terms)?;
                round.staging = None;
                Ok(round.failure.clone().map_or(Ok(()), Err))
            })
        })
        .await;
        let (len, room) = (terms.len(), self.data.partitions * self.data.part_len);
        require!(len <= room, Truncate, "the partitions sent have {len} bytes, but the buffer holds {room}");
        outcome.map(|()| Status::of_message(self.route.envelope, len))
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
        let Progress { terms: Some(Ok(terms)), round: round @ Round { has_begun: true, .. } } = progress else {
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
            Ok(!is_active || receiver.progress.with(channel, |progress, _| receiver.has_arrived(progress, index)))
        })
    };
    Ok(look()? || wait::poll_on(handle.channel().into()) && look()?)
}
