//! Runs one description of a collective in any of the three forms. Each form first tries the one step on a ring that most
//! calls need, and makes a team and a future only if that is not enough.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::sm::{self, Algorithm, Member, Ring, RingUse, Stage, Ticket, Turn};
use super::{Family, Team};
use crate::channel::{Channel, ChannelId};
use crate::handle::{CommHandle, RequestHandle};
use crate::request::{self, Persistent, Status};
use crate::wait::{self, Owner};
use crate::{Result, hooks};

/// A member that never has to wait still owes progress to its other operations.
const CALLS_BETWEEN_POLLS: u32 = 64;

/// A collective with checked arguments. It holds all that it needs, so the program may free the handles meanwhile.
pub trait Collective: Algorithm + Send + 'static {
    fn family(&self) -> Family;

    /// Runs it by messages, and on the ring of this host if the team has several hosts.
    fn run(&self, team: &Team, ring: Option<&mut Ring>) -> impl Future<Output = Result<()>> + Send;

    /// Whether it has an operation of the program's own.
    fn calls_program(&self) -> bool {
        false
    }
}

/// The progress thread cannot finish a collective with the program's code, which would hold up those behind it on a ring.
#[inline(always)]
fn may_use_ring<C: Collective>(collective: &C, is_blocking: bool) -> bool {
    C::RING_USE != RingUse::Never && (is_blocking || !collective.calls_program())
}

enum Attempt {
    Ended(Result<()>),
    /// The call has its turn and this tag.
    Begun(Turn, i32, Stage),
    NotBegun,
}

#[inline(always)]
fn attempt(handle: CommHandle, collective: &impl Collective, is_blocking: bool) -> Result<Attempt> {
    let comm = handle.get()?;
    let (channel, may_use_ring) = (comm.channel(), may_use_ring(collective, is_blocking));
    let turn = if may_use_ring { Turn::take_idle(comm, collective.family(), is_blocking) } else { None };
    let Some((mut turn, tag)) = turn else { return Ok(Attempt::NotBegun) };
    let ring = turn.begin_call(tag, is_blocking).expect("an idle turn has a ring");
    Ok(match sm::begin(collective, ring) {
        Ok(outcome) => {
            turn.end(handle, channel);
            poll_now_and_then(channel, tag as u32 >> Family::BITS);
            Attempt::Ended(outcome)
        }
        Err(stage) => Attempt::Begun(turn, tag, stage),
    })
}

