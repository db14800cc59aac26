//! Sends, in every mode and form.

use ferrule_pml::{Envelope, OperationId, SendOptions};

use super::{Partner, Repeated, Role, Route, buffered, receive};
use crate::channel::Channel;
use crate::comm::{Comm, Subcontext};
use crate::handle::RequestHandle;
use crate::{Buffer, Result, Run, failure, hooks, request};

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
    let Some(comm) = dest.comm.find() else { return false };
    let is_sent = comm.lock().with_if_biased(
        #[inline(always)]
        move |channel| Some(channel.send_now(data, comm, dest)),
    );
    is_sent.unwrap_or_else(|| now_without_bias(data, comm, dest))
}

/// Apart, so that the common case has no call to keep its registers across.
#[inline(never)]
fn now_without_bias(data: Run, comm: &Comm, dest: Partner) -> bool {
    comm.lock().with(|channel| channel.send_now(data, comm, dest))
}

pub fn blocking(mode: Mode, buffer: Buffer, dest: Partner) -> Result<()> {
    let (route, _) = dest.route_to(Subcontext::PointToPoint)?;
    start(mode, buffer, route, Caller::Waits)?.map_or(Ok(()), |id| receive::wait_for(id).1)
}

pub fn nonblocking(mode: Mode, buffer: Buffer, dest: Partner) -> Result<RequestHandle> {
    start_request(mode, buffer, dest.route_to(Subcontext::PointToPoint)?.0)
}

pub fn persistent(mode: Mode, buffer: Buffer, dest: Partner) -> Result<RequestHandle> {
    let (route, owner) = dest.route_to(Subcontext::PointToPoint)?;
    Ok(match mode {
        Mode::Buffered => request::persistent(owner, move || start_request(mode, buffer.clone(), route)),
        _ => {
            let role = Role::Send { synchronous: mode == Mode::Synchronous };
            request::persistent(owner, Repeated { buffer, route, channel: owner.channel, role })
        }
    })
}

fn start_request(mode: Mode, buffer: Buffer, route: Option<Route>) -> Result<RequestHandle> {
    Ok(start(mode, buffer, route, Caller::Leaves)?.map_or(RequestHandle::SENT, RequestHandle::from))
}

/// What the caller does once a send has started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    Leaves,
    Waits,
    /// It also waits for a message of about the same length.
    Exchanges,
}

/// `None` means that the send has ended.
pub(super) fn start(mode: Mode, buffer: Buffer, route: Option<Route>, caller: Caller) -> Result<Option<OperationId>> {
    let Some(route) = route else { return Ok(None) };
    failure::handle_pending_events(route.channel());
    let started = match mode {
        Mode::Buffered => buffered::send(&buffer, route).map(|()| None),
        _ => route.channel().with(|channel| channel.start_send(route, buffer, mode == Mode::Synchronous, caller)),
    };
    hooks::journal_grew();
    started
}

impl Channel {
    #[inline(always)]
    fn send_now(&mut self, data: Run, comm: &Comm, dest: Partner) -> bool {
        let (Some(peer), Some(pml)) = (comm.shortcut_peer(dest.rank), &mut self.pml) else { return false };
        let (context, source) = (comm.context(Subcontext::PointToPoint), comm.rank as i32);
        pml.send_now(peer, Envelope { context, source, tag: dest.tag }, data.as_slice())
    }

    pub(super) fn start_send(
        &mut self,
        route: Route,
        buffer: Buffer,
        synchronous: bool,
        caller: Caller,
    ) -> Result<Option<OperationId>> {
        self.id.note_use();
        let pml = self.pml();
        if pml.failure_for(route.dest(), route.envelope).is_none() {
            if pml.hand_to_self(route.dest(), route.envelope, &buffer)
                || !synchronous && pml.send_now(route.dest(), route.envelope, buffer.whole())
            {
                return Ok(None);
            }
            if synchronous
                && let Some(id) = pml.start_synchronous_now(route.dest(), route.envelope, &buffer, route.comm.0)
            {
                return Ok(Some(id));
            }
        }
        let (attended, is_exchange) = (caller != Caller::Leaves, caller == Caller::Exchanges);
        let options = SendOptions { synchronous, attended, is_exchange, owner: route.comm.0 };
        let is_contiguous = buffer.start().is_some();
        let send = pml.start_send(route.dest(), route.envelope, buffer, options)?;
        if send.is_some() && !attended {
            self.leave_send(route.dest(), is_contiguous);
        }
        Ok(send)
    }
}
