//! Partitioned communication.
//!
//! When it is made, a send allocates a context and tells its receiver; sends and receives pair up by the order of these
//! messages. From then on each partition is an ordinary message in that context, tagged with its number.

use std::any::Any;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use bytemuck::{Pod, Zeroable};
use ferrule_datatype::Datatype;
use ferrule_pml::{Context, Envelope, OperationId, Topic};

use super::{Partner, Route, Transfer};
use crate::channel::Channel;
use crate::comm::Subcontext;
use crate::handle::{CommHandle, Handle, RequestHandle};
use crate::request::{self, Persistent, Status};
use crate::wait::{self, Owner, Waiter};
use crate::{Buffer, Error, Result, failure, with};

/// A buffer of `partitions` equal parts, each of `count` items.
pub struct Partitions {
    address: usize,
    partitions: usize,
    count: usize,
    datatype: Datatype,
}

impl Partitions {
    /// # Safety
    /// As for [`Buffer::typed`], whenever the request is active.
    pub unsafe fn new(address: *const u8, partitions: usize, count: usize, datatype: Datatype) -> Result<Self> {
        crate::types::check_extent(address, partitions.saturating_mul(count), &datatype, "buf")?;
        Ok(Self { address: address as usize, partitions, count, datatype })
    }

    fn items(&self, first: usize, count: usize) -> Buffer {
        let address = self.address.wrapping_add_signed(first as isize * self.datatype.extent());
        // SAFETY: `new` vouches for all the items.
        unsafe { Buffer::typed(address as *const u8, count, &self.datatype) }
    }

    fn whole(&self) -> Buffer {
        self.items(0, self.partitions * self.count)
    }

    fn part_len(&self) -> usize {
        self.count * self.datatype.size()
    }

    fn check(&self, partition: i32) -> Result<usize> {
        let index = usize::try_from(partition).ok().filter(|index| *index < self.partitions);
        index.ok_or_else(|| error!(Arg, "partition is {partition}, but the request has {} partitions", self.partitions))
    }
}

/// What a sender tells its receiver.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    context: u64,
    partitions: usize,
    part_len: usize,
}

impl Terms {
    fn envelope(&self, partition: usize) -> Envelope {
        Envelope { context: Context(self.context), source: 0, tag: partition as i32 }
    }
}

/// Nothing panics while holding these locks without ending the process.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A context of the owner's channel, which is a request's alone.
fn allocate_context(owner: Owner) -> Context {
    let first = with(|engine| engine.allocate_context()).on_channel(owner.channel.index() as u8);
    Context(first.0 + Subcontext::Partitioned as u64)
}

/// Waits until `check` gives a value in place of the operation that it waits for, if any. It also runs when `topic` is
/// announced, and after each revocation, which the partitions' context must inherit.
fn when<T>(
    owner: Owner,
    topic: Topic,
    mut check: impl FnMut(&mut Channel) -> std::result::Result<T, Option<OperationId>>,
) -> impl Future<Output = T> {
    poll_fn(move |context| {
        owner.channel.with(|channel| match check(channel) {
            Ok(value) => {
                channel.pml().forget_topic(topic);
                Poll::Ready(value)
            }
            Err(operation) => {
                Waiter::of(context).await_topic(channel, topic);
                operation.inspect(|operation| Waiter::of(context).await_operation(channel, *operation));
                Poll::Pending
            }
        })
    })
}

struct Sender {
    data: Partitions,
    route: Option<Route>,
    owner: Owner,
    terms: Terms,
    /// Locked only inside the channel.
    round: Mutex<SendRound>,
}

#[derive(Default)]
struct SendRound {
    ready: Vec<bool>,
    missing: usize,
    sends: Vec<OperationId>,
}

struct SendRequest(Arc<Sender>);

pub fn send_init(data: Partitions, dest: Partner) -> Result<RequestHandle> {
    let (route, owner) = dest.route_to(Subcontext::Partitioned)?;
    with(|engine| engine.p2p.partitioned_requests_made += 1);
    let terms = Terms { context: allocate_context(owner).0, partitions: data.partitions, part_len: data.part_len() };
    if let Some(route) = route {
        wait::in_background(owner.channel, async move {
            // SAFETY: the terms live in this future, and the transfer ends before it is dropped.
            let buffer = unsafe { Buffer::contiguous((&raw const terms).cast(), size_of::<Terms>()) };
            Transfer::send(route.dest(), route.envelope, buffer).await.map(drop)
        });
    }
    Ok(request::persistent(owner, SendRequest(Arc::new(Sender { data, route, owner, terms, round: Mutex::default() }))))
}

