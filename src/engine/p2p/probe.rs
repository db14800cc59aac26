//! Probes, and the receives of messages that a matched probe has taken.

use ferrule_pml::OperationId;

use super::{Partner, Route, receive};
use crate::comm::Channel;
use crate::diagnosis::Subject;
use crate::ft::ulfm::failures::unacknowledged;
use crate::ft::ulfm::revoke::revoked;
use crate::handle::{Handle, MessageHandle, RequestHandle};
use crate::request::{self, Status};
use crate::{Buffer, Class, Engine, Result, wait, with};

/// Looks for a message, and waits for one if `block` is set.
pub fn probe(source: Partner, block: bool) -> Result<Option<Status>> {
    search(source, block, Status::NO_PROCESS, |engine, route| {
        engine.pml().probe(route.envelope).map(|(envelope, len)| Status::of_message(envelope, len))
    })
}

/// Like [`probe`], and keeps the message from every other receive.
pub fn take(source: Partner, block: bool) -> Result<Option<(MessageHandle, Status)>> {
    search(source, block, (MessageHandle::NO_PROC, Status::NO_PROCESS), |engine, route| {
        let message = engine.pml().take_message(route.envelope)?;
        let (envelope, len) = message.summary();
        Some((MessageHandle(engine.p2p.messages.insert((message, route.comm))), Status::of_message(envelope, len)))
    })
}

fn search<T>(
    source: Partner,
    block: bool,
    of_no_process: T,
    look: fn(&mut Engine, Route) -> Option<T>,
) -> Result<Option<T>> {
    let Some(route) = with(|engine| engine.route_from(source, Channel::PointToPoint))? else {
        return Ok(Some(of_no_process));
    };
    let look = |engine: &mut Engine| {
        if engine.is_revoked(route.envelope.context) {
            return Some(Err(revoked()));
        }
        if route.peer.is_none() && engine.has_unacknowledged_source(route.comm) {
            // The loop would end before it had made any progress.
            engine.pml().progress();
            return Some(look(engine, route).ok_or_else(|| unacknowledged(Class::ProcFailed)));
        }
        look(engine, route).map(Ok).or_else(|| engine.require_way(route.source(), route.envelope).err().map(Err))
    };
    if block {
        return wait::until_for(Subject::Message(route.envelope), look).map(Some);
    }
    wait::poll();
    with(look).transpose()
}

/// `None` for the message of `MPI_PROC_NULL`.
fn start_receive(handle: MessageHandle, buffer: Buffer) -> Result<Option<OperationId>> {
    if handle == MessageHandle::NO_PROC {
        return Ok(None);
    }
    with(|engine| {
        let (message, comm) = engine.p2p.messages.remove(handle.0).ok_or_else(|| handle.invalid())?;
        Ok(Some(engine.pml().receive_message(message, buffer, comm.0)))
    })
}

/// The outer error leaves the message as it was; the inner one, of a truncated message, comes with a status.
pub fn receive_blocking(handle: MessageHandle, buffer: Buffer) -> Result<(Status, Result<()>)> {
    Ok(start_receive(handle, buffer)?.map_or((Status::NO_PROCESS, Ok(())), receive::wait_for))
}

pub fn receive_nonblocking(handle: MessageHandle, buffer: Buffer) -> Result<RequestHandle> {
    Ok(start_receive(handle, buffer)?.map_or_else(|| request::ended(0, Ok(Status::NO_PROCESS)), RequestHandle::from))
}
