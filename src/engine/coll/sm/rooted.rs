//! Gather and scatter on a ring. The root of a scatter decides for all whether the blocks are there or are left to
//! messages. In a gather each member decides for its own. Between two members, either is a broadcast of one block.

use ferrule_sys::steps::BUFFER;

use super::bundle::{Bundle, LONGEST_CUT, deliver};
use super::{Algorithm, Ring, Step};
use crate::coll::scratch::Span;
use crate::coll::steps::{Steps, check_length, copy_own};
use crate::coll::{Blocks, Broadcast, Direction, Role, Rooted, Team};
use crate::{Buffer, Result};

/// A longer block with only one reader gains from the transport's pipeline.
pub(super) const LONGEST_DIRECT: usize = 8 << 10;

/// With more ranks than cores there is no pipeline, and a message that is not eager costs a round of the scheduler.
#[inline(always)]
fn longest_whole(ring: &Ring) -> usize {
    if ring.is_oversubscribed { BUFFER } else { LONGEST_DIRECT }
}

impl Algorithm for Rooted {
    const IS_ONE_WAY: bool = true;

    #[inline(always)]
    fn first_step(&self, ring: &Ring) -> Option<Step> {
        Some(match (self.direction, &self.all) {
            _ if ring.size() == 2 => return self.between_two(ring).first_step(ring),
            (Direction::Scatter, Some(all)) => {
                let whole = BUFFER.min(longest_whole(ring) * (ring.size() - 1));
                let cut = if ring.is_oversubscribed { [usize::MAX, LONGEST_CUT] } else { [LONGEST_DIRECT; 2] };
                Bundle::of(ring, all, whole, cut).step(ring, 0..0)
            }
            (Direction::Scatter, None) => {
                let root = self.role.root(ring.rank());
                Step { len: 0, signature: 0, awaited: root..root + 1 }
            }
            (Direction::Gather, Some(_)) => Step { len: 0, signature: 0, awaited: ring.everyone() },
            (Direction::Gather, None) => {
                let len = self.own.as_ref().map_or(0, Buffer::len);
                Step { len: if len <= longest_whole(ring) { len } else { 0 }, signature: len as u64, awaited: 0..0 }
            }
        })
    }

    #[inline(always)]
    fn write(&self, ring: &Ring, room: Span, signature: u64) {
        match (self.direction, &self.own, &self.all) {
            (Direction::Scatter, _, Some(all)) if ring.size() == 2 => room.pack(&all.get(1 - ring.rank()), 0),
            (Direction::Scatter, _, Some(all)) => Bundle::from_signature(signature).write(ring, all, room, 0),
            (Direction::Gather, Some(own), None) => room.pack(own, 0),
            _ => {}
        }
    }

    #[inline(always)]
    fn meanwhile(&self, ring: &Ring) {
        if let (Direction::Gather, Some(own), Some(all)) = (self.direction, &self.own, &self.all) {
            // `finish_own` reports the error.
            let _ = copy_own(ring.rank(), own, &all.get(ring.rank()));
        }
    }

    #[inline(always)]
    fn read(&self, ring: &mut Ring) -> Option<Result<()>> {
        let (root, longest) = (self.role.root(ring.rank()), longest_whole(ring) as u64);
        let outcome = match (self.direction, &self.own, &self.all) {
            _ if ring.size() == 2 => self.between_two(ring).read(ring)?,
            (Direction::Scatter, ..) if !Bundle::posted_by(ring, root).is_whole() => return None,
            (Direction::Scatter, Some(own), None) => Bundle::posted_by(ring, root).read(ring, root, own, 0),
            (Direction::Scatter, ..) => Ok(()),
            (Direction::Gather, _, Some(all)) if ring.all_others(|len| len <= longest) => gather_posted(ring, all),
            (Direction::Gather, _, None) if ring.own_signature() <= longest => Ok(()),
            (Direction::Gather, ..) => return None,
        };
        Some(if outcome.is_ok() { self.finish_own(ring.rank()) } else { outcome })
    }

    async fn later_steps(&self, team: &Team, ring: &mut Ring) -> Result<bool> {
        let (mut steps, root) = (Steps::new(team), self.role.root(ring.rank()));
        match (self.direction, &self.own, &self.all) {
            _ if ring.size() == 2 => steps.note(self.between_two(ring).later_steps(team, ring).await.map(drop)),
            (Direction::Gather, _, Some(all)) => {
                let long = ring.others().filter(|other| ring.signature(*other) > longest_whole(ring) as u64);
                self.serve(&mut steps, long.map(|other| other..other + 1), |ranks| all.get(ranks.start)).await;
                steps.note(gather_posted(ring, all));
            }
            (Direction::Gather, Some(own), None) => steps.send(root, own.clone()).await,
            _ if Bundle::posted_by(ring, root) == Bundle::Absent => return Ok(false),
            _ => steps.note(self.scatter_pieces(ring, root).await),
        }
        steps.outcome().and_then(|()| self.finish_own(ring.rank())).map(|()| true)
    }
}

#[inline(always)]
fn gather_posted(ring: &Ring, all: &Blocks) -> Result<()> {
    for from in ring.others() {
        let len = ring.signature(from) as usize;
        if len <= longest_whole(ring) {
            deliver(from, ring.data(from, len), &all.get(from))?;
        }
    }
    Ok(())
}

impl Rooted {
    #[inline(always)]
    fn between_two(&self, ring: &Ring) -> Broadcast {
        let other = 1 - ring.rank();
        let buffer = match (&self.own, &self.all) {
            (_, Some(all)) => all.get(other),
            (Some(own), None) => own.clone(),
            (None, None) => Buffer::EMPTY,
        };
        let gives = self.all.is_some() == (self.direction == Direction::Scatter);
        Broadcast { buffer, role: if gives { Role::Root } else { Role::Member { root: other } } }
    }

    /// The root of a scatter copies its own block last, while the others read theirs. That of a gather has done it first.
    #[inline(always)]
    fn finish_own(&self, rank: usize) -> Result<()> {
        match (self.direction, &self.own, &self.all) {
            (Direction::Scatter, Some(own), Some(all)) => copy_own(rank, &all.get(rank), own),
            (Direction::Gather, Some(own), Some(all)) => check_length(rank, own.len(), all.len_of(rank)),
            _ => Ok(()),
        }
    }

    async fn scatter_pieces(&self, ring: &mut Ring, root: usize) -> Result<()> {
        let (bundle, signature, mut outcome) = (Bundle::posted_by(ring, root), ring.own_signature(), Ok(()));
        if let Some(all) = &self.all {
            for step in 1..bundle.steps(ring) {
                let room = ring.reserve(BUFFER).await?;
                bundle.write(ring, all, room, step);
                ring.post(signature);
                ring.wake_sleepers();
            }
        } else if let Some(own) = &self.own {
            for step in 0..bundle.steps(ring) {
                if step > 0 {
                    ring.empty_step(0, root..root + 1).await?;
                }
                outcome = outcome.and(bundle.read(ring, root, own, step));
            }
        }
        outcome
    }
}
