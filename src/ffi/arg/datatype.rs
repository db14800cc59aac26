//! The kinds of parameter that only the calls of datatypes take.
