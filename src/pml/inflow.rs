//! Whether the long messages that are arriving fit in the cache. If they do not, fetching each line of their buffers
//! only to overwrite it is wasted work, so they are stored past the cache where that is faster.

use std::collections::VecDeque;

use ferrule_sys::table::Table;
use ferrule_sys::tunable::Kind;
use ferrule_sys::{cores, tunable};

use crate::OperationId;
use crate::operation::Operation;

tunable!(
    CACHE_SHARE,
    "pml_cache_share",
    Kind::Bytes { default: 0, min: 0, max: 1 << 60 },
    "Long messages may be stored past the cache when this much arrives at once. 0 means a quarter of the largest cache."
);

#[derive(Default)]
pub(crate) struct Inflow {
    /// Receives that have accepted an RTS, with the bytes that each counts for. Some may have ended.
    receives: VecDeque<(OperationId, usize)>,
    bytes: usize,
    /// The buffer of the latest.
    address: usize,
    /// Holds until all of them have ended, since the last are no likelier to be in the cache than the first.
    exceeds_cache: bool,
}

impl Inflow {
    /// Counts a receive that has just accepted an RTS.
    pub(crate) fn add(&mut self, id: OperationId, operations: &Table<Operation>) {
        let arriving = |id: OperationId| operations.get(id.0).filter(|receive| receive.is_receiving());
        while let Some((_, len)) = self.receives.pop_front_if(|(old, _)| arriving(*old).is_none()) {
            self.bytes -= len;
        }
        let Some(receive) = arriving(id) else { return };
        // Benchmarks post many receives into one buffer.
        let address = receive.buffer.first_address();
        let is_repeated = std::mem::replace(&mut self.address, address) == address && !self.receives.is_empty();
        let len = if is_repeated { 0 } else { receive.wanted() };
        self.bytes += len;
        self.exceeds_cache = self.bytes >= cache_share() || self.exceeds_cache && !self.receives.is_empty();
        self.receives.push_back((id, len));
    }

    pub(crate) fn is_arriving(&self, operations: &Table<Operation>) -> bool {
        self.receives.back().is_some_and(|(id, _)| operations.get(id.0).is_some_and(Operation::is_receiving))
    }

    pub(crate) fn exceeds_cache(&self) -> bool {
        self.exceeds_cache
    }
}

fn cache_share() -> usize {
    match CACHE_SHARE.get() {
        0 => cores::largest_cache().map_or(usize::MAX, |cache| cache / 4),
        chosen => chosen as usize,
    }
}
