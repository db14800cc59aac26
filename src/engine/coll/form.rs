//! Runs one description of a collective in any of the three forms.

use std::sync::Arc;

use super::Team;
use crate::handle::{CommHandle, RequestHandle};
use crate::request::{self, Status};
use crate::{Result, wait, with};

/// A collective with checked arguments. It holds all that it needs, so the program may free the handles meanwhile.
pub trait Collective: Send + Sync + 'static {
    fn run(&self, team: &Team) -> impl Future<Output = Result<()>> + Send;
}

#[inline(always)]
pub fn blocking(comm: CommHandle, collective: &impl Collective) -> Result<()> {
    wait::block_on(collective.run(&with(|engine| Team::next(engine, comm))?))
}

pub fn nonblocking(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let team = with(|engine| Team::next(engine, comm))?;
    Ok(wait::start(comm.0, async move { collective.run(&team).await.map(|()| Status::EMPTY) }))
}

pub fn persistent(comm: CommHandle, collective: impl Collective) -> Result<RequestHandle> {
    let parts = Arc::new((collective, with(|engine| Team::next_persistent(engine, comm))?));
    Ok(request::persistent(comm.0, move || {
        let parts = Arc::clone(&parts);
        Ok(wait::start(comm.0, async move { parts.0.run(&parts.1).await.map(|()| Status::EMPTY) }))
    }))
}
