//! `--on-failure restart`: which killed ranks start again, and what their host keeps for them meanwhile.

mod files;
mod kept;
mod lives;
mod ranks;

pub use self::kept::{Kept, Served, log_folder};
pub use self::lives::{Decision, Lives};
pub use self::ranks::KeptRanks;
