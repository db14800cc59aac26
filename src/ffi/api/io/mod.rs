//! The calls of MPI-IO.

pub mod access;
pub mod file;
pub mod view;