impl Persistent for SendRequest {
    fn start(&self) -> Result<RequestHandle> {
        let (sender, owner) = (Arc::clone(&self.0), self.0.owner);
        let missing = sender.data.partitions;
        owner
            .channel
            .with(|_| *lock(&sender.round) = SendRound { ready: vec![false; missing], missing, sends: Vec::new() });
        Ok(wait::start(owner, async move {
            let mut ended = 0;
            let all_sent = when(owner, sender.all_ready(), |channel| {
                if let Some(route) = sender.route {
                    channel.inherit_revocation(route.envelope.context, Context(sender.terms.context));
                }
                let mut round = lock(&sender.round);
                ended += round.sends[ended..].iter().take_while(|id| channel.pml().peek(**id).is_some()).count();
                match round.sends.get(ended) {
                    _ if round.missing > 0 => Err(None),
                    Some(unfinished) => Err(Some(*unfinished)),
                    None => Ok(std::mem::take(&mut round.sends)),
                }
            });
            super::finish_all(all_sent.await.into_iter().map(Transfer::from)).await.map(|()| Status::EMPTY)
        }))
    }
}

impl Sender {
    fn all_ready(&self) -> Topic {
        Topic::Event(Context(self.terms.context), 0)
    }

    fn mark_ready(&self, channel: &mut Channel, partition: i32) -> Result<()> {
        let (index, mut round) = (self.data.check(partition)?, lock(&self.round));
        require!(!round.ready[index], Arg, "partition is {partition}, which has already been marked ready");
        if let Some(route) = self.route {
            channel.inherit_revocation(route.envelope.context, Context(self.terms.context));
            let route = Route { envelope: self.terms.envelope(index), ..route };
            let part = self.data.items(index * self.data.count, self.data.count);
            round.sends.extend(channel.start_send(route, part, false, false)?);
        }
        round.ready[index] = true;
        round.missing -= 1;
        if round.missing == 0 {
            channel.pml().announce(self.all_ready());
        }
        Ok(())
    }
}

pub fn ready(handle: RequestHandle, partitions: impl IntoIterator<Item = i32>) -> Result<()> {
    let (operation, owner, active) = request::persistent_parts(handle)?;
    let outcome = match (&*operation as &dyn Any).downcast_ref() {
        Some(SendRequest(sender)) if active => {
            let id = sender.owner.channel;
            failure::handle_pending_events(id);
            partitions.into_iter().try_for_each(|partition| id.with(|channel| sender.mark_ready(channel, partition)))
        }
        _ => Err(error!(Request, "request is {:#x}, which is not a partitioned send that has been started", handle.0)),
    };
    outcome.map_err(|error| error.on(owner))
}

struct Receiver {
    data: Partitions,
    route: Route,
    owner: Owner,
    /// Announced when the terms have come.
    paired: Topic,
    /// Locked only inside the channel.
    progress: Mutex<ReceiveProgress>,
}

#[derive(Default)]
struct ReceiveProgress {
    terms: Option<Result<Terms>>,
    /// `None` until this round's receives are posted.
    round: Option<ReceiveRound>,
}

struct ReceiveRound {
    part_len: usize,
    /// The receive of each of the sender's partitions, until it is collected.
    awaited: Vec<Option<OperationId>>,
    /// The sender's partitions may split our items, so any buffer but a plain one of the right size is staged.
    staging: Option<Vec<u8>>,
    /// Some partition has ended without its data, so none is said to have arrived.
    failure: Option<Error>,
}

impl ReceiveRound {
    /// Whether the sender's partition `index` has ended. Its data are then in `whole`, unless there is a failure.
    fn collect(&mut self, channel: &mut Channel, index: usize, whole: &Buffer) -> bool {
        let Some(id) = self.awaited[index] else { return true };
        let Some(completion) = channel.pml().collect(id) else { return false };
        self.awaited[index] = None;
        self.failure = self.failure.take().or(channel.failure_of(&completion));
        if let (Some(staging), None) = (&self.staging, &self.failure) {
            let [start, end] = [index, index + 1].map(|index| (index * self.part_len).min(whole.len()));
            whole.write(start, &staging[start..end]);
        }
        true
    }
}

/// `None` receives from `MPI_PROC_NULL`.
struct ReceiveRequest(Option<Arc<Receiver>>, Owner);

