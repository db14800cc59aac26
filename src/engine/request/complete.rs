//! The wait, test and get-status families, as one function.

use std::sync::Arc;

use ferrule_pml::{Completion, Ending};

use super::{Body, Generalized, Status};
use crate::diagnosis::Subject;
use crate::ft::ulfm::{self, failures::unacknowledged};
use crate::handle::{CommHandle, Handle, RequestHandle};
use crate::{Class, Code, Engine, Error, Result, wait, with};

/// The program's array of requests.
pub trait RequestList {
    fn count(&self) -> usize;
    fn get(&self, index: usize) -> Result<RequestHandle>;
    /// Sets an entry to the null request.
    fn clear(&mut self, index: usize);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quorum {
    All,
    /// The first that has ended.
    Any,
    /// All that have ended, if there is one.
    Some,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Wait,
    Test,
    /// Like `Test`, but leaves the requests as they are.
    Inspect,
}

/// How a request ended.
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
    /// False for a null or an inactive request, which only [`Quorum::All`] reports.
    pub was_active: bool,
}

impl Outcome {
    const INACTIVE: Outcome = Outcome { status: Status::EMPTY, error: None, was_active: false };

    #[inline(always)]
    fn of(status: Status, error: Option<Error>) -> Self {
        Self { status, error, was_active: true }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    Inactive,
    Pending,
    /// A receive from any source, which reports a failure on this communicator and stays active.
    Stalled(CommHandle),
    Ended,
}

impl Readiness {
    #[inline(always)]
    fn is_reportable(self) -> bool {
        matches!(self, Self::Ended | Self::Stalled(_))
    }

    #[inline(always)]
    fn ended_if(ended: bool) -> Self {
        if ended { Self::Ended } else { Self::Pending }
    }
}

/// Passes `report` the index and outcome of each request of the quorum. Returns `false` if a test found no quorum.
/// If no request is active, `Any` and `Some` return `true` and report nothing.
#[inline(always)]
pub fn complete(
    list: &mut impl RequestList,
    quorum: Quorum,
    mode: Mode,
    mut report: impl FnMut(usize, Outcome),
) -> Result<bool> {
    if mode == Mode::Wait && quorum == Quorum::All && list.count() > 1 && ulfm::is_on() {
        return wait_for_all_or_a_failure(list, &mut report).map(|()| true);
    }
    // Waiting for all needs no survey: each request is waited for in its turn.
    if mode == Mode::Wait && quorum != Quorum::All {
        wait::until(|engine| engine.has_quorum(list, quorum).map(|met| met.then_some(())).transpose())?;
    } else if mode != Mode::Wait {
        wait::poll();
        if !with(|engine| engine.has_quorum(list, quorum))? {
            return Ok(false);
        }
    }
    let mut is_met = true;
    for index in 0..list.count() {
        let handle = list.get(index)?;
        if quorum != Quorum::All && !with(|engine| engine.readiness(handle))?.is_reportable() {
            continue;
        }
        let (outcome, is_gone) = finish(handle, mode != Mode::Inspect)?;
        if is_gone {
            list.clear(index);
        }
        if mode != Mode::Wait && outcome.error.as_ref().is_some_and(|error| error.code() == STALLED) {
            is_met = false;
        }
        report(index, outcome);
        if quorum == Quorum::Any {
            break;
        }
    }
    Ok(is_met)
}

const STALLED: Code = Code::Class(Class::ProcFailedPending);

/// Once a process has failed, the other requests may never end: their peers may have gone off to recover. So the first
/// request that a failure has hit ends the wait, and those that are still active report that.
#[inline(never)]
fn wait_for_all_or_a_failure(list: &mut dyn RequestList, report: &mut dyn FnMut(usize, Outcome)) -> Result<()> {
    let mut outcomes: Vec<Option<Outcome>> = (0..list.count()).map(|_| None).collect();
    // A stalled receive may get its message before it is finished here. Then nothing has failed, and the wait goes on.
    while outcomes.iter().any(Option::is_none) && outcomes.iter().flatten().all(|outcome| outcome.error.is_none()) {
        await_all_or_a_failure(list)?;
        for (index, place) in outcomes.iter_mut().enumerate().filter(|(_, place)| place.is_none()) {
            let handle = list.get(index)?;
            if with(|engine| engine.readiness(handle))? != Readiness::Pending {
                let (outcome, is_gone) = finish(handle, true)?;
                if is_gone {
                    list.clear(index);
                }
                *place = Some(outcome);
            }
        }
    }
    let still_active = || Outcome::of(Status::EMPTY, Some(error!(Pending, "it is still active")));
    outcomes.into_iter().enumerate().for_each(|(index, outcome)| report(index, outcome.unwrap_or_else(still_active)));
    Ok(())
}

fn await_all_or_a_failure(list: &dyn RequestList) -> Result<()> {
    let mut first_pending = 0;
    let mut is_over = |engine: &mut Engine| {
        while first_pending < list.count() && engine.readiness(list.get(first_pending)?)? != Readiness::Pending {
            first_pending += 1;
        }
        let mut is_over = first_pending == list.count();
        for index in 0..if engine.has_failures() { list.count() } else { 0 } {
            is_over |= engine.is_hit_by_failure(list.get(index)?)?;
        }
        Result::Ok(is_over)
    };
    wait::until(|engine| is_over(engine).map(|is_over| is_over.then_some(())).transpose())
}

/// Waits for a request, and returns its outcome and whether its handle is gone.
#[inline(always)]
fn finish(handle: RequestHandle, consume: bool) -> Result<(Outcome, bool)> {
    if handle == RequestHandle::SENT {
        return Ok((Outcome::of(Status::EMPTY, None), consume));
    }
    if consume
        && let Some(outcome) = with(
            #[inline(always)]
            |engine| engine.collect_operation(handle),
        )
    {
        return Ok((outcome, true));
    }
    finish_slowly(handle, consume)
}

#[inline(never)]
fn finish_slowly(handle: RequestHandle, consume: bool) -> Result<(Outcome, bool)> {
    let harvest = wait::until_for(
        Subject::Request(handle),
        #[inline(always)]
        |engine| match engine.readiness(handle) {
            Ok(Readiness::Pending) => None,
            Ok(Readiness::Inactive) => Some(Ok(Harvest::Ready(Outcome::INACTIVE, false))),
            Ok(Readiness::Stalled(comm)) => {
                let error = unacknowledged(Class::ProcFailedPending).on(comm.0);
                Some(Ok(Harvest::Ready(Outcome::of(Status::EMPTY, Some(error)), false)))
            }
            Ok(Readiness::Ended) => Some(Ok(engine.harvest(handle, consume))),
            Err(error) => Some(Err(error)),
        },
    )?;
    match harvest {
        Harvest::Ready(outcome, is_gone) => Ok((outcome, is_gone)),
        Harvest::Ask(callbacks) => {
            let (status, queried) = callbacks.query();
            let freed = if consume { callbacks.free() } else { Ok(()) };
            Ok((Outcome::of(status, queried.and(freed).err()), consume))
        }
    }
}

enum Harvest {
    Ready(Outcome, bool),
    Ask(Arc<dyn Generalized>),
}

impl Engine {
    pub(crate) fn is_pending_request(&mut self, number: u32) -> bool {
        matches!(self.readiness(RequestHandle(number)), Ok(Readiness::Pending))
    }

