/* The processes around a rank: its forked children, the programs that it starts, and the wrappers that start it. */
#include "check.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FORKED "a process that a rank has forked"
#define OVER_TCP "FERRULE_BTL=self,tcp"

static int status_of(pid_t child)
{
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT(WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* Runs `body` in a forked child that prints nothing, and returns the child's exit status. */
static int in_child(void (*body)(void))
{
    const pid_t child = fork();
    if (child == 0) {
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        body();
        exit(0);
    }
    return status_of(child);
}

/* Enough collectives to move the later ones into shared memory. */
static void use_world(void)
{
    for (int round = 0; round < 40; round++)
        expect_usable(WORLD);
}

static void finalize(void)
{
    int done = 0;
    if (MPI_Finalize() != MPI_SUCCESS || MPI_Finalized(&done) != MPI_SUCCESS || !done)
        _exit(1);
}

static void finalize_at_exit(void)
{
    atexit(finalize);
}

static void abort_job(void)
{
    MPI_Abort(WORLD, 9);
}

static void make_fatal_error(void)
{
    MPI_Send(NULL, 0, MPI_INT, size, 0, WORLD);
}

CASE(a_forked_child_ends_only_itself, .ranks = {2}, .ferrule_only = true,
     .variants = {OVER_TCP, "FERRULE_MPI_CHECK=1", "FERRULE_FT_ON_FAILURE=continue"})
{
    use_world();
    if (rank == 0) {
        EXPECT_EQ(in_child(finalize_at_exit), 0);
        EXPECT_EQ(in_child(abort_job), 9);
        EXPECT_NE(in_child(make_fatal_error), 0);
    }
    use_world();
}

CASE(a_child_that_runs_no_fork_handlers_ends_only_itself, .ranks = {2}, .ferrule_only = true)
{
    use_world();
    if (rank == 0) {
        const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            close(STDERR_FILENO);
            MPI_Abort(WORLD, MPI_Finalize() == MPI_SUCCESS ? 9 : 1);
        }
        EXPECT_EQ(status_of(child), 9);
    }
    use_world();
}

static MPI_Win window;

static void try_to_communicate(void)
{
    int value = -1;
    EXPECT_OK(MPI_Comm_rank(WORLD, &value));
    EXPECT_EQ(value, rank);
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD), MPI_ERR_OTHER, FORKED);
    EXPECT_ERROR(MPI_Barrier(WORLD), MPI_ERR_OTHER, FORKED);
    EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_OTHER, FORKED);
    EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window), MPI_ERR_WIN);
}

/* Nothing has this tag, but looking for it would take the other message out of the transport. */
static void try_to_receive(void)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
}

CASE(a_forked_child_neither_sends_nor_takes_its_parents_messages, .ranks = {2}, .ferrule_only = true,
     .variants = {OVER_TCP})
{
    int mine = 100 + rank, theirs = -1, *base;
    errors_return();
    use_world();
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 0) {
        raise_flag("outside");
        await_flag("sent");
        EXPECT_EQ(in_child(try_to_communicate), 0);
        EXPECT_EQ(in_child(try_to_receive), 1);
        MPI_Send(&mine, 1, MPI_INT, 1, 0, WORLD);
    } else {
        await_flag("outside");
        MPI_Send(&mine, 1, MPI_INT, 0, 0, WORLD);
        raise_flag("sent");
    }
    MPI_Recv(&theirs, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(theirs, 100 + !rank);
    EXPECT_OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window));
    EXPECT_OK(MPI_Win_unlock(1, window));
    MPI_Win_free(&window);
    use_world();
}

static void count_sockets(void)
{
    struct stat file;
    int sockets = 0;
    for (int descriptor = 3; descriptor < 256; descriptor++)
        sockets += fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode);
    exit(sockets);
}

CASE(a_forked_child_holds_none_of_the_ranks_sockets, .ranks = {3}, .ferrule_only = true, .own_init = true,
     .variants = {OVER_TCP, "FERRULE_FT_ON_FAILURE=continue"})
{
    const int inherited = in_child(count_sockets);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    use_world();
    /* The launcher's is gone too. */
    EXPECT_EQ(in_child(count_sockets), inherited - 1);
    MPI_Finalize();
}

