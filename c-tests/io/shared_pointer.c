/* The shared file pointer, with and without shared memory, and the sequential and append modes. */
#include "file.h"

CASE(racing_records_are_neither_lost_nor_torn, .ranks = {4}, .variants = {APART})
{
    enum { RECORDS = 300, WORDS = 3 };
    int record[WORDS], *seen = zeroed(RECORDS * size, INT);
    MPI_File file = open_file(NEW);
    MPI_Status status;

    view_ints(file);
    for (int i = 0; i < RECORDS; i++) {
        record[0] = record[1] = record[2] = rank * RECORDS + i;
        MPI_File_write_shared(file, record, WORDS, MPI_INT, MPI_STATUS_IGNORE);
    }
    settle(file);
    EXPECT_EQ(shared_position_of(file), RECORDS * WORDS * size);
    MPI_Barrier(WORLD);
    MPI_File_seek_shared(file, -RECORDS * WORDS * size, MPI_SEEK_END);
    for (int i = 0; i < RECORDS; i++) {
        MPI_File_read_shared(file, record, WORDS, MPI_INT, &status);
        EXPECT(count_of(&status, MPI_INT) == WORDS && record[0] == record[1] && record[1] == record[2]);
        seen[record[0]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, RECORDS * size, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < RECORDS * size; i++)
        EXPECT_EQ(seen[i], 1);
    MPI_File_close(&file);
    free(seen);
}

CASE(the_pointer_moves_while_rank_0_is_outside_mpi, .ranks = {2}, .variants = {APART})
{
    MPI_File file = open_file(NEW);
    if (rank == 0)
        await_flag("written");
    MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    if (rank == 1)
        raise_flag("written");
    MPI_File_close(&file);
    expect_contents((int[]){1, 0}, 2 * INT);
}

/* So a job that is killed leaves nothing behind. */
CASE(the_pointer_never_shows_in_the_folder, .ranks = {3}, .variants = {APART}, .ferrule_only = true)
{
    MPI_File file = open_file(NEW);
    MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_EQ(files_in_folder(), 1);
    MPI_File_close(&file);
}

/* Not even root can make a file in /proc. */
CASE(a_file_in_a_read_only_folder_has_a_shared_pointer, .ranks = {2}, .variants = {APART}, .ferrule_only = true)
{
    char letters[2] = "";
    MPI_File file = open_lenient("/proc/version", MPI_MODE_RDONLY);
    EXPECT_OK(MPI_File_read_ordered(file, &letters[0], 1, MPI_CHAR, MPI_STATUS_IGNORE));
    if (rank == 1)
        EXPECT_OK(MPI_File_read_shared(file, &letters[1], 1, MPI_CHAR, MPI_STATUS_IGNORE));
    EXPECT_EQ(memcmp(letters, rank == 0 ? "L" : "in", 2), 0);
    MPI_File_close(&file);
}

/* Files come and go in turn, with either rank as the first, and so take over each other's memory. */
CASE(each_open_file_has_its_own_pointer_from_0, .ranks = {3}, .variants = {APART})
{
    MPI_File files[3];
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    put_contents((char[100]){0}, 100);
    for (int turn = 0; turn < 30; turn++) {
        MPI_File *file = &files[turn % 3];
        if (turn >= 3) {
            EXPECT_EQ(shared_position_of(*file), turn - 2);
            MPI_File_close(file);
        }
        EXPECT_OK(MPI_File_open(turn % 5 < 3 ? WORLD : reversed, PATH, MPI_MODE_RDONLY, MPI_INFO_NULL, file));
        EXPECT_EQ(shared_position_of(*file), 0);
        MPI_Barrier(WORLD);
        MPI_File_seek_shared(*file, turn + 1, MPI_SEEK_SET);
    }
    for (int i = 0; i < 3; i++)
        MPI_File_close(&files[i]);
    MPI_Comm_free(&reversed);
}

CASE(a_view_puts_back_the_pointer_whoever_has_moved_it, .ranks = {3}, .variants = {APART})
{
    MPI_File file = open_file(NEW);
    for (int mover = 0; mover < size + 2; mover++) {
        if (rank == mover)
            MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
        view_ints(file);
        EXPECT_EQ(shared_position_of(file), 0);
        MPI_Barrier(WORLD);
    }
    MPI_File_close(&file);
}

CASE(ordered_access_takes_any_counts, .ranks = {4})
{
    const int mine[] = {rank, rank, rank};
    put_contents((int[6]){0}, 6 * INT);
    MPI_File file = open_file(NEW);
    set_stripes(file, 0, MPI_INT, 2, 3, "native");
    MPI_File_write_ordered(file, mine, rank, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_seek_shared(file, -1, MPI_SEEK_CUR);
    EXPECT_EQ(shared_position_of(file), 5);
    MPI_File_close(&file);
    expect_contents((int[]){1, 2, 0, 2, 3, 0, 3, 3}, 8 * INT);
}

CASE(a_sequential_view_starts_at_the_shared_pointer, .ranks = {2}, .variants = {APART})
{
    const short number = rank + 5;
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    MPI_File_write_ordered(file, rank == 0 ? "ab" : "cd", 2, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT, "external32", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &number, 1, MPI_SHORT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_contents("abcd\0\5\0\6", 8);
}

CASE(append_starts_both_pointers_at_the_end, .ranks = {2}, .variants = {APART})
{
    put_contents("old", 3);
    MPI_File file = open_file(MPI_MODE_WRONLY | MPI_MODE_APPEND);
    EXPECT_EQ(position_of(file), 3);
    EXPECT_EQ(shared_position_of(file), 3);
    MPI_Barrier(WORLD);
    MPI_File_write_ordered(file, &"er"[rank], 1, MPI_BYTE, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_File_write_at(file, 0, "e", 1, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_contents("elder", 5);
}
