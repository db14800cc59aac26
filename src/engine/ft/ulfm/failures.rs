//! The failed members of a communicator, their acknowledgement, and the errors that failures give.

use ferrule_pml::{Ending, Envelope, OperationId};

use crate::comm::Comm;
use crate::group::{Group, Peer};
use crate::handle::CommHandle;
use crate::{Class, Code, Engine, Error, Result, wait};

impl Error {
    /// Whether it comes of a failed process or a revoked communicator.
    pub(crate) fn is_from_failure(&self) -> bool {
        matches!(self.code(), Code::Class(Class::ProcFailed | Class::Revoked))
    }
}

impl Engine {
    pub(crate) fn has_failures(&self) -> bool {
        !self.ulfm.failed.is_empty()
    }

    pub(crate) fn has_lost_a_member(&self, group: &Group) -> bool {
        self.ulfm.failed.iter().any(|peer| group.peers().contains(peer))
    }

    /// The failed members of both groups. Later failures are added at the end.
    pub(super) fn failed_members<'a>(&'a self, comm: &'a Comm) -> impl Iterator<Item = Peer> + 'a {
        self.ulfm.failed.iter().copied().filter(|peer| comm.holds(*peer))
    }

    pub fn acknowledged(&self, handle: CommHandle) -> Result<Group> {
        let comm = self.comm(handle)?;
        Ok(comm.group().sibling(self.failed_members(comm).take(comm.acknowledged)))
    }

    /// Whether a receive from any source on the communicator may be waiting for a process whose failure the program
    /// has not acknowledged.
    pub(crate) fn has_unacknowledged_source(&self, handle: CommHandle) -> bool {
        self.comms.table.get(handle.0).is_some_and(|comm| {
            self.failed_members(comm).skip(comm.acknowledged).any(|peer| comm.targets.rank_of(peer).is_some())
        })
    }

    /// The communicator of an operation that is such a receive.
    #[inline(always)]
    pub(crate) fn stalling_comm(&mut self, id: OperationId) -> Option<CommHandle> {
        if self.has_failures() { self.find_stalling_comm(id) } else { None }
    }

    #[cold]
    fn find_stalling_comm(&mut self, id: OperationId) -> Option<CommHandle> {
        let comm = CommHandle(self.pml().owner(id)?);
        if !self.pml().awaits_anyone(id) || !self.has_unacknowledged_source(comm) {
            return None;
        }
        // A program that waits again and again must still get a message that comes.
        self.pml().progress();
        self.pml().awaits_anyone(id).then_some(comm)
    }

    /// Fails if an operation with `peer` and `envelope` could not succeed.
    #[inline]
    pub(crate) fn require_way(&mut self, peer: Peer, envelope: Envelope) -> Result<()> {
        match self.pml().obstacle(peer, envelope) {
            Some(ending) => Err(self.obstructed(ending, peer)),
            None => Ok(()),
        }
    }

    /// The same for a message of a collective, which cannot go on without it.
    pub(crate) fn require_way_or_abandon(&mut self, peer: Peer, envelope: Envelope) -> Result<()> {
        self.require_way(peer, envelope).inspect_err(|_| self.abandon(envelope))
    }

    /// The error of an operation that an obstacle has ended.
    #[cold]
    pub(crate) fn obstructed(&mut self, ending: Ending, peer: Peer) -> Error {
        match ending {
            Ending::Revoked => super::revoke::revoked(),
            Ending::PeerFailed => error!(ProcFailed, "{} has failed", self.pml().router.runtime.describe(peer)),
            _ => error!(ProcFailed, "a process that takes part has failed"),
        }
    }
}

/// The error of a receive or probe from any source, while a failure is not acknowledged.
#[cold]
pub(crate) fn unacknowledged(class: Class) -> Error {
    let advice = "acknowledge that with MPIX_Comm_ack_failed";
    Error::new(class, format_args!("source is MPI_ANY_SOURCE, and a process that could send has failed; {advice}"))
}

/// Runs `read` once every death that this process has heard of is counted.
fn when_counted<T>(handle: CommHandle, mut read: impl FnMut(&mut Engine) -> Result<T>) -> Result<T> {
    wait::poll();
    wait::until(|engine| match engine.comm(handle).map(drop) {
        Ok(()) => (!engine.pml().is_burying()).then(|| read(engine)),
        Err(error) => Some(Err(error)),
    })
}

pub fn failed(handle: CommHandle) -> Result<Group> {
    when_counted(handle, |engine| engine.comm(handle).map(|comm| comm.group().sibling(engine.failed_members(comm))))
}

/// Acknowledges up to `count` failures from the first on, and returns how many are acknowledged in all.
pub fn acknowledge(handle: CommHandle, count: usize) -> Result<usize> {
    when_counted(handle, |engine| {
        let known = engine.failed_members(engine.comm(handle)?).count();
        let comm = engine.comm_mut(handle)?;
        comm.acknowledged = comm.acknowledged.max(count.min(known));
        Ok(comm.acknowledged)
    })
}
