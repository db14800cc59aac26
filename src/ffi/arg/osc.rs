//! The kinds of parameter that only the calls of one-sided communication take.
