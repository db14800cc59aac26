//! The calls of point-to-point communication.

pub mod buffer;
pub mod complete;
pub mod partitioned;
pub mod probe;
pub mod request;
pub mod status;
pub mod transfer;
