//! The kinds of parameter that only the calls of the tool interface take.
