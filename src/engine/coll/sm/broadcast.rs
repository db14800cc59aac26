//! Broadcast on a ring. The root's signature is its length, which the others follow whatever their own is.

use ferrule_sys::steps::BUFFER;

use super::ring::FAILED;
use super::{Algorithm, Ring, Step};
use crate::coll::scratch::Span;
use crate::coll::steps::{check_length, disagreement};
use crate::coll::{Broadcast, Role, Team};
use crate::{Buffer, Result};

/// A long broadcast goes in pieces, so that the members read one while the root writes the next.
const PIECE: usize = 64 << 10;

#[inline(always)]
fn piece(ring: &Ring) -> usize {
    if ring.is_oversubscribed && ring.size() > 2 { BUFFER } else { PIECE }
}

impl Algorithm for Broadcast {
    const HAS_LOCAL_PART: bool = true;
    const IS_ONE_WAY: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let len = self.buffer.len();
        match self.role {
            Role::Member { root } => Some(Step { len: 0, signature: 0, awaited: root..root + 1 }),
            _ => Some(Step { len: len.min(piece(ring)), signature: len as u64, awaited: 0..0 }),
        }
    }

    #[inline(always)]
    fn write(&self, _: &Ring, room: Span, _: u64) {
        room.pack(&self.buffer, 0);
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let Role::Member { root } = self.role else { return (self.buffer.len() <= piece(ring)).then_some(Ok(())) };
        let given = ring.signature(root) as usize;
        if given > piece(ring) {
            return None;
        }
        ring.data(root, given).first(given.min(self.buffer.len())).unpack(&self.buffer, 0);
        Some(check_length(root, given, self.buffer.len()))
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        match self.role {
            Role::Member { root } => receive(ring, &self.buffer, root, root).await?,
            _ => send(ring, &self.buffer, piece(ring)).await?,
        }
        Ok(true)
    }
}

/// The root's steps, from that of the piece at `offset` on.
pub(super) async fn send(ring: &mut Ring, buffer: &Buffer, mut offset: usize) -> Result<()> {
    loop {
        let len = (buffer.len() - offset).min(piece(ring));
        ring.reserve(len).await?.pack(buffer, offset);
        ring.post(buffer.len() as u64);
        ring.prepare_later_post(len);
        ring.wake_sleepers();
        offset += len;
        if offset == buffer.len() {
            return Ok(());
        }
    }
}

/// The same for another member, once the root has posted its first step. Errors call the root `name`.
pub(super) async fn receive(ring: &mut Ring, buffer: &Buffer, root: usize, name: usize) -> Result<()> {
    if ring.signature(root) == FAILED {
        return Err(disagreement());
    }
    let (given, mut offset) = (ring.signature(root) as usize, 0);
    loop {
        let len = (given - offset).min(piece(ring));
        if let Some(room) = buffer.len().checked_sub(offset) {
            ring.data(root, len).first(len.min(room)).unpack(buffer, offset);
        }
        offset += len;
        if offset == given {
            return check_length(name, given, buffer.len());
        }
        ring.empty_step(0, root..root + 1).await?;
    }
}
