//! Neighbourhood collectives on a ring. A member posts all its blocks, or else sends them all in messages, and waits only
//! for its sources. Two members that both send and receive keep long blocks on the ring too.

use ferrule_sys::steps::BUFFER;

use super::blocks::exchange_pieces;
use super::bundle::{deliver, entry, set_entry, table_len};
use super::ring::{INLINE, tradable};
use super::{Algorithm, Ring, Step};
use crate::coll::scratch::Span;
use crate::coll::steps::{Steps, copy_own, disagreement};
use crate::coll::{NeighbourExchange, Team};
use crate::{Buffer, Result};

/// In a larger ring, making sure that all members have read a buffer would cost more than a few messages.
const MOST_MEMBERS: usize = 32;
/// A member that reads only some others must now and then wait for all before it has a free buffer. Long blocks make that often.
const LONGEST_FOR_FEW: usize = 16 << 10;
const MOST_ENTRIES: usize = u8::MAX as usize;

/// What a member has posted: a table that gives the destination and the end of each block, and then the blocks. With no
/// entries there is one block, for any destination.
#[derive(Clone, Copy)]
struct Listing {
    /// If it is more than a buffer holds, nothing is there.
    len: usize,
    entries: usize,
    /// Whether the member waits for all others.
    reads_all: bool,
}

impl Listing {
    #[inline(always)]
    fn from_signature(signature: u64) -> Self {
        Self {
            len: (signature >> 16) as usize,
            entries: usize::from((signature >> 8) as u8),
            reads_all: signature & 1 != 0,
        }
    }

    #[inline(always)]
    fn signature(self) -> u64 {
        (self.len << 16 | self.entries << 8) as u64 | u64::from(self.reads_all)
    }

    #[inline(always)]
    fn is_posted(self) -> bool {
        self.len <= BUFFER
    }
}

#[inline(always)]
fn has_posted_blocks(ring: &Ring, member: usize) -> bool {
    Listing::from_signature(ring.signature(member)).is_posted()
}

impl NeighbourExchange {
    #[inline(always)]
    fn listing(&self, ring: &Ring) -> Listing {
        let (mut count, mut total, mut read) = (0, 0_usize, 1_u64 << ring.rank());
        for (index, _) in self.destinations() {
            (count, total) = (count + 1, total.saturating_add(self.outgoing.len_of(index)));
        }
        for (_, from) in self.sources() {
            read |= 1 << from;
        }
        let (entries, len) = match count {
            0 | 1 => (0, total),
            _ if self.outgoing.is_same() => (0, self.outgoing.len_of(0)),
            ..=MOST_ENTRIES => (count, total.saturating_add(table_len(count))),
            _ => (0, usize::MAX),
        };
        let reads_all = read + 1 == 1 << ring.size();
        Listing {
            len: if len <= if reads_all { BUFFER } else { LONGEST_FOR_FEW } { len } else { BUFFER + 1 },
            entries,
            reads_all,
        }
    }

    #[inline(always)]
    fn take_posted(&self, ring: &Ring) -> Result<()> {
        // For each source, the first entry that has not been looked at.
        let mut next = [0_u8; MOST_MEMBERS];
        for (index, from) in self.sources() {
            let listing @ Listing { len, entries, .. } = Listing::from_signature(ring.signature(from));
            if !listing.is_posted() {
                continue;
            }
            let mut block = ring.data(from, len);
            if entries > 0 {
                let is_mine = |at: &usize| entry(block, *at) % MOST_MEMBERS == ring.rank();
                let at = (usize::from(next[from])..entries).find(is_mine).ok_or_else(disagreement)?;
                let end = |at| entry(block, at) / MOST_MEMBERS;
                next[from] = at as u8 + 1;
                block = block.part(at.checked_sub(1).map_or(table_len(entries), end)..end(at));
            }
            deliver(from, block, &self.incoming.get(index))?;
        }
        Ok(())
    }
}

