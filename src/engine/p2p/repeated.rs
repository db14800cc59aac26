//! The persistent requests that are one plain send or receive. They start without leaving their channel.

use super::Route;
use crate::channel::{Channel, ChannelId};
use crate::handle::RequestHandle;
use crate::request::Persistent;
use crate::{Buffer, Result, failure, hooks};

#[derive(Clone)]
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
    pub(crate) fn start_in(self, channel: &mut Channel) -> Result<RequestHandle> {
        match (self.role, self.route) {
            (Role::Receive, route) => Ok(channel.start_receive(route, self.buffer)),
            (Role::Send { .. }, None) => Ok(RequestHandle::SENT),
            (Role::Send { synchronous }, Some(route)) => {
                let send = channel.start_send(route, self.buffer, synchronous, false)?;
                Ok(send.map_or(RequestHandle::SENT, RequestHandle::from))
            }
        }
    }
}

impl Persistent for Repeated {
    fn start(&self) -> Result<RequestHandle> {
        failure::handle_pending_events(self.channel);
        let started = self.channel.with(|channel| self.clone().start_in(channel));
        hooks::journal_grew();
        started
    }

    fn as_message(&self) -> Option<&Repeated> {
        Some(self)
    }
}
