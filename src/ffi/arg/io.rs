//! The kinds of parameter that only the calls of MPI-IO take.
