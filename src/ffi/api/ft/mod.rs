//! Fault tolerance.

pub mod checkpoint;
