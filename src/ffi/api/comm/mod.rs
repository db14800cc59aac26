//! The calls of groups, communicators and topologies.

pub mod inquiry;
