//! Allgather, by Bruck's algorithm: in each step a member passes on all the blocks that it has, so their number doubles.

use std::ops::Range;

use super::alltoall::exchange;
use super::scratch::Scratch;
use super::sm::Ring;
use super::steps::{Batch, Steps, Subteam, copy_own, doublings};
use super::{Blocks, Collective, Family, Team, hosts};
use crate::{Buffer, Result};

pub struct Allgather {
    /// `None` if it is in place.
    pub own: Option<Buffer>,
    pub all: Blocks,
}

impl Collective for Allgather {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Allgather
    }

    fn run_alone(&self) -> Option<Result<()>> {
        Some(self.own.as_ref().map_or(Ok(()), |own| copy_own(0, own, &self.all.get(0))))
    }

    async fn run(&self, team: &Team, ring: Option<&mut Ring>) -> Result<()> {
        let mut steps = Steps::new(team).with_ring(ring);
        let (rank, size) = steps.position();
        match (&self.own, team.own_side()) {
            (Some(own), Some(side)) => {
                exchange(&mut steps, Some(side.size()), &Blocks::same(own.clone()), &self.all).await
            }
            _ => {
                if let Some(own) = &self.own {
                    steps.copy(own, &self.all.get(rank));
                }
                if let Some(layout) = team.layout() {
                    hosts::allgather(&mut steps, layout, &self.all).await;
                } else if self.all.run(0..size).is_some() {
                    let everyone = steps.everyone();
                    bruck_allgather(&mut steps, everyone, &self.all).await;
                } else {
                    self.through_scratch(&mut steps).await;
                }
            }
        }
        steps.outcome()
    }
}

impl Allgather {
    async fn through_scratch(&self, steps: &mut Steps<'_>) {
        let (rank, size) = steps.position();
        let lens = || (0..size).map(|index| self.all.get(index).len());
        let scratch = Scratch::new(lens().sum());
        let packed = Blocks::cut(scratch.span(), lens());
        packed.get(rank).copy_from(&self.all.get(rank));
        bruck_allgather(steps, steps.everyone(), &packed).await;
        for other in (0..size).filter(|&other| other != rank && steps.is_ok()) {
            self.all.get(other).copy_from(&packed.get(other));
        }
    }
}

/// `blocks` are those of the subteam's members, and must be adjacent. After the step at `distance`, a member has twice
/// that many, from its own on.
pub(super) async fn bruck_allgather(steps: &mut Steps<'_>, subteam: Subteam<impl Fn(usize) -> usize>, blocks: &Blocks) {
    let Subteam { position, size, .. } = subteam;
    let run = |ranks| blocks.run(ranks).expect("the blocks are adjacent");
    let mut batch = Batch::new();
    for distance in doublings(size) {
        let (to, from, count) = (subteam.behind(distance), subteam.ahead(distance), distance.min(size - distance));
        batch.extend(around(position, count, size).map(|ranks| steps.start_send(to, run(ranks))));
        batch.extend(
            around((position + distance) % size, count, size).map(|ranks| steps.start_receive(from, run(ranks))),
        );
        steps.finish_all(&mut batch).await;
    }
}

/// `count` ranks from `first` on, in two ranges if they wrap around.
fn around(first: usize, count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    [first..size.min(first + count), 0..(first + count).saturating_sub(size)]
        .into_iter()
        .filter(|ranks| !ranks.is_empty())
}
