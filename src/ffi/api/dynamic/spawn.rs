//! Spawning.

use ferrule_engine::dynamic::spawn::{self, Command};
use ferrule_engine::{Result, with};

use crate::arg::dynamic::*;
use crate::arg::*;

fn start(comm: Comm, root: Root, codes: SpawnCodes, commands: impl FnOnce() -> Result<Vec<Command>>) -> Result<Comm> {
    spawn::spawn(comm, root.0, commands, os_string, |count, started| codes.fill(count, started))
}

/// Polling: UntilDone.
pub fn comm_spawn(
    command: RootText,
    argv: Arguments,
    maxprocs: Deferred<Natural>,
    info: Deferred<Hints>,
    root: Root,
    comm: Comm,
    intercomm: Out<Comm>,
    array_of_errcodes: SpawnCodes,
) -> Result<()> {
    intercomm.set_or_null(start(comm, root, array_of_errcodes, || {
        let program = os_string(&command.read()?);
        Ok(vec![Command { program, arguments: argv.read(), count: maxprocs.0?, info: info.0? }])
    }))
}

/// Polling: UntilDone.
pub fn comm_spawn_multiple(
    count: Deferred<Natural>,
    array_of_commands: Commands,
    array_of_argv: ArgumentLists,
    array_of_maxprocs: Array<Natural>,
    array_of_info: Array<Hints>,
    root: Root,
    comm: Comm,
    intercomm: Out<Comm>,
    array_of_errcodes: SpawnCodes,
) -> Result<()> {
    intercomm.set_or_null(start(comm, root, array_of_errcodes, || {
        let count = count.0?;
        let words = array_of_commands.0.read(count)?.into_iter().zip(array_of_argv.read(count)?);
        let settings = array_of_maxprocs.read(count)?.into_iter().zip(array_of_info.read(count)?);
        let command = |((Word(program), arguments), (count, info))| Command { program, arguments, count, info };
        Ok(words.zip(settings).map(command).collect())
    }))
}

/// Effect: Lookup.
pub fn comm_get_parent(parent: Out<Comm>) -> Result<()> {
    parent.set(with(|engine| engine.parent())?)
}
