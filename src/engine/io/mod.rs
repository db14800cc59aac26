//! MPI-IO.

#[derive(Default)]
pub(crate) struct State {}
