/* A peer or a launcher that does not answer holds up only what needs its answer. Each case stops one with SIGSTOP, and
 * lets it go on only after the calls that must not wait for it. */
#include "../dynamic/jobs.h"
#include "message.h"
#include "networks.h"

#include <pthread.h>
#include <signal.h>

#define SHORT_TIMEOUT(seconds) OVER_TCP " FERRULE_BTL_TCP_CONNECT_TIMEOUT=" #seconds

static void stop(pid_t pid)
{
    char path[64], line[512];

    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    EXPECT_EQ(kill(pid, SIGSTOP), 0);
    do {
        FILE *file = fopen(path, "r");
        EXPECT(file && fgets(line, sizeof line, file));
        fclose(file);
        nap(1);
    } while (strrchr(line, ')')[2] != 'T');
}

/* Rank 0 stops rank 1, with which it has had no contact, and gets its process id. */
static pid_t stop_rank_1(void)
{
    int pid = getpid();

    if (rank <= 1) {
        if (rank == 0)
            await_flag("told");
        FILE *file = fopen("pid", rank == 0 ? "r" : "w");
        EXPECT(file && (rank == 0 ? fscanf(file, "%d", &pid) : fprintf(file, "%d", pid)) > 0);
        fclose(file);
        if (rank == 0)
            stop(pid);
        else
            raise_flag("told");
    }
    return pid;
}

static void play_ping_pong(int other, MPI_Comm comm)
{
    for (int round = 0; round < 50; round++) {
        int got = -1;
        MPI_Sendrecv(&round, 1, MPI_INT, other, 9, &got, 1, MPI_INT, other, 9, comm, MPI_STATUS_IGNORE);
        EXPECT_EQ(got, round);
    }
}

/* Rank 0 starts sends of every size to rank 1, cancels one more, and talks to rank 2 before it lets `stopped` go on. */
static void send_past(pid_t stopped)
{
    enum { COUNT = LENGTH(PROTOCOL_SIZES) };
    struct message out[COUNT];
    MPI_Request requests[COUNT];

    for (int i = 0; i < COUNT && rank == 0; i++) {
        out[i] = message_filled(PROTOCOL_SIZES[i], i % 2 ? SHORT_BLOCKS : CONTIGUOUS, i);
        (i == 2 ? MPI_Issend : MPI_Isend)(BUFFER(out[i]), 1, 0, WORLD, &requests[i]);
    }
    if (rank != 1)
        play_ping_pong(2 - rank, WORLD);
    if (rank == 0) {
        MPI_Request extra;
        MPI_Status status;

        MPI_Isend(&rank, 1, MPI_INT, 1, 0, WORLD, &extra);
        MPI_Cancel(&extra);
        MPI_Wait(&extra, &status);
        EXPECT(was_cancelled(&status));
        expect_pending(&requests[0]);
        kill(stopped, SIGCONT);
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < COUNT; i++)
        if (rank == 0)
            message_free(&out[i]);
        else if (rank == 1)
            expect_arrival(PROTOCOL_SIZES[i], i, 0, 0, WORLD);
}

CASE(a_stopped_peer_holds_up_no_other, .ranks = {3}, .ferrule_only = true, .env = OVER_TCP,
     .variants = {OVER_MX, "FERRULE_FT_ON_FAILURE=continue"})
{
    send_past(stop_rank_1());
}

CASE(a_stopped_launcher_holds_up_no_known_peer, .ranks = {3}, .ferrule_only = true, .env = "FERRULE_MPI_CHECK=0",
     .variants = {OVER_TCP})
{
    if (rank != 1)
        play_ping_pong(2 - rank, WORLD);
    else
        raise_flag("started");
    if (rank == 0) {
        await_flag("started");
        stop(getppid());
    }
    send_past(getppid());
}

CASE(a_peer_that_never_answers_ends_the_operations_with_it, .ranks = {2}, .ferrule_only = true, .env = SHORT_TIMEOUT(3))
{
    const pid_t stopped = stop_rank_1();
    MPI_Request request;
    int got;

    errors_return();
    if (rank == 0) {
        EXPECT_OK(MPI_Isend(&rank, 1, MPI_INT, 1, 0, WORLD, &request));
        EXPECT_ERROR(MPI_Sendrecv(&rank, 1, MPI_INT, 1, 0, &got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE),
                     MPI_ERR_OTHER, "cannot reach rank 1: tcp: ", "no answer in 3 s");
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER, "cannot reach rank 1: tcp: ");
        kill(stopped, SIGCONT);
        raise_flag("failed");
    }
    await_flag("failed");
    play_ping_pong(1 - rank, WORLD);
}

CASE(a_send_that_fails_behind_another_wait_ends_the_job, .ranks = {2}, .ferrule_only = true, .env = SHORT_TIMEOUT(1),
     .dies_saying = "cannot reach rank 1: tcp: ")
{
    MPI_Request request;

    stop_rank_1();
    if (rank == 0)
        MPI_Isend(&rank, 1, MPI_INT, 1, 0, WORLD, &request);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
}

static void *spawn_child(void *child)
{
    MPI_Comm_spawn(own_program, own_arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, child, MPI_ERRCODES_IGNORE);
    return NULL;
}

static void *publish_name(void *unused)
{
    MPI_Publish_name("service", MPI_INFO_NULL, "port");
    return unused;
}

CASE(a_slow_spawn_holds_up_no_other_thread, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE, .ferrule_only = true,
     .env = "FERRULE_MPI_CHECK=0", .variants = {OVER_TCP})
{
    MPI_Comm family = parent();
    pthread_t spawner, publisher;
    char port[MPI_MAX_PORT_NAME];

    if (family == MPI_COMM_NULL) {
        play_ping_pong(1 - rank, WORLD);
        if (rank == 0) {
            stop(getppid());
            pthread_create(&spawner, NULL, spawn_child, &family);
            pthread_create(&publisher, NULL, publish_name, NULL);
        }
        for (int turn = 0; turn < 5; turn++) {
            nap(20);
            play_ping_pong(1 - rank, WORLD);
        }
        if (rank == 1)
            return;
        kill(getppid(), SIGCONT);
        pthread_join(spawner, NULL);
        pthread_join(publisher, NULL);
        MPI_Lookup_name("service", MPI_INFO_NULL, port);
        EXPECT_STR_EQ(port, "port");
    }
    expect_talk(family, 1);
    MPI_Comm_disconnect(&family);
}
