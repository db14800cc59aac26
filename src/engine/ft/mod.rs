//! Fault tolerance: going on after a rank has been killed.

pub mod checkpoint;
pub mod ulfm;
