! Gives the tests MPI through mpif.h.
module binding
  implicit none
  include 'mpif.h'
end module
