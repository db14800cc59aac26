//! The state of MPI in this process, as every layer may ask for it: whether MPI runs, its thread level, its sessions and
//! its environment. `world` starts and ends it.

mod abort;
mod environment;
pub(crate) mod fork;
pub mod fortran;
mod memory;
pub mod replay;
pub mod session;

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

use ferrule_sys::lock::current_thread;

pub(crate) use self::abort::flush_c_streams;
pub use self::abort::{abort, warn};
pub use self::environment::{describe_environment, read_environment};
use crate::object::attribute::{Cell, PredefinedKey, Preset};
use crate::{Engine, Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    #[default]
    Single,
    Funneled,
    Serialized,
    Multiple,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) phase: Phase,
    /// What the world model was asked for. The engine is always safe for any number of threads.
    pub(crate) thread_level: ThreadLevel,
    pub(crate) main_thread: usize,
    pub(crate) open_sessions: usize,
    allocations: memory::Allocations,
    pub(crate) sessions: session::Sessions,
    pub(crate) presets: Vec<(PredefinedKey, Preset, Cell)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    NotStarted,
    Running,
    Finalized,
}

impl Phase {
    /// The error for a call that needs MPI when it is not running.
    pub(crate) fn refusal(self) -> Error {
        match self {
            Phase::Finalized => error!(Other, "called after MPI_Finalize"),
            _ if fork::is_cut_off() => fork::refusal(),
            _ => error!(Other, "called before MPI_Init"),
        }
    }
}

/// One more than the world model's thread level while that runs, and otherwise 0.
static RUNNING_LEVEL: AtomicU8 = AtomicU8::new(0);

/// The world model's thread level, unless that is not running. It takes no lock.
#[inline(always)]
pub fn level_while_running() -> Option<ThreadLevel> {
    use ThreadLevel::*;
    [Single, Funneled, Serialized, Multiple].get(usize::from(RUNNING_LEVEL.load(Acquire)).wrapping_sub(1)).copied()
}

impl Engine {
    /// The thread level must have been set.
    pub(crate) fn set_phase(&mut self, phase: Phase) {
        self.process.phase = phase;
        RUNNING_LEVEL.store(if phase == Phase::Running { self.process.thread_level as u8 + 1 } else { 0 }, Release);
    }

    pub fn phase(&self) -> Phase {
        self.process.phase
    }

    #[inline]
    pub fn thread_level(&self) -> Result<ThreadLevel> {
        self.require_session()?;
        Ok(if self.process.phase == Phase::Running { self.process.thread_level } else { ThreadLevel::Multiple })
    }

    pub fn is_main_thread(&self) -> Result<bool> {
        self.require_session().map(|()| self.process.main_thread == current_thread())
    }

    /// Fails unless `MPI_Init` or a session is in force.
    pub fn require_session(&self) -> Result<()> {
        if self.process.open_sessions > 0 { Ok(()) } else { Err(self.process.phase.refusal()) }
    }

    /// Warns, if this rank could be restarted, that it no longer can. `reason` follows the word "because".
    pub(crate) fn disable_replay(&mut self, reason: &str) {
        self.main.pml.iter_mut().for_each(|pml| pml.router.disable_replay(reason));
    }

    /// Fails if ranks may be restarted, since another job would not understand that.
    pub(crate) fn require_no_replay(&self) -> Result<()> {
        let is_logging = self.main.pml.as_ref().is_some_and(|pml| pml.router.is_logging());
        require!(
            !is_logging,
            UnsupportedOperation,
            "a job under --on-failure restart cannot spawn or meet another job"
        );
        Ok(())
    }
}
