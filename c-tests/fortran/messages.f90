! Point-to-point calls: statuses, arrays of requests, indices from 1, and the special buffers.
program messages
  use check
  implicit none
  call begin()
  call statuses_describe_the_message()
  call indices_count_from_one()
  call many_requests_are_converted(3)
  call many_requests_are_converted(100)
  call bottom_takes_absolute_addresses()
  call detaching_leaves_the_buffer_alone()
  call matched_probes_pass_messages()
  call finish()
contains
  subroutine statuses_describe_the_message()
    integer :: status(MPI_STATUS_SIZE), count
    double precision :: got(5), start
    character(5) :: word
    start = MPI_Wtime()
    call MPI_Sendrecv([1d0, 2d0, dble(rank)], 3, MPI_DOUBLE_PRECISION, next, 10 + rank, &
                      got, 5, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, world, status, e)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, e)
    call expect(status(MPI_SOURCE) == previous .and. status(MPI_TAG) == 10 + previous, 'source and tag')
    call expect(count == 3 .and. all(nint(got(1:3)) == [1, 2, previous]), 'three numbers')
    call MPI_Sendrecv('hello', 5, MPI_CHARACTER, next, 0, word, 5, MPI_CHARACTER, previous, 0, world, MPI_STATUS_IGNORE, e)
    call expect(word == 'hello', 'characters as a buffer')
    call MPI_Recv(got, 1, MPI_REAL, MPI_PROC_NULL, 0, world, status, e)
    call expect(status(MPI_SOURCE) == MPI_PROC_NULL .and. status(MPI_TAG) == MPI_ANY_TAG, 'the null status')
    call expect(MPI_Wtime() >= start .and. MPI_Wtick() > 0 .and. MPI_Wtick() < 1, 'a clock')
  end subroutine

  subroutine indices_count_from_one()
    integer :: requests(3), index, count, indices(3), statuses(MPI_STATUS_SIZE, 3)
    integer, volatile :: got(3)
    logical :: flag
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(got(3), 1, MPI_INTEGER, previous, 3, world, requests(3), e)
    call MPI_Send(33, 1, MPI_INTEGER, next, 3, world, e)
    call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, e)
    call expect(index == 3 .and. got(3) == 33 .and. all(requests == MPI_REQUEST_NULL), 'the third request')
    call MPI_Testany(3, requests, index, flag, MPI_STATUS_IGNORE, e)
    call expect(flag .and. index == MPI_UNDEFINED, 'no index without a request')
    indices = -7
    call MPI_Waitsome(3, requests, count, indices, statuses, e)
    call expect(count == MPI_UNDEFINED .and. all(indices == -7), 'no indices without a request')
    call MPI_Irecv(got(1), 1, MPI_INTEGER, previous, 1, world, requests(1), e)
    call MPI_Send(11, 1, MPI_INTEGER, next, 1, world, e)
    call MPI_Waitsome(3, requests, count, indices, statuses, e)
    call expect(count == 1 .and. indices(1) == 1 .and. statuses(MPI_TAG, 1) == 1 .and. got(1) == 11, 'the first request')
  end subroutine

  subroutine many_requests_are_converted(n)
    integer, intent(in) :: n
    integer :: requests(2*n), statuses(MPI_STATUS_SIZE, 2*n), i
    integer, volatile :: sent(n), got(n)
    sent = [(1000*rank + i, i=1, n)]
    do i = 1, n
      call MPI_Recv_init(got(i), 1, MPI_INTEGER, previous, i, world, requests(i), e)
      call MPI_Isend(sent(i), 1, MPI_INTEGER, next, i, world, requests(n + i), e)
    end do
    call MPI_Startall(n, requests, e)
    call MPI_Waitall(2*n, requests, statuses, e)
    call expect(all(got == [(1000*previous + i, i=1, n)]), 'every message')
    call expect(all(statuses(MPI_TAG, 1:n) == [(i, i=1, n)]), 'every status')
    call expect(all(requests(:n) /= MPI_REQUEST_NULL) .and. all(requests(n + 1:) == MPI_REQUEST_NULL), 'persistent ones stay')
    call MPI_Waitall(2*n, requests, MPI_STATUSES_IGNORE, e)
    do i = 1, n
      call MPI_Request_free(requests(i), e)
    end do
    call expect(all(requests == MPI_REQUEST_NULL), 'freed requests are null')
  end subroutine

  subroutine bottom_takes_absolute_addresses()
    integer, volatile :: number
    double precision, volatile :: pair(2)
    integer(ak) :: places(2), second, addresses(2)
    integer :: both, integers(3), types(2)
    ! MPICH 4.0's mpif.h does not declare these.
    integer(ak), external :: MPI_Aint_add, MPI_Aint_diff
    number = rank
    pair = 2*rank
    call MPI_Get_address(number, places(1), e)
    call MPI_Get_address(pair, places(2), e)
    call MPI_Get_address(pair(2), second, e)
    call expect(MPI_Aint_diff(second, places(2)) == 8 .and. MPI_Aint_add(places(2), 8_ak) == second, 'address arithmetic')
    call MPI_Type_create_struct(2, [1, 2], places, [MPI_INTEGER, MPI_DOUBLE_PRECISION], both, e)
    call MPI_Type_commit(both, e)
    call MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, next, 0, previous, 0, world, MPI_STATUS_IGNORE, e)
    call expect(number == previous .and. all(nint(pair) == 2*previous), 'data at absolute addresses')
    call MPI_Type_get_contents(both, 3, 2, 2, integers, addresses, types, e)
    call expect(all(types == [MPI_INTEGER, MPI_DOUBLE_PRECISION]) .and. all(addresses == places), 'the contents')
    call MPI_Type_free(both, e)
    call expect(both == MPI_DATATYPE_NULL, 'a freed type is null')
  end subroutine

  subroutine detaching_leaves_the_buffer_alone()
    integer :: room(1000), untouched(4), bytes, got
    untouched = 5
    call MPI_Buffer_attach(room, 4000, e)
    call MPI_Bsend(rank, 1, MPI_INTEGER, next, 0, world, e)
    call MPI_Recv(got, 1, MPI_INTEGER, previous, 0, world, MPI_STATUS_IGNORE, e)
    call MPI_Buffer_detach(untouched, bytes, e)
    call expect(got == previous .and. bytes == 4000 .and. all(untouched == 5), 'a buffered message')
  end subroutine

  subroutine matched_probes_pass_messages()
    integer :: message, request, got
    call MPI_Isend(rank, 1, MPI_INTEGER, next, 0, world, request, e)
    call MPI_Mprobe(previous, 0, world, message, MPI_STATUS_IGNORE, e)
    call MPI_Mrecv(got, 1, MPI_INTEGER, message, MPI_STATUS_IGNORE, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call expect(got == previous .and. message == MPI_MESSAGE_NULL, 'a matched message')
    call MPI_Mprobe(MPI_PROC_NULL, 0, world, message, MPI_STATUS_IGNORE, e)
    call expect(message == MPI_MESSAGE_NO_PROC, 'the message of no process')
  end subroutine
end program
