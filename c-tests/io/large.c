/* Transfers and offsets that 32 bits cannot count. */
#include "file.h"

#include <sys/mman.h>

#if MPI_VERSION >= 4
/* Linux moves less than 2 GiB in one system call, so the tail shows whether the rest was asked for. */
CASE(one_call_moves_more_than_2_gib, .ranks = {1}, .seconds = 180)
{
    const MPI_Count bytes = (1LL << 31) + MIB;
    char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    MPI_File file = open_file(NEW | MPI_MODE_DELETE_ON_CLOSE);
    MPI_Status status;
    MPI_Count moved;

    EXPECT_NE(data, MAP_FAILED);
    fill(data, MIB, 1);
    fill(data + bytes - 2 * MIB, 2 * MIB, 2);
    MPI_File_write_all_c(file, data, bytes, MPI_BYTE, dirty(&status));
    MPI_Get_count_c(&status, MPI_BYTE, &moved);
    EXPECT(moved == bytes && size_of(file) == bytes && position_of(file) == bytes);
    memset(data, 0, MIB);
    memset(data + bytes - 2 * MIB, 0, 2 * MIB);
    MPI_File_read_at_c(file, 0, data, bytes, MPI_BYTE, dirty(&status));
    MPI_Get_count_c(&status, MPI_BYTE, &moved);
    EXPECT_EQ(moved, bytes);
    EXPECT_FILLED(data, MIB, 1);
    EXPECT_FILLED(data + bytes - 2 * MIB, 2 * MIB, 2);
    MPI_File_close(&file);
    munmap(data, bytes);
}
#endif

CASE(a_collective_steps_over_a_terabyte_of_hole, .ranks = {3}, .ferrule_only = true)
{
    const MPI_Offset far = 1LL << 40;
    int values[] = {rank + 1, rank + 11}, back[2], found;
    MPI_Datatype ends;
    MPI_File file = open_file(NEW | MPI_MODE_DELETE_ON_CLOSE);

    MPI_Type_create_hvector(2, 1, far, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_File_set_view(file, rank * INT, MPI_INT, ends, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, values, 2, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_EQ(size_of(file), far + size * INT);
    const int plain = open(PATH, O_RDONLY);
    EXPECT_EQ(pread(plain, &found, INT, far + rank * INT), INT);
    EXPECT_EQ(found, values[1]);
    close(plain);
    MPI_File_read_at_all(file, 0, back, 2, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_EQ(memcmp(back, values, sizeof back), 0);
    MPI_File_close(&file);
    MPI_Type_free(&ends);
}
