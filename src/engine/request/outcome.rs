//! Whether one request has ended, and how.

use std::sync::Arc;

use ferrule_pml::{Completion, Ending, OperationId, Pml};

use super::{Body, Generalized, Status};
use crate::channel::Channel;
use crate::failure::unacknowledged;
use crate::handle::{CommHandle, Handle, RequestHandle};
use crate::wait::{self, Subject};
use crate::{Class, Engine, Error, Result};

/// How a request ended.
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
    /// False for a null or an inactive request, which only [`Quorum::All`](super::Quorum::All) reports.
    pub was_active: bool,
}

impl Outcome {
    const INACTIVE: Outcome = Outcome { status: Status::EMPTY, error: None, was_active: false };

    #[inline(always)]
    pub(super) fn of(status: Status, error: Option<Error>) -> Self {
        Self { status, error, was_active: true }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readiness {
    Inactive,
    Pending,
    /// A receive from any source, which reports a failure on this communicator and stays active.
    Stalled(CommHandle),
    Ended,
}

impl Readiness {
    #[inline(always)]
    pub(super) fn is_reportable(self) -> bool {
        matches!(self, Self::Ended | Self::Stalled(_))
    }

    #[inline(always)]
    fn ended_if(ended: bool) -> Self {
        if ended { Self::Ended } else { Self::Pending }
    }
}

/// Consumes a send or receive that has gone well or soon does, and returns its status. An [`Outcome`] that came by either this way or
/// [`finish`] would pass through memory, which costs more than all the rest.
#[inline(always)]
pub(super) fn collect_success(handle: RequestHandle, may_spin: bool) -> Option<Status> {
    if handle == RequestHandle::SENT {
        return Some(Status::EMPTY);
    }
    let id = handle.operation()?;
    handle.channel().with(
        #[inline(always)]
        |channel| channel.await_success(id, may_spin),
    )
}

/// Waits for a request, and returns its outcome and whether its handle is gone.
#[inline(always)]
pub(super) fn finish(handle: RequestHandle, consume: bool) -> Result<(Outcome, bool)> {
    if handle == RequestHandle::SENT {
        return Ok((Outcome::of(Status::EMPTY, None), consume));
    }
    if handle == RequestHandle::NULL {
        return Ok((Outcome::INACTIVE, false));
    }
    if consume && let Some(status) = restore_after_success(handle) {
        return Ok((Outcome::of(status, None), false));
    }
    finish_slowly(handle, consume)
}

/// Makes a persistent request inactive again if its run has gone well, or is a message that soon does.
#[inline(always)]
fn restore_after_success(handle: RequestHandle) -> Option<Status> {
    handle.operation().is_none().then_some(())?;
    handle.channel().with(|channel| {
        let status = match (*channel.requests.run_of(handle)?)? {
            RequestHandle::SENT => Status::EMPTY,
            run if let Some(id) = run.operation() => channel.await_success(id, true)?,
            run => channel.await_run(handle, run)?,
        };
        *channel.requests.run_of(handle)? = None;
        Some(status)
    })
}

impl Channel {
    #[inline(always)]
    fn await_success(&mut self, id: OperationId, may_spin: bool) -> Option<Status> {
        self.spin_for(
            may_spin,
            #[inline(always)]
            |channel| match &mut channel.pml {
                Some(pml) if pml.is_pending(id) => None,
                pml => Some(pml.as_mut().and_then(|pml| success_of(pml, id))),
            },
        )?
    }

    /// The same for the `run` of a persistent request, if that is no plain message.
    #[inline(never)]
    fn await_run(&mut self, handle: RequestHandle, run: RequestHandle) -> Option<Status> {
        self.spin_for(true, |channel| (channel.readiness_of_other(handle).ok()? == Readiness::Ended).then_some(()))?;
        let Body::Ended(Ok(status)) = self.requests.0.get(run.0)?.body else { return None };
        self.requests.0.discard(run.0);
        Some(status)
    }
}

/// Collects an operation if it has gone well.
#[inline(always)]
pub(crate) fn success_of(pml: &mut Pml, id: OperationId) -> Option<Status> {
    let Completion { ending, len, capacity, .. } = pml.peek(id)?;
    if !matches!(ending, Ending::Sent | Ending::Received) || len > capacity {
        return None;
    }
    pml.collect(id).as_ref().map(Status::of)
}

#[inline(never)]
fn finish_slowly(handle: RequestHandle, consume: bool) -> Result<(Outcome, bool)> {
    let collected = wait::until_on(
        handle.channel(),
        Subject::Request(handle),
        #[inline(always)]
        |channel| match channel.readiness(handle) {
            Ok(Readiness::Pending) => None,
            Ok(Readiness::Inactive) => Some(Ok(Collected::Ready(Outcome::INACTIVE, false))),
            Ok(Readiness::Stalled(comm)) => {
                let error = unacknowledged(Class::ProcFailedPending).on(comm.0);
                Some(Ok(Collected::Ready(Outcome::of(Status::EMPTY, Some(error)), false)))
            }
            Ok(Readiness::Ended) => Some(Ok(channel.collect_outcome(handle, consume))),
            Err(error) => Some(Err(error)),
        },
    )?;
    match collected {
        Collected::Ready(outcome, is_gone) => Ok((outcome, is_gone)),
        Collected::Ask(callbacks) => {
            let (status, queried) = callbacks.query();
            let freed = if consume { callbacks.free() } else { Ok(()) };
            Ok((Outcome::of(status, queried.and(freed).err()), consume))
        }
    }
}

enum Collected {
    Ready(Outcome, bool),
    Ask(Arc<dyn Generalized>),
}

impl RequestHandle {
    #[inline(always)]
    pub(super) fn readiness(self) -> Result<Readiness> {
        match self {
            Self::NULL => Ok(Readiness::Inactive),
            Self::SENT => Ok(Readiness::Ended),
            _ => self.channel().with(
                #[inline(always)]
                |channel| channel.readiness(self),
            ),
        }
    }
}

impl Engine {
    fn readiness(&mut self, handle: RequestHandle) -> Option<Readiness> {
        self.main.on(handle.channel(), |channel| channel.readiness(handle).ok())
    }

    pub(crate) fn is_pending_request(&mut self, number: u32) -> bool {
        self.readiness(RequestHandle(number)) == Some(Readiness::Pending)
    }

    pub(crate) fn is_inactive_request(&mut self, number: u32) -> bool {
        self.readiness(RequestHandle(number)) == Some(Readiness::Inactive)
    }
}

impl Channel {
    #[inline(always)]
    pub(super) fn readiness_of_any(&mut self, handle: RequestHandle) -> Result<Readiness> {
        match handle {
            RequestHandle::NULL => Ok(Readiness::Inactive),
            RequestHandle::SENT => Ok(Readiness::Ended),
            _ => self.readiness(handle),
        }
    }

    #[inline(always)]
    fn readiness(&mut self, handle: RequestHandle) -> Result<Readiness> {
        let underway = match self.live_operation(handle)? {
            None => match self.requests.0.get(handle.0) {
                Some(super::Request { body: Body::Persistent { active: Some(inner), .. }, freed: false, .. }) => {
                    inner.operation()
                }
                _ => None,
            },
            operation => operation,
        };
        match underway {
            Some(id) => Ok(match self.stalling_comm(id) {
                Some(comm) => Readiness::Stalled(comm),
                None => Readiness::ended_if(self.pml().peek(id).is_some()),
            }),
            None => self.readiness_of_other(handle),
        }
    }

    pub(super) fn is_hit_by_failure(&mut self, handle: RequestHandle) -> Result<bool> {
        if let Some(id) = self.live_operation(handle)? {
            let has_failed = |completion: Completion| completion.ending == Ending::PeerFailed;
            return Ok(self.stalling_comm(id).is_some() || self.pml().peek(id).is_some_and(has_failed));
        }
        match self.requests.0.get(handle.0).map(|request| &request.body) {
            Some(Body::Ended(Err(error))) => Ok(error.is_from_failure()),
            Some(&Body::Persistent { active: Some(inner), .. }) => self.is_hit_by_failure(inner),
            _ => Ok(false),
        }
    }

    fn readiness_of_other(&mut self, handle: RequestHandle) -> Result<Readiness> {
        Ok(match handle {
            RequestHandle::NULL => Readiness::Inactive,
            RequestHandle::SENT => Readiness::Ended,
            _ => match self.requests.get(handle)?.body {
                Body::Running => Readiness::Pending,
                Body::Ended(_) => Readiness::Ended,
                Body::Generalized { complete, .. } => Readiness::ended_if(complete),
                Body::Persistent { active: None, .. } => Readiness::Inactive,
                Body::Persistent { active: Some(inner), ref operation } => {
                    let operation = Arc::as_ptr(operation);
                    // SAFETY: only `free` drops the operation, and that cannot run while we are in the channel.
                    inner.operation().is_none().then(|| unsafe { &*operation }.advance(self));
                    self.readiness(inner)?
                }
            },
        })
    }

    /// For a request that has ended.
    fn collect_outcome(&mut self, handle: RequestHandle, consume: bool) -> Collected {
        if let Some(id) = handle.operation() {
            let completion = if consume { self.pml().collect(id) } else { self.pml().peek(id) };
            let completion = completion.expect("the operation has ended");
            return Collected::Ready(Outcome::of(Status::of(&completion), self.failure_of(&completion)), consume);
        }
        let Some(request) = self.requests.0.get_mut(handle.0) else {
            return Collected::Ready(Outcome::of(Status::EMPTY, None), consume);
        };
        let collected = match &mut request.body {
            Body::Ended(Ok(status)) => Collected::Ready(Outcome::of(*status, None), consume),
            Body::Ended(Err(error)) => {
                Collected::Ready(Outcome::of(Status::EMPTY, Some(error.clone().on(request.owner))), consume)
            }
            Body::Generalized { callbacks, .. } => Collected::Ask(Arc::clone(callbacks)),
            Body::Persistent { active, .. } => {
                let inner = if consume { active.take() } else { *active }.expect("the request is active");
                return match self.collect_outcome(inner, consume) {
                    Collected::Ready(outcome, _) => Collected::Ready(outcome, false),
                    Collected::Ask(_) => unreachable!("a persistent request starts no generalized one"),
                };
            }
            Body::Running => unreachable!("the request has ended"),
        };
        if consume {
            self.requests.0.remove(handle.0);
        }
        collected
    }
}
