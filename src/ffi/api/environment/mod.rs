//! The calls that concern the process as a whole, and what several kinds of object have in common.

pub mod attribute;
pub mod conversion;
pub mod errors;
pub mod info;
pub mod inquiry;
pub mod lifecycle;
