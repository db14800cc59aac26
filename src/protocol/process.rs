//! How the launcher and the ranks name a process.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// A process's name, the same everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct ProcessName {
    pub job: u64,
    pub rank: u64,
}

impl ProcessName {
    /// Incarnations count from 1. The name of the rank itself has 0.
    pub fn rank_and_incarnation(self) -> (u32, u32) {
        (self.rank as u32, (self.rank >> 32) as u32)
    }
}
