//! Dynamic processes: spawning, and connections between jobs. Every connection, a spawned job's to its parents
//! included, is made through a [`port`].

pub mod connect;
pub mod names;
mod parting;
pub mod port;
pub mod spawn;

use rustc_hash::FxHashMap;

pub use self::parting::disconnect;
pub(crate) use self::parting::take_leave;
use crate::Result;
use crate::handle::{CommHandle, Handle, SessionHandle};

#[derive(Default)]
pub(crate) struct State {
    freed: parting::Circles,
    parent: Option<CommHandle>,
    /// The ports that the program has opened, by name.
    ports: FxHashMap<String, port::Port>,
}

impl State {
    pub(crate) fn has_open_port(&self) -> bool {
        !self.ports.is_empty()
    }
}

/// Runs at the end of `MPI_Init`.
pub(crate) fn after_init() -> Result<()> {
    spawn::meet_parents()
}

/// Runs in `MPI_Finalize`, before the world's last barrier.
pub(crate) fn before_finalize() -> Result<()> {
    take_leave(SessionHandle::NULL)
}
