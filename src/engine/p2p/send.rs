//! Sends, in every mode and form.

use ferrule_pml::{Envelope, OperationId, SendOptions};

use super::{Partner, Route, buffered, receive};
use crate::comm::Channel;
use crate::handle::RequestHandle;
use crate::{Buffer, Engine, Result, Run, request, tool, with};

/// A ready send is a standard one: knowing that the receive is posted would save nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// Sends a short message in standard mode at once if that is possible, and says whether it was. Any other case, errors
/// included, is left to the general path, so that this one stays small.
#[inline(always)]
pub fn now(data: Run, dest: Partner) -> bool {
    with(
        #[inline(always)]
        move |engine| {
            let (Some(comm), Some(pml)) = (engine.comms.table.get(dest.comm.0), &mut engine.pml) else { return false };
            let Some(&peer) = comm.quick_targets.peers().get(dest.rank as u32 as usize) else { return false };
            let (context, source) = (comm.context(Channel::PointToPoint), comm.rank as i32);
            pml.send_now(peer, Envelope { context, source, tag: dest.tag }, data.as_slice())
        },
    )
}

pub fn blocking(mode: Mode, buffer: Buffer, dest: Partner) -> Result<()> {
    let route = with(|engine| engine.route_to(dest, Channel::PointToPoint))?;
    start(mode, buffer, route, true)?.map_or(Ok(()), |id| receive::wait_for(id).1)
}

pub fn nonblocking(mode: Mode, buffer: Buffer, dest: Partner) -> Result<RequestHandle> {
    start_request(mode, buffer, with(|engine| engine.route_to(dest, Channel::PointToPoint))?)
}

pub fn persistent(mode: Mode, buffer: Buffer, dest: Partner) -> Result<RequestHandle> {
    let route = with(|engine| engine.route_to(dest, Channel::PointToPoint))?;
    Ok(request::persistent(dest.comm.0, move || start_request(mode, buffer.clone(), route)))
}

fn start_request(mode: Mode, buffer: Buffer, route: Option<Route>) -> Result<RequestHandle> {
    Ok(start(mode, buffer, route, false)?.map_or(RequestHandle::SENT, RequestHandle::from))
}

/// `None` means that the send has ended. `attended` says that the caller will wait for it now.
pub(super) fn start(mode: Mode, buffer: Buffer, route: Option<Route>, attended: bool) -> Result<Option<OperationId>> {
    let Some(route) = route else { return Ok(None) };
    let started = match mode {
        Mode::Buffered => buffered::send(&buffer, route).map(|()| None),
        _ => with(|engine| engine.start_send(route, buffer, mode == Mode::Synchronous, attended)),
    };
    tool::deliver_events();
    started
}

impl Engine {
    pub(super) fn start_send(
        &mut self,
        route: Route,
        buffer: Buffer,
        synchronous: bool,
        attended: bool,
    ) -> Result<Option<OperationId>> {
        self.heed_tidings();
        let pml = self.pml();
        if !synchronous
            && pml.obstacle(route.dest(), route.envelope).is_none()
            && pml.send_now(route.dest(), route.envelope, buffer.whole())
        {
            return Ok(None);
        }
        let options = SendOptions { synchronous, attended, owner: route.comm.0 };
        let is_contiguous = buffer.start().is_some();
        let send = pml.start_send(route.dest(), route.envelope, buffer, options)?;
        if send.is_some() && !attended {
            self.leave_send(route.dest(), is_contiguous);
        }
        Ok(send)
    }
}
