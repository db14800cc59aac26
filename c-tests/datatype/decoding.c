/* Envelopes and contents, and the predefined types that are found by their properties. */
#include "layout.h"

enum { MOST = 16 };

/* Appends "label a b c " for a non-empty array. */
#define APPEND(text, label, array, length)                                                   \
    for (int i = 0; i < (length); i++)                                                       \
        sprintf(text + strlen(text), "%s%lld ", i ? "" : label " ", (long long)(array)[i])

/* The type's arguments as text, such as "i 2 1 a 8 ". It must have `types` types, all MPI_INT. */
static const char *contents_of(MPI_Datatype type, int want_combiner, int types)
{
    static char text[512];
    int integers[MOST], ni, na, nd, combiner;
    MPI_Aint addresses[MOST];
    MPI_Datatype parts[MOST];

    MPI_Type_get_envelope(type, &ni, &na, &nd, &combiner);
    EXPECT_EQ(combiner, want_combiner);
    EXPECT_EQ(nd, types);
    MPI_Type_get_contents(type, ni, na, nd, integers, addresses, parts);
    text[0] = '\0';
    APPEND(text, "i", integers, ni);
    APPEND(text, "a", addresses, na);
    while (nd--)
        EXPECT_EQ(parts[nd], MPI_INT);
    return text;
}

