//! The lowest layer: what Ferrule needs from Linux, and the registry of tunables. Knows nothing of MPI.

pub mod tunable;
