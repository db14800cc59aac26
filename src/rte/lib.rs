//! The run-time environment: who this process is, which other processes it knows, and how it learns their addresses
//! from whatever launched it.

mod bulletin;
mod connection;
mod guest;
mod hosts;
mod launcher;
mod libpmix;
mod lineage;
mod lives;
mod mapping;
mod pmi;
mod pmix;
mod processes;
mod services;
mod singleton;
mod voice;

use std::num::NonZeroI32;
use std::sync::Arc;

use rustix::process::Pid;

pub use bulletin::{Bulletin, Bulletins};
pub use ferrule_protocol::Policy;
pub use launcher::{Job, Launcher};
pub use pmi::{Pmi, Reply};
pub use processes::{Card, Peer, ProcessName, Processes};
pub use services::Program;
pub use voice::{await_readers, warn};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// This process's place in its job.
pub struct Runtime {
    pub job: Job,
    pub processes: Processes,
    pub launcher: Box<dyn Launcher>,
    pub bulletins: Arc<Bulletins>,
    /// Empty until [`Runtime::hosts`] is first called.
    hosts: Vec<u32>,
}

impl Runtime {
    /// Joins the job that the environment describes, or makes a job of one if it describes none.
    pub fn join() -> Result<Self> {
        let (job, launcher) = launcher::detect()?;
        log::debug!("joined {job:?}");
        voice::set_rank(job.rank);
        let processes = Processes::new(job.id, job.size);
        let mut runtime = Self { processes, job, launcher, bulletins: Arc::default(), hosts: Vec::new() };
        if Policy::current() == Policy::Restart {
            runtime.job.life = runtime.life_of(runtime.job.rank)?;
        }
        Ok(runtime)
    }

    /// For a forked child, which must say nothing to its parent's launcher. It leaks the connection, unclosed.
    pub fn detach(&mut self) {
        std::mem::forget(std::mem::replace(&mut self.launcher, Box::new(singleton::Singleton)));
        std::mem::forget(std::mem::take(&mut self.bulletins));
        (self.job.own_launcher, self.job.launcher_pid, self.job.life) = (false, None, 0);
        voice::set_forked();
    }

    pub fn me(&self) -> Peer {
        Peer(self.job.rank)
    }

    /// Publishes this process's card, and returns when every rank of the job has published its own.
    pub fn exchange_cards(&mut self, mut card: Card) -> Result<()> {
        if self.job.life > 0 {
            card.add("life", &self.job.life.to_string());
        }
        self.launcher.publish(self.job.rank, &card)?;
        self.processes.set_card(self.me(), card);
        self.count_ranks_on_host()?;
        log::debug!("{} of the job's {} ranks are on this host", self.job.local_size, self.job.size);
        Ok(())
    }

    /// Asks the launcher on first use, so that start-up costs each rank the same in a job of any size.
    pub fn card(&mut self, peer: Peer) -> Result<&Card> {
        if self.processes.card(peer).is_none() {
            let name = self.processes.name(peer);
            if name.job != self.job.id {
                return Err(Error(format!("the address of {} is unknown", self.describe(peer))));
            }
            log::debug!("asking the launcher for the address of rank {}", name.rank);
            let card = self.launcher.lookup(name.rank as u32)?;
            self.processes.set_card(peer, card);
        }
        Ok(self.processes.card(peer).expect("the card has just been stored"))
    }

    /// Names a process for a message to the user.
    pub fn describe(&self, peer: Peer) -> String {
        match self.processes.name(peer) {
            name if name.job == self.job.id => format!("rank {}", name.rank_and_life().0),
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
