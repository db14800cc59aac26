//! The kinds of parameter that only the calls of collectives take.
