//! Spawning. The root opens a port and has the launcher start a job, which connects to that port in `MPI_Init`.

use std::ffi::OsString;
use std::sync::Arc;

use ferrule_rte::Launcher;

use super::connect::{self, Deadline};
use super::port::Port;
use crate::coll::share;
use crate::constructors::inter;
use crate::handle::{CommHandle, Handle};
use crate::info::Info;
use crate::{Class, Engine, Result, wait, with};

/// One program of the new job.
pub struct Command {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub count: usize,
    pub info: Info,
}

impl Command {
    /// `bytes` gives the bytes that the program passed for a hint.
    fn for_launcher(self, bytes: fn(&str) -> OsString) -> ferrule_rte::Program {
        // The launcher's own directory need not be ours.
        let here = std::env::current_dir().unwrap_or_default();
        let directory = self.info.get("wdir").map_or_else(|| here.clone(), |wdir| here.join(bytes(wdir)));
        let folders = self.info.get("path").map(|path| {
            let path = bytes(path);
            std::env::join_paths(std::env::split_paths(&path).map(|folder| here.join(folder))).unwrap_or(path)
        });
        let directory = Some(directory.into_os_string()).filter(|directory| !directory.is_empty());
        let hints = [("wdir", directory), ("path", folders), ("host", self.info.get("host").map(bytes))];
        let hints = hints.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        ferrule_rte::Program { command: self.program, arguments: self.arguments, count: self.count, hints }
    }
}

/// It may be slow to answer, so it is asked from outside the engine.
fn launcher() -> Arc<Launcher> {
    with(|engine| Arc::clone(&engine.pml().router.runtime.launcher))
}

impl Engine {
    /// The null handle in a job that was not spawned, or that has let go of its parents.
    pub fn parent(&self) -> Result<CommHandle> {
        self.require_session().map(|()| self.dynamic.parent.unwrap_or(CommHandle::NULL))
    }
}

/// Starts all of the processes or none. Only the root is asked for the `commands`. `report` is then told how many
/// processes were wanted, and whether they were started.
pub fn spawn(
    comm: CommHandle,
    root: i32,
    commands: impl FnOnce() -> Result<Vec<Command>>,
    bytes: fn(&str) -> OsString,
    report: impl FnOnce(usize, bool) -> Result<()>,
) -> Result<CommHandle> {
    let (participants, root) = (connect::rooted(comm, root)?, root as usize);
    let (mut wanted, mut own_port) = (0, None);
    let outcome = inter::join(&participants, root, || {
        let commands = commands()?;
        wanted = commands.iter().map(|command| command.count).sum();
        require!(wanted > 0, Arg, "maxprocs asks for no process, but must ask for at least one");
        let (deadline, port) = (Deadline::new(&commands[0].info)?, own_port.insert(Port::open()?));
        let programs: Vec<_> = commands.into_iter().map(|command| command.for_launcher(bytes)).collect();
        launcher()
            .spawner()
            .and_then(|spawner| spawner.spawn(&programs, &port.name))
            .map_err(|cause| error!(Spawn, "cannot start {:?}: {cause}", programs[0].command))?;
        connect::listen(port.context, || deadline.check(Class::Spawn))
    });
    report(wait::block_on(share::broadcast(&participants.local, wanted, root))?, outcome.is_ok())?;
    outcome
}

/// Collective over a job, and nothing unless it was spawned.
pub(super) fn connect_to_parents() -> Result<()> {
    if !with(|engine| engine.pml().router.runtime.job.spawned) {
        return Ok(());
    }
    let parent = connect::call(&connect::rooted(CommHandle::WORLD, 0)?, 0, || {
        Ok((launcher().spawner()?.parent_port()?, Deadline::endless()))
    })?;
    with(|engine| {
        engine.dynamic.parent = Some(parent);
        engine.object(parent).map(|object| object.name = "MPI_COMM_PARENT".into())
    })
}
