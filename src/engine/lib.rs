//! The semantics of MPI, with no C types. Handles and special ranks are numbered as in the standard ABI; any other
//! translates its own.
//!
//! All state is reached through [`with`], in which nothing blocks and no user code runs. Anything that waits is written
//! as an `async fn`, which [`wait`] runs either to its end or in the background as a request.

#[macro_use]
mod error;

mod channel;
mod class;
mod codes;
pub mod coll;
pub mod comm;
pub mod constructors;
pub mod diagnosis;
pub mod dynamic;
mod failure;
pub mod ft;
pub mod group;
pub mod handle;
mod hooks;
pub mod info;
pub mod io;
pub mod object;
pub mod observe;
mod ordered_map;
pub mod osc;
pub mod p2p;
pub mod process;
pub mod request;
mod state;
pub mod tool;
pub mod types;
pub mod wait;
pub mod world;

pub use class::Class;
pub use error::{Code, Error, Result};
pub use ferrule_pml::{ANY_SOURCE, ANY_TAG, Buffer, Run};
pub use hooks::Engine;
pub use state::with;

pub const PROC_NULL: i32 = -3;
/// The root's own name for itself in a collective on an intercommunicator.
pub const ROOT: i32 = -4;
