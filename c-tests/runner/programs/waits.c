/* `waits SCENE`: jobs whose ranks wait for a long time. Some are deadlocked, and others only look so. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

/* Several times what a proof takes. */
enum { LONG_WHILE_MS = 1500 };

static int rank, size, value;
static char *program;

static void nap(int ms)
{
    for (; ms > 0; ms -= 10)
        usleep(10000);
}

static void receive_from(int source, int tag, MPI_Comm comm)
{
    MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE); /* the receive */
}

static void ring(void)
{
    printf("unflushed %d\n", rank);
    receive_from((rank + 1) % size, 0, WORLD);
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, WORLD);
    if (rank == 1)
        receive_from(0, 8, WORLD);
}

static void head_to_head(void)
{
    enum { BYTES = 4 << 20 };
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "reversed");
    MPI_Send(calloc(BYTES, 1), BYTES, MPI_BYTE, rank, 3, reversed);
}

static void each_its_own(void)
{
    MPI_Request requests[2];
    if (rank == 0)
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(&value, 1, MPI_INT, 0, 1, WORLD, &requests[0]);
    MPI_Irecv(&value, 1, MPI_INT, 0, 2, WORLD, &requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
}

static void mixed_call(void)
{
    if (rank == 0)
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    else
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
}

static void sm_coll(void)
{
    for (int i = 0; i < 100; i++)
        MPI_Barrier(WORLD);
    if (rank == 0)
        receive_from(1, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void lock(void)
{
    int *base;
    MPI_Win win;
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_name(win, "table");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
    MPI_Win_unlock(1 - rank, win);
}

static void fence(void)
{
    int cell;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_name(win, "table");
    if (rank == 0)
        receive_from(1, 0, WORLD);
    MPI_Win_fence(0, win);
}

static void spawn(void)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    receive_from(0, 4, other);
}

/* The child ends in good order, and then the parent waits for no one. */
static void forsaken(void)
{
    MPI_Comm parent, other;
    MPI_Comm_get_parent(&parent);
    other = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(program, (char *[]){"forsaken", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&other);
    if (parent == MPI_COMM_NULL)
        receive_from(MPI_ANY_SOURCE, 0, WORLD);
}

static void *receive_in_thread(void *unused)
{
    receive_from(1 - rank, 1, WORLD);
    return unused;
}

static void all_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, receive_in_thread, NULL);
    receive_from(1 - rank, 2, WORLD);
}

static void *receive_on(void *comm)
{
    receive_from(1 - rank, 1, *(MPI_Comm *)comm);
    return NULL;
}

/* Each thread waits on a communicator of its own, and the message for one has gone to the other. */
static void own_comms(void)
{
    MPI_Comm first, second;
    pthread_t thread;
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_dup(WORLD, &second);
    MPI_Comm_set_name(first, "first");
    MPI_Comm_set_name(second, "second");
    MPI_Send(&value, 1, MPI_INT, 1 - rank, 1, second);
    pthread_create(&thread, NULL, receive_on, &first);
    receive_from(1 - rank, 2, second);
}

/* Waits for the launcher to print `word`. Its standard error must be a file. */
static void await_word(const char *word)
{
    char command[128];
    snprintf(command, sizeof command, "grep -qs '%s' /proc/%d/fd/2", word, (int)getppid());
    while (system(command) != 0)
        nap(100);
}

static void *send_after_warning(void *unused)
{
    await_word("deadlock");
    nap(LONG_WHILE_MS);
    MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    return unused;
}

static void helper_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, send_after_warning, NULL);
    receive_from((rank + size - 1) % size, 0, WORLD);
    pthread_join(thread, NULL);
}

static void test_loop(void)
{
    MPI_Request request;
    pthread_t thread;
    pthread_create(&thread, NULL, send_after_warning, NULL);
    MPI_Irecv(&value, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD, &request);
    for (int done = 0; !done; usleep(200))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

static void leave(int signal_number)
{
    (void)signal_number;
    _exit(3);
}

/* Blocks for good, and has a child process send `signal_number` once the launcher has printed `word`. */
static void block_until(const char *word, int signal_number)
{
    char command[256];
    snprintf(command, sizeof command, "(until grep -qs '%s' /proc/%d/fd/2; do sleep 0.1; done; kill -%d %d) &", word,
             (int)getppid(), signal_number, (int)getpid());
    signal(SIGUSR1, leave);
    if (rank == 1 && system(command) != 0)
        abort();
    receive_from(1 - rank, 0, WORLD);
}

static void spared(void)
{
    block_until("deadlock", SIGKILL);
}

static void outlast(void)
{
    signal(SIGALRM, leave);
    alarm(rank == 1 ? 2 : 0);
    receive_from(1 - rank, 0, WORLD);
}

static void open_port(void)
{
    char port[MPI_MAX_PORT_NAME];
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    block_until("deadlock", SIGUSR1);
}

/* Rank 1 is stopped in a wait that it has reported. Its message comes, and then all the others block too. */
static void stopped(void)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 0) {
        char command[64];
        nap(300);
        kill(pid, SIGSTOP);
        snprintf(command, sizeof command, "(sleep 2.5; kill -CONT %d) &", pid);
        if (system(command) != 0)
            abort();
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
    }
    receive_from((rank + size - 1) % size, 0, WORLD);
    if (rank != 0)
        MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
}

