/* Sessions: alone, one after another, side by side, and around the world model. */
#include "../comm/members.h"

#if MPI_VERSION >= 4
struct running {
    MPI_Session session;
    MPI_Comm comm;
};

static struct running start(const char *tag)
{
    struct running new;
    MPI_Group group;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &new.session);
    MPI_Group_from_session_pset(new.session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &rank);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &new.comm);
    MPI_Group_free(&group);
    return new;
}

static void finish(struct running old)
{
    expect_and_free(old.comm, "012");
    MPI_Session_finalize(&old.session);
    EXPECT_EQ(old.session, MPI_SESSION_NULL);
}

CASE(sessions_follow_and_overlap_each_other, .ranks = {3}, .own_init = true)
{
    int initialized;

    for (int round = 0; round < 3; round++)
        finish(start("again"));
    const struct running first = start("same"), second = start("same");
    MPI_Initialized(&initialized);
    EXPECT(!initialized);
    finish(first);
    finish(second);
}

CASE(sessions_begin_before_and_end_after_the_world_model, .ranks = {3}, .own_init = true)
{
    const struct running before = start("before");
    MPI_Comm copy;

    MPI_Init(NULL, NULL);
    struct running during = start("during");
    finish(before);
    expect_reaches(WORLD, "012");
    MPI_Comm_split(during.comm, 0, -rank, &copy);
    MPI_Finalize();
    expect_and_free(copy, "210");
    finish(during);
    finish(start("after"));
}

CASE(finalizing_finishes_a_send_whose_request_was_freed, .ranks = {2}, .own_init = true, .variants = {"nocma"},
     .ferrule_only = true)
{
    struct running only = start("only");
    char *data = zeroed(MIB, 1);
    MPI_Request request;

    if (rank == 0) {
        fill(data, MIB, 5);
        MPI_Isend(data, MIB, MPI_BYTE, 1, 0, only.comm, &request);
        MPI_Request_free(&request);
    } else {
        nap(100);
        MPI_Recv(data, MIB, MPI_BYTE, 0, 0, only.comm, MPI_STATUS_IGNORE);
        EXPECT_FILLED(data, MIB, 5);
    }
    MPI_Comm_free(&only.comm);
    MPI_Session_finalize(&only.session);
    memset(data, 0, MIB);
}

CASE(a_session_lists_its_process_sets_and_hints, .ranks = {2}, .own_init = true)
{
    MPI_Info info = info_with("thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session session;
    int sets, found = 0;

    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    EXPECT_STR_EQ(value_in(info, "thread_level"), "MPI_THREAD_MULTIPLE");
    MPI_Info_free(&info);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    for (int i = 0; i < sets; i++) {
        char name[MPI_MAX_PSET_NAME_LEN] = "untouched";
        int room = 0, little = 4;

        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &room, name);
        EXPECT_STR_EQ(name, "untouched");
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &little, name);
        EXPECT_EQ(strlen(name), 3);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &room, name);
        EXPECT_EQ(strlen(name) + 1, room);
        MPI_Session_get_pset_info(session, name, &info);
        found += !strcmp(name, "mpi://WORLD") && !strcmp(value_in(info, "mpi_size"), "2");
        found += !strcmp(name, "mpi://SELF") && !strcmp(value_in(info, "mpi_size"), "1");
        MPI_Info_free(&info);
    }
    EXPECT_EQ(found, 2);
    MPI_Session_finalize(&session);
}

CASE(errors_go_to_the_handler_that_the_call_was_given, .ranks = {1}, .own_init = true, .ferrule_only = true)
{
    MPI_Info info = info_with("thread_level", "plenty");
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int room = 0;

    EXPECT_ERROR(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_ERR_INFO_VALUE, "plenty");
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    EXPECT_ERROR(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG, "mpi://MOON");
    EXPECT_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &room, NULL), MPI_ERR_ARG, "n is 2");
    EXPECT_ERROR(MPI_Comm_create_from_group(MPI_GROUP_NULL, "tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
                 MPI_ERR_GROUP, "MPI_GROUP_NULL");
    MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    EXPECT_EQ(comm, MPI_COMM_NULL);
    MPI_Session_finalize(&session);
}
#endif
