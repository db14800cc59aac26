//! The calls of dynamic processes.

use ferrule_engine::handle::Handle;
use ferrule_engine::{Result, dynamic};

use crate::arg::*;

pub fn comm_disconnect(comm: InOut<Comm>) -> Result<()> {
    dynamic::disconnect(comm.value)?;
    comm.set(Comm::NULL)
}
