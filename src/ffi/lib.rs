//! The shim between C and the engine. [`api`] has one plain Rust function for each MPI operation, and [`arg`] the kinds
//! of their parameters, which decode and check themselves. `apigen` reads both and writes each ABI's exports.

mod abi;
pub mod api;
pub mod arg;
mod constants;
pub mod fortran;
pub mod observe;
pub mod predefined;
mod raise;
pub mod shortcut;

pub use abi::{Abi, CStatus};
pub use constants::Constants;
pub use ferrule_engine::constructors::hardware::Resource;
pub use ferrule_engine::handle::Kind;
pub use ferrule_engine::name_calls;
pub use ferrule_engine::process::abort;
pub use ferrule_engine::{Error, Result, error};
pub use raise::{object_at, object_in, raise, tool_code, unsupported};
