//! The calls of dynamic processes.
