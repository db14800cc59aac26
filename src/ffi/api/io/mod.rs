//! The calls of MPI-IO.
