/* A seeded random tester of MPI. main.c has its options, and docs/testing.md says how to run it.
 *
 * Every rank derives one sequence of actions from the seed, and does its part in each, in that order. An action blocks
 * only on what other ranks do in it or before it, so no plan can deadlock. What a call must leave in memory is worked
 * out from the seed as well, and never asked of MPI. */
#ifndef RANDOM_H
#define RANDOM_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))

enum { MOST_RANKS = 64, MOST_THREADS = 4, MOST_ACTIONS = 32, TAGS_OF_AN_ACTION = 16, LONGEST = 1200000 };

/* dice.c: random numbers. Equal keys give equal rolls on every rank. */

struct dice {
    uint64_t state;
};

uint64_t mix(uint64_t a, uint64_t b);
uint64_t roll(struct dice *dice);
int below(struct dice *dice, int bound);
int between(struct dice *dice, int least, int most);
bool one_in(struct dice *dice, int cases);
void shuffle(struct dice *dice, int *order, int length);
int draw_bytes(struct dice *dice, int most);
int draw_divisor(struct dice *dice, int number, int most);
struct dice own_dice(uint64_t key);
void *pattern(uint64_t key, size_t bytes);

/* layout.c: datatypes, each with our own account of where its elements lie. */

struct basic {
    MPI_Datatype type;
    int width;
};

struct layout {
    MPI_Datatype type;
    bool derived, dense;
    int width;       /* The bytes of an element. */
    int elements;    /* In one item. */
    size_t extent;   /* The lower bound is 0. */
    size_t offsets[];
};

struct basic draw_basic(struct dice *dice);
struct layout *layout_new(MPI_Datatype type, int width, int elements, size_t extent);
struct layout *layout_basic(struct basic basic);
struct layout *layout_draw(struct dice *dice, struct basic basic, int granule);
size_t layout_span(const struct layout *layout, int elements);
void layout_scatter(const struct layout *layout, void *memory, const void *flat, int elements);
void layout_gather(const struct layout *layout, const void *memory, void *flat, int elements);
void layout_free_type(struct layout *layout);
void layout_free(struct layout *layout);

/* buffer.c: memory between guard bytes, beside an image of what it must hold. */

struct buffer {
    unsigned char *base, *expected;
    size_t bytes;
    size_t undefined_from; /* The standard promises nothing from here to `bytes`. */
    bool racy;             /* It may differ from run to run, so the digest leaves it out. */
    struct layout *layout; /* With `count`, if the buffer is all of one type. */
    int count;
};

enum image { EXPECTED, BOTH };

void *allocate(size_t bytes);
struct buffer *buffer_new(size_t bytes);
struct buffer *buffer_of(struct layout *layout, int elements);
struct buffer *buffer_to_send(uint64_t key, struct basic basic, int elements);
struct buffer *buffer_to_receive(uint64_t key, struct basic basic, int elements);
void buffer_clear(struct buffer *buffer);
void buffer_write(struct buffer *buffer, enum image image, const void *flat, int elements);
void buffer_write_at(struct buffer *buffer, enum image image, size_t at, const struct layout *layout, const void *flat,
                     int elements);
void buffer_fill(struct buffer *buffer, enum image image, uint64_t key, int elements);
void buffer_check(const struct buffer *buffer, const char *what);
void buffer_free(struct buffer *buffer);
void expect_bytes(const void *found, const void *expected, size_t bytes, const char *what);

#define DATA(buffer) (buffer)->base, (buffer)->count, (buffer)->layout->type

/* tasks.c: operations under way, and the calls that complete them. */

struct task {
    MPI_Request request;
    bool persistent;
    struct buffer *out, *in;
    bool has_envelope, has_count; /* What the status must say. */
    int source, tag, elements;
    void *arguments; /* Freed with the task. */
    char what[160];
};

struct task *task_new(const char *format, ...) PRINTF(1);
void task_expect(struct task *task, int source, int tag, int elements);
void task_check(struct task *task, const MPI_Status *status);
void task_end(struct task *task, const MPI_Status *status);
void task_wait(struct task *task);
void task_defer(struct task *task);
void poll_tasks(void);
void finish_tasks(void);

/* communicators.c */

enum { SLOTS = 8, MOST_NEIGHBOURS = MOST_RANKS };