static void go_on_alone(void)
{
    int value = 0;
    use_world();
    MPI_Sendrecv(&size, 1, MPI_INT, 0, 0, &value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, 1);
    finalize();
}

CASE(the_forked_child_of_a_world_of_one_is_another, .ranks = {1}, .ferrule_only = true, .variants = {OVER_TCP})
{
    EXPECT_EQ(in_child(go_on_alone), 0);
    use_world();
}

#if MPI_VERSION >= 4
static MPI_Session session;

static int world_size_in(MPI_Session open)
{
    MPI_Group group;
    int members = -1;
    MPI_Group_from_session_pset(open, "mpi://WORLD", &group);
    MPI_Group_size(group, &members);
    MPI_Group_free(&group);
    return members;
}

static void trade_sessions(void)
{
    MPI_Session own;
    EXPECT_ERROR(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &own), MPI_ERR_OTHER, FORKED);
    EXPECT_OK(MPI_Session_finalize(&session));
    EXPECT_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &own));
    EXPECT_EQ(world_size_in(own), 1);
    EXPECT_OK(MPI_Session_finalize(&own));
}

CASE(a_forked_child_may_end_its_copy_of_a_session_and_start_alone, .ranks = {2}, .ferrule_only = true, .own_init = true)
{
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    EXPECT_EQ(in_child(trade_sessions), 0);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    EXPECT_EQ(world_size_in(session), size);
    use_world();
    MPI_Finalize();
    MPI_Session_finalize(&session);
}
#endif

static bool is_done;

static void *keep_probing(void *unused)
{
    for (int found; !__atomic_load_n(&is_done, __ATOMIC_RELAXED);)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    return unused;
}

CASE(a_child_may_be_forked_while_another_thread_is_in_mpi, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE,
     .ferrule_only = true)
{
    pthread_t thread;
    pthread_create(&thread, NULL, keep_probing, NULL);
    for (int round = 0; round < (rank == 0 ? 20 : 0); round++)
        EXPECT_EQ(in_child(finalize), 0);
    __atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
    use_world();
}

/* ---- Programs ---- */

/* In a copy of this program that is to find itself in a world of WORLD_SIZE, checks that and returns true. */
static bool ran_as_copy(void)
{
    if (!getenv("WORLD_SIZE"))
        return false;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    EXPECT_EQ(size, atoi(getenv("WORLD_SIZE")));
    expect_usable(WORLD);
    MPI_Finalize();
    return true;
}

/* Starts a shell with this environment. In its script, "$@" runs a copy. */
static pid_t start_script(const char *script, char **environment, void (*before)(void))
{
    const pid_t child = fork();
    if (child == 0) {
        if (before)
            before();
        execle("/bin/sh", "sh", "-c", script, "sh", own_program, own_arguments[0], NULL, environment);
        _exit(127);
    }
    return child;
}

/* Keeps only what leads a copy to our library. */
#define CLEARED "env -i LD_AUDIT=\"$LD_AUDIT\" LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\""

static void await_joining(void)
{
    await_flag("joined");
}

