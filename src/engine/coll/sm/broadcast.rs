//! Broadcast on a ring. The root's signature is its length, which the others follow whatever their own is.

use super::pool::BUFFER;
use super::ring::FAILED;
use super::{Algorithm, Ring, RingUse, Step};
use crate::coll::scratch::Span;
use crate::coll::steps::{check_length, disagreement};
use crate::coll::{Broadcast, Role, Team};
use crate::{Buffer, Result};

/// A long broadcast goes in pieces, so that the members read one while the root writes the next.
const PIECE: usize = 32 << 10;

#[inline(always)]
fn piece(ring: &Ring) -> usize {
    if ring.is_oversubscribed && ring.size() > 2 { BUFFER } else { PIECE }
}

/// Between two members nothing is read twice, so more than one piece is left to the transport's own pipeline.
fn suits(ring: &Ring, len: usize) -> bool {
    ring.size() > 2 || len <= PIECE
}

impl Algorithm for Broadcast {
    const RING_USE: RingUse = RingUse::IfPresent;
    const HAS_LOCAL_PART: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let len = self.buffer.len();
        match self.role {
            Role::Member { root } => Some(Step { len: 0, signature: 0, awaited: root..root + 1 }),
            _ => (len <= piece(ring)).then_some(Step { len, signature: len as u64, awaited: 0..0 }),
        }
    }

    #[inline(always)]
    fn write(&self, _: &Ring, room: Span) {
        room.pack(&self.buffer, 0);
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let Role::Member { root } = self.role else { return Some(Ok(())) };
        let given = ring.signature(root) as usize;
        (given <= piece(ring)).then(|| {
            ring.data(root, given).first(given.min(self.buffer.len())).unpack(&self.buffer, 0);
            check_length(root, given, self.buffer.len())
        })
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        match self.role {
            Role::Member { root } => receive(ring, &self.buffer, root, root).await,
            _ => send(ring, &self.buffer).await,
        }
    }
}

/// The root's steps. Says whether the data went, and is not left to messages.
pub(super) async fn send(ring: &mut Ring, buffer: &Buffer) -> Result<bool> {
    let suits = suits(ring, buffer.len());
    let (mut offset, end) = (0, if suits { buffer.len() } else { 0 });
    loop {
        let len = (end - offset).min(piece(ring));
        ring.reserve(len).await?.pack(buffer, offset);
        ring.post(buffer.len() as u64);
        ring.wake_sleepers();
        offset += len;
        if offset == end {
            return Ok(suits);
        }
    }
}

/// The same for another member, once the root has posted its first step. Errors call the root `name`.
pub(super) async fn receive(ring: &mut Ring, buffer: &Buffer, root: usize, name: usize) -> Result<bool> {
    if ring.signature(root) == FAILED {
        return Err(disagreement());
    }
    let (given, mut offset) = (ring.signature(root) as usize, 0);
    while suits(ring, given) {
        let len = (given - offset).min(piece(ring));
        if let Some(room) = buffer.len().checked_sub(offset) {
            ring.data(root, len).first(len.min(room)).unpack(buffer, offset);
        }
        offset += len;
        if offset == given {
            return check_length(name, given, buffer.len()).map(|()| true);
        }
        ring.empty_step(0, root..root + 1).await?;
    }
    Ok(false)
}
