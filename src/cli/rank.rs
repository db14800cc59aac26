//! What a host is told about a rank to start, and what it reports of its ranks.

use crate::failure::Failure;
use crate::placement::Pin;
use crate::pmi::Member;
use crate::process::Exit;

/// One rank to start.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Rank {
    pub member: Member,
    pub job: usize,
    pub rank: usize,
    pub size: usize,
    /// Its place among its job's ranks on its host, and their number.
    pub local_rank: usize,
    pub local_size: usize,
    /// The number of its host among its job's, in the order of their first ranks.
    pub node: usize,
    /// Its processors, if a rankfile gives them.
    pub pin: Option<Pin>,
    /// Where its message log goes, if it may be restarted.
    pub log_folder: Option<String>,
}

/// What the supervisor must act on.
pub enum News {
    Pmi(Member, Vec<u8>),
    Exited(Member, Exit),
    Failed(Failure),
}
