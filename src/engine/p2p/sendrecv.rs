//! A send and a receive as one operation.

use super::send::{self, Mode};
use super::{Partner, Transfer, receive};
use crate::comm::Subcontext;
use crate::handle::RequestHandle;
use crate::request::Status;
use crate::{Buffer, Result, wait};

/// The two halves. With no `outgoing` buffer, the incoming one is sent and then replaced.
pub struct Exchange {
    pub outgoing: Option<Buffer>,
    pub dest: Partner,
    pub incoming: Buffer,
    pub source: Partner,
}

impl Exchange {
    /// What to send, and the copy that it lies in if one was needed.
    fn data(&self) -> (Buffer, Vec<u8>) {
        match &self.outgoing {
            Some(outgoing) => (outgoing.clone(), Vec::new()),
            None => {
                let copy = self.incoming.to_vec();
                // SAFETY: both callers keep the copy until the send has ended, and moving it leaves its bytes in place.
                (unsafe { Buffer::contiguous(copy.as_ptr(), copy.len()) }, copy)
            }
        }
    }

    /// A truncated message gives both a status and an error.
    pub fn blocking(self) -> (Status, Result<()>) {
        self.send_then_receive().unwrap_or_else(|error| (Status::EMPTY, Err(error)))
    }

    fn send_then_receive(self) -> Result<(Status, Result<()>)> {
        // The source is checked first, so that nothing is sent by a call that fails.
        self.source.route_from(Subcontext::PointToPoint)?;
        let (route, _) = self.dest.route_to(Subcontext::PointToPoint)?;
        let (data, _copy) = self.data();
        let sending = send::start(Mode::Standard, data, route, true)?;
        let (received, outcome) = receive::blocking(self.incoming, self.source);
        let sent = sending.map_or(Ok(()), |id| receive::wait_for(id).1);
        Ok((received, outcome.and(sent)))
    }

    pub fn nonblocking(self) -> Result<RequestHandle> {
        let (from, _) = self.source.route_from(Subcontext::PointToPoint)?;
        let (to, owner) = self.dest.route_to(Subcontext::PointToPoint)?;
        let (data, copy) = self.data();
        let sending = send::start(Mode::Standard, data, to, false)?.map(Transfer::from);
        let post = |route| {
            owner.channel.with(|channel| {
                channel.leave_receive(self.incoming.len());
                channel.post(route, self.incoming)
            })
        };
        let receiving = from.map(post).map(Transfer::from);
        Ok(wait::start(owner, async move {
            let received = match receiving {
                Some(receiving) => receiving.await,
                None => Ok(Status::NO_PROCESS),
            };
            super::finish_all(sending).await?;
            drop(copy);
            received
        }))
    }
}
