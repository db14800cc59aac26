//! What the launcher and its ranks must agree on: the messages between them, the variables that the launcher sets, and
//! the settings that both read. The launcher links this crate in place of the library. It does no I/O.

pub mod observe;
mod process;

pub use process::ProcessName;