/* A member is an index into `world`. In an intercommunicator the first group's members come first, on both sides. */
struct comm {
    MPI_Comm handle;
    MPI_Request duplication;
    int size, me, world[MOST_RANKS];
    int second_group; /* Its first member, or 0 in an intracommunicator. */
    bool shared;      /* Other threads send on it too. */
    bool has_topology;
    int outdegree, indegree, destinations[MOST_NEIGHBOURS];
    struct {
        int member, block; /* The block of that member's send buffer. */
    } sources[MOST_NEIGHBOURS];
};

struct range {
    int first, size;
};

struct comm comm_like_world(MPI_Comm handle);
int rank_of(const struct comm *comm, int member);
struct range group_of(const struct comm *comm, int member);
struct range peers_of(const struct comm *comm, int member);
struct comm *comm_in(int slot);
void make_communicator(struct dice *dice, int parent, int slot);
void free_communicator(int slot);

/* topologies.c */

void make_topology(struct dice *dice, const struct comm *parent, struct comm *child);

/* steps.c: what one thread does. */

struct actor {
    int thread, step, action;
    struct dice whim; /* For choices that no other rank needs to know. */
    uint64_t digest;  /* Of all that it has checked, in any order. */
    uint64_t balance; /* What it has told others about races, less what it has been told. */
    struct comm comms[SLOTS];
    int lasting;     /* The slots below this one are never freed. */
    MPI_Comm side;   /* Like the world, for handshakes and as the leaders' bridge. */
    struct comm *shared;
    struct batch *batch;
    struct task **tasks;
    int task_count;
    char doing[160];
};

extern _Thread_local struct actor actor;

int action_tag(void);
void maybe_pause(void);
void run_actions(struct dice *dice);

/* messages.c, exchanges.c */

void begin_batch(struct dice *dice, const struct comm *comm);
void advance_batch(int events);
void finish_batch(void);
void race_to_one_rank(struct dice *dice, const struct comm *comm);
void shift(struct dice *dice, const struct comm *comm);
void shift_partitions(struct dice *dice, const struct comm *comm);
void cancel_receives(struct dice *dice, const struct comm *comm);
void cancel_sends(struct dice *dice, const struct comm *comm);

/* collectives.c, reductions.c */

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* The head of a collective's arguments. */
struct collective {
    struct task *task;
    enum form form;
    void (*load)(struct collective *, int round);
    void (*call)(struct collective *);
};

#define COLLECTIVE(head, Name, Iname, ...)                                                                             \
    ((head)->form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                                           \
     : (head)->form == NONBLOCKING ? MPI_##Iname(__VA_ARGS__, &(head)->task->request)                                  \
                                   : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &(head)->task->request))

extern const char *const FORMS[];

int root_argument(const struct comm *comm, int root);
const char *placing(const struct comm *comm, bool in_place);
void perform(struct dice *dice, struct collective *collective);
void move_data(struct dice *dice, const struct comm *comm, enum form form, int most_bytes);
void reduce_data(struct dice *dice, const struct comm *comm, enum form form, int most_bytes);
void make_operations(void);
void free_operations(void);

/* windows.c, files.c, threads.c, lasting.c, kills.c */

void use_window(struct dice *dice, const struct comm *comm);
void use_file(struct dice *dice, const struct comm *comm);
void run_threads(struct dice *dice);
void make_lasting_requests(void);
void use_lasting_requests(struct dice *dice);
void free_lasting_requests(void);
void send_to_step(int step);
void receive_from_last_step(void);
bool plan_kill(const char *text);
void count_incarnation(void);
void reach(const char *place);

/* main.c, failure.c */

enum topic { MESSAGES, COLLECTIVES, COMMUNICATORS, WINDOWS, FILES, THREADS, PAUSES, TOPICS };

extern struct options {
    uint64_t seed;
    int steps;
    bool without[TOPICS], checkpoints, four_threads, spares_mpich, verbose;
    char **words;
} options;

extern int world_rank, world_size;

void doing(const char *format, ...) PRINTF(1);
_Noreturn void fail(const char *format, ...) PRINTF(1);
void expect_number(long long found, long long expected, const char *name, const char *what);
void report_errors_of_comm(MPI_Comm comm);
void report_errors_of_window(MPI_Win window);
void report_errors_of_file(MPI_File file);

#define EXPECT(found, expected, what) expect_number(found, expected, #found, what)

#endif
