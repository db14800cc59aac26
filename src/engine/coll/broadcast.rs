//! Barrier and broadcast.

use super::board::{Board, moves};
use super::form::BoardUse;
use super::steps::{Batch, Circle, Steps, doublings};
use super::{Collective, Family, Role, Team, hosts};
use crate::{Buffer, Result};

pub struct Barrier;

impl Collective for Barrier {
    fn family(&self) -> Family {
        Family::Barrier
    }

    #[inline(always)]
    fn board_use(&self) -> BoardUse {
        BoardUse::SetsUp
    }

    #[inline(always)]
    fn on_board(&self, board: &mut Board) -> Option<Result<()>> {
        Some(moves::barrier(board))
    }

    fn run(&self, team: &Team) -> impl Future<Output = Result<()>> + Send {
        barrier(team)
    }
}

/// Returns once every member has entered, in both groups if the team spans two.
pub async fn barrier(team: &Team) -> Result<()> {
    let side = team.own_side();
    let mut steps = Steps::new(side.as_ref().unwrap_or(team));
    match (team.layout(), steps.everyone()) {
        (Some(layout), _) => hosts::barrier(&mut steps, layout).await,
        (None, everyone) => meet(&mut steps, everyone).await,
    }
    if let Some(side) = &side {
        swap_and_spread(&mut steps, team, side, Buffer::EMPTY, &Buffer::EMPTY).await;
    }
    steps.outcome()
}

/// Returns once every member of the circle has entered.
pub(super) async fn meet(steps: &mut Steps<'_>, circle: Circle<impl Fn(usize) -> usize>) {
    for distance in doublings(circle.size) {
        steps.swap(circle.ahead(distance), Buffer::EMPTY, circle.behind(distance), Buffer::EMPTY).await;
    }
}

/// Gives the whole of each group of `team` what the other group's rank 0 has in `outgoing`.
pub(super) async fn swap_and_spread<'a>(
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
    spread(steps, steps.everyone(), incoming, 0).await;
}

pub struct Broadcast {
    pub buffer: Buffer,
    pub role: Role,
}

impl Collective for Broadcast {
    fn family(&self) -> Family {
        Family::Broadcast
    }

    #[inline(always)]
    fn board_use(&self) -> BoardUse {
        BoardUse::IfPresent
    }

    #[inline(always)]
    fn on_board(&self, board: &mut Board) -> Option<Result<()>> {
        moves::broadcast(board, &self.buffer, self.role.root(board.rank()))
    }

    async fn run(&self, team: &Team) -> Result<()> {
        let Some(side) = team.own_side() else {
            return broadcast(team, &self.buffer, self.role.root(team.rank())).await;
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
                spread(&mut steps, everyone, &self.buffer, 0).await;
            }
            Role::Idle => {}
        }
        steps.outcome()
    }
}

/// The team must not span two groups.
pub async fn broadcast(team: &Team, buffer: &Buffer, root: usize) -> Result<()> {
    let mut steps = Steps::new(team);
    match (team.layout(), steps.everyone()) {
        (Some(layout), _) => hosts::broadcast(&mut steps, layout, buffer, root).await,
        (None, everyone) => spread(&mut steps, everyone, buffer, root).await,
    }
    steps.outcome()
}

/// A binomial tree, from the member that is number `root` in the circle.
pub(super) async fn spread(
    steps: &mut Steps<'_>,
    circle: Circle<impl Fn(usize) -> usize>,
    buffer: &Buffer,
    root: usize,
) {
    let size = circle.size;
    let relative = (circle.position + size - root) % size;
    let reach = if relative == 0 { size } else { 1 << relative.trailing_zeros() };
    if relative != 0 {
        steps.receive(circle.behind(reach), buffer.clone()).await;
    }
    let children = doublings(reach.min(size - relative)).rev();
    let mut batch: Batch = children.map(|distance| steps.start_send(circle.ahead(distance), buffer.clone())).collect();
    steps.finish_all(&mut batch).await;
}
