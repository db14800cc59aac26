//! The collectives that move a block for each member, on a ring. A writer's signature says how long its data is, and so
//! whether that is there or is left to messages.

use std::ops::Range;

use super::pool::BUFFER;
use super::{Algorithm, Ring, RingUse, Step};
use crate::coll::scratch::Span;
use crate::coll::steps::{Steps, check_length, copy_own};
use crate::coll::{Allgather, Alltoall, Blocks, Direction, NeighbourExchange, Role, Rooted, Team};
use crate::{Buffer, Result};

/// A longer block with only one reader gains from the transport's pipeline.
pub(super) const LONGEST_DIRECT: usize = 8 << 10;

impl Algorithm for NeighbourExchange {
    const RING_USE: RingUse = RingUse::Never;
}

#[inline(always)]
fn deliver(source: usize, data: Span, to: &Buffer) -> Result<()> {
    check_length(source, data.len(), to.len()).map(|()| data.unpack(to, 0))
}

/// How a member lays out a block for each of the others. Blocks of one length lie back to back. Others follow a table of
/// where each ends. The low bit tells which it is, and the rest is the length of a block, or else of everything.
#[derive(Clone, Copy)]
struct Bundle(u64);

type End = u32;

impl Bundle {
    #[inline(always)]
    fn of(ring: &Ring, blocks: &Blocks) -> Self {
        let total = || ring.others().map(|to| blocks.get(to).len() + size_of::<End>()).sum::<usize>() as u64;
        Self(blocks.even_len().map_or_else(|| total() << 1 | 1, |len| (len as u64) << 1))
    }

    #[inline(always)]
    fn even_len(self) -> Option<usize> {
        (self.0 & 1 == 0).then_some((self.0 >> 1) as usize)
    }

    #[inline(always)]
    fn len(self, ring: &Ring) -> usize {
        self.even_len().map_or((self.0 >> 1) as usize, |len| len.saturating_mul(ring.size() - 1))
    }

    #[inline(always)]
    fn step(self, ring: &Ring, limit: usize, awaited: Range<usize>) -> Step {
        Step { len: if self.len(ring) <= limit { self.len(ring) } else { 0 }, signature: self.0, awaited }
    }

    #[inline(always)]
    fn write(ring: &Ring, blocks: &Blocks, room: Span) {
        if room.len() == 0 {
            return;
        }
        let table = if blocks.even_len().is_some() { 0 } else { (ring.size() - 1) * size_of::<End>() };
        let mut end = table;
        for (index, to) in ring.others().enumerate() {
            let block = blocks.get(to);
            end += block.len();
            room.part(end - block.len()..end).pack(&block, 0);
            if table != 0 {
                room.buffer().write(index * size_of::<End>(), &(end as End).to_ne_bytes());
            }
        }
    }

    /// This member's block in the bundle of `from`.
    #[inline(always)]
    fn block(ring: &Ring, from: usize) -> Span {
        let (bundle, index) = (Self(ring.signature(from)), ring.rank() - usize::from(ring.rank() > from));
        let data = ring.data(from, bundle.len(ring));
        let end = |index: usize| {
            let mut end = [0; size_of::<End>()];
            data.buffer().read(index * size_of::<End>(), &mut end);
            End::from_ne_bytes(end) as usize
        };
        data.part(match bundle.even_len() {
            Some(len) => index * len..(index + 1) * len,
            None => index.checked_sub(1).map_or((ring.size() - 1) * size_of::<End>(), end)..end(index),
        })
    }
}

impl Alltoall {
    #[inline(always)]
    fn source(&self) -> &Blocks {
        self.outgoing.as_ref().unwrap_or(&self.incoming)
    }
}

impl Algorithm for Alltoall {
    const RING_USE: RingUse = RingUse::SetsUp;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        Some(Bundle::of(ring, self.source()).step(ring, BUFFER, ring.everyone()))
    }

    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span) {
        Bundle::write(ring, self.source(), room);
    }

    #[inline(always)]
    fn meanwhile(&self, ring: &Ring) {
        if let Some(outgoing) = self.outgoing.as_ref().filter(|_| Bundle(ring.own_signature()).len(ring) <= BUFFER) {
            // `read` reports the error.
            let _ = copy_own(ring.rank(), &outgoing.get(ring.rank()), &self.incoming.get(ring.rank()));
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let (rank, fits) = (ring.rank(), |ring: &Ring, signature| Bundle(signature).len(ring) <= BUFFER);
        let is_unanimous = ring.is_unanimous();
        let all_fit = fits(ring, ring.own_signature())
            && (is_unanimous || ring.others().all(|other| fits(ring, ring.signature(other))));
        all_fit.then(|| {
            check_length(rank, self.source().len_of(rank), self.incoming.len_of(rank))?;
            ring.others().try_for_each(|from| deliver(from, Bundle::block(ring, from), &self.incoming.get(from)))
        })
    }
}

