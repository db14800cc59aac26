//! The error handlers of freed communicators. A request outlives its communicator, and its error still goes there.
//!
//! Requests do not count references, which would slow every message. So a handler is kept if anything at all is under
//! way, and those that nothing names are dropped in batches.

use rustc_hash::{FxHashMap, FxHashSet};

use super::errhandler::Handler;
use crate::channel::{Channel, ChannelId};
use crate::handle::CommHandle;
use crate::{Engine, Error};

const LEAST_BATCH: usize = 64;

#[derive(Default)]
pub(super) struct FreedComms {
    handlers: FxHashMap<u32, Handler>,
    /// How many may gather before the next sweep: enough to pay for looking through all the requests.
    allowed: usize,
}

impl Channel {
    fn is_idle(&self) -> bool {
        self.pml.as_ref().is_none_or(|pml| pml.has_no_operations())
            && self.requests.is_empty()
            && self.probed.is_empty()
    }

    /// The numbers of the objects that errors may yet be raised on.
    fn owners(&self) -> Vec<u32> {
        let (operations, probed) = (self.pml.iter().flat_map(|pml| pml.owners()), self.probed.iter());
        operations.chain(self.requests.owners()).chain(probed.map(|(_, (_, comm))| comm.0)).collect()
    }
}

impl Engine {
    /// The freed communicator that a request's error belongs to, and its handler.
    pub(super) fn freed_comm_handler(&self, error: &Error) -> Option<(u32, Handler)> {
        let number = error.object().filter(|number| !self.objects.by_number.contains_key(number))?;
        Some((number, self.objects.freed_comms.handlers.get(&number)?.clone()))
    }

    /// Unregisters a communicator.
    pub(crate) fn unregister_comm(&mut self, comm: CommHandle, channel: ChannelId) {
        let Some(object) = self.objects.by_number.remove(&comm.0) else { return };
        // An agreement is a request of the main channel.
        if self.main.is_idle() && self.main.on(channel, |channel| channel.is_idle()) {
            return;
        }
        let freed_comms = &mut self.objects.freed_comms;
        freed_comms.handlers.insert(comm.0, object.handler);
        if freed_comms.handlers.len() > freed_comms.allowed + LEAST_BATCH {
            let owners: Vec<_> = self.main.map_all(|channel| channel.owners()).flatten().collect();
            let named: FxHashSet<_> = owners.iter().collect();
            freed_comms.handlers.retain(|number, _| named.contains(number));
            freed_comms.allowed = 2 * freed_comms.handlers.len() + owners.len();
        }
    }
}
