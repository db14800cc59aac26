//! Reduce and the scans on a ring. Operands flow one way, so those who only give them run ahead. A long vector is a
//! *stream* of pieces, one in each step. One member's signature says how many those are, and the others take as many steps
//! whatever their own lengths.

use std::ops::Range;

use ferrule_sys::steps::BUFFER;

use super::reductions::{READ_WHOLE, goes_whole, in_shares};
use super::ring::INLINE;
use super::{Algorithm, Ring, Step};
use crate::Result;
use crate::coll::scratch::{Span, pieces};
use crate::coll::tree::{fold, fold_prefix};
use crate::coll::{Reduce, Reduction, Role, Scan, Team};

/// The readers combine one piece while the writers copy the next.
const PIECE: usize = 64 << 10;
/// With more ranks than cores, running ahead is worth more than sharing the work on a vector up to this long.
const LONGEST_AHEAD: usize = 32 << 10;
/// In a scan each member combines the operands of all before it. With up to so many members that is no more work than
/// doubling, which also copies in each round.
const MOST_SCANNERS: usize = 8;
/// The same with more ranks than cores, where each of those rounds is also one of the scheduler.
const MOST_SCANNERS_OVERSUBSCRIBED: usize = 16;

#[derive(Clone, Copy)]
struct Stream {
    len: usize,
    piece: usize,
}

impl Stream {
    /// Tells its signature from any other.
    const MARK: u64 = 1 << 63;
    const LEN_BITS: u32 = 44;

    /// The program's operation may throw, and its member would then miss steps, so that gets only one.
    #[inline(always)]
    fn of(ring: &Ring, reduction: &Reduction) -> Option<Self> {
        let (len, reducer) = (reduction.input.len(), &reduction.reducer);
        let piece = if ring.is_oversubscribed || reducer.is_programs() { BUFFER } else { PIECE };
        if len <= piece {
            return Some(Self { len, piece });
        }
        if reducer.is_programs() || len >> Self::LEN_BITS != 0 {
            return None;
        }
        Some(Self { len, piece: reducer.whole_units(piece) })
    }

    #[inline(always)]
    fn signature(self) -> u64 {
        Self::MARK | (self.piece as u64) << Self::LEN_BITS | self.len as u64
    }

    #[inline(always)]
    fn of_signature(signature: u64) -> Option<Self> {
        let (len, piece) = (signature % (1 << Self::LEN_BITS), (signature & !Self::MARK) >> Self::LEN_BITS);
        (signature & Self::MARK != 0).then_some(Self { len: len as usize, piece: piece as usize })
    }

    #[inline(always)]
    fn is_one_step(self) -> bool {
        self.len <= self.piece
    }

    #[inline(always)]
    fn first_step(self, writes: bool, awaited: Range<usize>) -> Step {
        Step { len: if writes { self.len.min(self.piece) } else { 0 }, signature: self.signature(), awaited }
    }

    /// Goes on once the first step has been posted and waited for. `combine` gets each member's piece and the output's. A
    /// member that disagrees with one that it reads does neither, and those who read it disagree too.
    async fn follow(
        self,
        ring: &mut Ring,
        reduction: &Reduction,
        writes: bool,
        awaited: Range<usize>,
        combine: impl Fn(&dyn Fn(usize) -> Span, Span),
    ) -> Result<bool> {
        let (signature, outcome) = (ring.own_signature(), ring.compare(awaited.clone()));
        let packed = reduction.pack();
        for piece in pieces(self.len, self.piece) {
            if piece.start > 0 {
                let len = if writes && outcome.is_ok() { piece.len() } else { 0 };
                let room = ring.reserve(len).await?;
                if len > 0 {
                    room.copy_from(packed.input.part(piece.clone()));
                }
                ring.post(signature);
                ring.prepare_later_post(len);
                ring.wait(if outcome.is_ok() { awaited.clone() } else { 0..0 }).await?;
            }
            if outcome.is_ok() && packed.output.len() > 0 {
                combine(&ring.operands_from(0, packed.input.part(piece.clone())), packed.output.part(piece));
            }
        }
        reduction.unpack(&packed, outcome).map(|()| true)
    }
}

