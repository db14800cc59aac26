//! `--on-failure restart`: which killed ranks start again, and what their host keeps for them meanwhile.

mod kept;
mod lives;

pub use self::kept::{Kept, log_folder};
pub use self::lives::{Decision, Lives};
