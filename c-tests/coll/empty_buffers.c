/* Rust gives an empty slice of bytes the address 1, which is also MPI_IN_PLACE in the standard ABI and in Open MPI. */
#include "forms.h"

#define EMPTY ((void *)1)

CASE(a_rank_with_no_bytes_takes_part_in_collectives, .ranks = {3}, .ferrule_only = true)
{
    const int counts[] = {2, 0, 2}, places[] = {0, 2, 2}, none[] = {0, 0, 0};
    const MPI_Datatype types[] = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
    char own[2] = {'a' + rank, 'A' + rank}, all[5] = "";
    void *mine = rank == 1 ? EMPTY : own;

    MPI_Gatherv(mine, counts[rank], MPI_BYTE, all, counts, places, MPI_BYTE, 0, WORLD);
    EXPECT(rank != 0 || strcmp(all, "aAcC") == 0);
    MPI_Scatterv("wxyz", counts, places, MPI_BYTE, mine, counts[rank], MPI_BYTE, 0, WORLD);
    EXPECT(rank == 1 || memcmp(own, "wxyz" + places[rank], 2) == 0);
    MPI_Allgatherv(mine, counts[rank], MPI_BYTE, all, counts, places, MPI_BYTE, WORLD);
    EXPECT(strcmp(all, "wxyz") == 0);
    MPI_Reduce_scatter(all, mine, counts, MPI_BYTE, MPI_BXOR, WORLD);
    EXPECT(rank == 1 || memcmp(own, "wxyz" + places[rank], 2) == 0);

    EXPECT_OK(MPI_Bcast(EMPTY, 0, MPI_BYTE, 0, WORLD));
    EXPECT_OK(MPI_Allreduce(EMPTY, EMPTY, 0, MPI_BYTE, MPI_BOR, WORLD));
    EXPECT_OK(MPI_Reduce(EMPTY, EMPTY, 0, MPI_BYTE, MPI_BOR, 0, WORLD));
    EXPECT_OK(MPI_Exscan(EMPTY, EMPTY, 0, MPI_BYTE, MPI_BOR, WORLD));
    EXPECT_OK(MPI_Reduce_local(EMPTY, EMPTY, 0, MPI_BYTE, MPI_BOR));
    EXPECT_OK(MPI_Alltoall(EMPTY, 0, MPI_BYTE, EMPTY, 0, MPI_BYTE, WORLD));
    EXPECT_OK(MPI_Alltoallv(EMPTY, none, none, MPI_BYTE, EMPTY, none, none, MPI_BYTE, WORLD));
    EXPECT_OK(MPI_Alltoallw(EMPTY, none, none, types, EMPTY, none, none, types, WORLD));
}

CASE(no_bytes_are_sent_packed_and_put, .ranks = {2}, .ferrule_only = true)
{
    MPI_Datatype nothing;
    MPI_Status status;
    MPI_Win window;
    int count = -1, position = 0, *base;

    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    if (rank == 0) {
        MPI_Send(EMPTY, 0, MPI_BYTE, 1, 7, WORLD);
        MPI_Send(EMPTY, 1, nothing, 1, 8, WORLD);
    }
    for (int tag = 7; tag <= 8 && rank == 1; tag++) {
        MPI_Recv(EMPTY, 0, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        EXPECT(status.MPI_TAG == tag && count == 0);
    }

    MPI_Pack(EMPTY, 1, nothing, EMPTY, 0, &position, WORLD);
    MPI_Unpack(EMPTY, 0, &position, EMPTY, 1, nothing, WORLD);
    EXPECT(position == 0);

    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    EXPECT_OK(MPI_Put(EMPTY, 0, MPI_BYTE, 1 - rank, 0, 0, MPI_BYTE, window));
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Type_free(&nothing);
}

CASE(in_place_is_still_refused_where_it_was_meant, .ranks = {1}, .ferrule_only = true)
{
    int item = 0, position = 0;

    errors_return();
    EXPECT_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "buf is MPI_IN_PLACE");
    EXPECT_ERROR(MPI_Gather(&item, 1, MPI_INT, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, 0, WORLD), MPI_ERR_BUFFER,
                 "recvbuf is MPI_IN_PLACE");
    EXPECT_ERROR(MPI_Pack(&item, 1, MPI_INT, MPI_IN_PLACE, sizeof item, &position, WORLD), MPI_ERR_BUFFER,
                 "outbuf is MPI_IN_PLACE");
    EXPECT_ERROR(MPI_Pack(MPI_IN_PLACE, 1, MPI_INT, &item, sizeof item, &position, WORLD), MPI_ERR_BUFFER,
                 "inbuf is MPI_IN_PLACE");
}
