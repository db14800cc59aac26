! Calls of MPI-4, which Debian's Open MPI cannot compile: lengths that go in and out, sessions and partitions.
program recent
  use check
  implicit none
  character(12) :: value
  integer :: info, length, session, requests(2)
  integer, volatile :: sent(4), got(4)
  logical :: found
  call begin()
  call MPI_Info_create(info, e)
  call MPI_Info_set(info, 'colour', 'deep blue', e)
  value = 'untouched'
  length = 0
  call MPI_Info_get_string(info, 'colour', length, value, found, e)
  call expect(found .and. length == 9 .and. value == 'untouched', 'the length alone')
  length = 4
  call MPI_Info_get_string(info, 'colour', length, value, found, e)
  call expect(length == 9 .and. value == 'deep', 'a value cut short')
  call MPI_Info_get_string(info, 'shape', length, value, found, e)
  call expect(.not. found .and. length == 9 .and. value == 'deep', 'a missing key changes nothing')

  call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, e)
  length = len(value)
  call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, value, e)
  call expect(value == 'mpi://WORLD' .and. length >= 11, 'the first process set')
  call MPI_Session_finalize(session, e)

  sent = 10*rank + [1, 2, 3, 4]
  call MPI_Psend_init(sent, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, next, 0, world, MPI_INFO_NULL, requests(1), e)
  call MPI_Precv_init(got, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, previous, 0, world, MPI_INFO_NULL, requests(2), e)
  call MPI_Startall(2, requests, e)
  call MPI_Pready_list(2, [1, 0], requests(1), e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  call expect(all(got == 10*previous + [1, 2, 3, 4]), 'partitions count from 0')
  call finish()
end program
