//! Runs the real `mpiexec` and `ferrule`, with shell scripts as ranks.

mod ending;
mod job;
mod singletons;
mod spawning;
mod starting;
mod streams;
mod substitution;
mod tool;
