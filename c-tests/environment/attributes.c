/* Attributes, on communicators. every_object.c has the other kinds. */
#include "check.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static intptr_t last_deleted;
static int deletions, callback_code = MPI_SUCCESS;

static int copy_plus_one(MPI_Comm comm, int key, void *state, void *value, void *copy, int *wanted)
{
    (void)comm, (void)key;
    EXPECT_EQ(state, &deletions);
    *(char **)copy = (char *)value + 1;
    *wanted = 1;
    return callback_code;
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key;
    last_deleted = (intptr_t)value;
    ++*(int *)state;
    return callback_code;
}

/* -1 if there is none. */
static intptr_t value_of(MPI_Comm comm, int key)
{
    void *value;
    int found = -1;
    EXPECT_OK(MPI_Comm_get_attr(comm, key, &value, &found));
    return found ? (intptr_t)value : -1;
}

CASE(a_duplicate_gets_what_the_copy_callbacks_choose, .ranks = {1, 2})
{
    int never, same, changed;
    MPI_Comm copy;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &never, NULL);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &same, NULL);
    MPI_Comm_create_keyval(copy_plus_one, note_deletion, &changed, &deletions);
    MPI_Comm_set_attr(WORLD, never, (void *)10);
    MPI_Comm_set_attr(WORLD, same, (void *)20);
    MPI_Comm_set_attr(WORLD, changed, (void *)30);
    MPI_Comm_dup(WORLD, &copy);
    EXPECT_EQ(value_of(copy, never), -1);
    EXPECT_EQ(value_of(copy, same), 20);
    EXPECT_EQ(value_of(copy, changed), 31);

    MPI_Comm_free_keyval(&changed);
    EXPECT_EQ(changed, MPI_KEYVAL_INVALID);
    MPI_Comm_free(&copy);
    EXPECT(deletions == 1 && last_deleted == 31);
}

CASE(replacing_a_value_deletes_the_old_one, .ranks = {1})
{
    int key;
    MPI_Comm_create_keyval(copy_plus_one, note_deletion, &key, &deletions);
    MPI_Comm_set_attr(WORLD, key, (void *)1);
    MPI_Comm_set_attr(WORLD, key, (void *)2);
    EXPECT(deletions == 1 && last_deleted == 1 && value_of(WORLD, key) == 2);
    MPI_Comm_delete_attr(WORLD, key);
    EXPECT(deletions == 2 && last_deleted == 2 && value_of(WORLD, key) == -1);
}

CASE(a_callbacks_error_fails_the_call_and_keeps_the_attribute, .ranks = {1})
{
    int key;
    MPI_Comm comm, copy;

    errors_return();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_keyval(copy_plus_one, note_deletion, &key, &deletions);
    MPI_Comm_set_attr(comm, key, (void *)1);
    callback_code = MPI_ERR_OTHER;
    EXPECT_CLASS(MPI_Comm_set_attr(comm, key, (void *)2), MPI_ERR_OTHER);
    EXPECT_CLASS(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    EXPECT_EQ(value_of(comm, key), 1);
    EXPECT_CLASS(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    /* The standard does not say what a failed free leaves, and MPICH drops the attribute. */
    EXPECT(!on_ferrule || value_of(comm, key) == 1);
    callback_code = MPI_SUCCESS;
    EXPECT_OK(MPI_Comm_free(&comm));
}

static int free_inner_comm(MPI_Comm comm, int key, void *inner, void *state)
{
    (void)comm, (void)state;
    MPI_Comm_free_keyval(&key);
    return MPI_Comm_free(inner);
}

CASE(a_delete_callback_may_free_its_key_and_another_communicator, .ranks = {2})
{
    int key;
    MPI_Comm outer, inner;

    MPI_Comm_dup(WORLD, &outer);
    MPI_Comm_dup(outer, &inner);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner_comm, &key, NULL);
    MPI_Comm_set_attr(outer, key, &inner);
    EXPECT_OK(MPI_Comm_free(&outer));
    EXPECT_EQ(inner, MPI_COMM_NULL);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)value, (void)state;
    deletions++;
    return MPI_Comm_free_keyval(&key);
}

CASE(each_delete_callback_may_free_the_same_key, .ranks = {1}, .ferrule_only = true)
{
    int key;
    MPI_Comm first, second;

    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, free_own_key, &key, NULL);
    MPI_Comm_set_attr(first, key, NULL);
    MPI_Comm_dup(first, &second);
    EXPECT_OK(MPI_Comm_free(&first));
    EXPECT_OK(MPI_Comm_free_keyval(&key));
    EXPECT_OK(MPI_Comm_free(&second));
    EXPECT_EQ(deletions, 2);
}

CASE(the_world_has_the_predefined_attributes, .ranks = {2})
{
    EXPECT_GE(*(int *)value_of(WORLD, MPI_TAG_UB), 32767);
    EXPECT_EQ(*(int *)value_of(WORLD, MPI_IO), MPI_ANY_SOURCE);
    EXPECT_EQ(*(int *)value_of(WORLD, MPI_APPNUM), 0);
    EXPECT_LE((unsigned)*(int *)value_of(WORLD, MPI_WTIME_IS_GLOBAL), 1);
}

CASE(a_key_that_is_predefined_freed_or_of_another_kind_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    int key, stale;

    errors_return();
    EXPECT_ERROR(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL, "predefined");
    EXPECT_CLASS(MPI_Comm_set_attr(WORLD, MPI_KEYVAL_INVALID, NULL), MPI_ERR_KEYVAL);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    EXPECT_CLASS(MPI_Comm_set_attr(WORLD, key, NULL), MPI_ERR_KEYVAL);
    stale = key;
    MPI_Type_free_keyval(&key);
    EXPECT_ERROR(MPI_Type_set_attr(MPI_INT, stale, NULL), MPI_ERR_KEYVAL, "freed");
}

CASE(the_deprecated_calls_reach_the_same_attributes, .ranks = {1})
{
    int key, found = 0;
    void *value = NULL;

    MPI_Keyval_create(copy_plus_one, note_deletion, &key, &deletions);
    MPI_Attr_put(WORLD, key, (void *)7);
    MPI_Attr_get(WORLD, key, &value, &found);
    EXPECT(found && value == (void *)7 && value_of(WORLD, key) == 7);
    MPI_Attr_delete(WORLD, key);
    EXPECT(deletions == 1 && last_deleted == 7);
    MPI_Keyval_free(&key);
    EXPECT_EQ(key, MPI_KEYVAL_INVALID);
}
