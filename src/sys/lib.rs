//! The lowest layer: what Ferrule needs from Linux, and the registry of tunables. Knows nothing of MPI.

pub mod clock;
pub mod copy;
pub mod cores;
pub mod directory;
pub mod exports;
pub mod fence;
pub mod fork;
pub mod futex;
pub mod host;
pub mod last_thread;
pub mod lock;
pub mod memcheck;
pub mod memory;
pub mod mutex;
pub mod passing;
pub mod remote;
pub mod shared;
pub mod steps;
pub mod sync;
pub mod table;
pub mod tasks;
pub mod thread;
pub mod tunable;
