! Files: their handles, which in one ABI are not C's integers, offsets, and data representations.
module negating
  use check
  implicit none
  integer :: failed_file
contains
  subroutine to_file(user, datatype, count, file, position, state, ierror)
    integer :: user(*), datatype, count, file(*), ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(ak) :: state
    file(:count) = int(state) - user(position + 1:position + count)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine extent_in_file(datatype, extent, state, ierror)
    integer :: datatype, ierror
    integer(ak) :: extent, state
    extent = 4
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state == 100)
  end subroutine

  subroutine note_failure(file, code)
    integer :: file, code
    if (code /= MPI_SUCCESS) failed_file = file
  end subroutine
end module

program files
  use negating
  implicit none
  integer, parameter :: ok = MPI_OFFSET_KIND
  integer :: file, got(3), etype, filetype, handler, info
  integer(ok) :: bytes, displacement
  character(MPI_MAX_DATAREP_STRING) :: representation, name
  logical :: atomic, exists
  call begin()
  call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, to_file, extent_in_file, 100_ak, e)
  call MPI_File_open(world, 'numbers   ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, e)
  inquire (file='numbers', exist=exists)
  call expect(e == MPI_SUCCESS .and. exists, 'the name has no blanks')
  call MPI_File_get_info(file, info, e)
  call MPI_Info_get(info, 'filename', len(name), name, exists, e)
  call expect(exists .and. name == 'numbers', 'the hint has the name that was given')
  call MPI_File_set_atomicity(file, .true., e)
  call MPI_File_get_atomicity(file, atomic, e)
  call MPI_File_set_view(file, 2_ok**32, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL, e)
  call MPI_File_get_view(file, displacement, etype, filetype, representation, e)
  call expect(atomic .and. displacement == 2_ok**32 .and. etype == MPI_INTEGER .and. representation == 'negated', 'the view')
  call MPI_File_write_at_all(file, int(rank, ok), rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  call MPI_Barrier(world, e)
  call MPI_File_read_at(file, 0_ok, got, 3, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  call MPI_File_get_size(file, bytes, e)
  call expect(all(got == [100, 99, 98]) .and. bytes == 2_ok**32 + 12, 'numbers converted on the way out alone')
  call MPI_File_create_errhandler(note_failure, handler, e)
  call MPI_File_set_errhandler(file, handler, e)
  call MPI_File_read_at(file, -1_ok, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  call expect(e /= MPI_SUCCESS .and. failed_file == file, 'the handler sees the file')
  call MPI_File_close(file, e)
  call expect(file == MPI_FILE_NULL, 'a closed file is null')
  call finish()
end program
