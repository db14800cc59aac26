//! Dynamic processes: spawning, and connections between jobs.

use crate::Result;

#[derive(Default)]
pub(crate) struct State {}

/// Runs at the end of `MPI_Init`.
pub(crate) fn after_init() -> Result<()> {
    Ok(())
}

/// Runs in `MPI_Finalize`, before the world's last barrier.
pub(crate) fn before_finalize() -> Result<()> {
    Ok(())
}