impl Algorithm for Allgather {
    const RING_USE: RingUse = RingUse::SetsUp;
    const HAS_LOCAL_PART: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let len = self.own.as_ref().map_or_else(|| self.all.len_of(ring.rank()), Buffer::len);
        Some(Step { len: if len <= BUFFER { len } else { 0 }, signature: len as u64, awaited: ring.everyone() })
    }

    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span) {
        match &self.own {
            Some(own) => room.pack(own, 0),
            None => room.pack(&self.all.get(ring.rank()), 0),
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let is_unanimous = ring.is_unanimous();
        let all_fit = ring.own_signature() <= BUFFER as u64
            && (is_unanimous || ring.others().all(|other| ring.signature(other) <= BUFFER as u64));
        all_fit.then(|| {
            self.own.as_ref().map_or(Ok(()), |own| copy_own(ring.rank(), own, &self.all.get(ring.rank())))?;
            let given = |from| ring.data(from, ring.signature(from) as usize);
            ring.others().try_for_each(|from| deliver(from, given(from), &self.all.get(from)))
        })
    }
}

#[inline(always)]
fn longest_scatter(ring: &Ring) -> usize {
    BUFFER.min(LONGEST_DIRECT * (ring.size() - 1))
}

/// The root of a scatter decides for all. In a gather each member decides for its own block.
impl Algorithm for Rooted {
    const RING_USE: RingUse = RingUse::IfPresent;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let len = self.own.as_ref().map_or(0, Buffer::len);
        Some(match (self.direction, &self.all) {
            (Direction::Scatter, Some(all)) => Bundle::of(ring, all).step(ring, longest_scatter(ring), 0..0),
            (Direction::Scatter, None) => {
                let root = self.role.root(ring.rank());
                Step { len: 0, signature: 0, awaited: root..root + 1 }
            }
            (Direction::Gather, Some(_)) => Step { len: 0, signature: 0, awaited: ring.everyone() },
            (Direction::Gather, None) => {
                Step { len: if len <= LONGEST_DIRECT { len } else { 0 }, signature: len as u64, awaited: 0..0 }
            }
        })
    }

    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span) {
        match (self.direction, &self.own, &self.all) {
            (Direction::Scatter, _, Some(all)) => Bundle::write(ring, all, room),
            (Direction::Gather, Some(own), None) => room.pack(own, 0),
            _ => {}
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let (rank, root) = (ring.rank(), self.role.root(ring.rank()));
        let is_short = |member| ring.signature(member) <= LONGEST_DIRECT as u64;
        match (self.direction, &self.own, &self.all) {
            (Direction::Scatter, ..) if Bundle(ring.signature(root)).len(ring) > longest_scatter(ring) => None,
            (Direction::Scatter, Some(own), Some(all)) => Some(copy_own(rank, &all.get(rank), own)),
            (Direction::Scatter, Some(own), None) => Some(deliver(root, Bundle::block(ring, root), own)),
            (Direction::Scatter, None, _) => Some(Ok(())),
            (Direction::Gather, _, Some(all)) => ring.others().all(is_short).then(|| self.gather_short(ring, all)),
            (Direction::Gather, _, None) => (ring.own_signature() <= LONGEST_DIRECT as u64).then_some(Ok(())),
        }
    }

    async fn later_steps(&self, team: &Team, ring: &mut Ring) -> Result<bool> {
        let mut steps = Steps::new(team);
        match (self.direction, self.role, &self.own, &self.all) {
            (Direction::Gather, _, _, Some(all)) => {
                let long = ring.others().filter(|other| ring.signature(*other) > LONGEST_DIRECT as u64);
                self.serve(&mut steps, long.map(|other| other..other + 1), |ranks| all.get(ranks.start)).await;
                steps.note(self.gather_short(ring, all));
            }
            (Direction::Gather, Role::Member { root }, Some(own), _) => steps.send(root, own.clone()).await,
            _ => return Ok(false),
        }
        steps.outcome().map(|()| true)
    }
}

impl Rooted {
    /// The root's own block, and those that are on the ring.
    #[inline(always)]
    fn gather_short(&self, ring: &Ring, all: &Blocks) -> Result<()> {
        self.own.as_ref().map_or(Ok(()), |own| copy_own(ring.rank(), own, &all.get(ring.rank())))?;
        ring.others().try_for_each(|from| match ring.signature(from) as usize {
            len @ ..=LONGEST_DIRECT => deliver(from, ring.data(from, len), &all.get(from)),
            _ => Ok(()),
        })
    }
}
