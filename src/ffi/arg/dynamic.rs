//! The kinds of parameter that only the calls of dynamic processes take.
