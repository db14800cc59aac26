//! The tool interface, MPI_T.

#[derive(Default)]
pub(crate) struct State {}

/// Takes the records of the PML's journal. Runs outside the engine, after progress and at the end of a slow send.
pub(crate) fn deliver_events() {}
