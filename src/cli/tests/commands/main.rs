//! Runs the real `mpiexec` and `ferrule`, with shell scripts as ranks.

mod binding;
mod ending;
mod job;
mod output_files;
mod settings;
mod singletons;
mod spawning;
mod starting;
mod streams;
mod substitution;
mod tool;
