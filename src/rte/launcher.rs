//! What a rank needs from any launcher, and the choice of one from the environment.

use std::num::NonZeroI32;

use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::singleton::Singleton;
use crate::{Card, Error, Result};

/// What the launcher says of this process and its job.
#[derive(Clone, Debug)]
pub struct Job {
    /// Equal in the job's ranks and in no other process.
    pub id: u64,
    pub rank: u32,
    pub size: u32,
    /// The ranks on this host, this one included.
    pub local_size: u32,
    /// How often this rank has been started, if it can be restarted. Otherwise 0.
    pub life: u32,
    /// Which of the launcher's programs this rank runs.
    pub appnum: Option<i32>,
    pub universe_size: Option<i32>,
    /// Whether another MPI job spawned this one.
    pub spawned: bool,
    /// Whether the launcher is our `mpiexec`, which has already warned about the environment.
    pub own_launcher: bool,
    pub launcher_pid: Option<NonZeroI32>,
}

impl Job {
    /// Whether the job has several hosts, or our launcher may spawn its relatives on others.
    pub fn may_meet_other_hosts(&self) -> bool {
        self.local_size < self.size || self.own_launcher && std::env::var_os("MPIEXEC_MANY_HOSTS").is_some()
    }
}

pub trait Launcher: Send {
    /// Publishes the card of `rank`, which is this process, and waits until every rank has done so.
    fn publish(&mut self, rank: u32, card: &Card) -> Result<()>;

    fn lookup(&mut self, rank: u32) -> Result<Card>;

    /// A number for the host of each of the job's `size` ranks, if the launcher says. Every rank gets the same answer.
    fn hosts(&mut self, _size: u32) -> Option<Vec<u32>> {
        None
    }

    /// Says that the process has stopped using MPI and may exit. It may still `resume`.
    fn suspend(&mut self) -> Result<()>;

    /// Says that the process uses MPI again, after `suspend`.
    fn resume(&mut self) -> Result<()>;

    /// The last word, when a suspended process exits.
    fn leave(&mut self);

    /// Asks the launcher to end the job. The caller exits afterwards, if it is still alive.
    fn abort(&mut self, code: i32);

    /// The connection for spawning and for published names, if the launcher speaks PMI-1.
    fn pmi(&mut self) -> Option<&mut Pmi> {
        None
    }
}

/// Variables in which launchers give the size of a job, and what to do if nothing else tells us how to join it.
const SIZE_VARIABLES: [(&str, &str); 4] = [
    ("PMI_SIZE", "PMI_FD is not set"),
    ("OMPI_COMM_WORLD_SIZE", "its launcher offers neither PMI-1 nor PMIx; use Ferrule's mpiexec"),
    ("SLURM_STEP_NUM_TASKS", "srun offers neither PMI-1 nor PMIx; use srun --mpi=pmi2 or --mpi=pmix"),
    ("MV2_COMM_WORLD_SIZE", "its launcher offers neither PMI-1 nor PMIx; use Ferrule's mpiexec"),
];

pub(crate) fn detect() -> Result<(Job, Box<dyn Launcher>)> {
    if let Some(descriptor) = number_in("PMI_FD")? {
        match Pmi::join(descriptor) {
            Ok((job, pmi)) => return Ok((job, Box::new(pmi))),
            // The variable may be left over from a launcher that started this one.
            Err(error) if Pmix::is_offered() => log::debug!("{error}"),
            Err(error) => return Err(error),
        }
    }
    if Pmix::is_offered() {
        let (job, pmix) = Pmix::join()?;
        return Ok((job, Box::new(pmix)));
    }
    if std::env::var_os("PMI_PORT").is_some() {
        return Err(Error("cannot join the job that PMI_PORT shows: start Hydra without -pmi-port".into()));
    }
    for (variable, reason) in SIZE_VARIABLES {
        if let Some(size @ 2..) = number_in(variable)? {
            return Err(Error(format!("cannot join the job of {size} processes that {variable} shows: {reason}")));
        }
    }
    Ok((Singleton::job(), Box::new(Singleton)))
}

pub(crate) fn no_card(rank: u32) -> Error {
    Error(format!("rank {rank} published no address; is it running on another MPI library?"))
}

/// The number in an environment variable, if that is set.
pub(crate) fn number_in(variable: &str) -> Result<Option<u32>> {
    let Some(text) = std::env::var_os(variable) else { return Ok(None) };
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    number.map(Some).ok_or_else(|| Error(format!("{variable} is {text:?}, but must be a number")))
}
