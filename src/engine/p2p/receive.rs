//! Receives, in every form.

use ferrule_pml::{Envelope, OperationId};

use super::{Partner, Route};
use crate::comm::Channel;
use crate::handle::RequestHandle;
use crate::request::{self, Status};
use crate::{Buffer, Engine, Result, wait, with};

/// Receives straight from the sender's ring if that is possible. Any other case, errors included, is left to
/// [`blocking`].
#[inline(always)]
pub fn now(buffer: &Buffer, source: Partner) -> Option<Status> {
    with(|engine| {
        let (comm, pml) = (engine.comms.table.get(source.comm.0)?, engine.pml.as_mut()?);
        let peer = *comm.targets.peers().get(source.rank as u32 as usize)?;
        let pattern = Envelope { context: comm.context(Channel::PointToPoint), source: source.rank, tag: source.tag };
        let (envelope, len) = pml.receive_now(peer, pattern, buffer, engine.waiting.may_spin_alone())?;
        Some(Status::of_message(envelope, len))
    })
}

/// A truncated message gives both a status and an error.
#[inline(never)]
pub fn blocking(buffer: Buffer, source: Partner) -> (Status, Result<()>) {
    match with(|engine| Ok(engine.route_from(source, Channel::PointToPoint)?.map(|route| engine.post(route, buffer)))) {
        Ok(Some(id)) => wait_for(id),
        Ok(None) => (Status::NO_PROCESS, Ok(())),
        Err(error) => (Status::EMPTY, Err(error)),
    }
}

pub(super) fn wait_for(id: OperationId) -> (Status, Result<()>) {
    wait::until(|engine| {
        let completion = engine.pml().collect(id)?;
        Some((Status::of(&completion), engine.failure_of(&completion).map_or(Ok(()), Err)))
    })
}

#[inline(always)]
pub fn nonblocking(buffer: Buffer, source: Partner) -> Result<RequestHandle> {
    with(|engine| Ok(engine.start_receive(engine.route_from(source, Channel::PointToPoint)?, buffer)))
}

pub fn persistent(buffer: Buffer, source: Partner) -> Result<RequestHandle> {
    let route = with(|engine| engine.route_from(source, Channel::PointToPoint))?;
    Ok(request::persistent(source.comm.0, move || Ok(with(|engine| engine.start_receive(route, buffer.clone())))))
}

impl Engine {
    #[inline(always)]
    pub(super) fn post(&mut self, route: Route, buffer: Buffer) -> OperationId {
        self.pml().start_receive(route.envelope, buffer, route.comm.0)
    }

    #[inline(always)]
    fn start_receive(&mut self, route: Option<Route>, buffer: Buffer) -> RequestHandle {
        match route {
            Some(route) => self.post(route, buffer).into(),
            None => self.requests.add_task(0, Some(Ok(Status::NO_PROCESS))),
        }
    }
}
