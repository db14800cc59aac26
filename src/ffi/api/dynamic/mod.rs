//! The calls of dynamic processes.

pub mod connect;
pub mod spawn;
