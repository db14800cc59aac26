//! Starting and ending the world model.

use ferrule_engine::process::{self, Phase};
use ferrule_engine::world;
use ferrule_engine::{Result, with};

use crate::arg::*;

pub fn init(_arguments: MainArguments) -> Result<()> {
    world::init(ThreadLevel::Single)
}

/// Every level is provided.
pub fn init_thread(_arguments: MainArguments, required: ThreadLevel, provided: MaybeOut<ThreadLevel>) -> Result<()> {
    world::init(required)?;
    provided.set(required)
}

pub fn finalize() -> Result<()> {
    world::finalize()
}

/// Shortcut: query::initialized.
pub fn initialized(flag: Out<Flag>) -> Result<()> {
    flag.set(with(|engine| engine.phase()) != Phase::NotStarted)
}

/// Shortcut: query::finalized.
pub fn finalized(flag: Out<Flag>) -> Result<()> {
    flag.set(with(|engine| engine.phase()) == Phase::Finalized)
}

/// Shortcut: query::query_thread.
pub fn query_thread(provided: Out<ThreadLevel>) -> Result<()> {
    provided.set(with(|engine| engine.thread_level())?)
}

pub fn is_thread_main(flag: Out<Flag>) -> Result<()> {
    flag.set(with(|engine| engine.is_main_thread())?)
}

/// Ends the whole job, whatever the communicator.
///
/// Observed: never.
pub fn abort(_comm: Deferred<Comm>, errorcode: Int) -> Result<()> {
    process::abort(errorcode, &format!("MPI_Abort was called with code {errorcode}"))
}

/// Does nothing, as the standard says: it is there for profilers to intercept.
pub fn pcontrol(_level: Int) -> Result<()> {
    Ok(())
}
