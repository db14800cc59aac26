/* Corners of MPI-IO that MPI libraries have got wrong. */
#include "file.h"

/* A read that meets the end of the file reports what it read: collectively, and through holes. MPICH counts
 * what was asked for. */
CASE(a_short_read_counts_what_it_read, .ranks = {2}, .wrong_peers = PEER_MPICH)
{
    int data[32] = {0};
    MPI_Status status;

    put_contents(data, 13 * INT);
    MPI_File file = open_file(MPI_MODE_RDONLY);
    MPI_File_read_at_all(file, rank * INT, data, LENGTH(data), MPI_INT, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_INT), 13 - rank);
    set_stripes(file, INT, MPI_INT, 2, 4, "native");
    MPI_File_read_at(file, 0, data, LENGTH(data), MPI_INT, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_INT), 6);
    MPI_File_close(&file);
}
