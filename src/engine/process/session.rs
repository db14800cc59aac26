//! What each session has: its hints, and the process sets that it can name.

use ferrule_sys::table::Table;

use crate::comm::hints::MEMORY_KINDS;
use crate::group::{Group, Peer};
use crate::handle::{Handle, Kind, SessionHandle};
use crate::info::Info;
use crate::{Engine, Result};

/// The hints in force for each session.
pub(crate) struct Sessions(pub(crate) Table<Info>);

impl Default for Sessions {
    fn default() -> Self {
        Self(Kind::Session.table())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessSet {
    World,
    Alone,
}

impl ProcessSet {
    pub const ALL: [ProcessSet; 2] = [Self::World, Self::Alone];

    pub fn name(self) -> &'static str {
        match self {
            Self::World => "mpi://WORLD",
            Self::Alone => "mpi://SELF",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(name))
    }

    /// A number that is equal in the processes for which the set has the same members.
    pub(crate) fn instance(self, engine: &mut Engine) -> u64 {
        let job = &engine.pml().router.runtime.job;
        ferrule_sys::host::digest(&(job.id, (self == Self::Alone).then_some(job.rank)))
    }
}

impl Engine {
    pub fn session_hints(&self, handle: SessionHandle) -> Result<&Info> {
        self.process.sessions.0.get(handle.0).ok_or_else(|| handle.invalid())
    }

    /// The kinds of memory that a session supports, or the world model for the null session.
    pub(crate) fn memory_kinds(&self, handle: SessionHandle) -> &str {
        self.process.sessions.0.get(handle.0).and_then(|hints| hints.get(MEMORY_KINDS.0)).unwrap_or(MEMORY_KINDS.1)
    }

    pub fn process_set(&mut self, handle: SessionHandle, name: &str) -> Result<Group> {
        self.session_hints(handle)?;
        let unknown = || error!(Arg, "pset_name is \"{name}\", but the process sets are mpi://WORLD and mpi://SELF");
        let job = &self.pml().router.runtime.job;
        let ranks = match ProcessSet::named(name).ok_or_else(unknown)? {
            ProcessSet::World => 0..job.size,
            ProcessSet::Alone => job.rank..job.rank + 1,
        };
        let mut group: Group = ranks.map(Peer).collect();
        group.session = handle;
        Ok(group)
    }
}
