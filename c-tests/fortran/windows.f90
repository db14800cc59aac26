! Windows and memory from MPI, reached through addresses and through TYPE(C_PTR).
program windows
  use, intrinsic :: iso_c_binding
  use check
  implicit none
  call begin()
  call allocated_memory_is_freed_by_its_array()
  call windows_describe_themselves_by_value()
  call shared_memory_is_seen_by_all()
  call finish()
contains
  subroutine allocated_memory_is_freed_by_its_array()
    type(c_ptr) :: memory
    integer, pointer :: numbers(:)
    call MPI_Alloc_mem(400_ak, MPI_INFO_NULL, memory, e)
    call c_f_pointer(memory, numbers, [100])
    numbers = rank
    call MPI_Bcast(numbers, 100, MPI_INTEGER, 2, world, e)
    call expect(all(numbers == 2), 'data in allocated memory')
    call MPI_Free_mem(numbers, e)
  end subroutine

  subroutine windows_describe_themselves_by_value()
    integer, volatile :: cells(4)
    integer :: win
    integer(ak) :: address, base, bytes, unit, flavor
    logical :: found(4)
    cells = -1
    call MPI_Win_create(cells, 16_ak, 4, MPI_INFO_NULL, world, win, e)
    call MPI_Get_address(cells, address, e)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, base, found(1), e)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, bytes, found(2), e)
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, unit, found(3), e)
    call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, flavor, found(4), e)
    call expect(all(found) .and. base == address .and. bytes == 16 .and. unit == 4, 'base, size and unit')
    call expect(flavor == MPI_WIN_FLAVOR_CREATE, 'the flavor')
    call MPI_Win_fence(0, win, e)
    call MPI_Put(rank, 1, MPI_INTEGER, next, 2_ak, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    call expect(all(cells == [-1, -1, previous, -1]), 'a put')
    call MPI_Win_free(win, e)
    call expect(win == MPI_WIN_NULL, 'a freed window is null')
  end subroutine

  subroutine shared_memory_is_seen_by_all()
    type(c_ptr) :: memory
    integer, pointer, volatile :: cell
    integer(ak) :: bytes, address
    integer :: win, unit
    call MPI_Win_allocate_shared(4_ak, 4, MPI_INFO_NULL, world, memory, win, e)
    call c_f_pointer(memory, cell)
    call MPI_Win_fence(0, win, e)
    cell = 50 + rank
    call MPI_F_sync_reg(cell)
    call MPI_Win_fence(0, win, e)
    call MPI_Win_shared_query(win, next, bytes, unit, address, e)
    call c_f_pointer(transfer(address, memory), cell)
    call expect(cell == 50 + next .and. bytes == 4 .and. unit == 4, "the next rank's cell")
    call MPI_Win_free(win, e)
  end subroutine
end program
