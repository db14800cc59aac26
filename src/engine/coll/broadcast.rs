//! Barrier and broadcast.

use super::sm::Ring;
use super::steps::{Steps, Subteam, doublings};
use super::{Collective, Family, Role, Team, hosts};
use crate::{Buffer, Result};

pub struct Barrier;

impl Collective for Barrier {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Barrier
    }

    fn run_alone(&self) -> Option<Result<()>> {
        Some(Ok(()))
    }

    async fn run(&self, team: &Team, ring: Option<&mut Ring>) -> Result<()> {
        let side = team.own_side();
        let mut steps = Steps::new(side.as_ref().unwrap_or(team)).with_ring(ring);
        match (team.layout(), steps.everyone()) {
            (Some(layout), _) => Box::pin(hosts::barrier(&mut steps, layout)).await,
            (None, everyone) => dissemination_barrier(&mut steps, everyone).await,
        }
        if let Some(side) = &side {
            swap_and_broadcast(&mut steps, team, side, Buffer::EMPTY, &Buffer::EMPTY).await;
        }
        steps.outcome()
    }
}

/// Returns once every member has entered, in both groups if the team spans two.
pub async fn barrier(team: &Team) -> Result<()> {
    Barrier.run(team, None).await
}

/// Returns once every member of the subteam has entered.
pub(super) async fn dissemination_barrier(steps: &mut Steps<'_>, subteam: Subteam<impl Fn(usize) -> usize>) {
    for distance in doublings(subteam.size) {
        steps.swap(subteam.ahead(distance), Buffer::EMPTY, subteam.behind(distance), Buffer::EMPTY).await;
    }
}

/// Gives the whole of each group of `team` what the other group's rank 0 has in `outgoing`.
pub(super) async fn swap_and_broadcast<'a>(
    steps: &mut Steps<'a>,
    team: &'a Team,
    side: &'a Team,
    outgoing: Buffer,
    incoming: &Buffer,
) {
    if team.rank() == 0 {
        steps.team = team;
        steps.swap(0, outgoing, 0, incoming.clone()).await;
    }
    steps.team = side;
    binomial_broadcast(steps, steps.everyone(), incoming, 0).await;
}

pub struct Broadcast {
    pub buffer: Buffer,
    pub role: Role,
}

impl Collective for Broadcast {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Broadcast
    }

    fn run_alone(&self) -> Option<Result<()>> {
        Some(Ok(()))
    }

    async fn run(&self, team: &Team, ring: Option<&mut Ring>) -> Result<()> {
        let Some(side) = team.own_side() else {
            return in_one_group(Steps::new(team).with_ring(ring), &self.buffer, self.role.root(team.rank())).await;
        };
        let mut steps = Steps::new(team);
        match self.role {
            Role::Root => steps.send(0, self.buffer.clone()).await,
            Role::Member { root } => {
                if team.rank() == 0 {
                    steps.receive(root, self.buffer.clone()).await;
                }
                steps.team = &side;
                let everyone = steps.everyone();
                binomial_broadcast(&mut steps, everyone, &self.buffer, 0).await;
            }
            Role::Idle => {}
        }
        steps.outcome()
    }
}

/// The team must not span two groups.
pub async fn broadcast(team: &Team, buffer: &Buffer, root: usize) -> Result<()> {
    in_one_group(Steps::new(team), buffer, root).await
}

async fn in_one_group(mut steps: Steps<'_>, buffer: &Buffer, root: usize) -> Result<()> {
    match (steps.team.layout(), steps.everyone()) {
        (Some(layout), _) => Box::pin(hosts::broadcast(&mut steps, layout, buffer, root)).await,
        (None, everyone) => binomial_broadcast(&mut steps, everyone, buffer, root).await,
    }
    steps.outcome()
}

/// A binomial tree, from the member that is number `root` in the subteam.
pub(super) async fn binomial_broadcast(
    steps: &mut Steps<'_>,
    subteam: Subteam<impl Fn(usize) -> usize>,
    buffer: &Buffer,
    root: usize,
) {
    let size = subteam.size;
    let relative = (subteam.position + size - root) % size;
    let reach = if relative == 0 { size } else { 1 << relative.trailing_zeros() };
    if relative != 0 {
        steps.receive(subteam.behind(reach), buffer.clone()).await;
    }
    // Most sends end at once, and an empty vector costs nothing.
    let mut unfinished = Vec::new();
    for distance in doublings(reach.min(size - relative)).rev() {
        unfinished.extend(steps.finish_now(steps.start_send(subteam.ahead(distance), buffer.clone())));
    }
    for send in unfinished {
        steps.finish(send).await;
    }
}
