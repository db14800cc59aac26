! Calls MPI through mpi_f08 if it is given an argument, and otherwise through the module mpi.
subroutine through_f08()
  use mpi_f08
  implicit none
  integer :: numbers(2), bytes
  type(MPI_Comm) :: comm
  call MPI_Init()
  call MPI_Comm_dup(MPI_COMM_WORLD, comm)
  call MPI_Sizeof(numbers, bytes)
  if (comm /= MPI_COMM_NULL) call MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_INTEGER, MPI_SUM, comm)
  call MPI_Recv(MPI_BOTTOM, 0, MPI_INTEGER, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end subroutine

program uses_f08
  use check
  implicit none
  if (command_argument_count() > 0) call through_f08()
  call begin()
  call finish()
end program
