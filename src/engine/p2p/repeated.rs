//! The persistent requests that are one plain send or receive. They start without leaving their channel.

use super::Route;
use super::send::Caller;
use crate::channel::{Channel, ChannelId};
use crate::handle::RequestHandle;
use crate::request::Persistent;
use crate::{Buffer, Result, failure, hooks};

pub struct Repeated {
    pub(super) buffer: Buffer,
    pub(super) route: Option<Route>,
    pub(super) channel: ChannelId,
    pub(super) role: Role,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Send { synchronous: bool },
    Receive,
}

impl Repeated {
    #[inline(always)]
    fn start_message(&self, channel: &mut Channel) -> Result<RequestHandle> {
        match (self.role, self.route) {
            (Role::Receive, route) => Ok(channel.start_receive(route, self.buffer.clone())),
            (Role::Send { .. }, None) => Ok(RequestHandle::SENT),
            (Role::Send { synchronous }, Some(route)) => {
                let send = channel.start_send(route, self.buffer.clone(), synchronous, Caller::Leaves)?;
                Ok(send.map_or(RequestHandle::SENT, RequestHandle::from))
            }
        }
    }
}

impl Persistent for Repeated {
    fn start(&self) -> Result<RequestHandle> {
        failure::handle_pending_events(self.channel);
        let started = self.channel.with(|channel| self.start_message(channel));
        hooks::journal_grew();
        started
    }

    /// News or a tool would have to be attended to outside the lock.
    fn start_in(&self, channel: &mut Channel) -> Option<Result<RequestHandle>> {
        channel.pml.as_ref().filter(|pml| !pml.has_pending_events() && !pml.keeps_journal())?;
        Some(self.start_message(channel))
    }
}
