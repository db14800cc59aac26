//! Communicators: their table, which any thread can read with no lock.

mod context;
pub mod hints;
pub mod topology;

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrule_pml::Context;
use ferrule_rte::Job;
use ferrule_sys::directory::{Directory, SharedTable};
use ferrule_sys::lock::BiasedLock;

pub use self::context::Subcontext;
pub(crate) use self::context::{Contexts, FIRST_SHARED_CONTEXT, SUBCONTEXTS, context_of_part, is_pooled};
use self::topology::Topology;
use crate::channel::{Channel, ChannelId};
use crate::group::{Comparison, Group, Peer};
use crate::handle::{CommHandle, Handle, Kind, SessionHandle};
use crate::info::Info;
use crate::object::errhandler::Handler;
use crate::process::Phase;
use crate::wait::Owner;
use crate::{Engine, Error, Result, hooks, with};

static DIRECTORY: Directory<Comm> = Directory::new();

/// The communicator, window or file that a context belongs to.
pub(crate) struct Scope<'a> {
    pub(crate) name: String,
    /// Whom ranks name.
    pub(crate) members: &'a [Peer],
}

pub struct Comm {
    context: Context,
    /// That of the context's channel.
    lock: &'static BiasedLock<Channel>,
    pub rank: usize,
    /// That of the group that holds this process.
    pub size: usize,
    /// Whom ranks in point-to-point calls name: the remote group of an intercommunicator, else the only group.
    pub(crate) targets: Group,
    /// How many of those the shortcuts may use, which check nothing else: none once it is revoked or a member has failed.
    open_targets: AtomicUsize,
    /// How many of its failed members the program has acknowledged.
    acknowledged: AtomicUsize,
    /// The local group, if this is an intercommunicator.
    pub(crate) local: Option<Group>,
    /// The session that it comes from, or null for the world model.
    pub(crate) session: SessionHandle,
    hints: Mutex<Info>,
    pub(crate) topology: Option<Arc<Topology>>,
    /// Its channel's lock guards this.
    state: UnsafeCell<hooks::PerComm>,
    /// Counts the communicators that this process has made, from 1. The predefined ones have 0.
    birth: u64,
}

// SAFETY: `state` is reached only with the channel in hand.
unsafe impl Sync for Comm {}

