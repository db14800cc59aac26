//! The calls of collectives. Each checks all its arguments before it takes its turn on the communicator, so a call that
//! is refused can be made again.

/// Calls [`launch_plain`] with a description that is sure to be inlined.
macro_rules! plain {
    ($comm:expr, $form:expr, |$lifetime:pat_param| $collective:expr) => {
        super::launch_plain(
            $comm,
            $form,
            #[inline(always)]
            move |$lifetime| $collective,
        )
    };
}

pub mod exchange;
pub mod neighbours;
pub mod reduce;
pub mod rooted;

use ferrule_engine::Result;
use ferrule_engine::coll::{self, Barrier, Collective, Lifetime};

use crate::arg::*;

fn launch(collective: impl Collective, comm: Comm, form: CollectiveForm) -> Result<()> {
    match form {
        Form::Blocking => coll::start(comm, collective, true).map(drop),
        Form::Nonblocking(request) => request.set(coll::start(comm, collective, false)?),
        Form::Persistent(request) => request.set(coll::persistent(comm, collective)?),
    }
}

/// For a *plain* call: within one group, with runs of predefined types for buffers, and with nothing amiss. Each call first
/// sees whether it is one, and leaves all else, errors included, to a function that checks everything.
#[inline(always)]
fn launch_plain<C: Collective>(
    comm: Comm,
    form: &CollectiveForm,
    describe: impl Fn(Lifetime) -> C,
) -> Option<Result<()>> {
    match form {
        Form::Blocking => Some(coll::start_plain(comm, true, describe).map(drop)),
        Form::Nonblocking(request) => Some(coll::start_plain(comm, false, describe).and_then(|new| request.set(new))),
        Form::Persistent(_) => None,
    }
}

/// Pattern: Barrier.
#[inline(always)]
pub fn barrier(comm: Comm, form: CollectiveForm) -> Result<()> {
    launch_plain(comm, &form, |_| Barrier).unwrap_or_else(|| launch(Barrier, comm, form))
}
