/* A process whose first thread has exited has no /proc/PID/fd, and its id no longer leads to its memory. */
#include "check.h"

#include <pthread.h>

static pthread_t first_thread;
static MPI_Win own_memory;
static int exposed;

static void start_mpi(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &own_memory);
}

static void expect_put_arrives(MPI_Win win, const int *base)
{
    const int value = 100 + rank;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT_EQ(*base, 100 + (rank + size - 1) % size);
    MPI_Win_free(&win);
}

/* It returns, so the process ends only if no thread of the library's stays behind. */
static void *go_on(void *unused)
{
    const int previous = size - 1;
    char *out = zeroed(MIB, 1), *in = zeroed(MIB, 1);
    int *base;
    MPI_Win win;
    pthread_join(first_thread, NULL);
    if (rank < 0)
        start_mpi();
    fill(out, MIB, rank);
    MPI_Sendrecv(out, MIB, MPI_BYTE, (rank + 1) % size, 0, in, MIB, MPI_BYTE, (rank + previous) % size, 0, WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT_FILLED(in, MIB, (rank + previous) % size);
    for (int round = 0; round < 40; round++)
        expect_usable(WORLD);
    expect_put_arrives(own_memory, &exposed);
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &win);
    expect_put_arrives(win, base);
    EXPECT_OK(MPI_Finalize());
    fputs("passed\n", stdout);
    free(out);
    free(in);
    return unused;
}

static void hand_over(void)
{
    pthread_t thread;
    first_thread = pthread_self();
    pthread_create(&thread, NULL, go_on, NULL);
    pthread_exit(NULL);
}

CASE(the_first_thread_may_exit_before_init, .ranks = {3}, .own_init = true, .ferrule_only = true,
     .variants = {"FERRULE_BTL=self,tcp", "FERRULE_FT_ON_FAILURE=continue"})
{
    hand_over();
}

CASE(the_first_thread_may_exit_while_a_window_is_open, .ranks = {3}, .own_init = true, .ferrule_only = true)
{
    start_mpi();
    hand_over();
}
