/* external32, internal, and a representation of the program's own. */
#include "file.h"

#include <stddef.h>

struct record {
    short small;
    long wide;
    double real;
};

static MPI_Datatype record_type(void)
{
    const MPI_Aint places[] = {offsetof(struct record, small), offsetof(struct record, wide),
                               offsetof(struct record, real)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_SHORT, MPI_LONG, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    return type;
}

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type)
{
    MPI_Aint extent;
    MPI_File_get_type_extent(file, type, &extent);
#if MPI_VERSION >= 4
    MPI_Count large;
    MPI_File_get_type_extent_c(file, type, &large);
    EXPECT_EQ(large, extent);
#endif
    return extent;
}

CASE(internal_gives_back_what_was_written, .ranks = {1})
{
    double values[] = {1.5, -2.25}, back[2];
    MPI_File file = open_file(NEW);
    EXPECT_EQ(extent_in(file, MPI_LONG), sizeof(long));
    MPI_File_set_view(file, 3, MPI_DOUBLE, MPI_DOUBLE, "internal", MPI_INFO_NULL);
    MPI_File_write(file, values, 2, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, back, 2, MPI_DOUBLE, MPI_STATUS_IGNORE);
    EXPECT_EQ(memcmp(values, back, sizeof back), 0);
    MPI_File_close(&file);
}

/* Both peers keep the native extents in a view. */
CASE(external32_scales_the_view, .ranks = {2}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    const long values[] = {rank + 1, -rank - 1};
    long back[3] = {0};
    MPI_Status status;
    MPI_File file = open_file(NEW);

    set_stripes(file, rank * 4, MPI_LONG, 1, 2, "external32");
    EXPECT_EQ(extent_in(file, MPI_LONG), 4);
    MPI_File_write_all(file, values, 2, MPI_LONG, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_LONG), 2);
    EXPECT_EQ(position_of(file), 2);
    settle(file);
    expect_contents("\0\0\0\1\0\0\0\2\xff\xff\xff\xff\xff\xff\xff\xfe", 16);
    MPI_File_read_at_all(file, 0, back, 3, MPI_LONG, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_LONG), 2);
    EXPECT(back[0] == values[0] && back[1] == values[1] && back[2] == 0);
    MPI_File_close(&file);
}

/* Both peers fail on this record. */
CASE(external32_packs_records, .ranks = {1}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    struct record one = {0x0102, -2, 1.0}, back = {0};
    MPI_Datatype type = record_type();
    MPI_Request request;
    MPI_File file = open_file(NEW);

    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_write(file, &one, 1, type, MPI_STATUS_IGNORE);
    expect_contents("\1\2\xff\xff\xff\xfe\x3f\xf0\0\0\0\0\0\0", 14);
    MPI_File_iread_at(file, 0, &back, 1, type, &request);
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(back.small == one.small && back.wide == one.wide && back.real == one.real);
    MPI_File_close(&file);
}

/* ---- "decimal" writes an int as six digits. MPICH refuses any such representation. ---- */

enum { DIGITS = 6 };
static int state;

static int decimal_extent(MPI_Datatype type, MPI_Aint *extent, void *extra)
{
    EXPECT_EQ(extra, &state);
    *extent = type == MPI_INT ? DIGITS : type == MPI_FLOAT ? MPI_UNDEFINED : 1;
    return type == MPI_DOUBLE ? MPI_ERR_OTHER : MPI_SUCCESS;
}

/* The datatype is one int, with any extent. */
static int *element(void *user, MPI_Datatype type, MPI_Offset position)
{
    MPI_Aint lower_bound, extent;
    EXPECT_OK(MPI_Type_get_extent(type, &lower_bound, &extent));
    return (int *)((char *)user + position * extent);
}

static int decimal_write(void *user, MPI_Datatype type, int count, void *bytes, MPI_Offset position, void *extra)
{
    EXPECT_EQ(extra, &state);
    for (int i = 0; i < count; i++) {
        char text[16];
        if (snprintf(text, sizeof text, "%06d", *element(user, type, position + i)) != DIGITS)
            return MPI_ERR_OTHER;
        memcpy((char *)bytes + i * DIGITS, text, DIGITS);
    }
    return MPI_SUCCESS;
}

