//! The peers that this process waits for, so that it can wake the progress threads of those that are slow to answer.

use std::collections::VecDeque;

use ferrule_rte::Peer;
use ferrule_sys::table::Table;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::operation::Operation;
use crate::{OperationId, Pml, State};

#[derive(Default)]
pub(crate) struct Awaited {
    /// By sender, the receives that have accepted an RTS. Some may have ended.
    receives: FxHashMap<Peer, VecDeque<OperationId>>,
    /// What higher layers have named since the last [`Pml::wake_awaited`].
    peers: FxHashSet<Peer>,
}

/// Drops receives from the front until one still lacks data.
fn drop_ended(receives: &mut VecDeque<OperationId>, operations: &Table<Operation>) {
    while receives.pop_front_if(|id| !operations.get(id.0).is_some_and(Operation::is_receiving)).is_some() {}
}

impl State {
    pub(crate) fn await_data(&mut self, id: OperationId) {
        let sender = self.operation(id).peer;
        let receives = self.awaited.receives.entry(sender).or_default();
        drop_ended(receives, &self.operations);
        receives.push_back(id);
    }
}

impl Pml {
    /// Has the next [`Pml::wake_awaited`] include `peer`.
    pub fn await_answer(&mut self, peer: Peer) {
        self.state.awaited.peers.insert(peer);
    }

    /// For a process that has waited for a while. This sends no frame.
    pub fn wake_awaited(&mut self) {
        let State { awaited, operations, .. } = &mut self.state;
        awaited.receives.retain(|_, receives| {
            drop_ended(receives, operations);
            !receives.is_empty()
        });
        awaited.peers.extend(awaited.receives.keys());
        awaited.peers.drain().for_each(|peer| self.router.wake_progress_thread(peer));
    }
}
