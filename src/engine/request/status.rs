//! What a program learns of an operation that has ended.

use ferrule_pml::{Completion, Ending, Envelope};

use crate::{ANY_SOURCE, ANY_TAG, Engine, Error, PROC_NULL};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Status = Status { source: ANY_SOURCE, tag: ANY_TAG, bytes: 0, cancelled: false };
    /// Of a receive from `MPI_PROC_NULL`.
    pub const NO_PROCESS: Status = Status { source: PROC_NULL, ..Status::EMPTY };

    #[inline(always)]
    pub fn of_message(envelope: Envelope, bytes: usize) -> Self {
        Self { source: envelope.source, tag: envelope.tag, bytes, cancelled: false }
    }

    #[inline(always)]
    pub(crate) fn of(completion: &Completion) -> Self {
        match completion.ending {
            Ending::Received => Self::of_message(completion.envelope, completion.len.min(completion.capacity)),
            ending => Self { cancelled: ending == Ending::Cancelled, ..Self::EMPTY },
        }
    }
}

impl Engine {
    /// What went wrong with an operation, if anything did.
    #[inline(always)]
    pub(crate) fn failure_of(&mut self, completion: &Completion) -> Option<Error> {
        let failed = completion.len > completion.capacity || completion.ending == Ending::Unreachable;
        failed.then(|| self.explain(*completion))
    }

    #[cold]
    fn explain(&mut self, Completion { ending, envelope, peer, len, capacity, owner }: Completion) -> Error {
        let error = if ending == Ending::Unreachable {
            error!(Other, "{}", self.pml().why_unreachable(peer))
        } else {
            let source = envelope.source;
            error!(Truncate, "the message from rank {source} has {len} bytes, but the buffer holds only {capacity}")
        };
        if owner == 0 { error } else { error.on(owner) }
    }
}
