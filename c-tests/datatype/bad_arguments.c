/* Each bad argument gets its class and a message that names it. */
#include <limits.h>

#include "layout.h"

CASE(constructors_refuse_bad_arguments, .ranks = {1}, .ferrule_only = true)
{
    const int block[] = {MPI_DISTRIBUTE_BLOCK}, order = MPI_ORDER_C;
    MPI_Datatype type = MPI_DATATYPE_NULL, members[] = {MPI_INT, MPI_DATATYPE_NULL};

    errors_return();
    EXPECT_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "MPI_Type_contiguous", "count is -1");
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE, "oldtype is MPI_DATATYPE_NULL");
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG, "newtype is a null");
    EXPECT_ERROR(MPI_Type_vector(1, -2, 1, MPI_INT, &type), MPI_ERR_ARG, "blocklength is -2");
    EXPECT_ERROR(MPI_Type_indexed(2, INTS(1, -3), INTS(0, 1), MPI_INT, &type), MPI_ERR_ARG, "blocklengths[1] is -3");
    EXPECT_ERROR(MPI_Type_indexed(1, INTS(1), NULL, MPI_INT, &type), MPI_ERR_ARG, "array_of_displacements");
    EXPECT_ERROR(MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 4), members, &type), MPI_ERR_TYPE, "array_of_types");
    EXPECT_ERROR(MPI_Type_create_hvector(INT_MAX, 1, LONG_MAX / 4, MPI_INT, &type), MPI_ERR_ARG, "64 bits");
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(3), order, MPI_INT, &type), MPI_ERR_ARG,
                 "array_of_starts[0] is 3");
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(0), -7, MPI_INT, &type), MPI_ERR_ARG,
                 "order is -7");
    EXPECT_ERROR(MPI_Type_create_darray(2, 2, 1, INTS(4), block, INTS(2), INTS(2), order, MPI_INT, &type), MPI_ERR_ARG,
                 "rank is 2");
    EXPECT_ERROR(MPI_Type_create_darray(2, 0, 1, INTS(4), block, INTS(1), INTS(2), order, MPI_INT, &type), MPI_ERR_ARG,
                 "array_of_dargs[0] is 1");
    EXPECT_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG, "r is 39");
    EXPECT_ERROR(MPI_Type_create_f90_real(MPI_UNDEFINED, MPI_UNDEFINED, &type), MPI_ERR_ARG, "both MPI_UNDEFINED");
    EXPECT_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG, "size is 3");
    EXPECT_ERROR(MPI_Type_match_size(-5, 4, &type), MPI_ERR_ARG, "typeclass is -5");
    EXPECT_EQ(type, MPI_DATATYPE_NULL);
}

CASE(handles_are_checked_throughout_their_lives, .ranks = {1}, .ferrule_only = true)
{
    MPI_Datatype type = MPI_INT, stale, copy;
    int cells[2] = {0}, bytes;

    errors_return();
    EXPECT_OK(MPI_Type_commit(&type));
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "MPI_INT", "predefined");
    MPI_Type_create_f90_integer(9, &type);
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");

    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_dup(type, &copy);
    EXPECT_ERROR(MPI_Send(cells, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    MPI_Type_commit(&type);
    EXPECT_ERROR(MPI_Send(cells, 1, copy, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    EXPECT_ERROR(MPI_Type_get_contents(type, 0, 0, 1, cells, NULL, &stale), MPI_ERR_ARG, "max_integers is 0");
    stale = type;
    MPI_Type_free(&type);
    MPI_Type_free(&copy);

    MPI_Type_contiguous(3, MPI_INT, &type);
    EXPECT_ERROR(MPI_Type_size(stale, &bytes), MPI_ERR_TYPE, "freed");
    EXPECT_ERROR(MPI_Type_commit(&stale), MPI_ERR_TYPE, "freed");
    EXPECT_ERROR(MPI_Type_free(&stale), MPI_ERR_TYPE, "freed");
    EXPECT_ERROR(MPI_Type_contiguous(1, stale, &copy), MPI_ERR_TYPE, "oldtype", "freed");
    EXPECT_PICKS(type, 1, 0, 1, 2);
}
