/* The calls that several kinds of object share: names, attributes, error handlers, and conversion to integers. */
#include "check.h"

static MPI_Win a_window(void)
{
    static int cell;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    return win;
}

static MPI_File a_file(void)
{
    MPI_File file;
    EXPECT_OK(MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    return file;
}

#define EXPECT_NAME(Kind, object, want)                        \
    do {                                                       \
        char name[MPI_MAX_OBJECT_NAME];                        \
        int length = -1;                                       \
        EXPECT_OK(MPI_##Kind##_get_name(object, name, &length)); \
        EXPECT_STR_EQ(name, want);                             \
        EXPECT_EQ(length, strlen(want));                       \
    } while (0)

CASE(objects_keep_their_names, .ranks = {1})
{
    char *text = memset(zeroed(MPI_MAX_OBJECT_NAME + 2, 1), 'n', MPI_MAX_OBJECT_NAME + 1);
    MPI_Win win = a_window();

    EXPECT_NAME(Comm, WORLD, "MPI_COMM_WORLD");
    EXPECT_NAME(Type, MPI_DOUBLE, "MPI_DOUBLE");
    MPI_Comm_set_name(WORLD, text);
    MPI_Type_set_name(MPI_DOUBLE, " a real");
    MPI_Win_set_name(win, "pane");
    EXPECT_NAME(Comm, WORLD, text + 2);
    EXPECT_NAME(Type, MPI_DOUBLE, " a real");
    EXPECT_NAME(Win, win, "pane");
    MPI_Win_free(&win);
    free(text);
}

/* Defines `try_attributes_of_KIND`, which also frees the object. */
#define TRY_ATTRIBUTES(Kind, Handle, copy_nothing)                                  \
    static int count_##Kind(Handle object, int key, void *value, void *expected)    \
    {                                                                               \
        (void)key;                                                                  \
        EXPECT_EQ(object, *(Handle *)expected);                                     \
        ++*(int *)value;                                                            \
        return MPI_SUCCESS;                                                         \
    }                                                                               \
    static void try_attributes_of_##Kind(Handle object)                             \
    {                                                                               \
        int key, deletions = 0, *value = NULL, found = 0;                           \
        Handle original = object;                                                   \
        MPI_##Kind##_create_keyval(copy_nothing, count_##Kind, &key, &original);    \
        MPI_##Kind##_set_attr(object, key, &deletions);                             \
        MPI_##Kind##_get_attr(object, key, &value, &found);                         \
        EXPECT(found && value == &deletions);                                       \
        MPI_##Kind##_delete_attr(object, key);                                      \
        MPI_##Kind##_get_attr(object, key, &value, &found);                         \
        EXPECT(!found && deletions == 1);                                           \
        MPI_##Kind##_set_attr(object, key, &deletions);                             \
        MPI_##Kind##_free_keyval(&key);                                             \
        MPI_##Kind##_free(&object);                                                 \
        EXPECT_EQ(deletions, 2);                                                    \
    }

TRY_ATTRIBUTES(Type, MPI_Datatype, MPI_TYPE_NULL_COPY_FN)
TRY_ATTRIBUTES(Win, MPI_Win, MPI_WIN_NULL_COPY_FN)

CASE(datatypes_and_windows_hold_attributes, .ranks = {1, 2})
{
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    try_attributes_of_Type(pair);
    try_attributes_of_Win(a_window());
}

/* Defines `try_handler_of_KIND`. */
#define TRY_HANDLER(Kind)                                                \
    static MPI_##Kind raised_on_##Kind;                                  \
    static void record_##Kind(MPI_##Kind *object, int *code, ...)        \
    {                                                                    \
        EXPECT_CLASS(*code, MPI_ERR_OTHER);                              \
        raised_on_##Kind = *object;                                      \
    }                                                                    \
    static void try_handler_of_##Kind(MPI_##Kind object)                 \
    {                                                                    \
        MPI_Errhandler handler, got;                                     \
        MPI_##Kind##_create_errhandler(record_##Kind, &handler);         \
        MPI_##Kind##_set_errhandler(object, handler);                    \
        MPI_##Kind##_get_errhandler(object, &got);                       \
        EXPECT_EQ(got, handler);                                         \
        MPI_Errhandler_free(&got);                                       \
        MPI_Errhandler_free(&handler);                                   \
        EXPECT_OK(MPI_##Kind##_call_errhandler(object, MPI_ERR_OTHER));  \
        EXPECT_EQ(raised_on_##Kind, object);                             \
    }

TRY_HANDLER(Comm)
TRY_HANDLER(Win)
TRY_HANDLER(File)

CASE(communicators_windows_and_files_have_handlers, .ranks = {1, 2})
{
    MPI_Win win = a_window();
    MPI_File file = a_file();

    try_handler_of_Comm(WORLD);
    try_handler_of_Win(win);
    try_handler_of_File(file);
    MPI_Win_free(&win);
    MPI_File_close(&file);
}

#if MPI_VERSION >= 4
TRY_HANDLER(Session)

CASE(sessions_have_handlers, .ranks = {1})
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    try_handler_of_Session(session);
    MPI_Session_finalize(&session);
}
#endif

#if MPI_VERSION >= 5
#define EXPECT_ROUND_TRIP(Kind, handle, null)                             \
    do {                                                                  \
        EXPECT_EQ(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)), handle); \
        EXPECT_EQ(MPI_##Kind##_fromint(MPI_##Kind##_toint(null)), null);  \
        EXPECT_NE(MPI_##Kind##_toint(handle), MPI_##Kind##_toint(null));  \
    } while (0)

CASE(every_handle_comes_back_from_its_integer, .ranks = {1})
{
    MPI_Win win = a_window();
    MPI_File file = a_file();
    MPI_Session session;
    MPI_Group group;
    MPI_Request request;
    MPI_Message message;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Comm_group(WORLD, &group);
    MPI_Issend(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
    MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);

    EXPECT_ROUND_TRIP(Comm, WORLD, MPI_COMM_NULL);
    EXPECT_ROUND_TRIP(Type, MPI_DOUBLE_INT, MPI_DATATYPE_NULL);
    EXPECT_ROUND_TRIP(Op, MPI_SUM, MPI_OP_NULL);
    EXPECT_ROUND_TRIP(Info, MPI_INFO_ENV, MPI_INFO_NULL);
    EXPECT_ROUND_TRIP(Errhandler, MPI_ERRORS_RETURN, MPI_ERRHANDLER_NULL);
    EXPECT_ROUND_TRIP(Group, group, MPI_GROUP_NULL);
    EXPECT_ROUND_TRIP(Request, request, MPI_REQUEST_NULL);
    EXPECT_ROUND_TRIP(Message, message, MPI_MESSAGE_NULL);
    EXPECT_ROUND_TRIP(Session, session, MPI_SESSION_NULL);
    EXPECT_ROUND_TRIP(Win, win, MPI_WIN_NULL);
    EXPECT_ROUND_TRIP(File, file, MPI_FILE_NULL);

    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    MPI_Win_free(&win);
    MPI_File_close(&file);
}
#endif
