//! Receives, in every form.

use ferrule_pml::{ANYONE, Effort, Envelope, OperationId};

use super::{Partner, Route};
use crate::comm::Channel;
use crate::diagnosis::Subject;
use crate::ft::ulfm::failures::unacknowledged;
use crate::group::Peer;
use crate::handle::RequestHandle;
use crate::request::{self, Status};
use crate::state::with_if_alone;
use crate::{ANY_SOURCE, Buffer, Class, Engine, Result, Run, wait, with};

/// How long a blocking receive looks at its sender's ring alone: a few microseconds.
const SPINS: u32 = 200;

/// Receives a short message that is next in the sender's ring. Any other case, errors included, is left to [`blocking`].
#[inline(always)]
pub fn now(buffer: Run, source: Partner) -> Option<Status> {
    with_if_alone(
        #[inline(always)]
        move |engine| engine.receive_from_ring(buffer, source, Effort::Least),
    )
}

#[inline(always)]
fn patiently(buffer: Run, source: Partner) -> Option<Status> {
    with(
        #[inline(always)]
        move |engine| {
            let spins = if engine.waiting.may_spin_alone() { SPINS } else { 0 };
            engine.receive_from_ring(buffer, source, Effort::Spins(spins))
        },
    )
}

/// A truncated message gives both a status and an error.
#[inline(always)]
pub fn blocking(buffer: Buffer, source: Partner) -> (Status, Result<()>) {
    match buffer.run().and_then(|run| patiently(run, source)) {
        Some(status) => (status, Ok(())),
        None => post_and_wait(buffer, source),
    }
}

fn post_and_wait(buffer: Buffer, source: Partner) -> (Status, Result<()>) {
    match with(|engine| Ok(engine.route_from(source, Channel::PointToPoint)?.map(|route| engine.post(route, buffer)))) {
        Ok(Some(id)) => wait_for(id),
        Ok(None) => (Status::NO_PROCESS, Ok(())),
        Err(error) => (Status::EMPTY, Err(error)),
    }
}

pub(super) fn wait_for(id: OperationId) -> (Status, Result<()>) {
    wait::until_for(
        Subject::Operation(id),
        #[inline(always)]
        |engine| engine.conclude(id),
    )
}

/// Like [`nonblocking`], to which it leaves every error, `MPI_PROC_NULL`, and a call that is observed.
#[inline(always)]
pub fn post_now(buffer: Run, source: Partner) -> Option<RequestHandle> {
    if crate::observe::is_on() {
        return None;
    }
    with(
        #[inline(always)]
        move |engine| {
            let comm = engine.comms.table.get(source.comm.0)?;
            let from = match comm.quick_targets.peers().get(source.rank as u32 as usize) {
                Some(&peer) => peer,
                None if source.rank == ANY_SOURCE && comm.quick_targets.size() > 0 => ANYONE,
                None => return None,
            };
            let pattern =
                Envelope { context: comm.context(Channel::PointToPoint), source: source.rank, tag: source.tag };
            Some(engine.pml.as_mut()?.start_receive(from, pattern, buffer.into(), source.comm.0).into())
        },
    )
}

pub fn nonblocking(buffer: Buffer, source: Partner) -> Result<RequestHandle> {
    with(|engine| Ok(engine.start_receive(engine.route_from(source, Channel::PointToPoint)?, buffer)))
}

pub fn persistent(buffer: Buffer, source: Partner) -> Result<RequestHandle> {
    let route = with(|engine| engine.route_from(source, Channel::PointToPoint))?;
    Ok(request::persistent(source.comm.0, move || Ok(with(|engine| engine.start_receive(route, buffer.clone())))))
}

impl Engine {
    /// Collects an operation that has ended, and that the program has no handle for. A receive from any source can
    /// therefore not be left pending when a process fails.
    #[inline(always)]
    pub(super) fn conclude(&mut self, id: OperationId) -> Option<(Status, Result<()>)> {
        let Some(completion) = self.pml().collect(id) else {
            let comm = self.stalling_comm(id)?;
            self.pml().cancel(id);
            self.pml().collect(id);
            return Some((Status::EMPTY, Err(unacknowledged(Class::ProcFailed).on(comm.0))));
        };
        Some((Status::of(&completion), self.failure_of(&completion).map_or(Ok(()), Err)))
    }

    #[inline(always)]
    fn receive_from_ring(&mut self, buffer: Run, source: Partner, effort: Effort) -> Option<Status> {
        let comm = self.comms.table.get(source.comm.0)?;
        let peer = *comm.quick_targets.peers().get(source.rank as u32 as usize)?;
        let pattern = Envelope { context: comm.context(Channel::PointToPoint), source: source.rank, tag: source.tag };
        self.receive_now(peer, pattern, buffer, effort)
    }

    #[inline(always)]
    pub(super) fn receive_now(&mut self, peer: Peer, pattern: Envelope, buffer: Run, effort: Effort) -> Option<Status> {
        let (envelope, len) = self.pml.as_mut()?.receive_now(peer, pattern, buffer, effort)?;
        Some(Status::of_message(envelope, len))
    }

    pub(super) fn post(&mut self, route: Route, buffer: Buffer) -> OperationId {
        self.pml().start_screened_receive(route.source(), route.envelope, buffer, route.comm.0)
    }

    fn start_receive(&mut self, route: Option<Route>, buffer: Buffer) -> RequestHandle {
        match route {
            Some(route) => self.post(route, buffer).into(),
            None => self.requests.add_task(0, Some(Ok(Status::NO_PROCESS))),
        }
    }
}
