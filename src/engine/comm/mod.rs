//! Communicators: their table, and the contexts that keep their messages apart.

pub mod create;
pub mod hardware;
pub mod hints;
pub mod inter;
pub(crate) mod parties;
pub(crate) mod roster;
pub mod split;
pub mod topology;

use std::sync::Arc;

use bytemuck::Contiguous;
use ferrule_pml::Context;
use ferrule_rte::Job;
use ferrule_sys::table::Table;

use self::topology::Topology;
use crate::group::{Comparison, Group, Peer};
use crate::handle::{CommHandle, Handle, Kind, SessionHandle};
use crate::info::Info;
use crate::object::errhandler::Handler;
use crate::world::Phase;
use crate::{Engine, Error, Result, coll};

/// The uses of one communicator that must not match each other. Each has the context of the communicator plus this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Channel {
    PointToPoint,
    Collective,
    /// Collective steps within one side of an intercommunicator.
    LocalCollective,
    PersistentCollective,
    LocalPersistentCollective,
    /// Communicator creation that is told apart by the program's tag, and not by the order of calls.
    Creation,
    /// The pairing of partitioned sends and receives.
    Partitioned,
    /// The barriers of `MPI_Finalize`. It is the last, and the only one that revocation spares.
    Parting,
}

pub(crate) const CHANNELS: u64 = Channel::MAX_VALUE as u64 + 1;
/// Lower contexts are those of the predefined communicators, and so are used by every job.
pub(crate) const FIRST_SHARED_CONTEXT: u64 = 2 * CHANNELS;

impl Channel {
    pub(crate) fn of(context: Context) -> Self {
        Self::from_integer((context.0 % CHANNELS) as u8).expect("each remainder is a channel")
    }
}

pub struct Comm {
    context: Context,
    pub rank: usize,
    /// Whom ranks in point-to-point calls name: the remote group of an intercommunicator, else the only group.
    pub(crate) targets: Group,
    /// The same for the shortcuts, which check nothing else. It is empty once it is revoked or a member has failed.
    pub(crate) quick_targets: Group,
    /// How many of its failed members the program has acknowledged.
    pub(crate) acknowledged: usize,
    /// The local group, if this is an intercommunicator.
    pub(crate) local: Option<Group>,
    /// The session that it comes from, or null for the world model.
    pub(crate) session: SessionHandle,
    pub(crate) hints: Info,
    pub(crate) topology: Option<Arc<Topology>>,
    pub(crate) collectives: coll::PerComm,
    /// Counts the communicators that this process has made, from 1. The predefined ones have 0.
    birth: u64,
}

