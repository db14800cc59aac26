//! Contexts, which keep messages apart. Below its channel, a context has a bit that says whether its members share a pool of
//! memory, one that says how it was made, a number, and the [`Subcontext`].

use bytemuck::Contiguous;
use ferrule_pml::{CHANNELS, Context};
use ferrule_rte::Job;
use ferrule_sys::tunable;
use rustc_hash::FxHashSet;

use crate::Engine;
use crate::channel::ChannelId;
use crate::group::Peer;

tunable!(
    MOST_CHANNELS,
    "pml_channels",
    tunable::Kind::Number {
        default: ferrule_protocol::transports::CHANNELS as u64,
        min: 1,
        max: ferrule_protocol::transports::CHANNELS as u64
    },
    "The most channels, each with its own lock and rings, that communicators are spread over under `MPI_THREAD_MULTIPLE`."
);

const POOLED: u64 = 1 << (Context::BITS - 1);
const ALLOCATED: u64 = POOLED >> 1;
const MEETING: u64 = ALLOCATED >> 1;

/// The uses of one communicator that must not match each other. Each has the context of the communicator plus this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Subcontext {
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
    Finalize,
}

pub(crate) const SUBCONTEXTS: u64 = ferrule_pml::SUBCONTEXTS as u64;
const _: () = assert!(Subcontext::MAX_VALUE as u64 + 1 == SUBCONTEXTS);
/// Lower contexts are those of the predefined communicators, and so are used by every job.
pub(crate) const FIRST_SHARED_CONTEXT: u64 = 2 * SUBCONTEXTS;

impl Subcontext {
    pub(crate) fn of(context: Context) -> Self {
        Self::from_integer((context.0 % SUBCONTEXTS) as u8).expect("each remainder is a subcontext")
    }
}

/// Whether the process that allocated a communicator's context knew that all members have their host's pool for
/// collectives.
pub(crate) fn is_pooled(context: Context) -> bool {
    context.0 & POOLED != 0
}

/// A context for the part of a group that `key` names, which is otherwise like the whole group's.
pub(crate) fn context_of_part(whole: Context, key: impl std::hash::Hash) -> Context {
    Context(Engine::meeting_context(&(whole.0, key)).0 | (whole.0 & POOLED)).on_channel(whole.channel())
}

#[derive(Default)]
pub(crate) struct Contexts {
    pub(crate) last: u64,
    /// How many channels besides the main one this process offers for new communicators.
    spare_channels: usize,
    /// How many communicators each channel has.
    loads: [u32; CHANNELS],
    /// The ranks of this host, once all of them have its pool for collectives.
    pub(crate) pooled_peers: FxHashSet<Peer>,
}

impl Contexts {
    /// Gives this process a range of contexts. The ranges of one job's ranks never overlap, and those of two jobs lie at
    /// unrelated places.
    pub(crate) fn seed(&mut self, job: &Job) {
        let range = ALLOCATED / u64::from(job.size).next_power_of_two();
        self.last = (job.id & !(SUBCONTEXTS - 1)).wrapping_add(u64::from(job.rank) * range);
        self.pooled_peers.clear();
    }

    /// Each channel costs rings, so there are about as many as threads that could run at once.
    pub(crate) fn spread_over_channels(&mut self, own_cores: usize) {
        const FEWEST: usize = 4;
        self.spare_channels = own_cores.max(FEWEST).min(MOST_CHANNELS.get() as usize - 1);
    }

    pub(super) fn count_comm(&mut self, channel: ChannelId, change: i32) {
        self.loads[channel.index()] = self.loads[channel.index()].wrapping_add_signed(change);
    }
}

impl Engine {
    /// A context of the main channel that nothing has used, for one member to tell the others. No agreement is needed, and
    /// messages that arrive before a member has made its object simply wait as unexpected.
    pub(crate) fn allocate_context(&mut self) -> Context {
        let last = &mut self.comms.contexts.last;
        *last = last.wrapping_add(SUBCONTEXTS);
        Context((*last % ALLOCATED) | ALLOCATED)
    }

    /// The same for a communicator of some of `members`, in the channel that has the fewest.
    pub(crate) fn allocate_comm_context(&mut self, mut members: impl Iterator<Item = Peer> + Clone) -> Context {
        let (context, contexts) = (self.allocate_context(), &self.comms.contexts);
        let is_pooled = members.clone().all(|peer| contexts.pooled_peers.contains(&peer));
        let context = Context(context.0 | if is_pooled { POOLED } else { 0 });
        let Some(channel) = (1..=contexts.spare_channels).min_by_key(|channel| contexts.loads[*channel]) else {
            return context;
        };
        let runtime = &self.pml().router.runtime;
        let is_one_job = runtime.processes.count() == runtime.job.size || members.all(|peer| peer.0 < runtime.job.size);
        context.on_channel(if is_one_job { channel as u8 } else { 0 })
    }

    /// A context of the main channel on which processes that share no communicator can meet, because each computes it from
    /// the same `key`. It lies apart from allocated and predefined ones.
    pub(crate) fn meeting_context(key: &impl std::hash::Hash) -> Context {
        Context(((ferrule_sys::host::digest(key) % MEETING) | MEETING) & !(SUBCONTEXTS - 1))
    }
}
