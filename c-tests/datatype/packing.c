/* Packing in the native representation and in external32. */
#include "layout.h"

static MPI_Datatype every_other_int(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

CASE(packed_parts_cross_as_one_message, .ranks = {2})
{
    char packed[256];
    int cells[] = {1, 2, 3, 4, 5}, position = 0, room;
    double real = 2.5;
    MPI_Datatype type = every_other_int(3);
    MPI_Status status;

    if (rank == 0) {
        MPI_Pack(cells, 1, type, packed, sizeof packed, &position, WORLD);
        MPI_Pack_size(1, type, WORLD, &room);
        EXPECT_LE(position, room);
        MPI_Send(packed, position, MPI_PACKED, 1, 0, WORLD);
        MPI_Pack(&real, 1, MPI_DOUBLE, packed, sizeof packed, &position, WORLD);
        MPI_Send(packed, position, MPI_PACKED, 1, 0, WORLD);
    } else {
        MPI_Recv(cells, 3, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(cells[0] == 1 && cells[1] == 3 && cells[2] == 5);
        MPI_Recv(packed, sizeof packed, MPI_PACKED, 0, 0, WORLD, &status);
        room = count_of(&status, MPI_PACKED);
        memset(cells, 0, sizeof cells);
        real = 0;
        MPI_Unpack(packed, room, &position, cells, 1, type, WORLD);
        MPI_Unpack(packed, room, &position, &real, 1, MPI_DOUBLE, WORLD);
        EXPECT(memcmp(cells, INTS(1, 0, 3, 0, 5), sizeof cells) == 0 && real == 2.5);
        EXPECT_EQ(position, room);
    }
    MPI_Type_free(&type);
}

/* MPICH 5.0 crashes on this struct. */
CASE(external32_is_big_endian_with_fixed_sizes, .ranks = {1}, .wrong_peers = PEER_MPICH)
{
    struct { short small; double real; int whole; } record = {0x0102, -2.0, -3}, back = {0, 0, 0};
    const unsigned char want[] = {1, 2, 0xc0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xfd};
    unsigned char packed[1 + sizeof want];
    MPI_Aint position = 1, bytes;
    MPI_Datatype type;

    MPI_Type_create_struct(3, INTS(1, 1, 1), AINTS(0, 8, 16), (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE, MPI_INT}, &type);
    MPI_Type_commit(&type);
    MPI_Pack_external_size("external32", 2, type, &bytes);
    EXPECT_EQ(bytes, 2 * sizeof want);
    MPI_Pack_external("external32", &record, 1, type, packed, sizeof packed, &position);
    EXPECT_EQ(position, sizeof packed);
    EXPECT(memcmp(packed + 1, want, sizeof want) == 0);
    position = 1;
    MPI_Unpack_external("external32", packed, sizeof packed, &position, &back, 1, type);
    EXPECT_EQ(position, sizeof packed);
    EXPECT(back.small == 0x0102 && back.real == -2.0 && back.whole == -3);
    MPI_Type_free(&type);
}

/* The standard gives a long 4 bytes and a long double the IEEE format of 16. Open MPI writes other bytes. */
CASE(external32_narrows_a_long_and_widens_a_long_double, .ranks = {1}, .wrong_peers = PEER_OPEN_MPI)
{
    const unsigned char want[20] = {0xff, 0xff, 0xff, 0xfe, 0x3f, 0xff, 0x80};
    unsigned char packed[20];
    long whole = -2;
    long double real = 1.5L;
    MPI_Aint position = 0;

    MPI_Pack_external("external32", &whole, 1, MPI_LONG, packed, sizeof packed, &position);
    MPI_Pack_external("external32", &real, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &position);
    EXPECT(position == sizeof want && memcmp(packed, want, sizeof want) == 0);
    whole = 0, real = 0, position = 0;
    MPI_Unpack_external("external32", packed, sizeof packed, &position, &whole, 1, MPI_LONG);
    MPI_Unpack_external("external32", packed, sizeof packed, &position, &real, 1, MPI_LONG_DOUBLE);
    EXPECT(whole == -2 && real == 1.5L);
}

CASE(a_buffer_that_is_too_short_is_refused_untouched, .ranks = {1}, .ferrule_only = true)
{
    char packed[16];
    int cells[4] = {0}, position = 4;
    MPI_Aint place = 4;

    errors_return();
    memset(packed, 9, sizeof packed);
    EXPECT_ERROR(MPI_Pack(cells, 4, MPI_INT, packed, 16, &position, WORLD), MPI_ERR_TRUNCATE, "outsize is 16");
    EXPECT_ERROR(MPI_Unpack(packed, 16, &position, cells, 4, MPI_INT, WORLD), MPI_ERR_TRUNCATE, "insize is 16");
    EXPECT_CLASS(MPI_Pack_external("external32", cells, 4, MPI_INT, packed, 16, &place), MPI_ERR_TRUNCATE);
    EXPECT_CLASS(MPI_Unpack_external("external32", packed, 16, &place, cells, 4, MPI_INT), MPI_ERR_TRUNCATE);
    EXPECT_ERROR(MPI_Pack(cells, 0, MPI_INT, packed, 3, &position, WORLD), MPI_ERR_ARG, "position is 4");
    EXPECT_ERROR(MPI_Pack(cells, 1, MPI_INT, NULL, 16, &position, WORLD), MPI_ERR_ARG, "outbuf is a null");
    EXPECT_ERROR(MPI_Pack(NULL, 1, MPI_INT, packed, 16, &position, WORLD), MPI_ERR_BUFFER, "inbuf is a null");
    EXPECT_ERROR(MPI_Pack(cells, -1, MPI_INT, packed, 16, &position, WORLD), MPI_ERR_COUNT, "incount is -1");
    EXPECT_CLASS(MPI_Pack(cells, 1, MPI_INT, packed, 16, &position, MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_ERROR(MPI_Pack_external_size("native", 1, MPI_INT, &place), MPI_ERR_UNSUPPORTED_DATAREP, "\"native\"");
    EXPECT(position == 4 && place == 4);
    EXPECT_BYTES(packed, sizeof packed, 9);
    EXPECT_BYTES(cells, sizeof cells, 0);
}

CASE(nothing_packs_into_no_buffer, .ranks = {1}, .ferrule_only = true)
{
    int position = 0;
    MPI_Aint place = 0;

    MPI_Pack(NULL, 0, MPI_INT, NULL, 0, &position, WORLD);
    MPI_Unpack(NULL, 0, &position, NULL, 0, MPI_INT, WORLD);
    MPI_Pack_external("external32", NULL, 0, MPI_INT, NULL, 0, &place);
    MPI_Unpack_external("external32", NULL, 0, &place, NULL, 0, MPI_INT);
    EXPECT(position == 0 && place == 0);
}

#if MPI_VERSION >= 4
CASE(large_forms_pack_and_measure, .ranks = {1})
{
    int cells[] = {1, 2, 3}, back[6] = {0}, small;
    char packed[64];
    MPI_Count position = 0, end, bytes;
    MPI_Datatype type = every_other_int(2);

    MPI_Pack_c(cells, 1, type, packed, sizeof packed, &position, WORLD);
    MPI_Pack_external_c("external32", cells, 1, type, packed, sizeof packed, &position);
    EXPECT_EQ(packed[position - 1], 3);
    end = position, position = 0;
    MPI_Unpack_c(packed, end, &position, back, 1, type, WORLD);
    MPI_Unpack_external_c("external32", packed, end, &position, back + 3, 1, type);
    EXPECT(position == end && memcmp(back, INTS(1, 0, 3, 1, 0, 3), sizeof back) == 0);

    MPI_Pack_size_c(1LL << 32, type, WORLD, &bytes);
    EXPECT_GE(bytes, 1LL << 35);
    MPI_Pack_external_size_c("external32", 1LL << 32, type, &bytes);
    EXPECT_EQ(bytes, 1LL << 35);
    MPI_Pack_size(1 << 30, type, WORLD, &small);
    EXPECT_EQ(small, MPI_UNDEFINED);
    MPI_Type_free(&type);
}
#endif
