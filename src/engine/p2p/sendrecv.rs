//! A send and a receive as one operation.

use super::send::{self, Caller, Mode};
use super::{Partner, Route, Transfer, receive};
use crate::comm::Subcontext;
use crate::handle::RequestHandle;
use crate::request::Status;
use crate::{Buffer, PROC_NULL, Result, wait};

/// Up to this, a second copy costs less than posting a receive.
const LONGEST_STAGED: usize = 1024;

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
    #[inline(always)]
    pub fn blocking(self) -> (Status, Result<()>) {
        if let Some(comm) = self.source.comm.find() {
            if [self.dest.rank, self.source.rank] == [PROC_NULL; 2] && comm.is_open() {
                return (Status::NO_PROCESS, Ok(()));
            }
            // A send that ends at once needs no copy of what is to be replaced.
            if (comm.shortcut_peer(self.source.rank).is_some() || self.source.rank < 0)
                && let Some(data) = self.outgoing.as_ref().unwrap_or(&self.incoming).run()
                && (self.dest.rank != comm.rank as i32 || data.as_slice().len() <= LONGEST_STAGED)
                && send::now(data, self.dest)
            {
                return receive::blocking(self.incoming, self.source);
            }
        }
        self.send_then_receive().unwrap_or_else(|error| (Status::EMPTY, Err(error)))
    }

    #[inline(never)]
    fn send_then_receive(self) -> Result<(Status, Result<()>)> {
        // The source is checked first, so that nothing is sent by a call that fails.
        let (from, _) = self.source.route_from(Subcontext::PointToPoint)?;
        let (route, _) = self.dest.route_to(Subcontext::PointToPoint)?;
        let (data, _copy) = self.data();
        // A message to this process is copied only once if its receive is there first.
        let is_own = |from: &Route| {
            route.is_some_and(|to| self.dest.rank == to.envelope.source && from.peer == to.peer)
                && data.len() > LONGEST_STAGED
        };
        let posted =
            from.filter(is_own).map(|from| from.channel().with(|channel| channel.post(from, self.incoming.clone())));
        let posted = posted.map(Transfer::from);
        let is_exchange = from.is_some() && self.incoming.len() >= data.len() / 2;
        let caller = if is_exchange { Caller::Exchanges } else { Caller::Waits };
        let sending = send::start(Mode::Standard, data, route, caller)?.map(Transfer::from);
        let (received, outcome) = posted.map_or_else(|| receive::blocking(self.incoming, self.source), Transfer::wait);
        let sent = sending.map_or(Ok(()), |sending| sending.wait().1);
        Ok((received, outcome.and(sent)))
    }

    pub fn nonblocking(self) -> Result<RequestHandle> {
        let (from, _) = self.source.route_from(Subcontext::PointToPoint)?;
        let (to, owner) = self.dest.route_to(Subcontext::PointToPoint)?;
        let (data, copy) = self.data();
        let sending = send::start(Mode::Standard, data, to, Caller::Leaves)?.map(Transfer::from);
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
