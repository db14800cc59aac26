//! Runs one description of a collective in any of the three forms.

use std::sync::Arc;

use super::board::{Board, Lease};
use super::{Family, Team};
use crate::Result;
use crate::handle::{CommHandle, RequestHandle};
use crate::request::{self, Status};
use crate::wait::{self, Owner};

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

    /// Whether it has an operation of the program's own.
    fn calls_program(&self) -> bool {
        false
    }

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
    wait::block_on(collective.run(&Team::next_of(comm, false)?.of(collective.family())))
}

/// The progress thread may run a collective that has none of the program's code in it.
fn start(
    owner: Owner,
    calls_program: bool,
    run: impl Future<Output = Result<Status>> + Send + 'static,
) -> RequestHandle {
    if calls_program { wait::start(owner, run) } else { wait::start_service(owner, run) }
}

pub fn nonblocking(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let owner = comm.get()?.owner(comm);
    let team = match Team::next_of(comm, false) {
        Err(error) if error.is_from_failure() => return Ok(request::ended(owner, Err(error))),
        team => team?.of(collective.family()),
    };
    Ok(start(owner, collective.calls_program(), async move { collective.run(&team).await.map(|()| Status::EMPTY) }))
}

pub fn persistent(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let (owner, team) = (comm.get()?.owner(comm), Team::next_of(comm, true)?.of(collective.family()));
    let (calls_program, parts) = (collective.calls_program(), Arc::new((collective, team)));
    Ok(request::persistent(owner, move || {
        let parts = Arc::clone(&parts);
        Ok(start(owner, calls_program, async move { parts.0.run(&parts.1).await.map(|()| Status::EMPTY) }))
    }))
}
