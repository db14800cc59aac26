//! Sessions and their process sets. All sessions of a process share its transports, and differ only in what they own.

use ferrule_sys::table::Table;

use super::{ThreadLevel, close_session, fork};
use crate::comm::hints::{MEMORY_KINDS, is_usable_memory};
use crate::group::{Group, Peer};
use crate::handle::{Handle, Kind, SessionHandle};
use crate::info::Info;
use crate::object::errhandler::Handler;
use crate::p2p::buffered::{self, Holder};
use crate::{Engine, Result, dynamic, wait, with};

const THREAD_LEVEL: &str = "thread_level";

/// The hints in force for each session.
pub(crate) struct Sessions(Table<Info>);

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
        self.world.sessions.0.get(handle.0).ok_or_else(|| handle.invalid())
    }

    /// The kinds of memory that a session supports, or the world model for the null session.
    pub(crate) fn memory_kinds(&self, handle: SessionHandle) -> &str {
        self.world.sessions.0.get(handle.0).and_then(|hints| hints.get(MEMORY_KINDS.0)).unwrap_or(MEMORY_KINDS.1)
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

pub fn init(info: &Info, handler: Handler) -> Result<SessionHandle> {
    let mut hints = Info::default();
    let level = info.get(THREAD_LEVEL).map_or(ThreadLevel::Multiple.name(), str::trim);
    let is_level = ThreadLevel::ALL.iter().any(|known| known.name() == level);
    require!(is_level, InfoValue, "{THREAD_LEVEL} is \"{level}\", but must be the name of an MPI_THREAD_ constant");
    hints.set(THREAD_LEVEL, level);
    // The kinds that were asked for are reported as they were spelled, if we have them.
    let asked = info.get(MEMORY_KINDS.0).unwrap_or_default().split(',').map(str::trim);
    let restricted = asked.filter(|kind| is_usable_memory(kind) && kind.contains(':'));
    hints.set(MEMORY_KINDS.0, [MEMORY_KINDS.1].into_iter().chain(restricted).collect::<Vec<_>>().join(","));
    with(|engine| {
        engine.open_session()?;
        engine.pml().router.runtime.become_expendable()?;
        let handle = SessionHandle(engine.world.sessions.0.insert(hints));
        engine.objects.register(handle, "", handler);
        Ok(handle)
    })
}

/// Waits for the session's own sends, and for no process of this job. Its communicators go with it.
pub fn finalize(handle: SessionHandle) -> Result<()> {
    if fork::is_stray() {
        return Ok(());
    }
    if fork::is_cut_off() {
        with(|engine| engine.world.open_sessions -= usize::from(engine.world.sessions.0.remove(handle.0).is_some()));
        return Ok(());
    }
    let comms = with(|engine| engine.session_hints(handle).map(|_| engine.comms_of(handle)))?;
    let holders = comms.iter().copied().map(Holder::Comm).chain([Holder::Session(handle)]);
    holders.into_iter().try_for_each(|holder| buffered::detach(holder).map(drop))?;
    dynamic::take_leave(handle)?;
    let comms: Vec<_> = with(|engine| comms.iter().filter_map(|comm| engine.remove_comm(*comm)).collect());
    wait::until(|engine| {
        // A freed request's communicator may have been freed too, so the last session waits for every send.
        let is_last = engine.world.open_sessions == 1;
        (!engine.main.any_pml(|pml| pml.is_sending(|context| is_last || comms.iter().any(|comm| comm.owns(context)))))
            .then_some(())
    });
    close_session()?;
    with(|engine| {
        engine.objects.unregister(handle);
        engine.world.sessions.0.remove(handle.0);
    });
    Ok(())
}
