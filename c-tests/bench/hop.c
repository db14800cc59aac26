/* Prints the nanoseconds that a cache line takes from one core to another, a line for each batch. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCHES = 15, ROUND_TRIPS = 1000 };

static struct {
    _Alignas(128) atomic_long turn;
} line;

static void move_to(const char *core)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(atoi(core), &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0) {
        perror("hop: cannot bind to the given core");
        exit(1);
    }
}

static void take_turn(long turn)
{
    while (atomic_load_explicit(&line.turn, memory_order_acquire) != turn)
        continue;
    atomic_store_explicit(&line.turn, turn + 1, memory_order_release);
}

static void *answer(void *core)
{
    move_to(core);
    for (long trip = 0; trip < BATCHES * ROUND_TRIPS; trip++)
        take_turn(2 * trip + 1);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t partner;
    if (argc != 3 || pthread_create(&partner, NULL, answer, argv[2]) != 0) {
        fputs("usage: hop CORE CORE\n", stderr);
        return 2;
    }
    move_to(argv[1]);
    for (long batch = 0; batch < BATCHES; batch++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (long trip = 0; trip < ROUND_TRIPS; trip++)
            take_turn(2 * (batch * ROUND_TRIPS + trip));
        clock_gettime(CLOCK_MONOTONIC, &end);
        double nanoseconds = 1e9 * (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec);
        printf("%.1f\n", nanoseconds / (2 * ROUND_TRIPS));
    }
    return pthread_join(partner, NULL);
}