static int decimal_read(void *user, MPI_Datatype type, int count, void *bytes, MPI_Offset position, void *extra)
{
    EXPECT_EQ(extra, &state);
    for (int i = 0; i < count; i++) {
        char text[DIGITS + 1] = "";
        *element(user, type, position + i) = atoi(memcpy(text, (char *)bytes + i * DIGITS, DIGITS));
    }
    return MPI_SUCCESS;
}

static void use_decimal(void)
{
    int values[] = {rank + 1, -1, rank + 11, -1, -1, -1}, back[] = {-1, -1, -1, -1, -1, -1};
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Status status;
    MPI_File file = open_file(NEW);

    MPI_Type_create_resized(MPI_INT, 0, 2 * INT, &spaced);
    MPI_Type_commit(&spaced);
    set_stripes(file, rank * DIGITS, MPI_INT, 1, 2, "decimal");
    EXPECT_EQ(extent_in(file, MPI_INT), DIGITS);
    MPI_File_write_all(file, values, 2, spaced, dirty(&status));
    EXPECT_EQ(count_of(&status, spaced), 2);
    expect_contents("000001000002000011000012", 4 * DIGITS);

    /* Rank 0 has freed the type before its data can arrive. */
    if (rank == 1)
        await_flag("freed");
    MPI_File_iread_at_all(file, 0, back, 3, spaced, &request);
    MPI_Type_free(&spaced);
    if (rank == 0)
        raise_flag("freed");
    MPI_Wait(&request, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_INT), 2);
    EXPECT_EQ(memcmp(back, values, sizeof back), 0);
    MPI_File_close(&file);
}

/* Neither peer supports a program's own representation, here or in the cases below. */
CASE(a_program_converts_its_own_data, .ranks = {2}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    EXPECT_OK(MPI_Register_datarep("decimal", decimal_read, decimal_write, decimal_extent, &state));
    use_decimal();
}

#if MPI_VERSION >= 4
static int large_write(void *user, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset position, void *extra)
{
    EXPECT_EQ(count, 2);
    return decimal_write(user, type, (int)count, bytes, position, extra);
}

static int large_read(void *user, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset position, void *extra)
{
    EXPECT_EQ(count, 2);
    return decimal_read(user, type, (int)count, bytes, position, extra);
}

CASE(conversions_may_take_large_counts, .ranks = {2}, .wrong_peers = PEER_MPICH)
{
    EXPECT_OK(MPI_Register_datarep_c("decimal", large_read, large_write, decimal_extent, &state));
    use_decimal();
}
#endif

CASE(null_conversions_move_the_bytes, .ranks = {1}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    EXPECT_OK(MPI_Register_datarep("plain", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, decimal_extent, &state));
    MPI_File file = open_file(NEW);
    MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "plain", MPI_INFO_NULL);
    MPI_File_write(file, "text", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_contents("text", 4);
}

CASE(bad_representations_are_refused, .ranks = {2}, .ferrule_only = true)
{
    const int value = rank == 1 ? 1234567 : 1;
    char long_name[MPI_MAX_DATAREP_STRING + 1] = "";
    MPI_Aint extent;

    memset(long_name, 'x', MPI_MAX_DATAREP_STRING);
    EXPECT_OK(MPI_Register_datarep("decimal", decimal_read, decimal_write, decimal_extent, &state));
    EXPECT_ERROR(MPI_Register_datarep("decimal", NULL, NULL, decimal_extent, NULL), MPI_ERR_DUP_DATAREP, "decimal");
    EXPECT_ERROR(MPI_Register_datarep("native", NULL, NULL, decimal_extent, NULL), MPI_ERR_DUP_DATAREP, "native");
    EXPECT_ERROR(MPI_Register_datarep(long_name, NULL, NULL, decimal_extent, NULL), MPI_ERR_ARG, "characters");
    EXPECT_ERROR(MPI_Register_datarep("other", NULL, NULL, NULL, NULL), MPI_ERR_ARG, "dtype_file_extent_fn");

    MPI_File file = open_lenient(PATH, NEW);
    EXPECT_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "decimal", MPI_INFO_NULL));
    EXPECT_ERROR(MPI_File_get_type_extent(file, MPI_DOUBLE, &extent), MPI_ERR_CONVERSION, "extent function");
    EXPECT_ERROR(MPI_File_get_type_extent(file, MPI_FLOAT, &extent), MPI_ERR_VALUE_TOO_LARGE, "MPI_UNDEFINED");
    EXPECT_ERROR(MPI_File_write_all(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION, "write conv");
    MPI_File_close(&file);
}
