/* Starting, ending and aborting MPI, and what may be asked before and after. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_phase(bool initialized, bool finalized)
{
    int flag = -1;
    EXPECT_OK(MPI_Initialized(&flag));
    EXPECT_EQ(flag, initialized);
    EXPECT_OK(MPI_Finalized(&flag));
    EXPECT_EQ(flag, finalized);
}

CASE(the_phase_can_be_asked_at_any_time, .ranks = {1, 2}, .own_init = true)
{
    expect_phase(false, false);
    MPI_Init(NULL, NULL);
    expect_phase(true, false);
    MPI_Finalize();
    expect_phase(true, true);
}

static void *ask_if_main(void *flag)
{
    MPI_Is_thread_main(flag);
    return NULL;
}

CASE(only_the_initializing_thread_is_main, .ranks = {1}, .threads = MPI_THREAD_MULTIPLE)
{
    int level = -1, flag = -1;
    pthread_t other;

    MPI_Query_thread(&level);
    EXPECT_EQ(level, MPI_THREAD_MULTIPLE);
    ask_if_main(&flag);
    EXPECT_EQ(flag, 1);
    EXPECT_EQ(pthread_create(&other, NULL, ask_if_main, &flag), 0);
    pthread_join(other, NULL);
    EXPECT_EQ(flag, 0);
}

static int farewells[3], farewell_count;

static int say_farewell(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)state;
    EXPECT_EQ(comm, MPI_COMM_SELF);
    expect_phase(true, false);
    expect_usable(WORLD);
    farewells[farewell_count++] = (int)(intptr_t)value;
    return MPI_SUCCESS;
}

CASE(finalize_first_deletes_the_attributes_of_self_newest_first, .ranks = {2}, .own_init = true)
{
    MPI_Init(NULL, NULL);
    for (intptr_t i = 0; i < LENGTH(farewells); i++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_farewell, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)i);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    EXPECT_EQ(farewell_count, LENGTH(farewells));
    for (int i = 0; i < LENGTH(farewells); i++)
        EXPECT_EQ(farewells[i], LENGTH(farewells) - 1 - i);
}

CASE(calls_out_of_their_time_are_errors, .ranks = {1}, .own_init = true, .ferrule_only = true,
     .env = "FERRULE_MPI_INITIAL_ERRHANDLER=mpi_errors_return")
{
    EXPECT_ERROR(MPI_Comm_rank(WORLD, &rank), MPI_ERR_OTHER, "before MPI_Init");
    EXPECT_ERROR(MPI_Finalize(), MPI_ERR_OTHER, "before MPI_Init");
    EXPECT_OK(MPI_Init(NULL, NULL));
    EXPECT_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "already");
    EXPECT_OK(MPI_Finalize());
    EXPECT_ERROR(MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD), MPI_ERR_OTHER, "after MPI_Finalize");
    EXPECT_ERROR(MPI_Finalize(), MPI_ERR_OTHER, "after MPI_Finalize");
    EXPECT_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "after MPI_Finalize");
}

CASE(a_forked_child_may_exit_without_harm, .ranks = {2})
{
    int status = -1;
    expect_usable(WORLD);
    const pid_t child = fork();
    if (child == 0)
        exit(3);
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(WEXITSTATUS(status), 3);
    expect_usable(WORLD);
}

static void abort_job(int signal_number)
{
    MPI_Abort(WORLD, signal_number);
}

/* The crash comes while the library copies the message, and so while it is locked against the second thread. */
CASE(abort_works_in_the_handler_of_a_crash_inside_mpi, .ranks = {1}, .threads = MPI_THREAD_MULTIPLE,
     .ferrule_only = true, .dies_saying = "MPI_Abort was called with code 11")
{
    int flag;
    pthread_t other;
    void *forbidden = mmap(NULL, KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT_EQ(pthread_create(&other, NULL, ask_if_main, &flag), 0);
    pthread_join(other, NULL);
    signal(SIGSEGV, abort_job);
    MPI_Send(forbidden, KIB, MPI_BYTE, 0, 0, WORLD);
}

#if MPI_VERSION >= 4
CASE(init_may_follow_many_communicators_of_a_session, .ranks = {2}, .own_init = true)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comms[9];

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    for (int i = 0; i < LENGTH(comms); i++)
        MPI_Comm_create_from_group(group, "early", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[i]);
    MPI_Group_free(&group);
    expect_phase(false, false);
    MPI_Init(NULL, NULL);
    expect_usable(WORLD);
    expect_usable(MPI_COMM_SELF);
    for (int i = 0; i < LENGTH(comms); i++) {
        expect_usable(comms[i]);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Finalize();
    MPI_Session_finalize(&session);
}
#endif
