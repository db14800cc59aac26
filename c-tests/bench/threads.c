/* Probes of threads that each have a communicator of their own, and a core if BENCH_CORES lists enough. With one rank
 * their messages go to that rank itself. */
#define _GNU_SOURCE
#include "harness.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { WINDOW = 64 };

/* Sets of threads. */
enum { MAIN = 1, SECOND = 2, BOTH = 3 };

struct worker {
    MPI_Comm comm;
    int number;
    long iterations;
};

/* Each window of 8-byte messages is sent on as the next one. Between two ranks the direction alternates. */
static void *stream(void *argument)
{
    struct worker worker = *(struct worker *)argument;
    uint64_t sides[2][WINDOW];
    MPI_Request requests[2 * WINDOW];
    int peer = ranks - 1 - rank;
    for (int side = 0; side < 2; side++)
        fill((struct message){sides[side], WINDOW, 1}, rank + side == 0 ? worker.number : NOTHING_YET);
    for (long i = 0; i < worker.iterations; i++) {
        uint64_t *out = sides[i % 2], *in = sides[1 - i % 2];
        int count = 0;
        if ((i + 1) % ranks == rank)
            for (int m = 0; m < WINDOW; m++)
                MPI_Irecv(&in[m], 1, MPI_UINT64_T, peer, 0, worker.comm, &requests[count++]);
        if (i % ranks == rank) {
            count_hop((struct message){out, WINDOW, 1});
            for (int m = 0; m < WINDOW; m++)
                MPI_Isend(&out[m], 1, MPI_UINT64_T, peer, 0, worker.comm, &requests[count++]);
        }
        MPI_Waitall(count, requests, no_statuses);
    }
    if (worker.iterations % ranks == rank)
        verify((struct message){sides[worker.iterations % 2], WINDOW, 1}, worker.number, worker.iterations);
    return NULL;
}

static pthread_t start_second_thread(struct worker *worker)
{
    const char *list = getenv("BENCH_CORES");
    int cores[4], count = list ? sscanf(list, "%d %d %d %d", &cores[0], &cores[1], &cores[2], &cores[3]) : 0;
    pthread_attr_t attributes;
    pthread_t thread;
    cpu_set_t set;
    require(count >= 2, "BENCH_CORES must list two cores or more");
    CPU_ZERO(&set);
    CPU_SET(cores[count >= 2 * ranks ? ranks + rank : rank], &set);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof set, &set);
    require(pthread_create(&thread, &attributes, stream, worker) == 0, "no thread");
    pthread_attr_destroy(&attributes);
    return thread;
}

/* Per message, of all the threads together. */
static double stream_in(size_t threads, long iterations)
{
    struct worker workers[2];
    pthread_t second = pthread_self();
    for (int number = 0; number < 2; number++) {
        workers[number] = (struct worker){MPI_COMM_NULL, number, iterations};
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[number].comm);
    }
    start_clock();
    if (threads & SECOND)
        second = start_second_thread(&workers[1]);
    if (threads & MAIN)
        stream(&workers[0]);
    require(!(threads & SECOND) || pthread_join(second, NULL) == 0, "the thread is lost");
    double seconds = stop_clock();
    for (int number = 0; number < 2; number++)
        MPI_Comm_free(&workers[number].comm);
    return seconds / ((threads == BOTH ? 2.0 : 1.0) * WINDOW * iterations);
}

static double speedup(size_t unused, long once)
{
    (void)unused, (void)once;
    double alone = time_of(stream_in, MAIN);
    return alone / time_of(stream_in, BOTH);
}

/* On the communicator of the ping-pong itself. */
static void use_second_thread(void)
{
    struct worker worker = {MPI_COMM_WORLD, 1, 2};
    require(pthread_join(start_second_thread(&worker), NULL) == 0, "the thread is lost");
}

static double ping_pong_after_thread(size_t bytes, long iterations)
{
    use_second_thread();
    return plain_ping_pong(bytes, iterations);
}

static double after_over_before(size_t bytes, long once)
{
    (void)once;
    double before = time_of(plain_ping_pong, bytes);
    return time_of(ping_pong_after_thread, bytes) / before;
}

const struct probe probes[] = {
    {"self-1-thread", stream_in, MAIN},
    {"self-2-threads", stream_in, BOTH},
    {"self-second-thread", stream_in, SECOND},
    {"self-thread-speedup", speedup, 0},
    {"peer-1-thread", stream_in, MAIN},
    {"peer-2-threads", stream_in, BOTH},
    {"peer-thread-speedup", speedup, 0},
    {"after-thread-pingpong-8", ping_pong_after_thread, 8},
    {"after-thread-over-before", after_over_before, 8},
    {NULL, NULL, 0},
};
