//! What the launcher and its ranks must agree on: the messages between them, the variables that the launcher sets, and
//! the settings that both read. The launcher links this crate in place of the library. It does no I/O.

pub mod contact;
pub mod diagnosis;
pub mod networks;
pub mod observe;
mod policy;
mod process;
pub mod transports;

pub use policy::Policy;
pub use process::ProcessName;

/// The variable by which the launcher tells a rank that it keeps a message log for it.
pub const LOG_VARIABLE: &str = "MPIEXEC_LOG";

/// Tells a job that fits on one host to start its networks all the same, since its parent or child may not.
pub const MANY_HOSTS_VARIABLE: &str = "MPIEXEC_MANY_HOSTS";