pub fn receive_init(data: Partitions, source: Partner) -> Result<RequestHandle> {
    let (route, owner) = source.route_from(Subcontext::Partitioned)?;
    with(|engine| engine.p2p.partitioned_requests_made += 1);
    let paired = Topic::Event(allocate_context(owner), 0);
    let receiver = route.map(|route| Arc::new(Receiver { data, route, owner, paired, progress: Mutex::default() }));
    if let Some(receiver) = receiver.clone() {
        wait::in_background(owner.channel, async move {
            let mut terms = Terms::zeroed();
            // SAFETY: the terms live in this future, and the transfer ends before it is dropped.
            let buffer = unsafe { Buffer::contiguous((&raw mut terms).cast(), size_of::<Terms>()) };
            // It is no request of the program's, so it has no owner.
            let route = Route { comm: CommHandle(0), ..receiver.route };
            let heard = Transfer::from(owner.channel.with(|channel| channel.post(route, buffer))).await;
            owner.channel.with(|channel| {
                lock(&receiver.progress).terms = Some(heard.map(|_| terms));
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
        self.1.channel.with(|_| lock(&receiver.progress).round = None);
        Ok(wait::start_service(self.1, async move { receiver.run_round().await }))
    }
}

impl Receiver {
    fn post_round(&self, channel: &mut Channel, terms: Terms, whole: &Buffer) -> ReceiveRound {
        let Terms { partitions, part_len, .. } = terms;
        let mut staging = None;
        let start = match whole.start().filter(|_| partitions * part_len <= whole.len()) {
            Some(start) => start as usize,
            None => staging.insert(vec![0u8; partitions * part_len]).as_mut_ptr() as usize,
        };
        let post = |index: usize| {
            // SAFETY: the part lies within the buffer or the staging area, which are kept until it is collected.
            let part = unsafe { Buffer::contiguous((start + index * part_len) as *const u8, part_len) };
            Some(channel.pml().start_checked_receive(self.route.source(), terms.envelope(index), part, 0))
        };
        ReceiveRound { part_len, awaited: (0..partitions).map(post).collect(), staging, failure: None }
    }

    async fn run_round(&self) -> Result<Status> {
        let terms = when(self.owner, self.paired, |_| lock(&self.progress).terms.clone().ok_or(None)).await?;
        let (whole, len) = (self.data.whole(), terms.partitions * terms.part_len);
        self.owner.channel.with(|channel| lock(&self.progress).round = Some(self.post_round(channel, terms, &whole)));
        // Looking only at the first that is missing keeps a round's cost linear in its partitions.
        let mut ended = 0;
        let failure = when(self.owner, self.paired, |channel| {
            channel.inherit_revocation(self.route.envelope.context, Context(terms.context));
            let mut progress = lock(&self.progress);
            let round = progress.round.as_mut().expect("it has just been posted");
            ended += (ended..terms.partitions).take_while(|&index| round.collect(channel, index, &whole)).count();
            if ended < terms.partitions {
                return Err(round.awaited[ended]);
            }
            round.staging = None;
            Ok(round.failure.clone())
        })
        .await;
        require!(
            len <= whole.len(),
            Truncate,
            "the partitions sent have {len} bytes, but the buffer holds {}",
            whole.len()
        );
        failure.map_or(Ok(Status::of_message(self.route.envelope, len)), Err)
    }

    fn has_arrived(&self, channel: &mut Channel, index: usize) -> bool {
        let mut progress = lock(&self.progress);
        let ReceiveProgress { terms: Some(Ok(terms)), round: Some(round) } = &mut *progress else { return false };
        // Empty partitions also arrive only once they are ready, so they count as equal shares of the whole.
        let (len, sent_len) = match terms.part_len {
            0 => (terms.partitions, self.data.partitions),
            sent_len => (self.data.part_len(), sent_len),
        };
        let (first, end) = (index * len / sent_len, ((index + 1) * len).div_ceil(sent_len));
        let whole = self.data.whole();
        (first..end.min(terms.partitions)).all(|index| round.collect(channel, index, &whole)) && round.failure.is_none()
    }
}

pub fn arrived(handle: RequestHandle, partition: i32) -> Result<bool> {
    if handle == RequestHandle::NULL {
        return Ok(true);
    }
    let (operation, owner, active) = request::persistent_parts(handle)?;
    let Some(ReceiveRequest(receiver, _)) = (&*operation as &dyn Any).downcast_ref() else {
        return Err(error!(Request, "request is {:#x}, which is not a partitioned receive", handle.0).on(owner));
    };
    let Some(receiver) = receiver else { return Ok(true) };
    let index = receiver.data.check(partition).map_err(|error| error.on(owner))?;
    wait::poll_on(receiver.owner.channel.into());
    Ok(!active || receiver.owner.channel.with(|channel| receiver.has_arrived(channel, index)))
}