CASE(a_program_that_a_rank_starts_is_a_world_of_one, .ranks = {2}, .ferrule_only = true, .own_init = true,
     .variants = {"FERRULE_FT_ON_FAILURE=continue", "FERRULE_MPI_CHECK=1"})
{
    const char *alone = "WORLD_SIZE=1 \"$@\"";
    char *earlier[4096] = {0};
    if (ran_as_copy())
        return;
    for (int at = 0; environ[at] && at < LENGTH(earlier) - 1; at++)
        earlier[at] = environ[at];
    /* This one has the launcher's socket. */
    const pid_t forked_early = start_script(alone, earlier, await_joining);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    if (rank == 0)
        raise_flag("joined");
    EXPECT_EQ(status_of(forked_early), 0);
    EXPECT_EQ(status_of(start_script(alone, environ, NULL)), 0);
    EXPECT_EQ(status_of(start_script(alone, earlier, NULL)), 0);
    EXPECT_EQ(status_of(start_script("unset PMI_FD PMI_RANK PMI_SIZE; WORLD_SIZE=1 \"$@\"", environ, NULL)), 0);
    EXPECT_EQ(status_of(start_script(CLEARED " WORLD_SIZE=1 \"$@\"", environ, NULL)), 0);
    if (rank == 0) {
        const char *orphan = "(until [ -e reaped ]; do sleep 0.01; done; WORLD_SIZE=1 \"$@\" && : >orphan-done) &";
        EXPECT_EQ(status_of(start_script(orphan, environ, NULL)), 0);
        raise_flag("reaped");
        await_flag("orphan-done");
    }
    expect_usable(WORLD);
    MPI_Finalize();
    EXPECT_EQ(status_of(start_script(alone, environ, NULL)), 0);
    EXPECT_EQ(status_of(start_script(alone, earlier, NULL)), 0);
}

static void close_descriptors(void)
{
    for (int descriptor = 3; descriptor < 256; descriptor++)
        close(descriptor);
}

static void reuse_for_a_file(void)
{
    dup2(open("/dev/null", O_RDWR), atoi(getenv("PMI_FD")));
}

static int bystander[2];

static void reuse_for_a_socket(void)
{
    dup2(bystander[0], atoi(getenv("PMI_FD")));
}

CASE(a_wrapper_may_close_or_reuse_the_launchers_descriptor, .ranks = {3}, .ferrule_only = true, .own_init = true)
{
    void (*const wrappers[])(void) = {NULL, close_descriptors, reuse_for_a_file, reuse_for_a_socket, NULL};
    char byte;
    if (ran_as_copy())
        return;
    socketpair(AF_UNIX, SOCK_STREAM, 0, bystander);
    for (int at = 0; at < LENGTH(wrappers); at++) {
        context("wrapper %d", at);
        EXPECT_EQ(status_of(start_script("WORLD_SIZE=3 \"$@\"", environ, wrappers[at])), 0);
    }
    EXPECT_EQ(recv(bystander[1], &byte, 1, MSG_DONTWAIT), -1);
}

CASE(a_wrapper_may_clear_the_environment, .ranks = {3}, .ferrule_only = true, .own_init = true)
{
    const char *script = CLEARED " WORLD_SIZE=3 \"$@\"";
    if (ran_as_copy())
        return;
    EXPECT_EQ(status_of(start_script(script, environ, NULL)), 0);
    EXPECT_EQ(status_of(start_script(script, environ, close_descriptors)), 0);
    EXPECT_EQ(status_of(start_script("unset PMI_FD PMI_RANK PMI_SIZE; WORLD_SIZE=1 \"$@\"", environ, NULL)), 0);
}

/* No process is left that was started with the launcher's variables. */
CASE(a_wrapper_may_clear_the_environment_and_become_the_program, .ranks = {3}, .ferrule_only = true, .own_init = true)
{
    if (ran_as_copy())
        return;
    execl("/bin/sh", "sh", "-c", "exec " CLEARED " WORLD_SIZE=3 \"$@\" 3", "sh", own_program, own_arguments[0], NULL);
    FAIL("cannot run sh");
}

CASE(a_program_may_clear_its_environment_before_init, .ranks = {2}, .ferrule_only = true, .own_init = true,
     .env = "FERRULE_FT_ON_FAILURE=continue")
{
    clearenv();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    EXPECT_EQ(size, 2);
    EXPECT(getenv("FERRULE_FT_ON_FAILURE") != NULL);
    expect_usable(WORLD);
    MPI_Finalize();
}

CASE(two_programs_cannot_be_one_rank_at_once, .ranks = {1}, .ferrule_only = true, .own_init = true,
     .dies_saying = "another process has joined the job as this rank")
{
    if (ran_as_copy())
        return;
    if (fork() == 0) {
        MPI_Init(NULL, NULL);
        raise_flag("joined");
        pause();
    }
    await_joining();
    exit(status_of(start_script("WORLD_SIZE=1 \"$@\"", environ, close_descriptors)));
}
