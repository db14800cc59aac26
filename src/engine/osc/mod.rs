//! One-sided communication.

#[derive(Default)]
pub(crate) struct State {}
