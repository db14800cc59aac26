//! Point-to-point communication: ranks and tags become peers and envelopes, and the PML does the rest.

pub mod buffered;
pub mod partitioned;
pub mod probe;
pub mod receive;
mod repeated;
pub mod send;
pub mod sendrecv;
mod transfer;

use ferrule_pml::Envelope;

use self::repeated::{Repeated, Role};
pub(crate) use self::transfer::receive_probed_vec;
pub use self::transfer::{Transfer, finish_all, receive_vec};
use crate::channel::ChannelId;
use crate::comm::{Comm, Subcontext};
use crate::group::Peer;
use crate::handle::CommHandle;
use crate::wait::Owner;
use crate::{ANY_SOURCE, Class, PROC_NULL, Result, with};

#[derive(Default)]
pub(crate) struct State {
    buffers: buffered::Buffers,
    pub(crate) partitioned_requests_made: u64,
}

/// The other end of a message, as the program names it. The rank may be [`PROC_NULL`]; in a receive, the rank and the
/// tag may be wildcards.
#[derive(Clone, Copy)]
pub struct Partner {
    pub comm: CommHandle,
    pub rank: i32,
    pub tag: i32,
}

/// A partner that has been looked up. It stays good if the communicator is freed.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// `None` for a receive from any source.
    peer: Option<Peer>,
    envelope: Envelope,
    comm: CommHandle,
}

/// These run outside the locks. Each gives no route for [`PROC_NULL`].
impl Partner {
    #[inline(always)]
    fn route_to(self, subcontext: Subcontext) -> Result<(Option<Route>, Owner)> {
        let comm = self.comm.get()?;
        let envelope = Envelope { context: comm.context(subcontext), source: comm.rank as i32, tag: self.tag };
        let route = match comm.targets.peers().get(self.rank as u32 as usize) {
            Some(&peer) => Some(Route { peer: Some(peer), envelope, comm: self.comm }),
            None => self.require_no_process(comm, "dest").map(|()| None)?,
        };
        Ok((route, comm.owner(self.comm)))
    }

    #[inline(always)]
    fn route_from(self, subcontext: Subcontext) -> Result<(Option<Route>, Owner)> {
        let comm = self.comm.get()?;
        let envelope = Envelope { context: comm.context(subcontext), source: self.rank, tag: self.tag };
        let route = match comm.targets.peers().get(self.rank as u32 as usize) {
            Some(&peer) => Some(Route { peer: Some(peer), envelope, comm: self.comm }),
            None if self.rank == ANY_SOURCE => Some(Route { peer: None, envelope, comm: self.comm }),
            None => self.require_no_process(comm, "source").map(|()| None)?,
        };
        Ok((route, comm.owner(self.comm)))
    }

    fn require_no_process(self, comm: &Comm, argument: &str) -> Result<()> {
        if self.rank != PROC_NULL {
            return Err(with(|engine| engine.no_such_rank(self.comm, Class::Rank, argument, self.rank)));
        }
        if comm.is_open() { Ok(()) } else { comm.channel().with(|channel| channel.require_unrevoked(comm)) }
    }
}

impl Route {
    #[inline(always)]
    fn channel(&self) -> ChannelId {
        ChannelId::of(self.envelope.context)
    }

    #[inline(always)]
    fn source(&self) -> Peer {
        self.peer.unwrap_or(ferrule_pml::ANYONE)
    }

    #[inline(always)]
    fn dest(&self) -> Peer {
        self.peer.expect("a send has one destination")
    }
}
