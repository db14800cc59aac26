//! The launcher's side of PMI-1, the text protocol by which ranks find each other.

mod effect;
pub mod link;
pub mod server;
mod spawn;
#[cfg(test)]
mod tests;
mod watchers;
pub mod wire;

pub use spawn::Spawn;

/// A process, numbered across all the jobs of this launcher in the order that they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Member(pub usize);
