"""Tests against other MPI libraries and the programs that were built for them."""
