/* Starting the interface, and the names, descriptions and categories of what it offers. */
#include "tool.h"

enum { ROOM = 1024 };

CASE(starts_are_counted_and_need_no_mpi, .ranks = {1}, .own_init = true)
{
    int count;

    EXPECT_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    EXPECT_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    start_tools();
    start_tools();
    EXPECT_EQ(MPI_T_finalize(), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_cvar_get_num(&count), MPI_SUCCESS);
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    EXPECT_EQ(MPI_T_cvar_get_num(&count), MPI_SUCCESS);
    EXPECT_GE(count, 1);
    EXPECT_EQ(MPI_T_finalize(), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_pvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
}

CASE(each_name_leads_back_to_its_index, .ranks = {1}, .ferrule_only = true)
{
    char name[ROOM], help[ROOM];
    int count, found, class, bind, name_len, help_len;

    start_tools();
    MPI_T_cvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        name_len = help_len = ROOM;
        EXPECT_OK(MPI_T_cvar_get_info(i, name, &name_len, NULL, NULL, NULL, help, &help_len, &bind, NULL));
        EXPECT(help_len > 10 && help_len == (int)strlen(help) + 1 && bind == MPI_T_BIND_NO_OBJECT);
        MPI_T_cvar_get_index(name, &found);
        EXPECT_EQ(found, i);
    }
    EXPECT_EQ(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    EXPECT_EQ(MPI_T_cvar_get_info(-1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    EXPECT_EQ(MPI_T_cvar_get_index("no such", &found), MPI_T_ERR_INVALID_NAME);
    EXPECT_EQ(MPI_T_cvar_get_index(NULL, &found), MPI_T_ERR_INVALID);

    MPI_T_pvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        int readonly, continuous, atomic;
        MPI_Datatype type;
        name_len = ROOM;
        EXPECT_OK(MPI_T_pvar_get_info(i, name, &name_len, NULL, &class, &type, NULL, NULL, NULL, NULL, &readonly,
                                      &continuous, &atomic));
        EXPECT_EQ(type, MPI_UNSIGNED_LONG_LONG);
        EXPECT(readonly == (class == MPI_T_PVAR_CLASS_LEVEL) && continuous == readonly && atomic == !readonly);
        MPI_T_pvar_get_index(name, class, &found);
        EXPECT_EQ(found, i);
        EXPECT_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_TIMER, &found), MPI_T_ERR_INVALID_NAME);
    }
    MPI_T_finalize();
}

CASE(a_short_buffer_gets_a_cut_string_and_the_whole_length, .ranks = {1}, .ferrule_only = true)
{
    char name[8] = "xxxxxxx";
    int index, length = 0;

    start_tools();
    MPI_T_cvar_get_index("btl_sm_eager_limit", &index);
    MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    EXPECT(length == sizeof "btl_sm_eager_limit" && name[0] == 'x');
    length = 4;
    MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    EXPECT(length == sizeof "btl_sm_eager_limit" && memcmp(name, "btl\0xxx", sizeof name) == 0);
    MPI_T_finalize();
}

/* Adds the members that `list` gives for a category to a tally by index. */
static void tally(int (*list)(int, int, int[]), int category, int members, int *seen)
{
    int indices[ROOM];
    indices[members] = -1;
    EXPECT_OK(list(category, ROOM, indices));
    EXPECT_EQ(indices[members], -1);
    for (int i = 0; i < members; i++)
        seen[indices[i]]++;
}

static void expect_each_once(const int *seen, int first, int (*get_num)(int *))
{
    int count;
    get_num(&count);
    EXPECT_GE(count, 2);
    for (int i = first; i < count; i++)
        EXPECT_EQ(seen[i], 1);
}

CASE(everything_is_in_one_category, .ranks = {1}, .ferrule_only = true)
{
    static int controls[ROOM], variables[ROOM], categories[ROOM];
    int count, before, after, first[2] = {-1, -1};

    start_tools();
    MPI_T_category_changed(&before);
    MPI_T_category_get_num(&count);
    for (int i = 0; i < count; i++) {
        char name[ROOM];
        int length = ROOM, members[3], found;
        EXPECT_OK(MPI_T_category_get_info(i, name, &length, NULL, NULL, &members[0], &members[1], &members[2]));
        MPI_T_category_get_index(name, &found);
        EXPECT_EQ(found, i);
        tally(MPI_T_category_get_cvars, i, members[0], controls);
        tally(MPI_T_category_get_pvars, i, members[1], variables);
        tally(MPI_T_category_get_categories, i, members[2], categories);
    }
    expect_each_once(controls, 0, MPI_T_cvar_get_num);
    expect_each_once(variables, 0, MPI_T_pvar_get_num);
    expect_each_once(categories, 1, MPI_T_category_get_num);
    MPI_T_category_get_categories(0, 1, first);
    EXPECT(first[0] == 1 && first[1] == -1);
    EXPECT_EQ(MPI_T_category_get_cvars(count, 1, first), MPI_T_ERR_INVALID_INDEX);
    MPI_T_category_changed(&after);
    EXPECT_EQ(after, before);
    MPI_T_finalize();
}

#if MPI_VERSION >= 4
CASE(events_describe_their_elements, .ranks = {1}, .ferrule_only = true)
{
    static int seen[ROOM];
    char name[ROOM];
    int category, count, elements = 2, length = ROOM, bind, value, keys;
    MPI_Datatype types[3] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    MPI_Aint places[3];
    MPI_T_enum names;
    MPI_Info info;

    start_tools();
    MPI_T_category_get_index("pml", &category);
    MPI_T_category_get_num_events(category, &count);
    tally(MPI_T_category_get_events, category, count, seen);
    expect_each_once(seen, 0, MPI_T_event_get_num);

    EXPECT_OK(MPI_T_event_get_info(3, name, &length, NULL, types, places, &elements, &names, &info, NULL, NULL, &bind));
    MPI_T_event_get_index(name, &value);
    EXPECT(value == 3 && elements == 5 && bind == MPI_T_BIND_MPI_COMM);
    EXPECT(types[1] == MPI_COUNT && places[1] == 8 && types[2] == MPI_DATATYPE_NULL);
    length = ROOM;
    MPI_T_enum_get_item(names, 1, &value, name, &length);
    EXPECT_STR_EQ(name, "bytes");
    MPI_Info_get_nkeys(info, &keys);
    EXPECT_EQ(keys, 0);
    MPI_Info_free(&info);
    MPI_T_finalize();
}
#endif