impl Reduce {
    #[inline(always)]
    fn awaited(&self, ring: &Ring) -> Range<usize> {
        if self.role == Role::Root { ring.everyone() } else { 0..0 }
    }

    /// Of two members, the one that is not the root decides. More share the work on a long vector.
    #[inline(always)]
    fn given_stream(&self, ring: &Ring) -> Option<Stream> {
        match self.role {
            _ if ring.size() != 2 => None,
            Role::Root => Stream::of_signature(ring.signature(1 - ring.rank())),
            _ => Stream::of_signature(ring.own_signature()),
        }
    }
}

impl Algorithm for Reduce {
    const IS_ONE_WAY: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        let (len, writes, awaited) = (self.reduction.input.len(), self.role != Role::Root, self.awaited(ring));
        if ring.size() == 2 {
            return Some(Stream::of(ring, &self.reduction)?.first_step(writes, awaited));
        }
        let is_whole = goes_whole(ring, &self.reduction) || ring.is_oversubscribed && len <= LONGEST_AHEAD;
        is_whole.then_some(Step { len: if writes { len } else { 0 }, signature: self.reduction.signature(), awaited })
    }

    #[inline(always)]
    fn write(&self, _: &Ring, room: Span, _: u64) {
        room.pack(&self.reduction.input, 0);
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        if self.given_stream(ring).is_some_and(|stream| !stream.is_one_step()) {
            return None;
        }
        if self.role != Role::Root {
            return Some(Ok(()));
        }
        let outcome = ring.compare(ring.others());
        if outcome.is_ok() {
            self.reduction.fold_whole(ring);
        }
        Some(outcome)
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        let (reduction, is_root) = (&self.reduction, self.role == Role::Root);
        let Some(stream) = self.first_step(ring).and_then(|_| self.given_stream(ring)) else {
            return in_shares(ring, reduction, is_root).await;
        };
        let combine = |operand: &dyn Fn(usize) -> Span, output| fold(&reduction.reducer, 2, operand, output);
        stream.follow(ring, reduction, !is_root, self.awaited(ring), combine).await
    }
}

impl Scan {
    #[inline(always)]
    fn stream(&self, ring: &Ring) -> Option<Stream> {
        let (len, size) = (self.reduction.input.len(), ring.size());
        let most = if ring.is_oversubscribed { MOST_SCANNERS_OVERSUBSCRIBED } else { MOST_SCANNERS };
        if size > most && (ring.is_large() || len > INLINE && len.saturating_mul(size - 1) > READ_WHOLE) {
            return None;
        }
        Stream::of(ring, &self.reduction)
    }

    #[inline(always)]
    fn combine(&self, rank: usize, operand: impl Fn(usize) -> Span, output: Span) {
        fold_prefix(&self.reduction.reducer, rank + usize::from(!self.is_exclusive), operand, output);
    }
}

/// The first member decides for all, also whether it is left to messages.
impl Algorithm for Scan {
    const IS_ONE_WAY: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        Some(match self.stream(ring) {
            Some(stream) => stream.first_step(ring.rank() + 1 < ring.size(), 0..ring.rank()),
            None => Step { len: 0, signature: 0, awaited: 0..ring.rank().min(1) },
        })
    }

    #[inline(always)]
    fn write(&self, _: &Ring, room: Span, _: u64) {
        room.pack(&self.reduction.input, 0);
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let rank = ring.rank();
        if !Stream::of_signature(if rank == 0 { ring.own_signature() } else { ring.signature(0) })?.is_one_step() {
            return None;
        }
        // A member with no stream has waited only for the first, and the comparison ends there.
        let outcome = ring.compare(0..rank);
        if outcome.is_ok() {
            self.reduction.with_spans(
                #[inline(always)]
                |input, output| self.combine(rank, ring.operands_from(0, input), output),
            );
        }
        Some(outcome)
    }

    async fn later_steps(&self, _: &Team, ring: &mut Ring) -> Result<bool> {
        let (Some(stream), rank) = (Stream::of_signature(ring.signature(0)), ring.rank()) else { return Ok(false) };
        let combine = |operand: &dyn Fn(usize) -> Span, output| self.combine(rank, operand, output);
        stream.follow(ring, &self.reduction, rank + 1 < ring.size(), 0..rank, combine).await
    }
}
