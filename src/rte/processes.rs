//! The table of known processes. The ranks of this job come first, in order; processes of other jobs are added as they
//! are met, and never removed.

use std::sync::{Arc, Mutex};

pub use ferrule_protocol::ProcessName;
use ferrule_sys::mutex::lock;
use rustc_hash::FxHashMap;

/// A process's index in this process's table. It means nothing to any other process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Peer(pub u32);

impl Peer {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How to reach a process: one field for each of its transports, as text that any launcher can carry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BusinessCard(pub String);

impl BusinessCard {
    /// `value` must hold no blank, `=` or `;`, which PMI reserves, and no `/`.
    pub fn add(&mut self, field: &str, value: &str) {
        self.0.push_str(&format!("{field}:{value}/"));
    }

    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.split('/').find_map(|entry| entry.strip_prefix(field)?.strip_prefix(':'))
    }
}

/// Its clones share one table. Naming and finding the job's own ranks takes no lock.
#[derive(Clone)]
pub struct Processes {
    job: u64,
    job_size: u32,
    table: Arc<Mutex<Table>>,
}

#[derive(Clone, Default)]
struct Table {
    foreign_names: Vec<ProcessName>,
    foreign_peers: FxHashMap<ProcessName, Peer>,
    cards: FxHashMap<Peer, BusinessCard>,
}

impl Processes {
    pub fn new(job: u64, job_size: u32) -> Self {
        Self { job, job_size, table: Arc::default() }
    }

    /// A table of its own with the same processes, unless another thread is using this one.
    pub(crate) fn try_copy(&self) -> Option<Self> {
        Some(Self { table: Arc::new(self.table.try_lock().ok()?.clone().into()), ..*self })
    }

    pub fn name(&self, peer: Peer) -> ProcessName {
        match peer.0.checked_sub(self.job_size) {
            None => ProcessName { job: self.job, rank: peer.0.into() },
            Some(foreign) => lock(&self.table).foreign_names[foreign as usize],
        }
    }

    /// The rank that `peer` is an incarnation of, if it is one, or else `peer`.
    pub fn rank_of(&self, peer: Peer) -> Peer {
        Some(self.name(peer))
            .filter(|name| name.job == self.job)
            .map_or(peer, |name| Peer(name.rank_and_incarnation().0))
    }

    /// Peers are numbered from 0 up to this.
    pub fn count(&self) -> u32 {
        self.job_size + lock(&self.table).foreign_names.len() as u32
    }

    /// Finds a process, adding it if it is new.
    pub fn intern(&self, name: ProcessName) -> Peer {
        if name.job == self.job && name.rank < self.job_size.into() {
            return Peer(name.rank as u32);
        }
        let Table { foreign_names, foreign_peers, .. } = &mut *lock(&self.table);
        *foreign_peers.entry(name).or_insert_with(|| {
            foreign_names.push(name);
            Peer(self.job_size + foreign_names.len() as u32 - 1)
        })
    }

    pub fn business_card(&self, peer: Peer) -> Option<BusinessCard> {
        lock(&self.table).cards.get(&peer).cloned()
    }

    pub fn set_business_card(&self, peer: Peer, card: BusinessCard) {
        lock(&self.table).cards.insert(peer, card);
    }
}