#define EXPECT_DECODED(decode, call, combiner, types, ...)          \
    do {                                                            \
        char want[512];                                             \
        MPI_Datatype type;                                          \
        EXPECT_OK(call);                                            \
        snprintf(want, sizeof want, __VA_ARGS__);                   \
        EXPECT_STR_EQ(decode(type, MPI_COMBINER_##combiner, types), want); \
        MPI_Type_free(&type);                                       \
    } while (0)

static const int WAYS[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, BLOCKS[] = {MPI_DISTRIBUTE_DFLT_DARG, 3};
#define TWO_INTS ((MPI_Datatype[]){MPI_INT, MPI_INT})

#define SMALL(...) EXPECT_DECODED(contents_of, __VA_ARGS__)
CASE(each_constructor_gives_its_arguments_back, .ranks = {1})
{
    SMALL(MPI_Type_dup(MPI_INT, &type), DUP, 1, "%s", "");
    SMALL(MPI_Type_contiguous(7, MPI_INT, &type), CONTIGUOUS, 1, "i 7 ");
    SMALL(MPI_Type_vector(2, 3, -4, MPI_INT, &type), VECTOR, 1, "i 2 3 -4 ");
    SMALL(MPI_Type_create_hvector(2, 3, 40, MPI_INT, &type), HVECTOR, 1, "i 2 3 a 40 ");
    SMALL(MPI_Type_indexed(2, INTS(0, 3), INTS(9, 4), MPI_INT, &type), INDEXED, 1, "i 2 0 3 9 4 ");
    SMALL(MPI_Type_create_hindexed(2, INTS(1, 3), AINTS(90, 4), MPI_INT, &type), HINDEXED, 1, "i 2 1 3 a 90 4 ");
    SMALL(MPI_Type_create_indexed_block(2, 3, INTS(9, 4), MPI_INT, &type), INDEXED_BLOCK, 1, "i 2 3 9 4 ");
    SMALL(MPI_Type_create_hindexed_block(2, 3, AINTS(90, 4), MPI_INT, &type), HINDEXED_BLOCK, 1, "i 2 3 a 90 4 ");
    SMALL(MPI_Type_create_struct(2, INTS(1, 3), AINTS(40, 4), TWO_INTS, &type), STRUCT, 2, "i 2 1 3 a 40 4 ");
    SMALL(MPI_Type_create_resized(MPI_INT, -4, 12, &type), RESIZED, 1, "a -4 12 ");
    SMALL(MPI_Type_create_subarray(2, INTS(7, 8), INTS(3, 4), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &type), SUBARRAY,
          1, "i 2 7 8 3 4 1 2 %d ", MPI_ORDER_FORTRAN);
    SMALL(MPI_Type_create_darray(6, 5, 2, INTS(7, 8), WAYS, BLOCKS, INTS(2, 3), MPI_ORDER_C, MPI_INT, &type), DARRAY, 1,
          "i 6 5 2 7 8 %d %d %d 3 2 3 %d ", WAYS[0], WAYS[1], BLOCKS[0], MPI_ORDER_C);
}

CASE(a_derived_part_comes_back_as_a_handle_to_free, .ranks = {1})
{
    MPI_Datatype inner, outer, part;
    MPI_Aint unused;
    int count;

    MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, &unused, &part);
    EXPECT_STR_EQ(contents_of(part, MPI_COMBINER_VECTOR, 1), "i 2 1 3 ");
    EXPECT_PICKS(part, 1, 0, 3);
    EXPECT_PICKS(outer, 1, 0, 3, 4, 7);
}

CASE(a_named_type_has_an_envelope_but_no_contents, .ranks = {1})
{
    int ni, na, nd, combiner;

    errors_return();
    MPI_Type_get_envelope(MPI_DOUBLE_INT, &ni, &na, &nd, &combiner);
    EXPECT(ni == 0 && na == 0 && nd == 0 && combiner == MPI_COMBINER_NAMED);
    EXPECT_ERROR(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE, "no contents");
}

static int size_of(MPI_Datatype type)
{
    int bytes;
    MPI_Type_size(type, &bytes);
    return bytes;
}

CASE(a_fortran_kind_has_one_handle_and_can_be_reduced, .ranks = {1})
{
    char want[64];
    double in = 1.5, sum = 2;
    MPI_Datatype real, again, other;

    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    EXPECT_EQ(again, real);
    EXPECT_EQ(size_of(real), 8);
    snprintf(want, sizeof want, "i 10 %d ", MPI_UNDEFINED);
    EXPECT_STR_EQ(contents_of(real, MPI_COMBINER_F90_REAL, 0), want);
    MPI_Reduce_local(&in, &sum, 1, real, MPI_SUM);
    EXPECT_REAL_EQ(sum, 3.5);

    MPI_Type_create_f90_real(11, MPI_UNDEFINED, &other);
    EXPECT_NE(other, real);
    MPI_Type_create_f90_complex(6, 30, &other);
    EXPECT_EQ(size_of(other), 8);
    EXPECT_STR_EQ(contents_of(other, MPI_COMBINER_F90_COMPLEX, 0), "i 6 30 ");
    MPI_Type_create_f90_integer(4, &other);
    EXPECT_EQ(size_of(other), 2);
    EXPECT_STR_EQ(contents_of(other, MPI_COMBINER_F90_INTEGER, 0), "i 4 ");

    MPI_Type_dup(real, &other);
    MPI_Type_get_contents(other, 0, 0, 1, INTS(0), AINTS(0), &again);
    EXPECT_EQ(again, real);
    MPI_Type_free(&other);
}

CASE(match_size_finds_a_type_of_that_size, .ranks = {1})
{
    const int classes[] = {MPI_TYPECLASS_INTEGER, MPI_TYPECLASS_REAL, MPI_TYPECLASS_COMPLEX}, sizes[] = {2, 4, 16};
    MPI_Datatype type;

    for (int i = 0; i < LENGTH(classes); i++) {
        MPI_Type_match_size(classes[i], sizes[i], &type);
        EXPECT_EQ(size_of(type), sizes[i]);
    }
#ifdef FERRULE_HEADER
    EXPECT_EQ(type, MPI_COMPLEX16);
    MPI_Type_match_size(MPIX_TYPECLASS_LOGICAL, 2, &type);
    EXPECT_EQ(type, MPI_LOGICAL2);
#endif
}

#if MPI_VERSION >= 4
static const char *large_contents_of(MPI_Datatype type, int want_combiner, int types)
{
    static char text[512];
    int integers[MOST], combiner;
    MPI_Count counts[MOST], ni, na, nc, nd;
    MPI_Aint addresses[MOST];
    MPI_Datatype parts[MOST];

    MPI_Type_get_envelope_c(type, &ni, &na, &nc, &nd, &combiner);
    EXPECT(combiner == want_combiner && nd == types);
    MPI_Type_get_contents_c(type, ni, na, nc, nd, integers, addresses, counts, parts);
    EXPECT_EQ(parts[nd - 1], MPI_INT);
    text[0] = '\0';
    APPEND(text, "i", integers, ni);
    APPEND(text, "a", addresses, na);
    APPEND(text, "c", counts, nc);
    return text;
}

#define LARGE(...) EXPECT_DECODED(large_contents_of, __VA_ARGS__)
CASE(large_constructors_give_back_large_counts, .ranks = {1})
{
    LARGE(MPI_Type_create_hvector(2, 3, 40, MPI_INT, &type), HVECTOR, 1, "i 2 3 a 40 ");
    LARGE(MPI_Type_contiguous_c(1LL << 33, MPI_INT, &type), CONTIGUOUS, 1, "c 8589934592 ");
    LARGE(MPI_Type_vector_c(2, 3, -4, MPI_INT, &type), VECTOR, 1, "c 2 3 -4 ");
    LARGE(MPI_Type_create_hvector_c(2, 3, 40, MPI_INT, &type), HVECTOR, 1, "c 2 3 40 ");
    LARGE(MPI_Type_indexed_c(2, COUNTS(1, 3), COUNTS(9, 4), MPI_INT, &type), INDEXED, 1, "c 2 1 3 9 4 ");
    LARGE(MPI_Type_create_hindexed_c(1, COUNTS(3), COUNTS(90), MPI_INT, &type), HINDEXED, 1, "c 1 3 90 ");
    LARGE(MPI_Type_create_indexed_block_c(2, 3, COUNTS(9, 4), MPI_INT, &type), INDEXED_BLOCK, 1, "c 2 3 9 4 ");
    LARGE(MPI_Type_create_hindexed_block_c(1, 3, COUNTS(90), MPI_INT, &type), HINDEXED_BLOCK, 1, "c 1 3 90 ");
    LARGE(MPI_Type_create_struct_c(2, COUNTS(1, 3), COUNTS(40, 4), TWO_INTS, &type), STRUCT, 2, "c 2 1 3 40 4 ");
    LARGE(MPI_Type_create_resized_c(MPI_INT, -4, 12, &type), RESIZED, 1, "c -4 12 ");
    LARGE(MPI_Type_create_subarray_c(2, COUNTS(7, 8), COUNTS(3, 4), COUNTS(1, 2), MPI_ORDER_C, MPI_INT, &type),
          SUBARRAY, 1, "i 2 %d c 7 8 3 4 1 2 ", MPI_ORDER_C);
    LARGE(MPI_Type_create_darray_c(6, 5, 2, COUNTS(7, 8), WAYS, BLOCKS, INTS(2, 3), MPI_ORDER_C, MPI_INT, &type),
          DARRAY, 1, "i 6 5 2 %d %d %d 3 2 3 %d c 7 8 ", WAYS[0], WAYS[1], BLOCKS[0], MPI_ORDER_C);
}

CASE(only_large_calls_decode_a_large_type, .ranks = {1}, .ferrule_only = true)
{
    int n, integers[4];
    MPI_Datatype type, part;

    errors_return();
    MPI_Type_contiguous_c(2, MPI_INT, &type);
    EXPECT_ERROR(MPI_Type_get_envelope(type, &n, &n, &n, &n), MPI_ERR_TYPE, "_c call");
    EXPECT_ERROR(MPI_Type_get_contents(type, 4, 0, 1, integers, NULL, &part), MPI_ERR_TYPE, "_c call");
    MPI_Type_free(&type);
}
#endif

#if MPI_VERSION >= 5
CASE(a_named_pair_is_found_by_its_parts, .ranks = {1})
{
    MPI_Datatype pair;

    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    EXPECT_EQ(pair, MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_FLOAT, &pair);
    EXPECT_EQ(pair, MPI_DATATYPE_NULL);
}

CASE(a_pair_without_a_name_must_be_asked_for, .ranks = {1}, .ferrule_only = true)
{
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &pair);
    EXPECT_EQ(pair, MPI_DATATYPE_NULL);
}

CASE(any_number_pairs_with_any_integer, .ranks = {1}, .ferrule_only = true, .env = "FERRULE_MPI_UNNAMED_PAIR_TYPES=1")
{
    struct { float value; int64_t index; } in[] = {{1, 1LL << 40}, {5, 2}}, best[] = {{2, 7}, {5, 1}};
    int ni, na, nd, combiner;
    MPI_Datatype pair, again, parts[2];

    errors_return();
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &pair);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &again);
    EXPECT_EQ(again, pair);
    expect_bounds(pair, 0, sizeof in[0]);
    MPI_Type_get_envelope(pair, &ni, &na, &nd, &combiner);
    EXPECT(ni == 0 && na == 0 && nd == 2 && combiner == MPI_COMBINER_VALUE_INDEX);
    MPI_Type_get_contents(pair, 0, 0, 2, NULL, NULL, parts);
    EXPECT(parts[0] == MPI_FLOAT && parts[1] == MPI_INT64_T);
    EXPECT_OK(MPI_Reduce_local(in, best, 2, pair, MPI_MINLOC));
    EXPECT(best[0].value == 1 && best[0].index == 1LL << 40 && best[1].index == 1);
    EXPECT_ERROR(MPI_Type_free(&pair), MPI_ERR_TYPE, "predefined");
}
#endif
