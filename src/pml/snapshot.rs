//! What checkpoints need of the PML: whom it has sent to, what it holds, and its whole state when nothing is under way.

use ferrule_rte::Peer;
use ferrule_sys::table::Table;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::link::{Incoming, Links};
use crate::operation::Stage;
use crate::pressure::Pressure;
use crate::receive::{Body, Message};
use crate::{Context, Envelope, OPERATION_KIND, Pml};

/// All that decides which frames an idle PML will send.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    unexpected: Vec<Message>,
    pressure: Pressure,
    /// For each peer: `throttled`, `throttling` and `incoming`.
    links: Vec<(bool, bool, Incoming)>,
}

impl Pml {
    /// The peers that have been sent a message since the last call.
    pub fn take_destinations(&mut self) -> Vec<Peer> {
        self.state.links.close_quick_paths();
        let links = (0..).map(Peer).zip(self.state.links.iter_mut());
        links.filter_map(|(peer, link)| std::mem::take(&mut link.has_sent).then_some(peer)).collect()
    }

    /// How many operations the program holds a request for.
    pub fn count_requests(&self) -> usize {
        self.state.operations.iter().filter(|(_, operation)| operation.owner != 0 && !operation.detached).count()
    }

    /// Whether any receive waits for a message.
    pub fn is_expecting(&self) -> bool {
        self.state.operations.iter().any(|(_, operation)| operation.stage == Stage::Posted)
    }

    pub fn holds_rts_outside(&self, context: Context) -> bool {
        let is_rts = |message: &Message| matches!(message.body, Body::Rts(..));
        self.state.unexpected_messages().any(|message| is_rts(message) && message.envelope.context != context)
    }

    /// Keeps a message as if it had just arrived and found no receive.
    pub fn hold_message(&mut self, from: Peer, envelope: Envelope, data: &[u8]) {
        self.state.hold(Message { envelope, from, body: Body::Data(SmallVec::from_slice(data)) });
    }

    /// `None` while anything is under way. Otherwise this PML goes on exactly as one that is given the snapshot.
    pub fn snapshot(&mut self) -> Option<Snapshot> {
        let state = &mut self.state;
        if !state.operations.is_empty() || !state.links.backlog.is_empty() || self.router.has_own_frames() {
            return None;
        }
        let snapshot = Snapshot {
            unexpected: state.unexpected_messages().cloned().collect(),
            pressure: state.pressure.clone(),
            links: state
                .links
                .iter_mut()
                .map(|link| (link.throttled, link.throttling, link.incoming.clone()))
                .collect(),
        };
        self.reset_from(&snapshot.links);
        Some(snapshot)
    }

    /// Drops whatever is under way.
    pub fn go_on_from(&mut self, Snapshot { unexpected, pressure, links }: Snapshot) {
        self.reset_from(&links);
        let state = &mut self.state;
        (state.unexpected, state.pressure) = (Default::default(), pressure);
        unexpected.into_iter().for_each(|message| state.unexpected.of(message.envelope.context).push(message));
    }

    /// Frames name operations by their keys, so the table must issue the same ones again. The same calls must poll, too.
    fn reset_from(&mut self, links: &[(bool, bool, Incoming)]) {
        let state = &mut self.state;
        (state.operations, state.links) = (Table::new(OPERATION_KIND), Links::default());
        (state.posted, state.transfers, state.shortcuts_left) = Default::default();
        for (peer, saved) in (0..).map(Peer).zip(links) {
            let link = state.links.get(peer);
            (link.throttled, link.throttling, link.incoming) = saved.clone();
        }
    }
}
