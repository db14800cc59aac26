/* Error classes, codes and strings, and the life of an error handler. */
#include "check.h"

static int class_of(int code)
{
    int class = -1;
    EXPECT_OK(MPI_Error_class(code, &class));
    return class;
}

static const char *string_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length = -1;
    EXPECT_OK(MPI_Error_string(code, text, &length));
    EXPECT_EQ(length, strlen(text));
    return text;
}

CASE(a_predefined_class_is_its_own_class_and_has_a_string, .ranks = {1})
{
    const int classes[] = {MPI_SUCCESS, MPI_ERR_BUFFER, MPI_ERR_TRUNCATE, MPI_ERR_IN_STATUS, MPI_ERR_IO, MPI_ERR_WIN};
    for (int i = 0; i < LENGTH(classes); i++) {
        EXPECT_EQ(class_of(classes[i]), classes[i]);
        EXPECT_GE(strlen(string_of(classes[i])), 1);
    }
}

CASE(added_codes_have_their_classes_and_strings, .ranks = {1})
{
    int class, code, under_predefined, *last, found;

    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_code(MPI_ERR_ARG, &under_predefined);
    EXPECT(class > MPI_ERR_LASTCODE && code != class && under_predefined != code);
    EXPECT_EQ(class_of(class), class);
    EXPECT_EQ(class_of(code), class);
    EXPECT_EQ(class_of(under_predefined), MPI_ERR_ARG);
    EXPECT_STR_EQ(string_of(code), "");
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "second");
    EXPECT_STR_EQ(string_of(code), "second");
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    EXPECT(found && *last >= class);
}

#if MPI_VERSION >= 5
CASE(a_string_a_code_and_a_class_are_removed_in_that_order, .ranks = {1}, .ferrule_only = true)
{
    int class, code, ignored;

    errors_return();
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "text");
    EXPECT_ERROR(MPI_Remove_error_class(class), MPI_ERR_OTHER, "codes must be removed first");
    EXPECT_ERROR(MPI_Remove_error_code(code), MPI_ERR_OTHER, "string must be removed first");
    EXPECT_OK(MPI_Remove_error_string(code));
    EXPECT_STR_EQ(string_of(code), "");
    EXPECT_OK(MPI_Remove_error_code(code));
    EXPECT_OK(MPI_Remove_error_class(class));
    EXPECT_CLASS(MPI_Error_class(code, &ignored), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Remove_error_class(MPI_ERR_TAG), MPI_ERR_ARG, "predefined");
    EXPECT_ERROR(MPI_Add_error_string(MPI_ERR_TAG, "text"), MPI_ERR_ARG, "predefined");
}
#endif

CASE(a_message_too_long_for_an_error_string_keeps_its_call_and_its_cause, .ranks = {1}, .ferrule_only = true)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;

    errors_return();
    while (strlen(port) + 2 < sizeof port)
        strcat(port, "\xc3\xa9");
    EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT, "MPI_Comm_connect: port_name is",
                 "which did not come from MPI_Open_port");
}

static MPI_Comm raised_on;
static int raised_class;

/* It calls MPI itself, as handlers do. */
static void record(MPI_Comm *comm, int *code, ...)
{
    raised_on = *comm;
    raised_class = class_of(*code);
}

CASE(a_freed_handler_lives_on_in_its_communicator_and_in_duplicates, .ranks = {1})
{
    MPI_Errhandler handler, original;
    MPI_Comm first, second;

    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_create_errhandler(record, &handler);
    original = handler;
    MPI_Comm_set_errhandler(first, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_EQ(handler, MPI_ERRHANDLER_NULL);
    MPI_Comm_dup(first, &second);
    MPI_Comm_free(&first);

    const int code = MPI_Send(NULL, 0, MPI_INT, size, 0, second);
    /* MPICH returns success once a handler of the program's has seen the error. */
    EXPECT(!on_ferrule || code == MPI_ERR_RANK);
    EXPECT(raised_on == second && raised_class == MPI_ERR_RANK);
    MPI_Comm_get_errhandler(second, &handler);
    EXPECT_EQ(handler, original);
    MPI_Comm_free(&second);
    EXPECT_OK(MPI_Comm_set_errhandler(WORLD, handler));
    EXPECT_OK(MPI_Errhandler_free(&handler));
}

CASE(an_error_of_no_object_goes_to_the_world_until_self_has_a_handler, .ranks = {1}, .ferrule_only = true)
{
    MPI_Errhandler handler;

    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    EXPECT_CLASS(MPI_Info_set(MPI_INFO_NULL, "k", "v"), MPI_ERR_INFO);
    EXPECT(raised_on == WORLD && raised_class == MPI_ERR_INFO);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    EXPECT_CLASS(MPI_Comm_rank(MPI_COMM_NULL, &rank), MPI_ERR_COMM);
    EXPECT(raised_on == MPI_COMM_SELF && raised_class == MPI_ERR_COMM);
    MPI_Errhandler_free(&handler);
}

CASE(calling_the_fatal_handler_prints_the_codes_string, .ranks = {2}, .ferrule_only = true,
     .dies_saying = "the pump is dry")
{
    int class;
    MPI_Add_error_class(&class);
    MPI_Add_error_string(class, "the pump is dry");
    MPI_Comm_call_errhandler(WORLD, class);
}

static int handled_code;

static void note_code(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    handled_code = *code;
}

CASE(a_handler_gets_the_code_of_the_request_that_failed, .ranks = {1}, .ferrule_only = true)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_code, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    for (int form = 0; form < 4; form++) {
        int two[2] = {1, 2}, one, done, indices[2], code;
        MPI_Request requests[2] = {MPI_REQUEST_NULL};
        MPI_Status statuses[2];
        context("form %d", form);
        handled_code = MPI_SUCCESS;
        MPI_Irecv(&one, 1, MPI_INT, 0, 0, WORLD, &requests[1]);
        MPI_Ssend(two, 2, MPI_INT, 0, 0, WORLD);
        code = form == 0   ? MPI_Waitall(2, requests, statuses)
               : form == 1 ? MPI_Testall(2, requests, &done, statuses)
               : form == 2 ? MPI_Waitsome(2, requests, &done, indices, statuses)
                           : MPI_Testsome(2, requests, &done, indices, statuses);
        EXPECT_ERROR(code, MPI_ERR_IN_STATUS, "request 1");
        EXPECT_ERROR(handled_code, MPI_ERR_TRUNCATE, "request 1", "has 8 bytes");
        EXPECT_EQ(statuses[form < 2].MPI_ERROR, handled_code);
    }
    MPI_Errhandler_free(&handler);
}
