//! Dynamic processes: spawning, and connections between jobs. Every connection, a spawned job's to its parents
//! included, is made through a [`port`].

pub mod connect;
mod disconnect;
pub mod names;
pub mod port;
pub mod spawn;

use rustc_hash::FxHashMap;

pub use self::disconnect::disconnect;
pub(crate) use self::disconnect::finalize_with_connected;
use crate::Result;
use crate::handle::{CommHandle, Handle, SessionHandle};

#[derive(Default)]
pub(crate) struct State {
    freed: disconnect::ConnectedSets,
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
    spawn::connect_to_parents()
}

/// Runs in `MPI_Finalize`, before the world's last barrier.
pub(crate) fn before_finalize() -> Result<()> {
    finalize_with_connected(SessionHandle::NULL)
}
