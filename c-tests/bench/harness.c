/* Runs the probes named on the command line, fitting each one's iterations to a time budget, or
 * running each once. Prints the library's version, then for each probe a line of its name, its figure,
 * and the hop before and after it. */
#define _GNU_SOURCE
#include "harness.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_PROBE_ARGUMENT = 5, BATCHES = 3 };

static const double RATIO_BUDGET = 0.03, GROWTH_BUDGET = 0.2;

int rank, ranks;
MPI_Status *no_statuses = MPI_STATUSES_IGNORE;

static const char *running = "start";
static uint64_t batch;
static double started, elapsed;

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void start_clock(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    started = now();
}

double stop_clock(void)
{
    double mine[2] = {now(), -started}, widest[2];
    MPI_Allreduce(mine, widest, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    elapsed = widest[0] + widest[1];
    return elapsed;
}

void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: %s: %s\n", rank, running, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

void *buffer(int which, size_t bytes)
{
    static void *memory[4];
    static size_t capacity[4];
    /* A probe whose name gives its size gets a buffer that lies in its page as a large block from `malloc` does. */
    enum { MALLOC_OFFSET = 16 };
    if (bytes > capacity[which]) {
        free(memory[which]);
        require(posix_memalign(&memory[which], 4096, bytes + MALLOC_OFFSET) == 0, "out of memory");
        capacity[which] = bytes;
    }
    return (char *)memory[which] + (strchr(running, '=') ? MALLOC_OFFSET : 0);
}

uint64_t pattern(int origin, size_t index)
{
    return ((batch << 48) + ((uint64_t)origin << 32) + index) * UINT64_C(0x9e3779b97f4a7c15);
}

void fill(struct message message, int origin)
{
    for (size_t i = 0; i < message.words; i++)
        message.data[i * message.stride] = pattern(origin, i);
}

void verify(struct message message, int origin, long hops)
{
    uint64_t difference = 0;
    for (size_t i = 0; i < message.words; i++) {
        uint64_t counted = i == 0 || i == message.words - 1 ? (uint64_t)hops : 0;
        difference |= message.data[i * message.stride] ^ (pattern(origin, i) + counted);
    }
    require(difference == 0, "wrong data arrived");
}

double plain_ping_pong(size_t bytes, long iterations)
{
    struct message message = {buffer(0, bytes), bytes / 8, 1};
    fill(message, rank == 0 ? 0 : NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        if (rank == 0)
            MPI_Send(message.data, (int)bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(message.data, (int)bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        count_hop(message);
        if (rank == 1)
            MPI_Send(message.data, (int)bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    double seconds = stop_clock();
    verify(message, 0, 2 * iterations - rank);
    return seconds / (2.0 * iterations);
}

static double run_batch(const struct probe *probe, long iterations)
{
    batch++;
    return probe->run(probe->bytes, iterations);
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The median of a few batches. All ranks see the same `elapsed`, so they choose the same counts. */
static double measure(const struct probe *probe, double budget)
{
    double share = budget / BATCHES, seconds[BATCHES];
    long iterations = 2;
    if (run_batch(probe, iterations) == REFUSED) /* Connects, and touches pages. */
        return REFUSED;
    for (run_batch(probe, iterations); elapsed < share / 2; run_batch(probe, iterations))
        iterations = (long)((double)iterations * (elapsed < share / 16 ? 16 : share / elapsed));
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = run_batch(probe, iterations);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2];
}

double time_of(double (*run)(size_t bytes, long iterations), size_t bytes)
{
    return measure(&(struct probe){running, run, bytes}, RATIO_BUDGET);
}

/* The least time of a few batches, since the first also pays for pages and tables. Slow work gets only two.
 * A lone rank waits for no one, so it counts processor time, which other programs disturb less. */
static double least_time(void (*work)(int size), int size, int repeats)
{
    enum { MOST_BATCHES = 7 };
    double least = 0, spent = 0;
    for (int i = 0; i < 2 || (i < MOST_BATCHES && spent < GROWTH_BUDGET); i++) {
        start_clock();
        clock_t start = clock();
        for (int k = 0; k < repeats; k++)
            work(size);
        double seconds = ranks == 1 ? (double)(clock() - start) / CLOCKS_PER_SEC : stop_clock();
        spent += seconds;
        least = i == 0 || seconds < least ? seconds : least;
    }
    return least / repeats;
}

/* The smaller size is run ten times in a batch, so that noise has the same time to meet both. */
double growth(void (*work)(int size), int size)
{
    /* Otherwise only the larger size would give its pages back, and pay for them again in every batch. */
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    double smaller = least_time(work, size, 10);
    return least_time(work, 10 * size, 1) / smaller;
}

int has(const char *word)
{
    size_t length = strlen(word);
    for (const char *at = strchr(running, '/'); at; at = strchr(at + 1, '/'))
        if (strcspn(at + 1, "/=@") == length && strncmp(at + 1, word, length) == 0)
            return 1;
    return 0;
}

/* NAME[/WORD...][=BYTES][@RANKS] is the probe NAME in a variant, and with another size. */
static struct probe find(const char *word)
{
    size_t length = strcspn(word, "/=@");
    const char *size = strchr(word, '=');
    const struct probe *probe = probes;
    while (probe->name && (strncmp(probe->name, word, length) != 0 || probe->name[length] != 0))
        probe++;
    require(probe->name != NULL, "no such probe");
    return (struct probe){word, probe->run, size ? (size_t)atol(size + 1) : probe->bytes};
}

/* Launchers choose cores differently; the ranks must sit on the two whose hop is timed. */
static void move_to(int core)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(core, &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0, "cannot bind to the given core");
}

/* A cache line that all ranks have, without MPI's help. */
static atomic_long *share_a_line(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/hop-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    int file = rank == 0 ? mkstemp(path) : -1;
    require(rank != 0 || ftruncate(file, sizeof(atomic_long)) == 0, "cannot make a file in TMPDIR");
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    file = rank == 0 ? file : open(path, O_RDWR);
    atomic_long *line = mmap(NULL, sizeof *line, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(line != MAP_FAILED, "cannot map the shared line");
    close(file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        unlink(path);
    return line;
}

/* The nanoseconds in which the line crosses between the first two ranks, while the others sleep. Collective. */
static double time_hop(atomic_long *line)
{
    enum { SAMPLES = 9, HOPS = 100 };
    static long turn;
    double seconds[SAMPLES];
    for (int i = 0; i < SAMPLES; i++, turn += HOPS) {
        double start = now();
        for (long mine = turn + rank; rank < 2 && mine < turn + HOPS; mine += 2) {
            while (atomic_load_explicit(line, memory_order_acquire) != mine)
                continue;
            atomic_store_explicit(line, mine + 1, memory_order_release);
        }
        seconds[i] = now() - start;
    }
    while (rank >= 2 && atomic_load(line) < turn)
        usleep(200);
    qsort(seconds, SAMPLES, sizeof *seconds, ascending);
    return 1e9 * seconds[SAMPLES / 2] / HOPS;
}

int main(int argc, char **argv)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, provided = MPI_THREAD_MULTIPLE;
    if (getenv("BENCH_THREADS"))
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    else
        MPI_Init(&argc, &argv);
    require(provided == MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE is not provided");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc > FIRST_PROBE_ARGUMENT, "usage: PROGRAM RANKS CORE CORE SECONDS|once PROBE...");
    require(ranks == atoi(argv[1]), "the world has the wrong size");
    move_to(atoi(argv[2 + rank % 2]));
    double budget = atof(argv[4]);
    int once = strcmp(argv[4], "once") == 0;
    require(once || budget > 0, "SECONDS must be above 0");

    MPI_Get_library_version(version, &length);
    if (rank == 0)
        printf("library %.*s\n", (int)strcspn(version, "\n"), version);
    atomic_long *line = once || ranks == 1 ? NULL : share_a_line();
    double before = line ? time_hop(line) : 0;
    for (int i = FIRST_PROBE_ARGUMENT; i < argc; i++) {
        running = argv[i];
        struct probe probe = find(running);
        double figure = once ? run_batch(&probe, 1) : measure(&probe, budget);
        if (!once && figure != REFUSED)
            figure *= 1e6;
        MPI_Barrier(MPI_COMM_WORLD); /* No figure is printed before every rank has checked its data. */
        double after = line ? time_hop(line) : 0;
        if (rank == 0) {
            printf("probe %s %.6g %.0f %.0f\n", running, figure, before, after);
            fflush(stdout);
        }
        before = after;
    }
    MPI_Finalize();
    return 0;
}
