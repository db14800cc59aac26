//! `--on-failure restart`: which killed ranks start again, and what their host keeps for them meanwhile.

mod files;
mod incarnations;
mod inherited;
mod kept;
mod orphans;
mod ranks;

pub use self::incarnations::{Decision, Incarnations};
pub use self::kept::{Kept, Served, log_folder};
pub use self::ranks::KeptRanks;
