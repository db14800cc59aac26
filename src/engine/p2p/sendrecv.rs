//! A send and a receive as one operation.

use super::send::{self, Mode};
use super::{Partner, Transfer, receive};
use crate::comm::Channel;
use crate::handle::RequestHandle;
use crate::request::Status;
use crate::{Buffer, Result, wait, with};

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
        let route = with(|engine| {
            engine.route_from(self.source, Channel::PointToPoint)?;
            engine.route_to(self.dest, Channel::PointToPoint)
        })?;
        let (data, _copy) = self.data();
        let sending = send::start(Mode::Standard, data, route, true)?;
        let (received, outcome) = receive::blocking(self.incoming, self.source);
        let sent = sending.map_or(Ok(()), |id| receive::wait_for(id).1);
        Ok((received, outcome.and(sent)))
    }

    pub fn nonblocking(self) -> Result<RequestHandle> {
        let (from, to) = with(|engine| {
            let from = engine.route_from(self.source, Channel::PointToPoint)?;
            Result::Ok((from, engine.route_to(self.dest, Channel::PointToPoint)?))
        })?;
        let (data, copy) = self.data();
        let sending = send::start(Mode::Standard, data, to, false)?.map(Transfer::from);
        let receiving = from.map(|route| Transfer::from(with(|engine| engine.post(route, self.incoming))));
        Ok(wait::start(self.dest.comm.0, async move {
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