impl Comm {
    /// `context` must come from one member's [`Engine::mint_context`]. `local` must hold this process at `rank`.
    pub(crate) fn new(
        context: Context,
        rank: usize,
        local: Group,
        remote: Option<Group>,
        session: SessionHandle,
    ) -> Self {
        let (targets, local) = match remote {
            Some(remote) => (remote, Some(local)),
            None => (local, None),
        };
        Self {
            context,
            rank,
            quick_targets: targets.clone(),
            acknowledged: 0,
            targets,
            local,
            session,
            hints: Info::default(),
            topology: None,
            collectives: Default::default(),
            birth: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn context(&self, channel: Channel) -> Context {
        Context(self.context.0 + channel as u64)
    }

    /// Gives a communicator that has not been used other members, as [`Comm::new`] takes them.
    pub(crate) fn regroup(&mut self, context: Context, rank: usize, local: Group, remote: Option<Group>) {
        *self = Self { birth: self.birth, ..Self::new(context, rank, local, remote, self.session) };
    }

    pub(crate) fn close_shortcuts_if(&mut self, is_hit: bool) {
        if is_hit {
            self.quick_targets = Group::default();
            self.collectives.drop_board();
        }
    }

    /// Of both groups.
    pub(crate) fn members(&self) -> impl Iterator<Item = Peer> {
        self.local.iter().chain([&self.targets]).flat_map(Group::peers).copied()
    }

    pub(crate) fn holds(&self, peer: Peer) -> bool {
        self.members().any(|member| member == peer)
    }

    /// Whether a message with this context belongs to the communicator.
    pub(crate) fn owns(&self, context: Context) -> bool {
        context.0.wrapping_sub(self.context.0) < CHANNELS
    }

    /// The group that holds this process.
    pub fn group(&self) -> &Group {
        self.local.as_ref().unwrap_or(&self.targets)
    }

    pub fn remote_group(&self) -> Option<&Group> {
        self.local.as_ref().map(|_| &self.targets)
    }

    /// Compares two communicators that are not the same one.
    pub fn compare(&self, other: &Comm) -> Comparison {
        let remote = match (self.remote_group(), other.remote_group()) {
            (None, None) => Comparison::Identical,
            (Some(ours), Some(theirs)) => ours.compare(theirs),
            _ => Comparison::Unequal,
        };
        self.group().compare(other.group()).max(remote).max(Comparison::Congruent)
    }
}

pub(crate) struct Comms {
    pub(crate) table: Table<Comm>,
    pub(crate) next_context: u64,
    made: u64,
}

impl Default for Comms {
    fn default() -> Self {
        Self {
            table: Kind::Comm.table().reserve(CommHandle::WORLD.0).reserve(CommHandle::SELF.0),
            next_context: 0,
            made: 0,
        }
    }
}

impl Comms {
    /// Gives this process a range of 2^40 contexts. The ranges of one job's ranks never overlap; those of two jobs lie
    /// at unrelated places among 2^63. The top bit keeps them all from the contexts of the predefined communicators.
    pub(crate) fn seed_contexts(&mut self, job: &Job) {
        self.next_context = (job.id & !(CHANNELS - 1)).wrapping_add(u64::from(job.rank) << 40);
    }
}

impl Engine {
    #[inline(always)]
    pub fn comm(&self, handle: CommHandle) -> Result<&Comm> {
        self.comms.table.get(handle.0).ok_or_else(|| no_such_comm(handle, self.phase()))
    }

    pub fn comm_mut(&mut self, handle: CommHandle) -> Result<&mut Comm> {
        let phase = self.phase();
        self.comms.table.get_mut(handle.0).ok_or_else(|| no_such_comm(handle, phase))
    }

    /// The communicator that `argument` names, which must have one group.
    pub(crate) fn intracomm(&self, handle: CommHandle, argument: &str) -> Result<&Comm> {
        let comm = self.comm(handle)?;
        require!(comm.local.is_none(), Comm, "{argument} is an intercommunicator, but must be an intracommunicator");
        Ok(comm)
    }

    /// The remote group of the communicator that `argument` names, which must have one.
    pub fn remote_group(&self, handle: CommHandle, argument: &str) -> Result<&Group> {
        let remote = self.comm(handle)?.remote_group();
        remote.ok_or_else(|| error!(Comm, "{argument} is an intracommunicator, but must be an intercommunicator"))
    }

    /// A context that nothing has used, for one member of a new communicator to tell the others. No agreement is
    /// needed, and messages that arrive before a member has made the communicator simply wait as unexpected.
    pub(crate) fn mint_context(&mut self) -> Context {
        self.comms.next_context = self.comms.next_context.wrapping_add(CHANNELS);
        Context(self.comms.next_context | 1 << 63)
    }

    /// A context on which processes that share no communicator can meet, because each computes it from the same `key`.
    /// It lies apart from minted and predefined ones.
    pub(crate) fn meeting_context(key: &impl std::hash::Hash) -> Context {
        Context((ferrule_sys::host::digest(key) >> 2 | 1 << 62) & !(CHANNELS - 1))
    }

    pub(crate) fn add_comm(&mut self, comm: Comm, handler: Handler) -> CommHandle {
        self.comms.made += 1;
        let handle = CommHandle(self.comms.table.insert(Comm { birth: self.comms.made, ..comm }));
        self.objects.register(handle, "", handler);
        self.catch_up(handle);
        handle
    }

    /// Forgets the handle. Operations that are under way go on, since they hold what they need.
    pub(crate) fn remove_comm(&mut self, handle: CommHandle) -> Option<Comm> {
        self.see_off(handle);
        self.comms.table.remove(handle.0)
    }

    pub(crate) fn add_predefined_comms(&mut self) {
        let Job { rank, size, .. } = self.pml().router.runtime.job;
        let world = Comm::new(Context(0), rank as usize, (0..size).map(Peer).collect(), None, SessionHandle::NULL);
        let alone = Comm::new(Context(CHANNELS), 0, [Peer(rank)].into_iter().collect(), None, SessionHandle::NULL);
        for (handle, name, comm) in
            [(CommHandle::WORLD, "MPI_COMM_WORLD", world), (CommHandle::SELF, "MPI_COMM_SELF", alone)]
        {
            self.comms.table.insert_at(handle.0, comm);
            self.objects.register(handle, name, Handler::initial());
            self.catch_up(handle);
        }
    }

    /// The communicators of a session, or of the world model for the null session.
    pub(crate) fn comms_of(&self, session: SessionHandle) -> Vec<CommHandle> {
        self.comms.table.iter().filter(|(_, comm)| comm.session == session).map(|(key, _)| CommHandle(key)).collect()
    }

    /// `MPI_COMM_WORLD`, `MPI_COMM_SELF`, and then the others from the oldest on.
    pub(crate) fn comms_by_age(&self) -> Vec<CommHandle> {
        let mut comms: Vec<_> = self.comms.table.iter().map(|(key, comm)| (comm.birth, key)).collect();
        comms.sort_unstable();
        comms.into_iter().map(|(_, key)| CommHandle(key)).collect()
    }

    pub(crate) fn remove_world_comms(&mut self) {
        for handle in self.comms_of(SessionHandle::NULL) {
            self.remove_comm(handle);
        }
    }

    /// The error for a rank that is not among the `size` that `argument` may name.
    #[cold]
    pub(crate) fn no_such_rank(&self, handle: CommHandle, class: crate::Class, argument: &str, rank: i32) -> Error {
        let (name, comm) = (self.label(handle, "the communicator"), self.comms.table.get(handle.0));
        let side = if comm.is_some_and(|comm| comm.local.is_some()) { "the remote group of " } else { "" };
        let last = comm.map_or(0, |comm| comm.targets.size() - 1);
        Error::new(class, format_args!("{argument} is {rank}, but {side}{name} has ranks 0 to {last}"))
    }
}

#[cold]
fn no_such_comm(handle: CommHandle, phase: Phase) -> Error {
    if [CommHandle::WORLD, CommHandle::SELF].contains(&handle) { phase.refusal() } else { handle.invalid() }
}
