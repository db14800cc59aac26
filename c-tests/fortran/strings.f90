! Strings: blanks are stripped on the way in, and pad on the way out.
program strings
  use check
  implicit none
  call begin()
  call names_keep_leading_blanks()
  call info_is_stripped_at_both_ends()
  call error_strings_are_padded()
  call a_string_comes_before_character_buffers()
  call finish()
contains
  subroutine names_keep_leading_blanks()
    character(MPI_MAX_OBJECT_NAME) :: name
    character(MPI_MAX_PROCESSOR_NAME) :: host
    integer :: length
    name = repeat('x', len(name))
    call MPI_Comm_set_name(world, '  my world   ', e)
    call MPI_Comm_get_name(world, name, length, e)
    call expect(name == '  my world' .and. length == 10, 'the name')
    call MPI_Comm_set_name(world, repeat('y', len(name)), e)
    call MPI_Comm_get_name(world, name, length, e)
    call expect(name == repeat('y', len(name)) .and. length == len(name), 'the longest name')
    host = repeat('x', len(host))
    call MPI_Get_processor_name(host, length, e)
    call expect(length > 0 .and. len_trim(host) == length .and. index(host, achar(0)) == 0, 'the host')
  end subroutine

  subroutine info_is_stripped_at_both_ends()
    character(MPI_MAX_INFO_KEY) :: key
    character(12) :: value
    integer :: info, length
    logical :: found
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  colour ', ' deep blue  ', e)
    call MPI_Info_get_nthkey(info, 0, key, e)
    call MPI_Info_get_valuelen(info, 'colour', length, found, e)
    call expect(key == 'colour' .and. found .and. length == 9, 'the key, and the length of its value')
    value = repeat('x', 12)
    call MPI_Info_get(info, 'shape', 12, value, found, e)
    call expect(.not. found .and. value == repeat('x', 12), 'a missing key leaves the value alone')
    call MPI_Info_get(info, 'colour', 9, value(1:9), found, e)
    call expect(value == 'deep bluexxx', 'a value that just fits')
    call MPI_Info_get(info, 'colour', 12, value, found, e)
    call expect(found .and. value == 'deep blue', 'a padded value')
    call MPI_Info_free(info, e)
  end subroutine

  subroutine error_strings_are_padded()
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: new_class, code, length
    call MPI_Add_error_class(new_class, e)
    call MPI_Add_error_code(new_class, code, e)
    call MPI_Add_error_string(code, 'out of tea   ', e)
    text = repeat('x', len(text))
    call MPI_Error_string(code, text, length, e)
    call expect(text == 'out of tea' .and. length == 10, 'the error string')
  end subroutine

  subroutine a_string_comes_before_character_buffers()
    character(4) :: packed
    integer(ak) :: position
    position = 0
    call MPI_Pack_external('external32', 1094861636, 1, MPI_INTEGER, packed, 4_ak, position, e)
    call expect(packed == 'ABCD' .and. position == 4, 'a big-endian integer')
  end subroutine
end program
