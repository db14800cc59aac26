//! One-sided communication.

pub mod access;
pub mod synchronization;
pub mod window;
