//! Checkpoints of the memory that a program registers, and of its messages in flight.
//!
//! A restarted program runs its prologue again, up to `restore`, and so makes its communicators and other objects
//! again. Only the registered memory and the messages are stored.

mod cut;
mod folder;
mod format;
mod in_flight;
mod lock;
mod restore;
mod save;
mod streams;

use std::collections::BTreeMap;

use ferrule_btl::Bookmark;
use ferrule_pml::Context;
use ferrule_sys::tunable;
use ferrule_sys::tunable::{Kind, Tunable};

use self::folder::Folder;
pub use self::restore::{restore, stored_size};
pub use self::save::save;
use crate::coll::{Team, outcome};
use crate::group::Peer;
use crate::handle::CommHandle;
use crate::{Buffer, Engine, Result, process, wait, with};

tunable!(
    CHECKPOINT_DIR,
    "ft_checkpoint_dir",
    Kind::Text { default: "", check: |_| Ok(()) },
    "The folder that `MPIX_Checkpoint_save` writes to, which every host must see. Empty means `ft_restart_dir`."
);
tunable!(
    RESTART_DIR,
    "ft_restart_dir",
    Kind::Text { default: "", check: |_| Ok(()) },
    "The folder whose checkpoint `MPIX_Checkpoint_restore` reads. Empty means that the job starts from its beginning."
);

tunable!(
    RESTART_CHECKS_INPUT,
    "ft_restart_checks_input",
    Kind::Flag { default: true },
    "Whether a checkpoint is refused if a rank had read standard input between the restore and the save. Turn it off if the program, or you, skip what was read."
);

/// The name of an empty region, which says that the rank has read standard input since its prologue. No program can
/// register it.
const HAS_READ_INPUT: &str = "";

#[derive(Default)]
pub(crate) struct State {
    regions: BTreeMap<String, Buffer>,
    /// The communicators that existed at `restore`, oldest first. `None` until then.
    prologue: Option<Vec<CommHandle>>,
    progress: Progress,
    /// The job and the number of the checkpoint that this job has gone on from.
    source: Option<(u64, u64)>,
    /// Held from the first save on.
    lock: Option<lock::Lock>,
    /// As at the end of the prologue.
    pairings: cut::Pairings,
    /// As at the end of the prologue. `None` if the job that this one goes on from had read further.
    input: Option<streams::InputPosition>,
}

/// What a rank that skips to its last checkpoint must know of them.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Progress {
    /// The number of the last checkpoint that was restored or attempted.
    number: u64,
    /// How many this job has committed.
    committed: u64,
    /// No rank's prologue needs the message log after this.
    prologue_end: Bookmark,
    /// No rank that skips to the last checkpoint needs the message log before this.
    flushed: Bookmark,
}

fn folder_in(tunable: &Tunable) -> Option<Folder> {
    Some(tunable.text()).filter(|path| !path.is_empty()).map(|path| Folder(path.into()))
}

fn folder_to_save_in() -> Option<Folder> {
    folder_in(&CHECKPOINT_DIR).or_else(|| folder_in(&RESTART_DIR))
}

/// Whether the user has named a folder for checkpoints.
pub(crate) fn is_wanted() -> bool {
    folder_to_save_in().is_some()
}

fn context() -> Context {
    Engine::meeting_context(&"checkpoint")
}

/// The whole job. One tag will do, since the steps of checkpoints never overlap.
fn team(engine: &mut Engine) -> Team {
    let job = &engine.pml().router.runtime.job;
    Team::new(context(), 0, job.rank as usize, (0..job.size).map(Peer).collect())
}

/// Collective. Fails on every rank if `outcome` is a failure on any, or if they differ on the checkpoint's `number`.
fn agree_on<T>(outcome: Result<T>, number: u64) -> Result<T> {
    wait::block_on(outcome::agree(&with(team), "", outcome, "the checkpoint's number", number))
}

impl Engine {
    /// A name that is in use gets the new memory.
    pub fn register_state(&mut self, name: String, buffer: Buffer) -> Result<()> {
        self.require_session()?;
        require!(!name.is_empty(), Arg, "name is empty");
        self.checkpoints.regions.insert(name, buffer);
        Ok(())
    }

    pub fn unregister_state(&mut self, name: &str) -> Result<()> {
        self.require_session()?;
        self.checkpoints.regions.remove(name).map(drop).ok_or_else(|| error!(Arg, "name {name:?} is not registered"))
    }

    /// Handles would mean nothing after a restart, and another job would not be restarted with this one.
    fn require_rest(&mut self) -> Result<()> {
        let active = self.pml().count_requests() + self.main.requests.count_active();
        require!(active == 0, Request, "{active} requests are active, but must be completed first");
        require!(self.main.probed.is_empty(), Request, "a message has been taken by MPI_Mprobe and not received");
        let size = self.pml().router.runtime.job.size;
        let is_alone = self.comms.table.iter().all(|(_, comm)| comm.targets.peers().iter().all(|peer| peer.0 < size));
        require!(is_alone, Comm, "a communicator reaches into another job, which a checkpoint cannot hold");
        Ok(())
    }

    /// For the end of a job.
    pub(crate) fn warn_of_unused_checkpoint(&mut self) {
        let is_unused = self.checkpoints.prologue.is_none() && folder_to_save_in().is_some();
        if is_unused && self.pml().me() == Peer(0) {
            process::warn("warning: a folder for checkpoints was given, but MPIX_Checkpoint_restore has not succeeded");
        }
    }
}
