/* Corners of datatypes that MPI libraries have got wrong. */
#include "check.h"

static const MPI_Aint INT_BYTES = sizeof(int);

/* Resizing puts bound markers in the type map, and where markers exist they alone decide the bounds. MPICH
 * forgets them. */
CASE(resized_bounds_stick_inside_a_struct, .ranks = {1}, .wrong_peers = PEER_MPICH)
{
    const int lengths[] = {1, 1, 1};
    const MPI_Aint places[] = {0, 4 * INT_BYTES, 12 * INT_BYTES};
    MPI_Datatype members[] = {MPI_INT, MPI_DATATYPE_NULL, MPI_INT}, record;
    MPI_Aint lower_bound, extent;

    MPI_Type_create_resized(MPI_INT, 0, 2 * INT_BYTES, &members[1]);
    MPI_Type_create_struct(3, lengths, places, members, &record);
    MPI_Type_get_extent(record, &lower_bound, &extent);
    EXPECT_EQ(lower_bound, 4 * INT_BYTES);
    EXPECT_EQ(extent, 2 * INT_BYTES);
    MPI_Type_free(&record);
    MPI_Type_free(&members[1]);
}

/* Open MPI counts one. */
CASE(a_pair_type_has_two_elements, .ranks = {1}, .wrong_peers = PEER_OPEN_MPI)
{
    struct { short value; int index; } out[3] = {{1, 2}, {3, 4}, {5, 6}}, in[3];
    MPI_Status status;

    MPI_Sendrecv(out, 3, MPI_SHORT_INT, 0, 0, in, 3, MPI_SHORT_INT, 0, 0, WORLD, dirty(&status));
    EXPECT_EQ(10 * in[2].value + in[2].index, 56);
    EXPECT_EQ(count_of(&status, MPI_SHORT_INT), 3);
    EXPECT_EQ(elements_of(&status, MPI_SHORT_INT), 6);
}

/* Each level is the one before, a hole and an int. */
static void send_nested_struct(int depth)
{
    int *cells = zeroed(2 * depth + 1, sizeof *cells);
    MPI_Datatype type = MPI_INT;

    for (int level = 1; level <= depth; level++) {
        MPI_Datatype parts[] = {type, MPI_INT};
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * level * INT_BYTES}, parts, &type);
        if (level > 1)
            MPI_Type_free(&parts[0]);
    }
    MPI_Type_commit(&type);
    if (rank == 0) {
        for (int i = 0; i <= 2 * depth; i++)
            cells[i] = i + 1;
        MPI_Send(cells, 1, type, 1, 0, WORLD);
    } else {
        MPI_Recv(cells, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i <= 2 * depth; i++)
            EXPECT_EQ(cells[i], i % 2 ? 0 : i + 1);
    }
    MPI_Type_free(&type);
    free(cells);
}

CASE(a_struct_nested_100_deep_is_sent, .ranks = {2})
{
    send_nested_struct(100);
}

CASE(a_struct_nested_10000_deep_is_sent, .ranks = {2}, .ferrule_only = true)
{
    send_nested_struct(10000);
}
