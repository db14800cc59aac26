! Attributes, error handlers and generalized requests, with callbacks written in Fortran.
module recording
  use check
  implicit none
  integer(ak), parameter :: wide = 2_ak**40 + 5
  integer(ak) :: deleted = 0
  integer :: failed_object, failure = MPI_SUCCESS, refusal = MPI_ERR_OTHER
contains
  subroutine add_state(comm, key, state, old, new, flag, ierror)
    integer :: comm, key, ierror
    integer(ak) :: state, old, new
    logical :: flag
    new = old + state
    flag = comm == world .and. key /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(object, key, value, state, ierror)
    integer :: object, key, ierror
    integer(ak) :: value, state
    deleted = value + state
    ierror = merge(refusal, MPI_SUCCESS, object == world .and. key /= MPI_KEYVAL_INVALID)
  end subroutine

  subroutine note_failure(object, code)
    integer :: object, code
    failed_object = object
    failure = code
  end subroutine

  subroutine query(state, status, ierror)
    integer(ak) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_TAG) = int(state)
    call MPI_Status_set_cancelled(status, .false., ierror)
    call MPI_Status_set_elements(status, MPI_REAL, 6, ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(ak) :: state
    integer :: ierror
    state = -state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(ak) :: state
    logical :: complete
    integer :: ierror
    if (.not. complete) state = state + 1
    ierror = MPI_SUCCESS
  end subroutine
end module

program callbacks
  use recording
  implicit none
  call begin()
  call attributes_are_copied_and_deleted()
  call predefined_callbacks_work()
  call predefined_attributes_come_by_value()
  call handlers_are_passed_integers()
  call generalized_requests_share_their_state()
  call finish()
contains
  subroutine attributes_are_copied_and_deleted()
    integer :: key, copy
    integer(ak) :: value
    logical :: found
    call MPI_Comm_create_keyval(add_state, note_deletion, key, 100_ak, e)
    call MPI_Comm_set_attr(world, key, wide, e)
    call MPI_Comm_dup(world, copy, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    call expect(found .and. value == wide + 100, 'the copied value')
    call MPI_Comm_free(copy, e)
    call expect(deleted == wide + 200, 'the deleted value')
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, e)
    call MPI_Comm_delete_attr(world, key, e)
    call expect(e /= MPI_SUCCESS, "the callback's error")
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL, e)
    refusal = MPI_SUCCESS
  end subroutine

  subroutine predefined_callbacks_work()
    integer :: kept, dropped, original, copy
    integer(ak) :: value
    logical :: found
    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, kept, 0_ak, e)
    call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, dropped, 0_ak, e)
    call MPI_Type_contiguous(2, MPI_REAL, original, e)
    call MPI_Type_set_attr(original, kept, -wide, e)
    call MPI_Type_set_attr(original, dropped, wide, e)
    call MPI_Type_dup(original, copy, e)
    call MPI_Type_get_attr(copy, kept, value, found, e)
    call expect(found .and. value == -wide, 'a duplicated value')
    call MPI_Type_get_attr(copy, dropped, value, found, e)
    call expect(.not. found, 'a dropped value')
    call MPI_Type_free_keyval(kept, e)
    call expect(kept == MPI_KEYVAL_INVALID, 'a freed key')
  end subroutine

  subroutine predefined_attributes_come_by_value()
    integer(ak) :: value
    logical :: found
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, found, e)
    call expect(found .and. value >= 32767 .and. value <= huge(0), 'the largest tag')
    call MPI_Comm_get_attr(world, MPI_IO, value, found, e)
    call expect(found .and. value == MPI_ANY_SOURCE, 'every rank can do I/O')
  end subroutine

  subroutine handlers_are_passed_integers()
    integer :: handler, copy, count
    call MPI_Comm_dup(MPI_COMM_SELF, copy, e)
    call MPI_Comm_create_errhandler(note_failure, handler, e)
    call MPI_Comm_set_errhandler(copy, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Send(rank, 1, MPI_INTEGER, 9, 0, copy, e)
    call expect(failed_object == copy .and. failure == e, 'the handler sees the communicator and the code')
    call expect_class(failure, MPI_ERR_RANK, 'a bad rank')
    call MPI_Send(rank, 1, 123456, 0, 0, copy, e)
    call expect_class(failure, MPI_ERR_TYPE, 'an integer that is no datatype')
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, e)
    call MPI_Comm_size(123456, count, e)
    call expect_class(e, MPI_ERR_COMM, 'an integer that is no communicator')
  end subroutine

  subroutine generalized_requests_share_their_state()
    integer(ak), volatile :: state
    integer :: request, status(MPI_STATUS_SIZE), count
    state = 40
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Get_count(status, MPI_REAL, count, e)
    call expect(status(MPI_TAG) == 41 .and. count == 6 .and. state == -41, 'cancel, query and free, in this order')
  end subroutine
end program