impl Comm {
    /// `context` must come from one member's [`Engine::allocate_context`]. `local` must hold this process at `rank`.
    pub(crate) fn new(
        context: Context,
        rank: usize,
        local: Group,
        remote: Option<Group>,
        session: SessionHandle,
    ) -> Self {
        let size = local.size();
        let (targets, local) = match remote {
            Some(remote) => (remote, Some(local)),
            None => (local, None),
        };
        Self {
            context,
            lock: ChannelId::of(context).lock(),
            rank,
            size,
            open_targets: AtomicUsize::new(targets.size()),
            acknowledged: AtomicUsize::new(0),
            targets,
            local,
            session,
            hints: Mutex::default(),
            topology: None,
            state: Default::default(),
            birth: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn context(&self, subcontext: Subcontext) -> Context {
        Context((self.context.0 & !(SUBCONTEXTS - 1)) | subcontext as u64)
    }

    #[inline(always)]
    pub(crate) fn channel(&self) -> ChannelId {
        ChannelId::of(self.context)
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> &'static BiasedLock<Channel> {
        self.lock
    }

    /// For its requests. `handle` is its own.
    #[inline(always)]
    pub(crate) fn owner(&self, handle: CommHandle) -> Owner {
        Owner { number: handle.0, channel: self.channel() }
    }

    #[inline(always)]
    pub(crate) fn state<'a>(&'a self, channel: &'a mut Channel) -> &'a mut hooks::PerComm {
        assert!(channel.id == self.channel());
        // SAFETY: the reference lasts no longer than the only one to the channel.
        unsafe { &mut *self.state.get() }
    }

    /// The process that a rank names, unless the shortcuts are closed.
    #[inline(always)]
    pub(crate) fn shortcut_peer(&self, rank: i32) -> Option<Peer> {
        let rank = rank as u32 as usize;
        // SAFETY: the count is that of the targets, or 0.
        (rank < self.open_targets.load(Relaxed)).then(|| unsafe { *self.targets.peers().get_unchecked(rank) })
    }

    /// Whether it has neither been revoked nor lost a member.
    #[inline(always)]
    pub(crate) fn is_open(&self) -> bool {
        self.open_targets.load(Relaxed) > 0
    }

    pub(crate) fn hints(&self) -> MutexGuard<'_, Info> {
        self.hints.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn acknowledged(&self) -> usize {
        self.acknowledged.load(Relaxed)
    }

    /// Returns how many failures are acknowledged now.
    pub(crate) fn acknowledge(&self, count: usize) -> usize {
        self.acknowledged.fetch_max(count, Relaxed).max(count)
    }

    /// For a communicator that has not been used.
    pub(crate) fn set_context(&mut self, context: Context) {
        (self.context, self.lock) = (context, ChannelId::of(context).lock());
    }

    /// Gives a communicator that has not been used other members, as [`Comm::new`] takes them.
    pub(crate) fn regroup(&mut self, context: Context, rank: usize, local: Group, remote: Option<Group>) {
        *self = Self { birth: self.birth, ..Self::new(context, rank, local, remote, self.session) };
    }

    fn close(&self, channel: &mut Channel) {
        self.open_targets.store(0, Relaxed);
        hooks::comm_closed(self.state(channel));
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
        context.0.wrapping_sub(self.context.0) < SUBCONTEXTS
    }

    /// The group that holds this process.
    #[inline(always)]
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
    pub(crate) table: SharedTable<Comm>,
    pub(crate) contexts: Contexts,
    made: u64,
}

impl Default for Comms {
    fn default() -> Self {
        let table = SharedTable::new(&DIRECTORY, Kind::Comm as u8, &[CommHandle::WORLD.0, CommHandle::SELF.0]);
        Self { table, contexts: Contexts::default(), made: 0 }
    }
}

impl CommHandle {
    /// Needs no lock at the start of a call, since the program must not free a handle while it passes it. Later, another
    /// thread may have freed it, and a look-up must be inside the engine or the communicator's channel.
    #[inline(always)]
    pub fn find(&self) -> Option<&Comm> {
        // SAFETY: removal takes both of those locks.
        unsafe { DIRECTORY.get(self.0) }
    }

    /// For the start of a call, outside the locks.
    #[inline(always)]
    pub fn get(&self) -> Result<&Comm> {
        #[cold]
        fn refuse(handle: CommHandle) -> Error {
            no_such_comm(handle, with(|engine| engine.phase()))
        }
        self.find().ok_or_else(|| refuse(*self))
    }
}

impl Engine {
    #[inline(always)]
    pub fn comm(&self, handle: CommHandle) -> Result<&Comm> {
        self.comms.table.get(handle.0).ok_or_else(|| no_such_comm(handle, self.phase()))
    }

    /// Runs `body` inside the communicator's channel.
    pub(crate) fn in_channel_of<R>(
        &mut self,
        handle: CommHandle,
        body: impl FnOnce(&Comm, &mut Channel) -> R,
    ) -> Result<R> {
        let comm = self.comms.table.get(handle.0).ok_or_else(|| no_such_comm(handle, self.phase()))?;
        Ok(self.main.on(comm.channel(), |channel| body(comm, channel)))
    }

    /// Gives its context or its members to a communicator that the program may not use yet.
    pub(crate) fn complete_comm(&mut self, handle: CommHandle, change: impl FnOnce(&mut Comm)) -> Result<()> {
        let before = self.comm(handle)?.channel();
        // SAFETY: no call has been given the handle.
        change(unsafe { self.comms.table.get_mut(handle.0) }.expect("the handle has been checked"));
        self.comms.contexts.count_comm(before, -1);
        self.admit(handle);
        Ok(())
    }

    /// Makes ready for a communicator that has just got its context or members, of which there may be news already.
    fn admit(&mut self, handle: CommHandle) {
        let comm = self.comms.table.get(handle.0).expect("it has just been stored");
        self.comms.contexts.count_comm(comm.channel(), 1);
        self.main.open(comm.channel());
        self.main.on(comm.channel(), |channel| {
            if channel.require_unrevoked(comm).is_err() || channel.failed_members(comm).next().is_some() {
                comm.close(channel);
            }
        });
    }

    /// Closes the shortcuts of the communicators that a failure or a revocation has hit.
    pub(crate) fn close_comms(&mut self, is_hit: impl Fn(&Comm) -> bool) {
        for (_, comm) in self.comms.table.iter().filter(|(_, comm)| is_hit(comm)) {
            self.main.on(comm.channel(), |channel| comm.close(channel));
        }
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

    pub(crate) fn add_comm(&mut self, comm: Comm, handler: Handler) -> CommHandle {
        self.comms.made += 1;
        let handle = CommHandle(self.comms.table.insert(Comm { birth: self.comms.made, ..comm }));
        self.objects.register(handle, "", handler);
        self.admit(handle);
        handle
    }

    /// Forgets the handle. Operations that are under way go on, since they hold what they need.
    pub(crate) fn remove_comm(&mut self, handle: CommHandle) -> Option<Box<Comm>> {
        let channel = self.comms.table.get(handle.0)?.channel();
        self.unregister_comm(handle, channel);
        self.comms.contexts.count_comm(channel, -1);
        self.main.on(channel, |_| self.comms.table.remove(handle.0))
    }

    pub(crate) fn add_predefined_comms(&mut self) {
        let Job { rank, size, .. } = self.pml().router.runtime.job;
        let world = Comm::new(Context(0), rank as usize, (0..size).map(Peer).collect(), None, SessionHandle::NULL);
        let alone = Comm::new(Context(SUBCONTEXTS), 0, [Peer(rank)].into_iter().collect(), None, SessionHandle::NULL);
        for (handle, name, comm) in
            [(CommHandle::WORLD, "MPI_COMM_WORLD", world), (CommHandle::SELF, "MPI_COMM_SELF", alone)]
        {
            self.comms.table.insert_at(handle.0, comm);
            self.objects.register(handle, name, Handler::initial());
            self.admit(handle);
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