    pub(crate) fn is_inactive_request(&mut self, number: u32) -> bool {
        matches!(self.readiness(RequestHandle(number)), Ok(Readiness::Inactive))
    }

    fn has_quorum(&mut self, list: &impl RequestList, quorum: Quorum) -> Result<bool> {
        let mut pending = false;
        for index in 0..list.count() {
            match self.readiness(list.get(index)?)? {
                Readiness::Pending if quorum == Quorum::All => return Ok(false),
                readiness if readiness.is_reportable() && quorum != Quorum::All => return Ok(true),
                readiness => pending |= readiness == Readiness::Pending,
            }
        }
        Ok(!pending)
    }

    #[inline(always)]
    fn readiness(&mut self, handle: RequestHandle) -> Result<Readiness> {
        match self.live_operation(handle)? {
            Some(id) => Ok(match self.stalling_comm(id) {
                Some(comm) => Readiness::Stalled(comm),
                None => Readiness::ended_if(self.pml().peek(id).is_some()),
            }),
            None => self.readiness_of_other(handle),
        }
    }

    fn is_hit_by_failure(&mut self, handle: RequestHandle) -> Result<bool> {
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
                Body::Persistent { active: Some(inner), .. } => self.readiness(inner)?,
            },
        })
    }

    /// The outcome of a plain send or receive that has ended.
    #[inline(always)]
    fn collect_operation(&mut self, handle: RequestHandle) -> Option<Outcome> {
        let completion = self.pml.as_mut()?.collect(handle.operation()?)?;
        Some(Outcome::of(Status::of(&completion), self.failure_of(&completion)))
    }

    /// For a request that has ended.
    fn harvest(&mut self, handle: RequestHandle, consume: bool) -> Harvest {
        if let Some(id) = handle.operation() {
            let completion = if consume { self.pml().collect(id) } else { self.pml().peek(id) };
            let completion = completion.expect("the operation has ended");
            return Harvest::Ready(Outcome::of(Status::of(&completion), self.failure_of(&completion)), consume);
        }
        let Some(request) = self.requests.0.get_mut(handle.0) else {
            return Harvest::Ready(Outcome::of(Status::EMPTY, None), consume);
        };
        let harvest = match &mut request.body {
            Body::Ended(Ok(status)) => Harvest::Ready(Outcome::of(*status, None), consume),
            Body::Ended(Err(error)) => {
                Harvest::Ready(Outcome::of(Status::EMPTY, Some(error.clone().on(request.owner))), consume)
            }
            Body::Generalized { callbacks, .. } => Harvest::Ask(Arc::clone(callbacks)),
            Body::Persistent { active, .. } => {
                let inner = if consume { active.take() } else { *active }.expect("the request is active");
                return match self.harvest(inner, consume) {
                    Harvest::Ready(outcome, _) => Harvest::Ready(outcome, false),
                    Harvest::Ask(_) => unreachable!("a persistent request starts no generalized one"),
                };
            }
            Body::Running => unreachable!("the request has ended"),
        };
        if consume {
            self.requests.0.remove(handle.0);
        }
        harvest
    }
}

/// A request that was passed by value, which only [`Mode::Inspect`] can use.
impl RequestList for RequestHandle {
    fn count(&self) -> usize {
        1
    }

    fn get(&self, _: usize) -> Result<RequestHandle> {
        Ok(*self)
    }

    fn clear(&mut self, _: usize) {
        *self = Self::NULL;
    }
}
