//! Frames for a peer whose connection is still being made. They wait in its queue, and end if the connection fails.

use ferrule_btl::Error;
use ferrule_rte::{Peer, Policy};

use crate::link::Outgoing;
use crate::operation::{Operation, Stage};
use crate::{Ending, Event, OperationId, Pml, SUBCONTEXTS};

impl Pml {
    /// Ends all that waited for a connection. The job ends too if frames are lost that no one could be told of.
    #[cold]
    pub(crate) fn give_up_on(&mut self, peer: Peer, Error(cause): Error) {
        let has_ended = self.router.runtime.has_ended(peer);
        let ending = if has_ended { Ending::PeerFailed } else { Ending::Unreachable };
        let mut fault = self.state.active_messages.discard_unsent(peer).then(|| cause.clone());
        let mut has_lost_a_send = false;
        self.state.links.get(peer).close_quick_path();
        while let Some(&outgoing) = self.state.links.get(peer).ordered.front() {
            self.state.links.get(peer).ordered.pop_front();
            match outgoing {
                Outgoing::Eager(id) | Outgoing::Rts(id) | Outgoing::Unsized(id) => {
                    let Operation { detached, owner, envelope, .. } = *self.state.operation(id);
                    // Other ranks wait for a message of the library's own. Under the other policies they hear of a death.
                    let is_awaited = owner == 0 && Policy::current() == Policy::Abort;
                    if is_awaited && !envelope.context.0.is_multiple_of(SUBCONTEXTS as u64) {
                        fault = Some(format!("a collective operation cannot go on: {cause}"));
                    } else if is_awaited || detached {
                        fault = Some(cause.clone());
                    } else if !has_ended {
                        self.state.links.unreached.push(id);
                    }
                    self.state.end(id, ending);
                    has_lost_a_send = true;
                }
                Outgoing::Answer(id, _) => {
                    // The sender would wait for our answer for ever.
                    fault = Some(format!("cannot answer a message: {cause}"));
                    self.state.end(id, ending);
                }
                Outgoing::Control(_) | Outgoing::ActiveMessage { .. } => log::debug!("dropping a reply: {cause}"),
            }
        }
        if !has_ended {
            self.state.links.get(peer).failure = Some(cause);
            fault.into_iter().for_each(|fault| self.router.fail(fault));
            if has_lost_a_send {
                self.end_receives_from(peer);
            }
        }
        self.notify_waiters();
    }

    /// A call that exchanges messages may wait for its receive first, and must not do so in vain.
    fn end_receives_from(&mut self, peer: Peer) {
        let posted = self.state.operations.iter().filter(|(_, op)| op.stage == Stage::Posted && op.peer == peer);
        for id in posted.map(|(key, _)| OperationId(key)).collect::<Vec<_>>() {
            let pattern = self.state.operation(id).envelope;
            self.state.posted.of(pattern.context).withdraw(pattern, id);
            self.state.note(Event::RemovedFromPosted, id);
            self.state.end(id, Ending::Unreachable);
        }
    }

    /// The owners of sends whose connections have failed since the last call and that no one has collected, with the causes.
    pub fn take_unreached(&mut self) -> Vec<(u32, String)> {
        let ids = std::mem::take(&mut self.state.links.unreached);
        let ended = Vec::from_iter(ids.into_iter().filter_map(|id| self.peek(id)));
        let unreached = ended.into_iter().filter(|send| send.ending == Ending::Unreachable);
        unreached.map(|send| (send.owner, self.why_unreachable(send.peer))).collect()
    }
}
