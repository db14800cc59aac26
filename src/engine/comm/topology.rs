//! Virtual topologies.

/// One process's neighbours, in the order of the blocks of a neighbourhood collective. `None` is `MPI_PROC_NULL`.
pub struct Neighbours {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// Blocks `2d` and `2d + 1` face down and up dimension `d`, and what is sent from block `i` arrives in `i ^ 1`.
    pub cartesian: bool,
}

pub struct Topology {
    pub neighbours: Neighbours,
}
