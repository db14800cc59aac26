! Spawning: arrays of commands and of arguments, which count only at the root. Each child reports its arguments.
program spawning
  use check
  implicit none
  character(4096) :: commands(2)
  character(8) :: table(2, 3)
  integer :: children, parent, codes(2)
  if (is_child()) then
    call report()
    stop
  end if
  call begin()
  call get_command_argument(0, commands(1))
  commands(2) = ' '//commands(1)(:4095)

  call MPI_Comm_spawn(commands(2), [character(8) :: ' one', 'two 2', ' '], 1, MPI_INFO_NULL, 0, world, children, codes, e)
  call expect(codes(1) == MPI_SUCCESS, 'the child started')
  call hear(['one|two 2|'])
  call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, children, MPI_ERRCODES_IGNORE, e)
  call hear([' '])

  table(1, :) = [character(8) :: 'a', ' ', 'unused']
  table(2, :) = [character(8) :: 'b', 'c', ' ']
  call MPI_Comm_spawn_multiple(merge(2, huge(0), rank == 1), commands, table, [1, 1], [MPI_INFO_NULL, MPI_INFO_ENV], &
                               1, world, children, MPI_ERRCODES_IGNORE, e)
  call hear(['a|  ', 'b|c|'])
  call MPI_Comm_spawn_multiple(2, commands, MPI_ARGVS_NULL, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], &
                               0, world, children, codes, e)
  call hear([' ', ' '])
  call finish()
contains
  logical function is_child()
    call MPI_Init(e)
    call MPI_Comm_get_parent(parent, e)
    is_child = parent /= MPI_COMM_NULL
  end function

  subroutine report()
    character(40) :: joined, argument
    integer :: i
    joined = ' '
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      joined = trim(joined)//trim(argument)//'|'
    end do
    call MPI_Send(joined, 40, MPI_CHARACTER, 0, 0, parent, e)
    call MPI_Comm_disconnect(parent, e)
    call MPI_Finalize(e)
  end subroutine

  subroutine hear(wanted)
    character(*), intent(in) :: wanted(:)
    character(40) :: joined
    integer :: i
    do i = 1, merge(size(wanted), 0, rank == 0)
      call MPI_Recv(joined, 40, MPI_CHARACTER, i - 1, 0, children, MPI_STATUS_IGNORE, e)
      call expect(joined == wanted(i), 'the arguments '//wanted(i)//', and not '//joined)
    end do
    call MPI_Comm_disconnect(children, e)
  end subroutine
end program
