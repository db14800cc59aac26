! What every module has: MPI_Sizeof, arguments by keyword, and the functions of addresses.
program sizes
  use check
  implicit none
  integer :: found(6), count
  integer(2) :: shorts(3)
  integer(8) :: long
  real :: single
  double precision :: doubles(2)
  complex :: both
  character :: letter
  call begin()
  call MPI_Sizeof(shorts, found(1), e)
  call MPI_Sizeof(long, found(2), e)
  call MPI_Sizeof(single, found(3), e)
  call MPI_Sizeof(doubles, found(4), e)
  call MPI_Sizeof(both, found(5), e)
  call MPI_Sizeof(letter, found(6), e)
  call expect(all(found == [2, 8, 4, 8, 8, 1]), 'the sizes of one element')
  call MPI_Comm_size(size=count, ierror=e, comm=MPI_COMM_SELF)
  call expect(count == 1, 'arguments by keyword')
  call expect(MPI_Aint_diff(MPI_Aint_add(2_ak**40, 8_ak), 3_ak) == 2_ak**40 + 5, 'functions of addresses are declared')
  call finish()
end program
