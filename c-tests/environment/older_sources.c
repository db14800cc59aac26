/* What the standard ABI leaves out and older programs use: Fortran's handles and statuses, and removed names. */
#include "check.h"

/* The handle and its kind's null handle must both come back from Fortran. */
#define EXPECT_KEPT(Kind, handle, null)                                 \
    do {                                                                \
        const MPI_Fint integer = MPI_##Kind##_c2f(handle);              \
        EXPECT_EQ(MPI_##Kind##_f2c(integer), handle);                   \
        EXPECT_EQ(MPI_##Kind##_f2c(MPI_##Kind##_c2f(null)), null);      \
    } while (0)

CASE(every_handle_comes_back_from_fortran, .ranks = {1})
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Group group;
    MPI_Info info;
    MPI_Request request;
    MPI_Message message;
    MPI_Win win;
    MPI_File file;

    MPI_Comm_dup(WORLD, &comm);
    EXPECT_KEPT(Comm, comm, MPI_COMM_NULL);
    MPI_Type_dup(MPI_INT, &type);
    EXPECT_KEPT(Type, type, MPI_DATATYPE_NULL);
    EXPECT_KEPT(Type, MPI_2INT, MPI_DATATYPE_NULL);
    MPI_Type_free(&type);
    MPI_Comm_group(comm, &group);
    EXPECT_KEPT(Group, group, MPI_GROUP_NULL);
    MPI_Group_free(&group);
    MPI_Info_create(&info);
    EXPECT_KEPT(Info, info, MPI_INFO_NULL);
    MPI_Info_free(&info);
    EXPECT_KEPT(Op, MPI_MAXLOC, MPI_OP_NULL);
    EXPECT_KEPT(Errhandler, MPI_ERRORS_ARE_FATAL, MPI_ERRHANDLER_NULL);

    MPI_Isend(NULL, 0, MPI_INT, 0, 0, comm, &request);
    EXPECT_KEPT(Request, request, MPI_REQUEST_NULL);
    MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE);
    EXPECT_KEPT(Message, message, MPI_MESSAGE_NULL);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Win_create(&size, sizeof size, 1, MPI_INFO_NULL, comm, &win);
    EXPECT_KEPT(Win, win, MPI_WIN_NULL);
    MPI_Win_free(&win);
    EXPECT_OK(MPI_File_open(comm, "kept", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    EXPECT_KEPT(File, file, MPI_FILE_NULL);
    MPI_File_close(&file);
    MPI_Comm_free(&comm);
#if MPI_VERSION >= 4
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    EXPECT_KEPT(Session, session, MPI_SESSION_NULL);
    MPI_Session_finalize(&session);
#endif
}

/* For Open MPI, 0 is the integer of MPI_COMM_WORLD. */
CASE(garbage_does_not_become_a_handle_in_fortran, .ranks = {1}, .ferrule_only = true)
{
    const MPI_Comm garbage[] = {(MPI_Comm)0, (MPI_Comm)0x5a5a5a50, MPI_Comm_f2c(99)};
    int members;

    errors_return();
    for (int index = 0; index < LENGTH(garbage); index++)
        EXPECT_CLASS(MPI_Comm_size(MPI_Comm_f2c(MPI_Comm_c2f(garbage[index])), &members), MPI_ERR_COMM);
}

CASE(a_status_comes_back_from_fortran, .ranks = {1})
{
    short cells[3] = {0};
    int cancelled = -1;
    MPI_Fint words[sizeof(MPI_Status) / sizeof(MPI_Fint)];
    MPI_Status status, back;

    MPI_Sendrecv_replace(cells, 3, MPI_SHORT, 0, 17, 0, 17, WORLD, &status);
    EXPECT_OK(MPI_Status_c2f(&status, words));
#ifdef MPI_F_TAG
    EXPECT(words[MPI_F_SOURCE] == 0 && words[MPI_F_TAG] == 17);
#endif
    EXPECT_OK(MPI_Status_f2c(words, dirty(&back)));
    MPI_Test_cancelled(&back, &cancelled);
    EXPECT(back.MPI_SOURCE == 0 && back.MPI_TAG == 17 && count_of(&back, MPI_SHORT) == 3 && !cancelled);
}

#ifdef FERRULE_HEADER
static int raised;

static void keep_code(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    raised = *code;
}

CASE(the_removed_names_reach_the_error_handlers, .ranks = {1})
{
    MPI_Errhandler handler, got;

    MPI_Errhandler_create(keep_code, &handler);
    MPI_Errhandler_set(WORLD, handler);
    MPI_Errhandler_get(WORLD, &got);
    EXPECT_EQ(got, handler);
    MPI_Send(NULL, 0, MPI_INT, 0, -5, WORLD);
    EXPECT_CLASS(raised, MPI_ERR_TAG);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
}
#endif
