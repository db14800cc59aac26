//! Runs one description of a collective as a blocking or a nonblocking call. Each form first tries the one step on a ring that most
//! calls need, and makes a team and a future only if that is not enough.

use std::mem::ManuallyDrop;

use super::sm::{self, Algorithm, Ring, Stage, Ticket, Turn};
use super::team::require_usable;
use super::{Family, Lifetime, Team};
use crate::channel::{Channel, ChannelId, ChannelSet};
use crate::comm::Comm;
use crate::handle::{CommHandle, RequestHandle};
use crate::request::{self, Status};
use crate::wait::{self, Owner};
use crate::{Result, hooks};

/// A member that never has to wait still owes progress to its other operations.
const CALLS_BETWEEN_POLLS: u32 = 64;
/// More than one, so that a queue that can move grows shorter.
const ROUNDS_BEFORE_QUEUEING: usize = 3;

/// A collective with checked arguments. It holds all that it needs, so the program may free the handles meanwhile.
pub trait Collective: Algorithm + Send + 'static {
    fn family(&self) -> Family;

    /// Runs it by messages, and on the ring of this host if the team has several hosts.
    fn run(&self, team: &Team, ring: Option<&mut Ring>) -> impl Future<Output = Result<()>> + Send;

    /// Runs it on a communicator of one process, unless that is left to [`Self::run`].
    fn run_alone(&self) -> Option<Result<()>> {
        None
    }

    /// Whether it has an operation of the program's own.
    fn calls_program(&self) -> bool {
        false
    }
}

#[inline(always)]
pub(super) fn may_use_ring<C: Collective>(comm: &Comm) -> bool {
    C::SERVES_TWO_GROUPS || comm.local.is_none()
}

enum Attempt {
    Ended(Result<()>),
    /// The call has its turn and this tag.
    Begun(Turn, i32, Stage),
    NotBegun,
}

#[inline(always)]
fn attempt<C: Collective>(
    handle: CommHandle,
    family: Family,
    is_blocking: bool,
    begin: impl FnOnce(&mut Ring) -> std::result::Result<Result<()>, Stage>,
) -> Attempt {
    let Some(comm) = handle.find().filter(|comm| may_use_ring::<C>(comm)) else { return Attempt::NotBegun };
    let (channel, lock) = (comm.channel(), comm.lock());
    let Some((mut turn, tag)) = Turn::take_idle(comm, family, is_blocking) else { return Attempt::NotBegun };
    let ring = turn.known_ring();
    ring.begin_call(tag, is_blocking);
    match begin(ring) {
        Ok(outcome) => {
            turn.end(handle, lock);
            poll_now_and_then(channel, tag as u32 >> Family::BITS);
            Attempt::Ended(outcome)
        }
        Err(stage) => Attempt::Begun(turn, tag, stage),
    }
}

#[inline(always)]
pub(super) fn poll_now_and_then(channel: ChannelId, call: u32) {
    #[cold]
    fn poll(channel: ChannelId) {
        // Steps on a ring are no messages, but must not pass for idleness.
        channel.with(Channel::notify_waiters);
        channel.note_use();
        // A test would give the core away, which a member that is running ahead must not do.
        let own = ChannelSet::open().iter().filter(|id| id.lock().was_mine_last());
        wait::drain(own.fold(channel.into(), ChannelSet::with), 1);
    }
    if call.is_multiple_of(CALLS_BETWEEN_POLLS) {
        poll(channel);
    }
}

/// A call that has not found an idle ring.
struct Call {
    team: Team,
    ticket: Option<Ticket>,
}

impl Call {
    fn new<C: Collective>(comm: CommHandle, collective: &C, is_blocking: bool) -> Result<Self> {
        let ticket = if may_use_ring::<C>(comm.get()?) { Ticket::take(comm, is_blocking)? } else { None };
        Ok(Self { team: Team::next_of(comm, false)?.of(collective.family()), ticket })
    }

    async fn block(self, collective: &impl Collective) -> Result<()> {
        let turn = match self.ticket {
            Some(ticket) => Some(ticket.turn().await),
            None => None,
        };
        sm::run(collective, &self.team, turn, Stage::New, true).await
    }

    /// Thousands may wait for their turns, so the large future is made only then, and only if one step is not enough.
    async fn run_as_task(self, collective: &impl Collective) -> Result<()> {
        let (mut turn, tag) = (None, self.team.tag());
        if let Some(ticket) = self.ticket {
            let mut due = ticket.turn().await;
            self.team.require_unrevoked()?;
            match due.begin_call(tag, false).map(|ring| sm::begin_apart(collective, ring)) {
                Some(Ok(outcome)) => return outcome,
                Some(Err(stage)) => return sm::go_on(collective, due, tag, stage).await,
                None => turn = Some(due),
            }
        }
        Box::pin(sm::run(collective, &self.team, turn, Stage::New, false)).await
    }
}

