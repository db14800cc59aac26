//! The calls of datatypes.
