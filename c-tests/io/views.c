/* Views, and the individual file pointer within them. */
#include "file.h"

static void put_numbers(int count)
{
    int numbers[64];
    for (int i = 0; i < count; i++)
        numbers[i] = i;
    put_contents(numbers, count * INT);
}

static int next_int(MPI_File file)
{
    int value = -1;
    MPI_File_read(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    return value;
}

CASE(a_view_comes_back_after_its_types_are_freed, .ranks = {2})
{
    char datarep[MPI_MAX_DATAREP_STRING];
    MPI_Datatype etype, filetype;
    MPI_Offset start;
    MPI_Aint lower_bound, extent;
    MPI_File file = open_file(NEW);

    MPI_File_get_view(file, &start, &etype, &filetype, datarep);
    EXPECT(start == 0 && etype == MPI_BYTE && filetype == MPI_BYTE);
    EXPECT_STR_EQ(datarep, "native");
    set_stripes(file, 10 + rank, MPI_INT, 2, 5, "external32");
    for (int turn = 0; turn < 2; turn++) {
        MPI_File_get_view(file, &start, &etype, &filetype, datarep);
        EXPECT(start == 10 + rank && etype == MPI_INT);
        EXPECT_STR_EQ(datarep, "external32");
        MPI_Type_get_extent(filetype, &lower_bound, &extent);
        EXPECT_EQ(extent, 5 * INT);
        MPI_Type_free(&filetype);
    }
    MPI_File_close(&file);
}

CASE(seeks_and_offsets_count_visible_etypes, .ranks = {1})
{
    put_numbers(13);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    set_stripes(file, INT, MPI_INT, 2, 5, "native");
    const int visible[] = {1, 2, 6, 7, 11, 12};
    for (int i = 0; i < LENGTH(visible); i++) {
        MPI_Offset byte;
        MPI_File_get_byte_offset(file, i, &byte);
        EXPECT_EQ(byte, visible[i] * INT);
        EXPECT_EQ(position_of(file), i);
        EXPECT_EQ(next_int(file), visible[i]);
    }
    MPI_File_seek(file, -3, MPI_SEEK_CUR);
    EXPECT_EQ(next_int(file), 7);
    MPI_File_seek(file, -2, MPI_SEEK_END);
    EXPECT_EQ(position_of(file), 4);
    EXPECT_EQ(next_int(file), 11);
    view_ints(file);
    EXPECT_EQ(next_int(file), 0);
    MPI_File_close(&file);
}

CASE(the_end_of_a_file_may_lie_in_a_hole_or_before_the_view, .ranks = {1})
{
    put_numbers(9);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    for (int start = 0; start < 12; start++) {
        int visible = 0;
        for (int at = start; at < 9; at++)
            visible += (at - start) % 5 < 2;
        context("the view starts at int %d", start);
        set_stripes(file, start * INT, MPI_INT, 2, 5, "native");
        MPI_File_seek(file, 0, MPI_SEEK_END);
        EXPECT_EQ(position_of(file), visible);
    }
    MPI_File_close(&file);
}

CASE(a_view_for_reading_may_overlap, .ranks = {1, 2})
{
    const int wanted[] = {0, 1, 2, 2, 3, 3, 3, 8};
    int got[LENGTH(wanted)];
    MPI_Datatype filetype;

    put_numbers(12);
    MPI_Type_indexed(5, (int[]){3, 2, 1, 1, 1}, (int[]){0, 2, 3, 3, 8}, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    MPI_File_set_view(file, rank * INT, MPI_INT, filetype, "native", MPI_INFO_NULL);
    for (int collective = 0; collective < 2; collective++) {
        memset(got, -1, sizeof got);
        (collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, got, LENGTH(got), MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH(got); i++)
            EXPECT_EQ(got[i], wanted[i] + rank);
    }
    MPI_File_close(&file);
    MPI_Type_free(&filetype);
}

CASE(data_may_lie_at_absolute_addresses, .ranks = {1})
{
    int first = 11, second = 22;
    MPI_Aint addresses[2];
    MPI_Datatype both;

    MPI_Get_address(&first, &addresses[0]);
    MPI_Get_address(&second, &addresses[1]);
    MPI_Type_create_hindexed(2, (int[]){1, 1}, addresses, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_File file = open_file(NEW);
    MPI_File_write(file, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_contents((int[]){11, 22}, 2 * INT);
    MPI_Type_free(&both);
}
