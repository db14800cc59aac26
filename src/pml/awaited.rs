//! The peers that this process cannot go on without, so that it can page those which keep it waiting.

use std::collections::VecDeque;

use ferrule_rte::Peer;
use ferrule_sys::table::Table;

use crate::operation::Operation;
use crate::{OperationId, Pml, State};

#[derive(Default)]
pub(crate) struct Awaited {
    /// Receives that have accepted an offer. Some may have ended.
    receives: VecDeque<OperationId>,
    /// What higher layers have named since the last paging.
    peers: Vec<Peer>,
}

impl Awaited {
    fn add(&mut self, peer: Peer) {
        if !self.peers.contains(&peer) {
            self.peers.push(peer);
        }
    }
}

/// The sender of a receive that still lacks data.
fn debtor(operations: &Table<Operation>, id: OperationId) -> Option<Peer> {
    operations.get(id.0).filter(|receive| receive.is_receiving()).map(|receive| receive.peer)
}

impl State {
    pub(crate) fn await_data(&mut self, id: OperationId) {
        while self.awaited.receives.pop_front_if(|old| debtor(&self.operations, *old).is_none()).is_some() {}
        self.awaited.receives.push_back(id);
    }
}

impl Pml {
    /// Has the next [`Pml::page_awaited`] include `peer`.
    pub fn await_answer(&mut self, peer: Peer) {
        self.state.awaited.add(peer);
    }

    /// For a process that has waited for a while. This sends no frame.
    pub fn page_awaited(&mut self) {
        let State { awaited, operations, .. } = &mut self.state;
        let mut receives = std::mem::take(&mut awaited.receives);
        receives.retain(|&id| debtor(operations, id).inspect(|&peer| awaited.add(peer)).is_some());
        awaited.receives = receives;
        awaited.peers.drain(..).for_each(|peer| self.router.page(peer));
    }
}
