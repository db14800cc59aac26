! What every Fortran test starts from. A test runs on three ranks, and rank 0 prints "ok" at its end.
module check
  use binding
  implicit none
  integer, parameter :: world = MPI_COMM_WORLD, ak = MPI_ADDRESS_KIND
  integer :: rank, ranks, next, previous, e
contains
  subroutine begin()
    integer :: provided
    logical :: started
    provided = MPI_THREAD_FUNNELED
    call MPI_Initialized(started, e)
    if (.not. started) call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
    call MPI_Comm_rank(world, rank, e)
    call MPI_Comm_size(world, ranks, e)
    call expect(e == MPI_SUCCESS .and. provided >= MPI_THREAD_FUNNELED .and. ranks == 3, 'a world of three starts')
    next = mod(rank + 1, ranks)
    previous = mod(rank + ranks - 1, ranks)
  end subroutine

  subroutine expect(truth, what)
    logical, intent(in) :: truth
    character(*), intent(in) :: what
    if (truth) return
    write (0, '(a, i0, 2a)') 'rank ', rank, ' expected: ', what
    call MPI_Abort(world, 1, e)
  end subroutine

  subroutine expect_class(code, wanted, what)
    integer, intent(in) :: code, wanted
    character(*), intent(in) :: what
    integer :: found, ierror
    call MPI_Error_class(code, found, ierror)
    call expect(found == wanted, what)
  end subroutine

  ! A sentinel that was taken for a real argument has been written to.
  subroutine finish()
    call expect(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0), 'ignored statuses are untouched')
    call expect(MPI_BOTTOM == 0 .and. MPI_IN_PLACE == 0 .and. MPI_ERRCODES_IGNORE(1) == 0, 'sentinels are untouched')
    call MPI_Finalize(e)
    if (rank == 0) print '(a)', 'ok'
  end subroutine
end module
