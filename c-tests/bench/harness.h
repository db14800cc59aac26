/* What every program of probes shares: timing, and data that shows whether it really moved. */
#ifndef HARNESS_H
#define HARNESS_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* `run` prepares its data, repeats its operation `iterations` times between start_clock and
 * stop_clock, checks the data, and returns the seconds that one operation took. In a job that runs
 * each probe once, it returns the figure to show. It returns REFUSED if the library cannot do the work. */
struct probe {
    const char *name;
    double (*run)(size_t bytes, long iterations);
    size_t bytes;
};

enum { REFUSED = -1 };

/* Each program defines this table, ended by a null name. */
extern const struct probe probes[];

extern int rank, ranks;

/* Whether the running probe's name has this word after a slash, as `bcast/persistent=64` has. Not for timed loops. */
int has(const char *word);

/* Seconds, from a clock that does not call MPI. */
double now(void);

/* Both are collective. stop_clock returns the seconds from the first rank's start to the last one's stop. */
void start_clock(void);
double stop_clock(void);

/* The seconds of one operation of a probe, from a short run, for a probe that gives a ratio. */
double time_of(double (*run)(size_t bytes, long iterations), size_t bytes);

/* The time of `work` for ten times `size`, over its time for `size`. */
double growth(void (*work)(int size), int size);

/* Defines the probe `name`, which gives the growth of `call` with `n`. */
#define GROWTH(name, call)                         \
    static void name##_work(int n)                 \
    {                                              \
        call;                                      \
    }                                              \
    static double name(size_t size, long once)     \
    {                                              \
        (void)once;                                \
        return growth(name##_work, (int)size);     \
    }

enum order { OLDEST_FIRST, NEWEST_FIRST, SCATTERED };

/* Visits each of 0 to n - 1 once as `i` does. `n` is no multiple of the prime. */
static inline int nth(enum order order, int i, int n)
{
    return order == OLDEST_FIRST ? i : order == NEWEST_FIRST ? n - 1 - i : (int)((int64_t)i * 7919 % n);
}

/* MPI_STATUSES_IGNORE is address 1 in MPICH, which GCC takes for an array of no elements. */
extern MPI_Status *no_statuses;

/* Page-aligned private memory that stays mapped from batch to batch. `which` is 0 to 3. */
void *buffer(int which, size_t bytes);

/* Ends the job with `what` unless `holds`. */
void require(int holds, const char *what);

/* Word `index` of the message named `origin`. It changes with every batch. */
uint64_t pattern(int origin, size_t index);

/* `words` words, `stride` words apart. */
struct message {
    uint64_t *data;
    size_t words, stride;
};

/* The origin of what a buffer holds before anything has arrived in it. */
enum { NOTHING_YET = -1 };

void fill(struct message message, int origin);

/* Probes send on what they have just received, so the data is always freshly written without the
 * cost of writing it in the timed loop. Each hop is counted in the message's first and last word. */
static inline void count_hop(struct message message)
{
    message.data[0]++;
    if (message.words > 1)
        message.data[(message.words - 1) * message.stride]++;
}

/* Requires every word to be as filled for `origin` and then counted `hops` times. */
void verify(struct message message, int origin, long hops);

/* One way of a blocking exchange between two ranks, for probes that ask what slows it. */
double plain_ping_pong(size_t bytes, long iterations);

#endif
