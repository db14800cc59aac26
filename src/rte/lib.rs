//! The run-time environment: who this process is, which other processes it knows, and how it learns their addresses
//! from whatever launched it.

mod connection;
mod environment;
mod events;
mod hosts;
mod incarnations;
mod launcher;
mod libpmix;
mod lineage;
mod link;
mod mapping;
mod output;
mod pmi;
mod pmix;
mod processes;
mod replies;
mod services;
mod singleton;
mod spawner;

use std::num::NonZeroI32;
use std::sync::{Arc, OnceLock};

use rustix::process::Pid;

pub use environment::restore_environment;
pub use events::{LauncherEvent, LauncherEvents, REPORT_DELAY};
pub use ferrule_protocol::Policy;
pub use launcher::Job;
pub use link::Launcher;
pub use output::{await_readers, warn};
pub use pmi::Pmi;
pub use processes::{BusinessCard, Peer, ProcessName, Processes};
pub use replies::Reply;
pub use services::Program;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// This process's place in its job. Each channel has a clone, and all clones share what they learn.
#[derive(Clone)]
pub struct Runtime {
    pub job: Job,
    pub processes: Processes,
    pub launcher: Arc<Launcher>,
    pub launcher_events: Arc<LauncherEvents>,
    hosts: Arc<OnceLock<Vec<u32>>>,
}

impl Runtime {
    /// Joins the job that the environment describes, or makes a job of one if it describes none.
    pub fn join() -> Result<Self> {
        let (job, client) = launcher::detect()?;
        log::debug!("joined {job:?}");
        output::set_rank(job.rank);
        let (processes, launcher) = (Processes::new(job.id, job.size), Arc::new(Launcher::new(client)));
        let mut runtime = Self { processes, job, launcher, launcher_events: Arc::default(), hosts: Arc::default() };
        if Policy::current() == Policy::Restart {
            runtime.job.incarnation = runtime.incarnation_of(runtime.job.rank)?;
        }
        Ok(runtime)
    }

    /// For a forked child, which must say nothing to its parent's launcher, and must not drop the connection.
    pub fn for_forked_child(&self) -> Result<Self> {
        std::mem::forget(self.clone());
        output::set_forked();
        Ok(Self {
            job: Job { own_launcher: false, launcher_pid: None, incarnation: 0, ..self.job },
            processes: self.processes.try_copy().ok_or_else(|| Error("it was forked while connecting".into()))?,
            launcher: Arc::new(self.launcher.for_forked_child()),
            launcher_events: Arc::default(),
            hosts: Arc::new(self.hosts.get().cloned().map(OnceLock::from).unwrap_or_default()),
        })
    }

    pub fn me(&self) -> Peer {
        Peer(self.job.rank)
    }

    /// Publishes this process's business card, and returns when every rank of the job has published its own.
    /// Earlier clones do not learn how many ranks are on this host.
    pub fn exchange_business_cards(&mut self, mut card: BusinessCard) -> Result<()> {
        if self.job.incarnation > 0 {
            card.add("life", &self.job.incarnation.to_string());
        }
        self.launcher.client.publish(self.job.rank, &card)?;
        self.processes.set_business_card(self.me(), card);
        self.count_ranks_on_host()?;
        log::debug!("{} of the job's {} ranks are on this host", self.job.local_size, self.job.size);
        Ok(())
    }

    /// Asks the launcher on first use, so that start-up costs each rank the same in a job of any size.
    pub fn business_card(&self, peer: Peer) -> Result<BusinessCard> {
        let card = self.find_business_card(peer, |rank| self.launcher.client.lookup(rank).map(Some))?;
        Ok(card.expect("the launcher has answered"))
    }

    /// `None` unless the business card is known, or the launcher answers at once.
    pub fn business_card_if_prompt(&self, peer: Peer) -> Result<Option<BusinessCard>> {
        self.find_business_card(peer, |rank| self.launcher.client.lookup_if_prompt(rank))
    }

    fn find_business_card(
        &self,
        peer: Peer,
        ask: impl FnOnce(u32) -> Result<Option<BusinessCard>>,
    ) -> Result<Option<BusinessCard>> {
        if let Some(card) = self.processes.business_card(peer) {
            return Ok(Some(card));
        }
        let name = self.processes.name(peer);
        if name.job != self.job.id {
            return Err(Error(format!("the address of {} is unknown", self.describe(peer))));
        }
        log::debug!("asking the launcher for the address of rank {}", name.rank);
        Ok(ask(name.rank as u32)?.inspect(|card| self.processes.set_business_card(peer, card.clone())))
    }

    /// Names a process for a message to the user.
    pub fn describe(&self, peer: Peer) -> String {
        match self.processes.name(peer) {
            name if name.job == self.job.id => format!("rank {}", name.rank_and_incarnation().0),
            ProcessName { job, rank } => format!("rank {rank} of job {job:016x}"),
        }
    }

    /// How many cores the ranks of this host share.
    pub fn cores(&self) -> usize {
        ferrule_sys::cores::usable(self.launcher_pid())
    }

    pub fn launcher_pid(&self) -> Option<Pid> {
        Pid::from_raw(self.job.launcher_pid.map_or(0, NonZeroI32::get))
    }
}
