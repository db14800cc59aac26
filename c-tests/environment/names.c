/* The names that objects start with and keep, and the attributes that follow a datatype. */
#include "check.h"

static const char *name_of(MPI_Datatype type)
{
    static char name[MPI_MAX_OBJECT_NAME];
    int length = -1;
    EXPECT_OK(MPI_Type_get_name(type, name, &length));
    EXPECT_EQ(length, strlen(name));
    return name;
}

CASE(a_type_with_two_names_answers_to_the_older, .ranks = {1})
{
    EXPECT_STR_EQ(name_of(MPI_LONG_LONG), "MPI_LONG_LONG_INT");
    EXPECT_STR_EQ(name_of(MPI_C_FLOAT_COMPLEX), "MPI_C_COMPLEX");
}

CASE(a_name_loses_its_trailing_spaces_and_stays_with_its_handle, .ranks = {1}, .ferrule_only = true)
{
    MPI_Datatype type, copy, stale;

    errors_return();
    MPI_Type_contiguous(2, MPI_INT, &type);
    EXPECT_STR_EQ(name_of(type), "");
    MPI_Type_set_name(type, "caf\xe9  ");
    MPI_Type_dup(type, &copy);
    EXPECT_STR_EQ(name_of(type), "caf\xe9");
    EXPECT_STR_EQ(name_of(copy), "");
    EXPECT_STR_EQ(name_of(MPI_DATATYPE_NULL), "MPI_DATATYPE_NULL");
    EXPECT_ERROR(MPI_Type_set_name(type, NULL), MPI_ERR_ARG, "null pointer");
    stale = type;
    MPI_Type_free(&type);
    EXPECT_ERROR(MPI_Type_set_name(stale, "ghost"), MPI_ERR_TYPE, "freed");
    MPI_Type_free(&copy);
}

static int deleted_sum, copy_code = MPI_SUCCESS, delete_code = MPI_SUCCESS;

static int copy_doubled(MPI_Datatype type, int key, void *state, void *value, void *copy, int *wanted)
{
    (void)type, (void)key, (void)state;
    *(intptr_t *)copy = 2 * (intptr_t)value;
    *wanted = 1;
    return copy_code;
}

static int add_deleted(MPI_Datatype type, int key, void *value, void *state)
{
    int bytes;

    (void)key, (void)state;
    EXPECT_OK(MPI_Type_size(type, &bytes));
    deleted_sum += (intptr_t)value;
    return delete_code;
}

CASE(only_a_duplicate_copies_a_types_attributes, .ranks = {1})
{
    int key, found;
    void *value;
    MPI_Datatype copy, built;

    MPI_Type_create_keyval(copy_doubled, add_deleted, &key, NULL);
    MPI_Type_set_attr(MPI_FLOAT, key, (void *)5);
    MPI_Type_dup(MPI_FLOAT, &copy);
    MPI_Type_get_attr(copy, key, &value, &found);
    EXPECT(found && value == (void *)10);
    MPI_Type_contiguous(1, copy, &built);
    MPI_Type_get_attr(built, key, &value, &found);
    EXPECT(!found);
    MPI_Type_free(&built);
    MPI_Type_free(&copy);
    EXPECT_EQ(deleted_sum, 10);
    MPI_Type_delete_attr(MPI_FLOAT, key);
    MPI_Type_free_keyval(&key);
}

CASE(a_failed_callback_undoes_a_duplicate_and_stops_a_free, .ranks = {1}, .ferrule_only = true)
{
    int sound, failing;
    MPI_Datatype type, copy;

    errors_return();
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, add_deleted, &sound, NULL);
    MPI_Type_create_keyval(copy_doubled, add_deleted, &failing, NULL);
    MPI_Type_set_attr(type, sound, (void *)1);
    MPI_Type_set_attr(type, failing, (void *)0);
    copy_code = MPI_ERR_OTHER;
    EXPECT_CLASS(MPI_Type_dup(type, &copy), MPI_ERR_OTHER);
    EXPECT(copy == MPI_DATATYPE_NULL && deleted_sum == 1);
    delete_code = MPI_ERR_OTHER;
    EXPECT_CLASS(MPI_Type_free(&type), MPI_ERR_OTHER);
    delete_code = MPI_SUCCESS;
    EXPECT_OK(MPI_Type_free(&type));
    EXPECT_EQ(deleted_sum, 2);
}
