//! The calls of collectives. Each checks all its arguments before it takes its turn on the communicator, so a call that
//! is refused can be made again.

pub mod exchange;
pub mod neighbours;
pub mod reduce;
pub mod rooted;

use ferrule_engine::Result;
use ferrule_engine::coll::{self, Barrier, Collective};

use crate::arg::*;

#[inline(always)]
fn launch(collective: impl Collective, comm: Comm, form: CollectiveForm) -> Result<()> {
    match form {
        Form::Blocking => coll::blocking(comm, &collective),
        Form::Nonblocking(request) => request.set(coll::nonblocking(comm, collective)?),
        Form::Persistent(request) => request.set(coll::persistent(comm, collective)?),
    }
}

/// Pattern: Barrier.
#[inline(always)]
pub fn barrier(comm: Comm, form: CollectiveForm) -> Result<()> {
    launch(Barrier, comm, form)
}