/* A token goes round, and each rank keeps it for about as long as it takes the others to report their waits. */
static void relay(void)
{
    for (int lap = 0; lap < 4; lap++) {
        if (rank != 0 || lap != 0)
            receive_from((rank + size - 1) % size, 0, WORLD);
        nap(lap == 0 && rank == 0 ? LONG_WHILE_MS : 30 * lap);
        if (rank != size - 1 || lap != 3)
            MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    }
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

/* A profiler's signals interrupt every sleep. */
static void ticking(void)
{
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    receive_from((rank + 1) % size, 0, WORLD);
}

static void release_rank_1(int signal_number)
{
    (void)signal_number;
    MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
}

/* Nothing moves until a handler of this signal runs on rank 0. */
static void await_signal(int signal_number)
{
    signal(signal_number, release_rank_1);
    receive_from(!rank, 0, WORLD);
    if (rank == 1)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static void alarm_rings(void)
{
    if (rank == 0)
        alarm(3);
    await_signal(SIGALRM);
}

static void posix_timer(void)
{
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN}, &timer);
    if (rank == 0)
        timer_settime(timer, 0, &(struct itimerspec){.it_interval = {60, 0}, .it_value = {3, 0}}, NULL);
    await_signal(SIGRTMIN);
}

static void child_exits(void)
{
    if (rank == 0 && fork() == 0)
        execlp("sleep", "sleep", "3", NULL);
    await_signal(SIGCHLD);
}

static MPI_Request counted_down;

static void count_down(int signal_number)
{
    static int ticks = 2 * LONG_WHILE_MS / 5;
    (void)signal_number;
    if (--ticks == 0)
        MPI_Grequest_complete(counted_down);
}

static int query(void *state, MPI_Status *status)
{
    return state ? MPI_ERR_OTHER : MPI_Status_set_cancelled(status, 0);
}

static int release(void *state)
{
    return state ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    return complete ? release(state) : MPI_SUCCESS;
}

static void countdown(void)
{
    MPI_Grequest_start(query, release, cancel, NULL, &counted_down);
    MPI_Request request = counted_down;
    signal(SIGALRM, count_down);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The alarm would only kill the job, and without a report. */
static void watchdog(void)
{
    alarm(600);
    receive_from((rank + 1) % size, 0, WORLD);
}

/* Rank 0 prints the job's status once that shows the others waiting for it. */
static void status(void)
{
    if (rank == 0) {
        char command[256];
        snprintf(command, sizeof command,
                 "until \"$CHECK_STAGE/bin/ferrule\" status %d >status && grep -q 'ranks 1-3: in' status; "
                 "do sleep 0.1; done; cat status",
                 (int)getppid());
        if (system(command) != 0)
            abort();
    }
    MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"ring", ring},           {"wrong-tag", wrong_tag},     {"head-to-head", head_to_head},
        {"sm-coll", sm_coll},     {"mixed-call", mixed_call},   {"each-its-own", each_its_own},
        {"lock", lock},           {"all-threads", all_threads}, {"helper-thread", helper_thread},
        {"spawn", spawn},         {"test-loop", test_loop},     {"spared", spared},
        {"open-port", open_port}, {"stopped", stopped},         {"relay", relay},
        {"ticking", ticking},     {"status", status},           {"outlast", outlast},
        {"forsaken", forsaken},   {"alarm", alarm_rings},       {"posix-timer", posix_timer},
        {"child", child_exits},   {"countdown", countdown},     {"watchdog", watchdog},
        {"own-comms", own_comms}, {"fence", fence},
    };
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    program = argv[0];
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (argc > 1 && strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            MPI_Finalize();
            return 0;
        }
    return 2;
}
