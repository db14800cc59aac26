//! The calls of the tool interface.
