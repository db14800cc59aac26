//! Dynamic processes: spawning, and connections between jobs.

mod parting;

pub use self::parting::disconnect;
pub(crate) use self::parting::take_leave;
use crate::Result;
use crate::handle::{Handle, SessionHandle};

#[derive(Default)]
pub(crate) struct State {
    /// Until this is set, no communicator can hold a process of another job.
    pub(crate) has_met_strangers: bool,
    freed: parting::Circles,
}

/// Runs at the end of `MPI_Init`.
pub(crate) fn after_init() -> Result<()> {
    Ok(())
}

/// Runs in `MPI_Finalize`, before the world's last barrier.
pub(crate) fn before_finalize() -> Result<()> {
    take_leave(SessionHandle::NULL)
}
