//! The error handlers of freed communicators. A request outlives its communicator, and its error still goes there.
//!
//! Requests do not count references, which would slow every message. So a handler is kept if anything at all is under
//! way, and those that nothing names are dropped in batches.

use rustc_hash::{FxHashMap, FxHashSet};

use super::errhandler::Handler;
use crate::handle::CommHandle;
use crate::{Engine, Error};

const LEAST_BATCH: usize = 64;

#[derive(Default)]
pub(super) struct Departed {
    handlers: FxHashMap<u32, Handler>,
    /// How many were still named at the last look.
    kept: usize,
}

impl Engine {
    /// The freed communicator that a request's error belongs to, and its handler.
    pub(super) fn departed_handler(&self, error: &Error) -> Option<(u32, Handler)> {
        let number = error.object().filter(|number| !self.objects.by_number.contains_key(number))?;
        Some((number, self.objects.departed.handlers.get(&number)?.clone()))
    }

    /// Unregisters a communicator.
    pub(crate) fn see_off(&mut self, comm: CommHandle) {
        let Some(object) = self.objects.by_number.remove(&comm.0) else { return };
        let Some(pml) = &self.pml else { return };
        if pml.has_no_operations() && self.requests.is_empty() && self.p2p.has_no_probed_messages() {
            return;
        }
        let departed = &mut self.objects.departed;
        departed.handlers.insert(comm.0, object.handler);
        if departed.handlers.len() > 2 * departed.kept + LEAST_BATCH {
            let named: FxHashSet<_> = pml.owners().chain(self.requests.owners()).chain(self.p2p.owners()).collect();
            departed.handlers.retain(|number, _| named.contains(number));
            departed.kept = departed.handlers.len();
        }
    }
}
