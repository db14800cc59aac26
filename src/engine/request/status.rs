//! What a program learns of an operation that has ended.

use ferrule_pml::{Completion, Context, Ending, Envelope};

use crate::channel::Channel;
use crate::group::Peer;
use crate::{ANY_SOURCE, ANY_TAG, Error, PROC_NULL};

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

impl Channel {
    /// What went wrong with an operation, if anything did.
    #[inline(always)]
    pub(crate) fn failure_of(&mut self, completion: &Completion) -> Option<Error> {
        let Completion { ending, envelope, peer, len, capacity, owner } = *completion;
        // Only scalars are passed, so that the completion need not be stored when nothing is wrong.
        let error = match ending {
            Ending::Unreachable | Ending::PeerFailed | Ending::Abandoned | Ending::Revoked => {
                self.cut_short(ending, peer, envelope.context, envelope.tag, owner)
            }
            _ if len > capacity => truncated(envelope.source, len, capacity),
            _ => return None,
        };
        Some(if owner == 0 { error } else { error.on(owner) })
    }

    #[cold]
    fn cut_short(&mut self, ending: Ending, peer: Peer, context: Context, tag: i32, owner: u32) -> Error {
        if ending == Ending::Unreachable {
            return error!(Other, "{}", self.pml().why_unreachable(peer));
        }
        // A message of the library's own is a step of something that others wait for.
        if ending == Ending::PeerFailed && owner == 0 {
            self.abandon(Envelope { context, source: 0, tag });
        }
        self.error_of_ending(ending, peer)
    }
}

#[cold]
fn truncated(source: i32, len: usize, capacity: usize) -> Error {
    error!(Truncate, "the message from rank {source} has {len} bytes, but the buffer holds only {capacity}")
}