impl NeighbourExchange {
    /// For two members that read each other, when the blocks of either are too long for one step.
    async fn swap_in_turn(&self, ring: &mut Ring) -> Result<()> {
        let (rank, mut outcome) = (ring.rank(), Ok(()));
        let outgoing =
            |to| self.destinations().filter(move |edge| edge.1 == to).map(|(index, _)| self.outgoing.get(index));
        let incoming =
            |from| self.sources().filter(move |edge| edge.1 == from).map(|(index, _)| self.incoming.get(index));
        let (mut sent, mut received) = (outgoing(1 - rank), incoming(1 - rank));
        while let blocks @ ((Some(_), _) | (_, Some(_))) = (sent.next(), received.next()) {
            let (given, taken) = (blocks.0.unwrap_or(Buffer::EMPTY), blocks.1.unwrap_or(Buffer::EMPTY));
            ring.reserve(tradable(given.len().min(BUFFER))).await?.first(given.len().min(BUFFER)).pack(&given, 0);
            ring.post(given.len() as u64);
            ring.wait(ring.everyone()).await?;
            ring.trade_buffers(|_, len| len > INLINE as u64);
            outcome = outcome.and(exchange_pieces(ring, &given, |_| taken.clone()).await?);
        }
        outcome.and(outgoing(rank).zip(incoming(rank)).try_for_each(|(from, to)| copy_own(rank, &from, &to)))
    }
}

impl Algorithm for NeighbourExchange {
    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        if ring.size() > MOST_MEMBERS {
            return None;
        }
        let listing = self.listing(ring);
        let (len, awaited) = (if listing.is_posted() { listing.len } else { 0 }, usize::from(listing.reads_all));
        Some(Step { len, signature: listing.signature(), awaited: 0..awaited * ring.size() })
    }

    #[inline(always)]
    fn write(&self, _: &Ring, room: Span, signature: u64) {
        let entries = Listing::from_signature(signature).entries;
        if entries == 0 || room.len() == 0 {
            if let Some((index, _)) = self.destinations().next() {
                room.pack(&self.outgoing.get(index), 0);
            }
            return;
        }
        let mut end = table_len(entries);
        for (at, (index, to)) in self.destinations().enumerate() {
            let block = self.outgoing.get(index);
            end += block.len();
            room.part(end - block.len()..end).pack(&block, 0);
            set_entry(room, at, end * MOST_MEMBERS + to);
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let own = Listing::from_signature(ring.own_signature());
        if own.reads_all {
            ring.trade_buffers(|_, signature| {
                let theirs = Listing::from_signature(signature);
                theirs.reads_all && theirs.is_posted() && theirs.len > INLINE
            });
        }
        if !own.is_posted() {
            return None;
        }
        for (_, from) in self.sources() {
            if !(own.reads_all || ring.try_wait(from..from + 1)) || !has_posted_blocks(ring, from) {
                return None;
            }
        }
        Some(self.take_posted(ring))
    }

    async fn later_steps(&self, team: &Team, ring: &mut Ring) -> Result<bool> {
        if ring.size() > MOST_MEMBERS {
            return Ok(false);
        }
        for (_, from) in self.sources() {
            ring.wait(from..from + 1).await?;
        }
        let reads_all = |member| Listing::from_signature(ring.signature(member)).reads_all;
        if ring.size() == 2 && reads_all(ring.rank()) && reads_all(1 - ring.rank()) {
            return self.swap_in_turn(ring).await.map(|()| true);
        }
        let (mut steps, sends) = (Steps::new(team), !has_posted_blocks(ring, ring.rank()));
        if sends && !self.sources().any(|(_, from)| has_posted_blocks(ring, from)) {
            return Ok(false);
        }
        self.by_messages(&mut steps, sends, |from| !has_posted_blocks(ring, from)).await;
        steps.note(self.take_posted(ring));
        steps.outcome().map(|()| true)
    }
}
