/* What the tests of dynamic processes share. A spawned copy of a test runs the same case, and has a parent. */
#ifndef JOBS_H
#define JOBS_H

#include "../comm/members.h"

#include <sys/wait.h>
#include <unistd.h>

static inline MPI_Comm parent(void)
{
    MPI_Comm comm;
    MPI_Comm_get_parent(&comm);
    return comm;
}

/* The intercommunicator to the other side: the parents of a spawned copy, or else `count` new copies. */
static inline MPI_Comm family(int count)
{
    MPI_Comm comm = parent();
    if (comm == MPI_COMM_NULL)
        MPI_Comm_spawn(own_program, own_arguments, count, MPI_INFO_NULL, 0, WORLD, &comm, MPI_ERRCODES_IGNORE);
    return comm;
}

/* Every process swaps a long message with each of the remote group, which must have `count` members. */
static inline void expect_talk(MPI_Comm inter, int count)
{
    enum { BYTES = 300 * KIB };
    char *out = zeroed(BYTES, 1), *in = zeroed(BYTES, 1);
    int own, remote;

    MPI_Comm_rank(inter, &own);
    MPI_Comm_remote_size(inter, &remote);
    EXPECT_EQ(remote, count);
    for (int other = 0; other < count; other++) {
        fill(out, BYTES, 100 * own + other);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, other, 0, in, BYTES, MPI_BYTE, other, 0, inter, MPI_STATUS_IGNORE);
        EXPECT_FILLED(in, BYTES, 100 * other + own);
    }
    free(out);
    free(in);
}

/* Runs the current case in a new process that has no launcher, and in which `is_singleton` holds. */
static inline pid_t start_singleton(void)
{
    const pid_t pid = fork();
    if (pid == 0) {
        execlp("env", "env", "-uPMI_FD", "-uPMI_RANK", "-uPMI_SIZE", "SINGLETON=1", own_program, own_arguments[0],
               NULL);
        _exit(127);
    }
    return pid;
}

static inline bool is_singleton(void)
{
    return getenv("SINGLETON") != NULL;
}

static inline void expect_success_of(pid_t pid)
{
    int status = -1;
    EXPECT_EQ(waitpid(pid, &status, 0), pid);
    EXPECT_EQ(status, 0);
}

#endif
