//! Point-to-point communication: ranks and tags become peers and envelopes, and the PML does the rest.

pub mod buffered;
pub mod partitioned;
pub mod probe;
pub mod receive;
pub mod send;
pub mod sendrecv;
mod transfer;

use ferrule_pml::{Envelope, Message};
use ferrule_sys::table::Table;

pub use self::transfer::{Transfer, finish_all, receive_vec};
use crate::comm::Channel;
use crate::group::Peer;
use crate::handle::{CommHandle, Kind};
use crate::{ANY_SOURCE, Class, Engine, PROC_NULL, Result};

pub(crate) struct State {
    /// Messages that a matched probe has taken, with their communicators.
    messages: Table<(Message, CommHandle)>,
    buffers: buffered::Buffers,
}

impl Default for State {
    fn default() -> Self {
        Self { messages: Kind::Message.table(), buffers: buffered::Buffers::default() }
    }
}

impl State {
    pub(crate) fn has_no_probed_messages(&self) -> bool {
        self.messages.is_empty()
    }

    /// The numbers of their communicators.
    pub(crate) fn owners(&self) -> impl Iterator<Item = u32> {
        self.messages.iter().map(|(_, (_, comm))| comm.0)
    }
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

impl Engine {
    /// `None` for [`PROC_NULL`].
    #[inline(always)]
    fn route_to(&self, dest: Partner, channel: Channel) -> Result<Option<Route>> {
        let comm = self.comm(dest.comm)?;
        let envelope = Envelope { context: comm.context(channel), source: comm.rank as i32, tag: dest.tag };
        match comm.targets.peers().get(dest.rank as u32 as usize) {
            Some(&peer) => Ok(Some(Route { peer: Some(peer), envelope, comm: dest.comm })),
            None if dest.rank == PROC_NULL => self.require_unrevoked(comm).map(|()| None),
            None => Err(self.no_such_rank(dest.comm, Class::Rank, "dest", dest.rank)),
        }
    }

    /// `None` for [`PROC_NULL`].
    #[inline(always)]
    fn route_from(&self, source: Partner, channel: Channel) -> Result<Option<Route>> {
        let comm = self.comm(source.comm)?;
        let envelope = Envelope { context: comm.context(channel), source: source.rank, tag: source.tag };
        match comm.targets.peers().get(source.rank as u32 as usize) {
            Some(&peer) => Ok(Some(Route { peer: Some(peer), envelope, comm: source.comm })),
            None if source.rank == ANY_SOURCE => Ok(Some(Route { peer: None, envelope, comm: source.comm })),
            None if source.rank == PROC_NULL => self.require_unrevoked(comm).map(|()| None),
            None => Err(self.no_such_rank(source.comm, Class::Rank, "source", source.rank)),
        }
    }
}

impl Route {
    #[inline(always)]
    fn source(&self) -> Peer {
        self.peer.unwrap_or(ferrule_pml::ANYONE)
    }

    #[inline(always)]
    fn dest(&self) -> Peer {
        self.peer.expect("a send has one destination")
    }
}
