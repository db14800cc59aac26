/* Probes of one operation and its flush, from rank 0 on rank 1's allocated window. */
#include "harness.h"

enum { TARGET = 1, SLOTS = 512 };

static MPI_Win window;
static uint64_t *slots;

/* Opens a passive epoch on a window whose slots were just written, and starts the clock. */
static void open_window(void)
{
    MPI_Win_allocate(SLOTS * sizeof *slots, sizeof *slots, MPI_INFO_NULL, MPI_COMM_WORLD, &slots, &window);
    MPI_Win_lock_all(0, window);
    fill((struct message){slots, SLOTS, 1}, rank);
    MPI_Win_sync(window);
    start_clock();
}

/* Stops the clock, and requires the target's first slot to have grown by `growth`. */
static double close_window(long growth)
{
    double seconds = stop_clock();
    MPI_Win_sync(window);
    require(rank != TARGET || slots[0] == pattern(TARGET, 0) + growth, "the window holds a wrong value");
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return seconds;
}

static double put(size_t bytes, long iterations)
{
    uint64_t value = pattern(TARGET, 0);
    open_window();
    for (long i = 0; rank == 0 && i < iterations; i++) {
        value++;
        MPI_Put(&value, (int)bytes, MPI_BYTE, TARGET, 0, (int)bytes, MPI_BYTE, window);
        MPI_Win_flush(TARGET, window);
    }
    return close_window(iterations) / iterations;
}

static double get(size_t bytes, long iterations)
{
    uint64_t expected[SLOTS], value, difference = 0;
    fill((struct message){expected, SLOTS, 1}, TARGET);
    open_window();
    for (long i = 0; rank == 0 && i < iterations; i++) {
        MPI_Get(&value, (int)bytes, MPI_BYTE, TARGET, i % SLOTS, (int)bytes, MPI_BYTE, window);
        MPI_Win_flush(TARGET, window);
        difference |= value ^ expected[i % SLOTS];
    }
    require(difference == 0, "wrong data arrived");
    return close_window(0) / iterations;
}

static double fetch_and_add(size_t bytes, long iterations)
{
    uint64_t one = 1, expected = pattern(TARGET, 0), before, difference = 0;
    (void)bytes;
    open_window();
    for (long i = 0; rank == 0 && i < iterations; i++) {
        MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, TARGET, 0, MPI_SUM, window);
        MPI_Win_flush(TARGET, window);
        difference |= before ^ expected++;
    }
    require(difference == 0, "a wrong value was fetched");
    return close_window(iterations) / iterations;
}

const struct probe probes[] = {
    {"put-8", put, 8},
    {"get-8", get, 8},
    {"fetch-and-op", fetch_and_add, 8},
    {NULL, NULL, 0},
};
