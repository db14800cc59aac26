//! Handles for error handlers and attribute keys. The program may free one while objects still use it, and may get the
//! same handle back from such an object, so an entry stays until both have let go.

use std::sync::Arc;

use ferrule_sys::table::Table;
use rustc_hash::FxHashSet;

use crate::handle::Kind;

/// Released entries are swept in batches of at least this many.
const LEAST_BATCH: usize = 16;

struct Entry<T> {
    value: Arc<T>,
    /// References that the program has yet to free.
    held: usize,
}

pub(super) struct Registry<T> {
    table: Table<Entry<T>>,
    /// Entries that the program has freed and objects may still use.
    released: FxHashSet<u32>,
    /// How many of those were still in use at the last sweep.
    kept: usize,
}

impl<T> Registry<T> {
    pub(super) fn new(kind: Kind) -> Self {
        Self { table: kind.table(), released: FxHashSet::default(), kept: 0 }
    }

    pub(super) fn insert(&mut self, value: T) -> u32 {
        self.table.insert(Entry { value: Arc::new(value), held: 1 })
    }

    pub(super) fn get(&self, key: u32) -> Option<&Arc<T>> {
        self.table.get(key).filter(|entry| entry.is_used()).map(|entry| &entry.value)
    }

    /// Gives the program one more reference.
    pub(super) fn hold(&mut self, key: u32) {
        self.table.get_mut(key).expect("an entry outlives its users").held += 1;
    }

    /// Frees one of the program's references, and says whether it had one.
    pub(super) fn release(&mut self, key: u32) -> bool {
        let Some(entry) = self.table.get_mut(key).filter(|entry| entry.held > 0) else { return false };
        entry.held -= 1;
        if !entry.is_used() {
            self.table.remove(key);
            self.released.remove(&key);
        } else if entry.held == 0 && self.released.insert(key) && self.released.len() > 2 * self.kept + LEAST_BATCH {
            self.released
                .retain(|&key| self.table.get(key).is_some_and(Entry::is_used) || self.table.remove(key).is_none());
            self.released.shrink_to_fit();
            self.kept = self.released.len();
        }
        true
    }
}

impl<T> Entry<T> {
    fn is_used(&self) -> bool {
        self.held > 0 || Arc::strong_count(&self.value) > 1
    }
}