#[inline(always)]
fn poll_now_and_then(channel: ChannelId, call: u32) {
    #[cold]
    fn poll(channel: ChannelId) {
        // Steps on a ring are no messages, but must not pass for idleness.
        channel.with(Channel::notify_waiters);
        wait::poll_on(channel.into());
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
    fn new(comm: CommHandle, collective: &impl Collective, is_blocking: bool) -> Result<Self> {
        let ticket = if may_use_ring(collective, is_blocking) { Ticket::take(comm, is_blocking)? } else { None };
        Ok(Self { team: Team::next_of(comm, false)?.of(collective.family()), ticket })
    }

    async fn run(self, collective: &impl Collective, is_blocking: bool) -> Result<()> {
        let turn = match self.ticket {
            Some(ticket) => Some(ticket.turn().await),
            None => None,
        };
        sm::run(collective, &self.team, turn, Stage::New, is_blocking).await
    }
}

#[inline(always)]
pub fn blocking(comm: CommHandle, collective: &impl Collective) -> Result<()> {
    match attempt(comm, collective, true)? {
        Attempt::Ended(outcome) => outcome,
        attempt => block(comm, collective, attempt),
    }
}

#[inline(never)]
fn block(comm: CommHandle, collective: &impl Collective, attempt: Attempt) -> Result<()> {
    let Attempt::Begun(turn, tag, stage) = attempt else {
        return wait::block_on(Call::new(comm, collective, true)?.run(collective, true));
    };
    let channel = turn.channel();
    let outcome = wait::block_on(sm::go_on(collective, turn, tag, stage));
    poll_now_and_then(channel, tag as u32 >> Family::BITS);
    outcome
}

/// The progress thread may run a collective that has none of the program's code in it.
fn start(
    owner: Owner,
    calls_program: bool,
    run: impl Future<Output = Result<Status>> + Send + 'static,
) -> RequestHandle {
    if calls_program { wait::start(owner, run) } else { wait::start_service(owner, run) }
}

/// The request of a collective that ended as it began. A tool tells requests apart by their handles.
#[inline(always)]
fn ended(owner: impl FnOnce() -> Result<Owner>, outcome: Result<()>) -> Result<RequestHandle> {
    match outcome {
        Ok(()) if !hooks::calls_are_observed() => Ok(RequestHandle::SENT),
        _ => Ok(request::ended(owner()?, outcome.map(|()| Status::EMPTY))),
    }
}

#[inline(always)]
pub fn nonblocking(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    match attempt(comm, &collective, false)? {
        Attempt::Ended(outcome) => ended(|| Ok(comm.get()?.owner(comm)), outcome),
        attempt => start_task(comm, collective, attempt),
    }
}

#[inline(never)]
fn start_task(comm: CommHandle, collective: impl Collective, attempt: Attempt) -> Result<RequestHandle> {
    let owner = comm.get()?.owner(comm);
    if let Attempt::Begun(turn, tag, stage) = attempt {
        let run = async move { sm::go_on(&collective, turn, tag, stage).await.map(|()| Status::EMPTY) };
        return Ok(wait::start_service(owner, run));
    }
    let call = match Call::new(comm, &collective, false) {
        Err(error) if error.is_from_failure() => return Ok(request::ended(owner, Err(error))),
        call => call?,
    };
    let calls_program = collective.calls_program();
    Ok(start(owner, calls_program, async move { call.run(&collective, false).await.map(|()| Status::EMPTY) }))
}

/// Members may start persistent collectives in different orders, so each has a ring of its own.
struct Runs<C> {
    collective: C,
    team: Team,
    owner: Owner,
    /// `None` if it can have no ring, and while a task has it. The number counts the runs.
    member: Mutex<(Option<Box<Member>>, u32)>,
}

impl<C> Runs<C> {
    #[inline(always)]
    fn member(&self) -> MutexGuard<'_, (Option<Box<Member>>, u32)> {
        self.member.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Request<C>(Arc<Runs<C>>);

impl<C: Collective> Persistent for Request<C> {
    fn start(&self) -> Result<RequestHandle> {
        let Runs { collective, team, owner, .. } = &*self.0;
        let (mut guard, mut stage) = (self.0.member(), None);
        let (member, runs) = &mut *guard;
        // A forked child goes on to the messages, which refuse it.
        member.take_if(|_| crate::process::fork::is_cut_off());
        if let Some(member) = member.as_mut().filter(|_| team.require_unrevoked().is_ok())
            && let Some(ring) = member.begin_call(team.tag(), false)
        {
            match sm::begin(collective, ring) {
                Ok(outcome) => {
                    member.end_call();
                    *runs = runs.wrapping_add(1);
                    let runs = *runs;
                    drop(guard);
                    poll_now_and_then(owner.channel, runs);
                    return ended(|| Ok(*owner), outcome);
                }
                Err(reached) => stage = Some(reached),
            }
        }
        let (mut member, runs) = (member.take(), Arc::clone(&self.0));
        drop(guard);
        Ok(start(*owner, collective.calls_program(), async move {
            let Runs { collective, team, .. } = &*runs;
            let outcome = match (member.as_deref_mut(), stage) {
                (Some(member), Some(stage)) => sm::go_on(collective, member, team.tag(), stage).await,
                (member, _) => Box::pin(sm::run(collective, team, member, Stage::New, false)).await,
            };
            member.iter_mut().for_each(|member| member.end_call());
            runs.member().0 = member;
            outcome.map(|()| Status::EMPTY)
        }))
    }
}

pub fn persistent(handle: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let (comm, team) = (handle.get()?, Team::next_of(handle, true)?.of(collective.family()));
    let member = (may_use_ring(&collective, false) && sm::is_possible_on(comm)).then(Box::default);
    let owner = comm.owner(handle);
    Ok(request::persistent(owner, Request(Arc::new(Runs { collective, team, owner, member: Mutex::new((member, 0)) }))))
}
