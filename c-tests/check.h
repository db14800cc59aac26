/* The harness of the C tests. A test file is a list of cases, and has no main:
 *
 *     CASE(send_delivers_its_data, .ranks = {2, 5}, .variants = {"nocma"})
 *     {
 *         ...
 *         EXPECT_EQ(got, 42);
 *     }
 *
 * Each case runs as a job of its own, in an empty directory, between MPI_Init and MPI_Finalize. It prints nothing.
 * The first expectation that fails ends the job.
 *
 * CASE starts its line, because the runner also reads the source. That is how it knows that a case inside
 * `#if MPI_VERSION >= 4` or `#ifdef FERRULE_HEADER` (our own mpi.h) was left out. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
enum { KIB = 1 << 10, MIB = 1 << 20 };

/* ---- Cases ---- */

enum { PEER_MPICH = 1, PEER_OPEN_MPI = 2 };

/* A row of the case table. Only `ranks` is required. */
struct check_case {
    int ranks[8];            /* one job for each of these world sizes */
    int threads;             /* the thread level that the case needs */
    const char *env;         /* for every job: words that are each NAME=VALUE, or `nocma` to refuse single-copy */
    const char *variants[6]; /* words like those of `env`: each entry is a further job, besides the plain one */
    int seconds;             /* the time limit, if the runner's own is too short */
    bool own_init;           /* the case starts and ends MPI itself, so `rank` is -1 until it sets it */
    bool ferrule_only;       /* the standard does not demand this behaviour, so peers leave the case out */
    int wrong_peers;         /* PEER_ bits: these break the standard here, and a comment says how */
    int victims;             /* so many ranks die, each with one line from the launcher, and the job succeeds */
    int spawned_victims;     /* the same for the ranks of spawned jobs */
    const char *dies_saying; /* the job must fail, with this text on its standard error */

    const char *name;
    void (*run)(void);
    struct check_case *next;
};

#define CASE(function, ...)                                                               \
    static void function(void);                                                           \
    __attribute__((constructor)) static void register_##function(void)                    \
    {                                                                                     \
        static struct check_case row = {.name = #function, .run = function, __VA_ARGS__}; \
        check_register(&row);                                                             \
    }                                                                                     \
    static void function(void)

extern int rank, size;  /* in MPI_COMM_WORLD */
extern bool on_ferrule; /* false on a peer */

/* This program's path, and the arguments that make a spawned copy run the current case. */
extern char *own_program, *own_arguments[2];

/* ---- Expectations ---- */

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

/* For integers, pointers and handles. */
#define EXPECT_EQ(got, want) CHECK_COMPARE(got, ==, want, "")
#define EXPECT_NE(got, unwanted) CHECK_COMPARE(got, !=, unwanted, "anything but ")
#define EXPECT_LE(got, most) CHECK_COMPARE(got, <=, most, "at most ")
#define EXPECT_GE(got, least) CHECK_COMPARE(got, >=, least, "at least ")

#define EXPECT_REAL_EQ(got, want) check_real(CHECK_AT(#got), got, want)
#define EXPECT_STR_EQ(got, want) check_string(CHECK_AT(#got), got, want)

/* The call returns an error code of this class. */
#define EXPECT_CLASS(call, class) check_error(CHECK_AT(#call), call, class, #class, (const char *[]){NULL})
#define EXPECT_OK(call) check_error(CHECK_AT(#call), call, MPI_SUCCESS, "MPI_SUCCESS", (const char *[]){NULL})

/* As EXPECT_CLASS. On Ferrule, the code's error string also holds the given pieces of text, in order. */
#define EXPECT_ERROR(call, class, ...) \
    check_error(CHECK_AT(#call), call, class, #class, (const char *[]){__VA_ARGS__, NULL})

/* The buffer holds what `fill` wrote with this seed. */
#define EXPECT_FILLED(buffer, bytes, seed) check_filled(CHECK_AT(#buffer), buffer, bytes, seed)

/* Every byte of the buffer has this value. */
#define EXPECT_BYTES(buffer, bytes, value) check_bytes(CHECK_AT(#buffer), buffer, bytes, value)

/* Says what this thread is trying now, for the message of a later failure: `context("%d bytes", bytes)`. */
void context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- Data ---- */

/* Writes a pattern that depends on the seed and on each byte's position. */
void fill(void *buffer, size_t bytes, uint64_t seed);

/* A fixed pseudo-random function. */
uint64_t mix(uint64_t value);

/* calloc that never returns NULL. */
void *zeroed(size_t count, size_t each);

/* Fills a status with junk, so that a field which the library forgets is noticed. */
MPI_Status *dirty(MPI_Status *status);

int count_of(const MPI_Status *status, MPI_Datatype type);
int elements_of(const MPI_Status *status, MPI_Datatype type);

/* Sets MPI_ERRORS_RETURN on MPI_COMM_WORLD and MPI_COMM_SELF. */
void errors_return(void);

/* Checks that an allreduce over the communicator gives the right sum. */
void expect_usable(MPI_Comm comm);

/* ---- Outside MPI ---- */

/* One rank tells another that something has happened, through a file. Each name serves once. */
void raise_flag(const char *name);
void await_flag(const char *name);

void nap(int milliseconds);

/* This process's peak resident memory. */
long peak_kib(void);

/* ---- What the macros expand to ---- */

struct check_site {
    const char *file;
    int line;
    const char *text;
};

#define CHECK_AT(text) ((struct check_site){__FILE__, __LINE__, text})
#define CHECK_IS_REAL(value) _Generic((value), float: 1, double: 1, long double: 1, default: 0)
#define CHECK_COMPARE(got, relation, want, wording)                                              \
    do {                                                                                         \
        _Static_assert(!CHECK_IS_REAL(got) && !CHECK_IS_REAL(want), "use EXPECT_REAL_EQ");       \
        long long check_got = (long long)(got), check_want = (long long)(want);                  \
        if (!(check_got relation check_want))                                                    \
            FAIL("%s is %lld, expected " wording "%lld (%s)", #got, check_got, check_want, #want); \
    } while (0)

void check_register(struct check_case *row);
_Noreturn void check_fail(const char *file, int line, const char *format, ...) __attribute__((format(printf, 3, 4)));
void check_real(struct check_site site, long double got, long double want);
void check_string(struct check_site site, const char *got, const char *want);
void check_error(struct check_site site, int code, int class, const char *class_name, const char *const pieces[]);
void check_filled(struct check_site site, const void *buffer, size_t bytes, uint64_t seed);
void check_bytes(struct check_site site, const void *buffer, size_t bytes, int value);

#endif
