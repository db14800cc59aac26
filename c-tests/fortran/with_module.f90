! Gives the tests MPI through the module.
module binding
  use mpi
end module
