/* Each constructor's type map, bounds and lifetime. */
#include "layout.h"

CASE(strided_types_pick_their_cells, .ranks = {1})
{
    MPI_Datatype type;

    MPI_Type_contiguous(3, MPI_INT, &type);
    EXPECT_PICKS(type, 2, 0, 1, 2, 3, 4, 5);
    MPI_Type_vector(2, 2, 3, MPI_INT, &type);
    expect_bounds(type, 0, 5 * INT);
    EXPECT_PICKS(type, 2, 0, 1, 3, 4, 5, 6, 8, 9);
    MPI_Type_vector(3, 1, -2, MPI_INT, &type);
    expect_bounds(type, -4 * INT, 5 * INT);
    EXPECT_PICKS(type, 2, 0, -2, -4, 5, 3, 1);
    MPI_Type_create_hvector(2, 2, 7 * INT, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 0, 1, 7, 8);
}

CASE(listed_types_pick_their_cells, .ranks = {1})
{
    MPI_Datatype type;

    MPI_Type_indexed(3, INTS(2, 0, 1), INTS(4, 50, -1), MPI_INT, &type);
    EXPECT_PICKS(type, 2, 4, 5, -1, 11, 12, 6);
    MPI_Type_create_hindexed(2, INTS(1, 2), AINTS(9 * INT, 2 * INT), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 9, 2, 3);
    MPI_Type_create_indexed_block(2, 2, INTS(5, 1), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 5, 6, 1, 2);
    MPI_Type_create_hindexed_block(2, 2, AINTS(5 * INT, INT), MPI_INT, &type);
    EXPECT_PICKS(type, 2, 5, 6, 1, 2, 11, 12, 7, 8);
    MPI_Type_create_struct(2, INTS(1, 2), AINTS(6 * INT, 0), (MPI_Datatype[]){MPI_INT, MPI_2INT}, &type);
    EXPECT_PICKS(type, 1, 6, 0, 1, 2, 3);
}

CASE(array_types_pick_their_cells, .ranks = {1})
{
    const int ways[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    MPI_Datatype type;

    MPI_Type_create_subarray(2, INTS(3, 5), INTS(2, 2), INTS(1, 2), MPI_ORDER_C, MPI_INT, &type);
    expect_bounds(type, 0, 15 * INT);
    EXPECT_PICKS(type, 1, 7, 8, 12, 13);
    MPI_Type_create_subarray(2, INTS(3, 5), INTS(2, 2), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 7, 8, 10, 11);
    MPI_Type_create_darray(4, 3, 2, INTS(3, 7), ways, blocks, INTS(2, 2), MPI_ORDER_C, MPI_INT, &type);
    expect_bounds(type, 0, 21 * INT);
    EXPECT_PICKS(type, 1, 16, 17, 20);
    MPI_Type_create_darray(2, 1, 2, INTS(2, 3), INTS(MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC),
                           INTS(blocks[0], blocks[0]), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 2, 3);
}

CASE(resizing_moves_the_bounds_but_not_the_data, .ranks = {1})
{
    MPI_Datatype type;
    MPI_Aint lb, extent;
    MPI_Count large_lb, large_extent, bytes;

    MPI_Type_create_resized(MPI_2INT, -INT, 5 * INT, &type);
    expect_bounds(type, -INT, 5 * INT);
    MPI_Type_get_true_extent(type, &lb, &extent);
    EXPECT(lb == 0 && extent == 2 * INT);
    MPI_Type_get_extent_x(type, &large_lb, &large_extent);
    EXPECT(large_lb == -INT && large_extent == 5 * INT);
    MPI_Type_get_true_extent_x(type, &large_lb, &large_extent);
    EXPECT(large_lb == 0 && large_extent == 2 * INT);
    MPI_Type_size_x(type, &bytes);
    EXPECT_EQ(bytes, 2 * INT);
    EXPECT_PICKS(type, 2, 0, 1, 5, 6);
    MPI_Type_create_resized(MPI_INT, 0, -2 * INT, &type);
    EXPECT_PICKS(type, 3, 0, -2, -4);
}

CASE(a_struct_is_padded_as_in_c, .ranks = {1})
{
    struct record { double real; char letter; };
    MPI_Datatype type;

    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, sizeof(double)), (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    expect_bounds(type, 0, sizeof(struct record));
    MPI_Type_free(&type);
}

CASE(a_misaligned_part_keeps_its_padding, .ranks = {1})
{
    MPI_Datatype inner, outer;
    MPI_Aint lb, inner_extent, outer_extent;

    MPI_Type_create_hvector(3, 4, 6 * INT + 1, MPI_INT, &inner);
    MPI_Type_get_extent(inner, &lb, &inner_extent);
    MPI_Type_create_hvector(2, 3, 4 * inner_extent + 1, inner, &outer);
    MPI_Type_get_extent(outer, &lb, &outer_extent);
    EXPECT_GE(outer_extent, 7 * inner_extent + 1);
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);
}

CASE(empty_types_need_no_arrays, .ranks = {1})
{
    MPI_Datatype types[3];

    MPI_Type_contiguous(0, MPI_INT, &types[0]);
    MPI_Type_indexed(0, NULL, NULL, MPI_INT, &types[1]);
    MPI_Type_create_struct(0, NULL, NULL, NULL, &types[2]);
    for (int i = 0; i < LENGTH(types); i++) {
        expect_bounds(types[i], 0, 0);
        expect_picks(types[i], 5, NULL, 0);
    }
}

