//! What a rank needs from any launcher, and the choice of one from the environment.

use std::num::NonZeroI32;

use ferrule_protocol::MANY_HOSTS_VARIABLE;
use ferrule_protocol::contact::Contact;
use ferrule_sys::tunable;

use crate::connection::{PmiEnvironment, maker_of};
use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::singleton::Singleton;
use crate::{BusinessCard, Error, Result, lineage};

/// What the launcher says of this process and its job.
#[derive(Clone, Debug)]
pub struct Job {
    /// Equal in the job's ranks and in no other process.
    pub id: u64,
    pub rank: u32,
    pub size: u32,
    /// The ranks on this host, this one included. Without `first_on_host`, it is `size` until business cards have been
    /// exchanged.
    pub local_size: u32,
    /// The lowest rank on this host, if the launcher says.
    pub first_on_host: Option<u32>,
    /// Whether this process has a network namespace of its own, in which its launcher's other ranks cannot find its sockets.
    pub is_isolated: bool,
    /// How often this rank has been started, if it can be restarted. Otherwise 0.
    pub incarnation: u32,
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
    /// Whether the job may have several hosts, or our launcher may spawn its relatives on others.
    pub fn may_meet_other_hosts(&self) -> bool {
        self.local_size < self.size
            || self.size > 1 && self.first_on_host.is_none()
            || self.own_launcher && std::env::var_os(MANY_HOSTS_VARIABLE).is_some()
    }
}

/// The client side of a launcher's protocol.
pub(crate) trait Client: Send + Sync {
    /// Publishes the business card of `rank`, which is this process, and waits until every rank has done so.
    fn publish(&self, rank: u32, card: &BusinessCard) -> Result<()>;

    fn lookup(&self, rank: u32) -> Result<BusinessCard>;

    /// `None` unless the answer comes at once.
    fn lookup_if_prompt(&self, rank: u32) -> Result<Option<BusinessCard>> {
        self.lookup(rank).map(Some)
    }

    /// A number for the host of each of the job's `size` ranks, if the launcher says. Every rank gets the same answer.
    fn hosts(&self, _size: u32) -> Option<Vec<u32>> {
        None
    }

    /// Says that the process has stopped using MPI and may exit. It may still `resume`.
    fn suspend(&self) -> Result<()>;

    /// Says that the process uses MPI again, after `suspend`.
    fn resume(&self) -> Result<()>;

    /// The last word, when a suspended process exits.
    fn leave(&self);

    /// Asks the launcher to end the job. The caller exits afterwards, if it is still alive.
    fn abort(&self, code: i32);

    /// The connection for spawning and for published names, if the launcher speaks PMI-1.
    fn pmi(&self) -> Option<&Pmi> {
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

pub(crate) fn detect() -> Result<(Job, Box<dyn Client>)> {
    let environment = match PmiEnvironment::from_environment() {
        // The variables may be left over from a launcher that started this one.
        Err(_) if Pmix::is_offered() => None,
        environment => environment?,
    };
    let socket = environment.as_ref().and_then(PmiEnvironment::inherited);
    let is_launched = environment.is_some() || Pmix::is_offered();
    // A rank hides its socket from its children, so one that is here comes from a launcher that the rank has started.
    if socket.is_none() && lineage::has_inherited_mark()
        || is_launched && lineage::has_joined_ancestor(socket.and_then(maker_of))
    {
        log::debug!("a rank has started this process, which is a world of one");
        return Ok(alone_within_a_job());
    }
    let (job, launcher): (_, Box<dyn Client>) = match (environment, socket) {
        (Some(environment), Some(socket)) => {
            Pmi::join(&environment, socket).map(|(job, pmi)| (job, Box::new(pmi) as _))?
        }
        _ if Pmix::is_offered() => Pmix::join().map(|(job, pmix)| (job, Box::new(pmix) as _))?,
        (Some(environment), None) => {
            Pmi::join(&environment, environment.recover()?).map(|(job, pmi)| (job, Box::new(pmi) as _))?
        }
        (None, _) if lineage::has_mark_of_any_place() => return Ok(alone_within_a_job()),
        (None, _) => return refuse_other_jobs().map(|()| (Singleton::job(), Box::new(Singleton) as _)),
    };
    lineage::mark_as_joined();
    Ok((job, launcher))
}

/// The settings for failures and checkpoints that it has inherited are the outer job's.
fn alone_within_a_job() -> (Job, Box<dyn Client>) {
    for setting in tunable::all().into_iter().filter(|setting| setting.name.starts_with("ft_")) {
        setting.set(&setting.default_text()).expect("a default is valid");
    }
    (Singleton::job(), Box::new(Singleton))
}

/// Fails if the environment shows a job that offers no way in.
fn refuse_other_jobs() -> Result<()> {
    if std::env::var_os("PMI_PORT").is_some() {
        return Err(Error("cannot join the job that PMI_PORT shows: start Hydra without -pmi-port".into()));
    }
    // Our launcher sets other MPIs' variables too. They stay when a script unsets PMI's to run a program alone.
    let own_size = Contact::from_environment().map(|contact| contact.place[2]);
    for (variable, reason) in SIZE_VARIABLES {
        if let Some(size @ 2..) = number_in(variable)?
            && !(variable.ends_with("_COMM_WORLD_SIZE") && own_size == Some(size.into()))
        {
            return Err(Error(format!("cannot join the job of {size} processes that {variable} shows: {reason}")));
        }
    }
    Ok(())
}

pub(crate) fn no_business_card(rank: u32) -> Error {
    Error(format!("rank {rank} published no address; is it running on another MPI library?"))
}

/// The number in an environment variable, if that is set.
pub(crate) fn number_in(variable: &str) -> Result<Option<u32>> {
    let Some(text) = std::env::var_os(variable) else { return Ok(None) };
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    number.map(Some).ok_or_else(|| Error(format!("{variable} is {text:?}, but must be a number")))
}
