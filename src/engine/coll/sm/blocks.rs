//! All-to-all and allgather on a ring. A writer's signature says how long its data is, and so
//! whether that is there or is left to messages.

use ferrule_sys::steps::BUFFER;

use super::bundle::{Bundle, LONGEST_CUT, deliver};
use super::ring::{INLINE, tradable};
use super::{Algorithm, Ring, Step};
use crate::coll::Blocks;
use crate::coll::scratch::Span;
use crate::coll::steps::{check_length, copy_own};
use crate::coll::{Allgather, Alltoall, Team};
use crate::{Buffer, Result};

impl Alltoall {
    #[inline(always)]
    fn source(&self) -> &Blocks {
        self.outgoing.as_ref().unwrap_or(&self.incoming)
    }

    #[inline(always)]
    fn bundle(&self, ring: &Ring) -> Bundle {
        // In place, a block that comes in longer pieces would overwrite some that have yet to go.
        let uneven = if self.outgoing.is_some() { LONGEST_CUT } else { 0 };
        let even = if ring.size() == 2 || ring.is_oversubscribed { usize::MAX } else { LONGEST_CUT };
        Bundle::of(ring, self.source(), BUFFER, [even, uneven])
    }

    #[inline(always)]
    fn check_own(&self, rank: usize) -> Result<()> {
        check_length(rank, self.source().len_of(rank), self.incoming.len_of(rank))
    }

    #[inline(always)]
    fn take_whole(&self, ring: &Ring) -> Result<()> {
        self.check_own(ring.rank())?;
        for from in ring.others() {
            Bundle::posted_by(ring, from).read(ring, from, &self.incoming.get(from), 0)?;
        }
        Ok(())
    }
}

impl Algorithm for Alltoall {
    const WAITS_FOR_ALL: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        Some(self.bundle(ring).step(ring, ring.everyone()))
    }

    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span, signature: u64) {
        Bundle::from_signature(signature).write(ring, self.source(), room, 0);
    }

    #[inline(always)]
    fn meanwhile(&self, ring: &Ring) {
        let is_absent = Bundle::from_signature(ring.own_signature()) == Bundle::Absent;
        if !is_absent && let Some(outgoing) = &self.outgoing {
            // The error is reported later.
            let _ = copy_own(ring.rank(), &outgoing.get(ring.rank()), &self.incoming.get(ring.rank()));
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        ring.trade_buffers(|ring, signature| Bundle::from_signature(signature).len(ring) > INLINE);
        let is_whole = |signature| Bundle::from_signature(signature).is_whole();
        if is_whole(ring.own_signature()) && ring.all_others(is_whole) { Some(self.take_whole(ring)) } else { None }
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        let bundles = || ring.everyone().map(|member| Bundle::posted_by(ring, member));
        if bundles().any(|bundle| bundle == Bundle::Absent) {
            return Ok(false);
        }
        let (steps, signature) = (bundles().map(|bundle| bundle.steps(ring)).fold(1, usize::max), ring.own_signature());
        let (own, mut outcome) = (Bundle::from_signature(signature), self.check_own(ring.rank()));
        for step in 0..steps {
            if step > 0 {
                if step < own.steps(ring) {
                    let room = ring.reserve(BUFFER).await?;
                    own.write(ring, self.source(), room, step);
                } else {
                    ring.reserve(0).await?;
                }
                ring.post(signature);
                ring.wait(ring.everyone()).await?;
                ring.trade_buffers(|ring, signature| step < Bundle::from_signature(signature).steps(ring));
            }
            for (from, bundle) in ring.others().map(|from| (from, Bundle::posted_by(ring, from))) {
                if step < bundle.steps(ring) {
                    outcome = outcome.and(bundle.read(ring, from, &self.incoming.get(from), step));
                }
            }
        }
        outcome.map(|()| true)
    }
}

impl Allgather {
    #[inline(always)]
    fn own_block(&self, rank: usize) -> Buffer {
        if let Some(own) = &self.own { own.clone() } else { self.all.get(rank) }
    }

    #[inline(always)]
    fn check_own(&self, rank: usize) -> Result<()> {
        check_length(rank, self.own_block(rank).len(), self.all.len_of(rank))
    }

    #[inline(always)]
    fn take_whole(&self, ring: &Ring) -> Result<()> {
        self.check_own(ring.rank())?;
        for from in ring.others() {
            deliver(from, ring.data(from, ring.signature(from) as usize), &self.all.get(from))?;
        }
        Ok(())
    }
}

/// A long block goes a buffer in each step.
impl Algorithm for Allgather {
    const WAITS_FOR_ALL: bool = true;
    const HAS_LOCAL_PART: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let len = self.own_block(ring.rank()).len();
        Some(Step { len: len.min(BUFFER), signature: len as u64, awaited: ring.everyone() })
    }

    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span, _: u64) {
        room.pack(&self.own_block(ring.rank()), 0);
    }

    #[inline(always)]
    fn meanwhile(&self, ring: &Ring) {
        if let Some(own) = &self.own {
            // The error is reported later.
            let _ = copy_own(ring.rank(), own, &self.all.get(ring.rank()));
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        ring.trade_buffers(|_, len| len > INLINE as u64);
        let is_whole = |len| len <= BUFFER as u64;
        if is_whole(ring.own_signature()) && ring.all_others(is_whole) { Some(self.take_whole(ring)) } else { None }
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        let outcome = exchange_pieces(ring, &self.own_block(ring.rank()), |from| self.all.get(from)).await?;
        self.check_own(ring.rank()).and(outcome).map(|()| true)
    }
}

/// Gives each member's block to all the others, once all have posted its length and its first piece. The outer error is
/// that of a wait.
pub(super) async fn exchange_pieces(
    ring: &mut Ring,
    own: &Buffer,
    block_of: impl Fn(usize) -> Buffer,
) -> Result<Result<()>> {
    let longest = ring.everyone().map(|member| ring.signature(member) as usize).fold(1, usize::max);
    let mut outcome = Ok(());
    for offset in (0..longest).step_by(BUFFER) {
        let len_of = |len: u64| (len as usize).saturating_sub(offset).min(BUFFER);
        if offset > 0 {
            let len = len_of(own.len() as u64);
            ring.reserve(tradable(len)).await?.first(len).pack(own, offset.min(own.len()));
            ring.post(own.len() as u64);
            ring.wait(ring.everyone()).await?;
            ring.trade_buffers(|_, len| len_of(len) > INLINE);
        }
        for from in ring.others() {
            let (len, block) = (ring.signature(from), block_of(from));
            let unpack = |()| ring.data(from, len_of(len)).unpack(&block, offset.min(block.len()));
            outcome = outcome.and(check_length(from, len as usize, block.len()).map(unpack));
        }
    }
    Ok(outcome)
}
