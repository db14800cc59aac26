//! The functions that Open MPI 4.1 and 5.0 export beyond the standard. Read by the build script.

use ferrule_apigen::Extension::{self, *};

pub const EXTENSIONS: &[(&str, Extension)] = &[
    // A status of `mpi_f08` has the layout of C's and of Fortran's, so each conversion is a copy.
    ("MPI_Status_c2f08", Alias("MPI_Status_c2f")),
    ("MPI_Status_f082c", Alias("MPI_Status_f2c")),
    ("MPI_Status_f082f", Alias("MPI_Status_c2f")),
    ("MPI_Status_f2f08", Alias("MPI_Status_f2c")),
    ("MPIX_Allgather_init", Alias("MPI_Allgather_init")),
    ("MPIX_Allgatherv_init", Alias("MPI_Allgatherv_init")),
    ("MPIX_Allreduce_init", Alias("MPI_Allreduce_init")),
    ("MPIX_Alltoall_init", Alias("MPI_Alltoall_init")),
    ("MPIX_Alltoallv_init", Alias("MPI_Alltoallv_init")),
    ("MPIX_Alltoallw_init", Alias("MPI_Alltoallw_init")),
    ("MPIX_Barrier_init", Alias("MPI_Barrier_init")),
    ("MPIX_Bcast_init", Alias("MPI_Bcast_init")),
    ("MPIX_Exscan_init", Alias("MPI_Exscan_init")),
    ("MPIX_Gather_init", Alias("MPI_Gather_init")),
    ("MPIX_Gatherv_init", Alias("MPI_Gatherv_init")),
    ("MPIX_Neighbor_allgather_init", Alias("MPI_Neighbor_allgather_init")),
    ("MPIX_Neighbor_allgatherv_init", Alias("MPI_Neighbor_allgatherv_init")),
    ("MPIX_Neighbor_alltoall_init", Alias("MPI_Neighbor_alltoall_init")),
    ("MPIX_Neighbor_alltoallv_init", Alias("MPI_Neighbor_alltoallv_init")),
    ("MPIX_Neighbor_alltoallw_init", Alias("MPI_Neighbor_alltoallw_init")),
    ("MPIX_Reduce_init", Alias("MPI_Reduce_init")),
    ("MPIX_Reduce_scatter_block_init", Alias("MPI_Reduce_scatter_block_init")),
    ("MPIX_Reduce_scatter_init", Alias("MPI_Reduce_scatter_init")),
    ("MPIX_Scan_init", Alias("MPI_Scan_init")),
    ("MPIX_Scatter_init", Alias("MPI_Scatter_init")),
    ("MPIX_Scatterv_init", Alias("MPI_Scatterv_init")),
    ("MPIX_Query_cuda_support", No),
    ("MPIX_Query_rocm_support", No),
    ("MPI_Session_set_info", UnsupportedOn("Session", 0)),
    ("OMPI_Affinity_str", Unsupported),
];
