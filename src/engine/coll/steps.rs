//! The messages of one run of a collective. A member that meets an error still takes all its steps, so that no other
//! waits for ever, but from then on sends messages of a wrong length, so that those who depend on it fail too.

use smallvec::SmallVec;

use super::Team;
use super::scratch::Span;
use super::sm::Ring;
use crate::p2p::Transfer;
use crate::{Buffer, Error, Result};

/// The length of a message that is not data. Algorithms that change with the length never send data of this length
/// before the members have compared their lengths.
pub(super) const HANDSHAKE_LEN: usize = 9;
static FAILED: [u8; HANDSHAKE_LEN] = [0; HANDSHAKE_LEN];

pub(super) struct Steps<'a> {
    pub(super) team: &'a Team,
    /// That of the members on this host, if the team has a layout.
    pub(super) ring: Option<&'a mut Ring>,
    failure: Option<Error>,
}

/// Some members of a team, numbered from 0. The numbers wrap round.
pub(super) struct Subteam<F> {
    /// This member's number.
    pub(super) position: usize,
    pub(super) size: usize,
    pub(super) rank_at: F,
}

impl<F: Fn(usize) -> usize> Subteam<F> {
    /// The rank of the member that is `distance` places on, going round.
    #[inline]
    pub(super) fn ahead(&self, distance: usize) -> usize {
        (self.rank_at)((self.position + distance) % self.size)
    }

    #[inline]
    pub(super) fn behind(&self, distance: usize) -> usize {
        self.ahead(self.size - distance)
    }
}

/// The powers of two below `size`: the distances in the steps of most algorithms.
#[inline]
pub(crate) fn doublings(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..size.next_power_of_two().trailing_zeros()).map(|power| 1 << power)
}

/// A message under way.
pub(super) struct Pending {
    transfer: Transfer,
    /// For a receive, the length that the message must have.
    expected: Option<usize>,
}

pub(super) type Batch = SmallVec<[Pending; 8]>;

impl<'a> Steps<'a> {
    #[inline]
    pub(super) fn new(team: &'a Team) -> Self {
        Self { team, ring: None, failure: None }
    }

    #[inline]
    pub(super) fn with_ring(self, ring: Option<&'a mut Ring>) -> Self {
        Self { ring, ..self }
    }

    /// This member's rank and the team's size.
    #[inline]
    pub(super) fn position(&self) -> (usize, usize) {
        (self.team.rank(), self.team.size())
    }

    #[inline]
    pub(super) fn everyone(&self) -> Subteam<impl Fn(usize) -> usize + use<>> {
        Subteam { position: self.team.rank(), size: self.team.size(), rank_at: |position| position }
    }

    #[inline]
    pub(super) fn is_ok(&self) -> bool {
        self.failure.is_none()
    }

    #[inline]
    pub(super) fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_insert(error);
        }
    }

    #[inline]
    pub(super) fn outcome(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    #[inline]
    pub(super) fn start_send(&self, to: usize, buffer: Buffer) -> Pending {
        let buffer = match buffer.len() {
            _ if self.is_ok() => buffer,
            HANDSHAKE_LEN => Buffer::EMPTY,
            // SAFETY: the bytes are static, and only read.
            _ => unsafe { Buffer::contiguous(FAILED.as_ptr(), HANDSHAKE_LEN) },
        };
        Pending { transfer: self.team.send(to, buffer), expected: None }
    }

    #[inline]
    pub(super) fn start_receive(&self, from: usize, buffer: Buffer) -> Pending {
        Pending { expected: Some(buffer.len()), transfer: self.team.receive(from, buffer) }
    }

    #[inline]
    pub(super) async fn finish(&mut self, Pending { transfer, expected }: Pending) {
        let outcome = transfer.await.and_then(|status| match expected {
            Some(expected) => check_length(status.source as usize, status.bytes, expected),
            None => Ok(()),
        });
        self.note(outcome);
    }

    /// Gives a send back unless it has ended.
    #[inline]
    pub(super) fn finish_now(&mut self, mut send: Pending) -> Option<Pending> {
        let Some(outcome) = send.transfer.outcome() else { return Some(send) };
        self.note(outcome.map(drop));
        None
    }

    pub(super) async fn finish_all(&mut self, batch: &mut Batch) {
        for pending in batch.drain(..) {
            self.finish(pending).await;
        }
    }

    #[inline]
    pub(super) async fn send(&mut self, to: usize, buffer: Buffer) {
        self.finish(self.start_send(to, buffer)).await;
    }

    #[inline]
    pub(super) async fn receive(&mut self, from: usize, buffer: Buffer) {
        self.finish(self.start_receive(from, buffer)).await;
    }

    /// Sends and receives at once.
    #[inline]
    pub(super) async fn swap(&mut self, to: usize, outgoing: Buffer, from: usize, incoming: Buffer) {
        let send = self.start_send(to, outgoing);
        self.receive(from, incoming).await;
        self.finish(send).await;
    }

    /// The message that this member would send to itself.
    #[inline]
    pub(super) fn copy(&mut self, from: &Buffer, to: &Buffer) {
        self.note(copy_own(self.team.rank(), from, to));
    }
}

/// Copies the block that `rank` gives to itself.
#[inline(always)]
pub(super) fn copy_own(rank: usize, from: &Buffer, to: &Buffer) -> Result<()> {
    check_length(rank, from.len(), to.len())?;
    match (Span::of(from), Span::of(to)) {
        (Some(from), Some(to)) => to.move_from(from),
        _ => to.copy_from(from),
    }
    Ok(())
}

#[inline(always)]
pub(super) fn check_length(source: usize, len: usize, expected: usize) -> Result<()> {
    if len == expected { Ok(()) } else { Err(wrong_length(source, len, expected)) }
}

#[cold]
fn wrong_length(source: usize, len: usize, expected: usize) -> Error {
    if len > expected {
        error!(Truncate, "rank {source} gave {len} bytes, but the buffer holds only {expected}")
    } else {
        error!(Count, "rank {source} gave {len} bytes, but the count and datatype here call for {expected}")
    }
}

/// Makes the handshake of a member that has met no error. `signature` stands for all that the members must agree on.
pub(super) fn write_handshake(handshake: Span, signature: u64) {
    let mut bytes = [1; HANDSHAKE_LEN];
    bytes[..8].copy_from_slice(&signature.to_ne_bytes());
    handshake.buffer().write(0, &bytes);
}

pub(super) fn compare_handshakes(one: Span, other: Span) -> Result<()> {
    let [one, other] = [one, other].map(|handshake| {
        let mut bytes = [0; HANDSHAKE_LEN];
        handshake.buffer().read(0, &mut bytes);
        bytes
    });
    if one == other { Ok(()) } else { Err(disagreement()) }
}

#[cold]
pub(super) fn disagreement() -> Error {
    error!(Count, "the ranks passed counts and datatypes that do not match")
}
