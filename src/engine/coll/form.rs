//! Runs one description of a collective in any of the three forms.

use std::sync::Arc;

use super::board::{Board, Lease};
use super::{Family, Team};
use crate::handle::{CommHandle, RequestHandle};
use crate::request::{self, Status};
use crate::{Result, wait, with};

/// What the blocking form of a collective does about its communicator's board.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BoardUse {
    Never,
    /// Setting one up waits for all members, which some programs do not expect of this call.
    IfPresent,
    SetsUp,
}

/// A collective with checked arguments. It holds all that it needs, so the program may free the handles meanwhile.
pub trait Collective: Send + Sync + 'static {
    fn family(&self) -> Family;

    fn run(&self, team: &Team) -> impl Future<Output = Result<()>> + Send;

    /// The answer must follow from which call this is, and from nothing that may differ between members.
    #[inline(always)]
    fn board_use(&self) -> BoardUse {
        BoardUse::Never
    }

    /// Runs the blocking form on a board, unless all members find that messages serve better.
    fn on_board(&self, _: &mut Board) -> Option<Result<()>> {
        None
    }
}

#[inline(always)]
pub fn blocking(comm: CommHandle, collective: &impl Collective) -> Result<()> {
    let board_use = collective.board_use();
    if board_use != BoardUse::Never
        && let Some(mut board) = Lease::take(comm, board_use == BoardUse::SetsUp)?
    {
        let outcome = collective.on_board(&mut board);
        board.require_unspoilt()?;
        if let Some(outcome) = outcome {
            return outcome;
        }
    }
    by_messages(comm, collective)
}

#[inline(never)]
fn by_messages(comm: CommHandle, collective: &impl Collective) -> Result<()> {
    wait::block_on(collective.run(&with(|engine| Team::next(engine, comm))?.of(collective.family())))
}

pub fn nonblocking(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let team = match with(|engine| Team::next(engine, comm)) {
        Err(error) if error.is_from_failure() => return Ok(request::ended(comm.0, Err(error))),
        team => team?.of(collective.family()),
    };
    Ok(wait::start(comm.0, async move { collective.run(&team).await.map(|()| Status::EMPTY) }))
}

pub fn persistent(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let team = with(|engine| Team::next_persistent(engine, comm))?.of(collective.family());
    let parts = Arc::new((collective, team));
    Ok(request::persistent(comm.0, move || {
        let parts = Arc::clone(&parts);
        Ok(wait::start(comm.0, async move { parts.0.run(&parts.1).await.map(|()| Status::EMPTY) }))
    }))
}
