//! Fault tolerance.

pub mod checkpoint;
pub mod ulfm;
