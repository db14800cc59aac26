! Fortran beside C (with_c.c): handles, statuses and attributes cross over, and a profiling tool sees each call once.
module counting
  integer :: fortran_barriers = 0
end module

subroutine MPI_Barrier(comm, ierror)
  use counting
  implicit none
  integer :: comm, ierror
  fortran_barriers = fortran_barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

program with_c
  use, intrinsic :: iso_c_binding
  use check
  use counting
  implicit none
  interface
    subroutine c_sets_pointer(comm, key, address) bind(C)
      import
      integer(c_int) :: comm, key
      integer(c_intptr_t) :: address
    end subroutine
    integer(c_intptr_t) function c_reads_through(comm, key) bind(C)
      import
      integer(c_int) :: comm, key
    end function
    integer(c_int) function c_makes_key() bind(C)
      import
    end function
    integer(c_int) function c_counts(status, datatype) bind(C)
      import
      integer(c_int) :: status(*), datatype
    end function
    integer(c_int) function c_barriers() bind(C)
      import
    end function
  end interface
  integer :: key, copy, status(MPI_STATUS_SIZE), got(4)
  integer(ak) :: address, value
  logical :: found
  call begin()

  key = c_makes_key()
  call MPI_Comm_set_attr(world, key, 2_ak**40, e)
  call MPI_Comm_dup(world, copy, e)
  call MPI_Comm_delete_attr(world, key, e)
  call MPI_Comm_get_attr(copy, key, value, found, e)
  call expect(found .and. value == 2_ak**40, "C's callback copies Fortran's integer")
  call expect(c_reads_through(copy, key) == 2_ak**40, 'C is given the address of the integer')
  call c_sets_pointer(copy, key, address)
  call MPI_Comm_get_attr(copy, key, value, found, e)
  call expect(found .and. value == address, "Fortran is given C's pointer as an integer")

  call MPI_Sendrecv([1, 2, 3], 3, MPI_INTEGER, next, 0, got, 4, MPI_INTEGER, previous, 0, world, status, e)
  call expect(c_counts(status, MPI_INTEGER) == 3, 'C reads the status')
  call expect(c_counts(MPI_STATUS_IGNORE, MPI_INTEGER) == -1, 'C recognises the ignored status')
  call expect(c_counts(MPI_STATUSES_IGNORE, MPI_INTEGER) == -2, 'C recognises the ignored statuses')

  call MPI_Barrier(world, e)
  call expect(c_barriers() == 0 .and. fortran_barriers == 1, 'the barrier is seen once')
  call finish()
end program
