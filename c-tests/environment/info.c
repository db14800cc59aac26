/* Info objects. */
#include "check.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* A null `want` expects the key to be absent. */
static void expect_value(MPI_Info info, const char *key, const char *want)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int length = -1, found = -1;

    EXPECT_OK(MPI_Info_get_valuelen(info, key, &length, &found));
    EXPECT_EQ(found, want != NULL);
    EXPECT_OK(MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found));
    EXPECT_EQ(found, want != NULL);
    if (want) {
        EXPECT_STR_EQ(value, want);
        EXPECT_EQ(length, strlen(want));
    }
}

static void expect_keys(MPI_Info info, int count, const char *keys[])
{
    char key[MPI_MAX_INFO_KEY + 1];
    int got = -1;

    MPI_Info_get_nkeys(info, &got);
    EXPECT_EQ(got, count);
    for (int n = 0; n < count; n++) {
        MPI_Info_get_nthkey(info, n, key);
        EXPECT_STR_EQ(key, keys[n]);
    }
}

CASE(keys_keep_their_order_and_a_duplicate_is_its_own, .ranks = {1})
{
    MPI_Info info, copy;

    MPI_Info_create(&info);
    MPI_Info_set(info, "pear", "1");
    MPI_Info_set(info, "apple", "caf\xe9");
    MPI_Info_set(info, "Pear", "3");
    MPI_Info_set(info, "pear", "4");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "apple");

    expect_keys(info, 2, (const char *[]){"pear", "Pear"});
    expect_value(info, "pear", "4");
    expect_value(info, "apple", NULL);
    MPI_Info_free(&info);
    EXPECT_EQ(info, MPI_INFO_NULL);
    expect_keys(copy, 3, (const char *[]){"pear", "apple", "Pear"});
    expect_value(copy, "apple", "caf\xe9");
    MPI_Info_free(&copy);
}

CASE(a_wrong_key_value_or_handle_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    char *text = memset(zeroed(MPI_MAX_INFO_VAL + 2, 1), 'x', MPI_MAX_INFO_VAL + 1), value[4] = "???";
    int found;
    MPI_Info info, stale;

    errors_return();
    MPI_Info_create(&info);
    EXPECT_CLASS(MPI_Info_set(info, text, "v"), MPI_ERR_INFO_KEY);
    EXPECT_CLASS(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY);
    EXPECT_CLASS(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE);
    EXPECT_ERROR(MPI_Info_delete(info, "k"), MPI_ERR_INFO_NOKEY, "\"k\"");
    EXPECT_ERROR(MPI_Info_get_nthkey(info, 0, text), MPI_ERR_ARG, "n is 0");
    EXPECT_OK(MPI_Info_set(info, "k", text + 1));
    EXPECT_OK(MPI_Info_get(info, "k", 2, value, &found));
    EXPECT_STR_EQ(value, "xx");
    stale = info;
    MPI_Info_free(&info);
    EXPECT_ERROR(MPI_Info_set(stale, "k", "v"), MPI_ERR_INFO, "freed");
    EXPECT_CLASS(MPI_Info_free(&info), MPI_ERR_INFO);
    EXPECT_CLASS(MPI_Info_free(&(MPI_Info){MPI_INFO_ENV}), MPI_ERR_INFO);
    free(text);
}

#if MPI_VERSION >= 4
CASE(get_string_says_how_much_room_the_value_needs, .ranks = {1})
{
    char value[8] = "???????";
    int room = 0, found = -1;
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "k", "value");
    MPI_Info_get_string(info, "k", &room, value, &found);
    EXPECT(found && room == 6 && value[0] == '?');
    room = 3;
    MPI_Info_get_string(info, "k", &room, value, &found);
    EXPECT(found && room == 6 && value[3] == '?');
    EXPECT_STR_EQ(value, "va");
    MPI_Info_get_string(info, "absent", &room, value, &found);
    EXPECT(!found && room == 6);
    MPI_Info_free(&info);
}

CASE(the_environment_is_described_before_init_and_better_after, .ranks = {3}, .own_init = true, .ferrule_only = true)
{
    MPI_Info early, late;
    int early_keys = -1, late_keys = -2;

    EXPECT_OK(MPI_Info_create_env(0, NULL, &early));
    expect_value(early, "command", own_program);
    expect_value(MPI_INFO_ENV, "command", own_program);
    MPI_Init(NULL, NULL);
    expect_value(MPI_INFO_ENV, "maxprocs", "3");
    expect_value(MPI_INFO_ENV, "thread_level", "MPI_THREAD_SINGLE");
    EXPECT_OK(MPI_Info_create_env(0, NULL, &late));
    MPI_Finalize();
    MPI_Info_get_nkeys(early, &early_keys);
    MPI_Info_get_nkeys(late, &late_keys);
    EXPECT_EQ(late_keys, early_keys);
    EXPECT_OK(MPI_Info_free(&early));
    EXPECT_OK(MPI_Info_free(&late));
}
#endif
