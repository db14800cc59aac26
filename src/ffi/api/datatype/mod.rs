//! The calls of datatypes.

pub mod array;
pub mod construct;
pub mod decode;
pub mod extent;
pub mod pack;
pub mod unnamed;