CASE(a_type_outlives_its_handle, .ranks = {1})
{
    int out[] = {1, 2}, in[3] = {0};
    MPI_Datatype inner, outer, copy;
    MPI_Request request;

    MPI_Type_vector(2, 1, 2, MPI_INT, &inner);
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Type_commit(&inner);
    MPI_Type_dup(inner, &copy);
    MPI_Type_free(&inner);
    /* A duplicate of a committed type is committed. */
    MPI_Irecv(in, 1, copy, 0, 0, WORLD, &request);
    MPI_Type_free(&copy);
    MPI_Send(out, 2, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(in[0] == 1 && in[1] == 0 && in[2] == 2);
    EXPECT_PICKS(outer, 1, 0, 2, 3, 5);
}

CASE(addresses_serve_as_displacements_from_bottom, .ranks = {2})
{
    static double reals[2];
    int whole = 0;
    MPI_Aint places[2], first;
    MPI_Datatype type;

    MPI_Get_address(&whole, &places[0]);
    MPI_Get_address(&reals[0], &first);
    MPI_Get_address(&reals[1], &places[1]);
    EXPECT_EQ(MPI_Aint_diff(places[1], first), sizeof(double));
    EXPECT_EQ(MPI_Aint_add(first, sizeof(double)), places[1]);
    MPI_Type_create_struct(2, INTS(1, 1), places, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    if (rank == 0) {
        whole = 7, reals[1] = 2.5;
        MPI_Send(MPI_BOTTOM, 1, type, 1, 0, WORLD);
    } else {
        MPI_Recv(MPI_BOTTOM, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    EXPECT(whole == 7 && reals[0] == 0 && reals[1] == 2.5);
    MPI_Type_free(&type);
}

CASE(a_long_chain_of_types_is_freed_without_recursion, .ranks = {1}, .ferrule_only = true)
{
    MPI_Datatype type, next;

    MPI_Type_vector(2, 1, 3, MPI_INT, &type);
    for (int level = 0; level < 300000; level++) {
        if (level % 2)
            MPI_Type_dup(type, &next);
        else
            MPI_Type_contiguous(1, type, &next);
        MPI_Type_free(&type);
        type = next;
    }
    EXPECT_PICKS(type, 1, 0, 3);
}

#if MPI_VERSION >= 4
CASE(large_forms_pick_the_same_cells, .ranks = {1})
{
    MPI_Datatype type;

    MPI_Type_contiguous_c(2, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 0, 1);
    MPI_Type_vector_c(2, 2, 3, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 0, 1, 3, 4);
    MPI_Type_create_hvector_c(2, 1, 7 * INT, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 0, 7);
    MPI_Type_indexed_c(2, COUNTS(2, 1), COUNTS(4, -1), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 4, 5, -1);
    MPI_Type_create_hindexed_c(2, COUNTS(1, 2), COUNTS(9 * INT, 2 * INT), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 9, 2, 3);
    MPI_Type_create_indexed_block_c(2, 2, COUNTS(5, 1), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 5, 6, 1, 2);
    MPI_Type_create_hindexed_block_c(2, 1, COUNTS(5 * INT, INT), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 5, 1);
    MPI_Type_create_struct_c(2, COUNTS(1, 1), COUNTS(6 * INT, 0), (MPI_Datatype[]){MPI_INT, MPI_2INT}, &type);
    EXPECT_PICKS(type, 1, 6, 0, 1);
    MPI_Type_create_subarray_c(2, COUNTS(3, 5), COUNTS(2, 2), COUNTS(1, 2), MPI_ORDER_C, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 7, 8, 12, 13);
    MPI_Type_create_darray_c(2, 1, 1, COUNTS(7), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(2), INTS(2), MPI_ORDER_C, MPI_INT,
                             &type);
    EXPECT_PICKS(type, 1, 2, 3, 6);
    MPI_Type_create_resized_c(MPI_INT, 0, 3 * INT, &type);
    EXPECT_PICKS(type, 2, 0, 3);
}

CASE(sizes_past_an_int_need_the_large_forms, .ranks = {1})
{
    const MPI_Count items = 3LL << 31;
    MPI_Count bytes, lb, extent;
    MPI_Datatype type;
    int small;

    MPI_Type_vector_c(items, 1, 2, MPI_INT, &type);
    MPI_Type_size(type, &small);
    EXPECT_EQ(small, MPI_UNDEFINED);
    MPI_Type_size_c(type, &bytes);
    EXPECT_EQ(bytes, items * INT);
    MPI_Type_get_extent_c(type, &lb, &extent);
    EXPECT(lb == 0 && extent == (2 * items - 1) * INT);
    MPI_Type_get_true_extent_c(type, &lb, &extent);
    EXPECT(lb == 0 && extent == (2 * items - 1) * INT);
    MPI_Type_free(&type);
}
#endif

#ifdef FERRULE_HEADER
CASE(the_calls_removed_in_mpi_3_still_work, .ranks = {1})
{
    int cells[2] = {0};
    MPI_Aint value, other;
    MPI_Datatype type;

    MPI_Address(&cells[1], &value);
    MPI_Get_address(cells, &other);
    EXPECT_EQ(value - other, INT);
    MPI_Type_hvector(2, 1, 3 * INT, MPI_INT, &type);
    EXPECT_PICKS(type, 1, 0, 3);
    MPI_Type_hindexed(2, INTS(1, 2), AINTS(4 * INT, 0), MPI_INT, &type);
    EXPECT_PICKS(type, 1, 4, 0, 1);
    MPI_Type_struct(3, INTS(1, 1, 1), AINTS(-INT, INT, 3 * INT), (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    MPI_Type_lb(type, &value);
    EXPECT_EQ(value, -INT);
    MPI_Type_ub(type, &value);
    EXPECT_EQ(value, 3 * INT);
    MPI_Type_extent(type, &value);
    EXPECT_EQ(value, 4 * INT);
    EXPECT_PICKS(type, 3, 1, 5, 9);
}
#endif
