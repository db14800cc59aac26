//! The kinds of parameter that only the calls of groups, communicators and topologies take.