/// Runs a blocking collective, whose request means nothing, or starts a nonblocking one.
#[inline(never)]
pub fn start<C: Collective>(comm: CommHandle, collective: C, is_blocking: bool) -> Result<RequestHandle> {
    match attempt::<C>(comm, collective.family(), is_blocking, |ring| sm::begin_apart(&collective, ring)) {
        Attempt::Ended(Ok(())) if is_blocking => Ok(RequestHandle::SENT),
        attempt => go_on(comm, collective, attempt, is_blocking),
    }
}

/// The same for one whose buffers are plain runs of bytes. The first step has a description of its own, which the compiler
/// can take apart and keep in registers because nothing else refers to it.
#[inline(never)]
pub fn start_plain<C: Collective>(
    comm: CommHandle,
    is_blocking: bool,
    describe: impl Fn(Lifetime) -> C,
) -> Result<RequestHandle> {
    let collective = ManuallyDrop::new(describe(Lifetime::Attempt));
    let attempt = attempt::<C>(
        comm,
        collective.family(),
        is_blocking,
        #[inline(always)]
        |ring| sm::begin(&*collective, ring),
    );
    match attempt {
        Attempt::Ended(Ok(())) if is_blocking || !hooks::calls_are_observed() => Ok(RequestHandle::SENT),
        attempt => go_on(comm, describe(Lifetime::Operation), attempt, is_blocking),
    }
}

/// Whether the communicator is a usable one of this process alone.
#[inline(always)]
fn is_alone(handle: CommHandle) -> bool {
    let is_usable = |comm: &Comm| comm.lock().with(|channel| require_usable(comm, channel).is_ok());
    handle.find().is_some_and(|comm| comm.size == 1 && comm.local.is_none() && is_usable(comm))
}

#[inline(never)]
fn go_on(comm: CommHandle, collective: impl Collective, attempt: Attempt, is_blocking: bool) -> Result<RequestHandle> {
    let attempt = match attempt {
        Attempt::NotBegun if is_alone(comm) => collective.run_alone().map_or(Attempt::NotBegun, Attempt::Ended),
        attempt => attempt,
    };
    match attempt {
        Attempt::Ended(outcome) if is_blocking => outcome.map(|()| RequestHandle::SENT),
        Attempt::Ended(outcome) => ended(|| Ok(comm.get()?.owner(comm)), outcome),
        attempt if is_blocking => block(comm, &collective, attempt).map(|()| RequestHandle::SENT),
        attempt => start_task(comm, collective, attempt),
    }
}

#[inline(never)]
fn block(comm: CommHandle, collective: &impl Collective, attempt: Attempt) -> Result<()> {
    let Attempt::Begun(turn, tag, stage) = attempt else {
        return wait::block_on(Call::new(comm, collective, true)?.block(collective));
    };
    let channel = turn.channel();
    let outcome = wait::block_on(sm::go_on(collective, turn, tag, stage));
    poll_now_and_then(channel, tag as u32 >> Family::BITS);
    outcome
}

/// The progress thread may run a collective that has none of the program's code in it.
pub(super) fn spawn(
    owner: Owner,
    calls_program: bool,
    run: impl Future<Output = Result<Status>> + Send + 'static,
) -> RequestHandle {
    if calls_program { wait::start(owner, run) } else { wait::start_service(owner, run) }
}

/// The request of a collective that ended as it began. A tool tells requests apart by their handles.
#[inline(always)]
pub(super) fn ended(owner: impl FnOnce() -> Result<Owner>, outcome: Result<()>) -> Result<RequestHandle> {
    match outcome {
        Ok(()) if !hooks::calls_are_observed() => Ok(RequestHandle::SENT),
        _ => Ok(request::ended(owner()?, outcome.map(|()| Status::EMPTY))),
    }
}

#[inline(never)]
fn start_task(comm: CommHandle, collective: impl Collective, attempt: Attempt) -> Result<RequestHandle> {
    let (owner, calls_program) = (comm.get()?.owner(comm), collective.calls_program());
    if let Attempt::Begun(turn, tag, stage) = attempt {
        let run = async move { sm::go_on(&collective, turn, tag, stage).await.map(|()| Status::EMPTY) };
        return Ok(spawn(owner, calls_program, run));
    }
    // Once one call has had to wait, all later ones would queue behind it, though it may need only a look to end.
    if Turn::is_taken(comm.get()?) {
        wait::drain(owner.channel.into(), ROUNDS_BEFORE_QUEUEING);
    }
    let call = match Call::new(comm, &collective, false) {
        Err(error) if error.is_from_failure() => return Ok(request::ended(owner, Err(error))),
        call => call?,
    };
    Ok(spawn(owner, calls_program, async move { call.run_as_task(&collective).await.map(|()| Status::EMPTY) }))
}
