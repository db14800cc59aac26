! Prints the same as world.c.
program world
    use mpi
    implicit none
    integer :: rank, size, total, host, on_host, error
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, size, error)
    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, host, error)
    call MPI_Comm_size(host, on_host, error)
    call MPI_Comm_free(host, error)
    if (rank == 0) print '(i0, " ranks, ", i0, " on this host, sum ", i0)', size, on_host, total
    call MPI_Finalize(error)
end program
