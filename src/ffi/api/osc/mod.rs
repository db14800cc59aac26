//! The calls of one-sided communication.
