/* Makes one call of a collective in any of its forms and widths, and describes the data that the tests move. */
#ifndef FORMS_H
#define FORMS_H

#include "check.h"

/* By messages, without single-copy too, and in shared memory from the first call. */
#define PATHS                                                                             \
    .variants = {"FERRULE_COLL_SM_ENABLE=0", "FERRULE_COLL_SM_ENABLE=0 FERRULE_BTL_SM_SINGLE_COPY=0", \
                 "FERRULE_COLL_SM_THRESHOLD=0 FERRULE_BTL_SM_SINGLE_COPY=0"}

enum form { BLOCKING, NONBLOCKING, BLOCKING_C, NONBLOCKING_C, PERSISTENT, PERSISTENT_C };
enum { FORMS = MPI_VERSION >= 4 ? 6 : 2, MOST_RANKS = 48 };

static inline bool is_large(int form)
{
    return form == BLOCKING_C || form == NONBLOCKING_C || form == PERSISTENT_C;
}

static inline int finish(int form, int code, MPI_Request *request)
{
    if (code != MPI_SUCCESS)
        return code;
    if (form >= PERSISTENT)
        EXPECT_OK(MPI_Start(request));
    code = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form >= PERSISTENT)
        EXPECT_OK(MPI_Request_free(request));
    return code;
}

#if MPI_VERSION >= 4
#define NEWER_FORMS(form, name, iname, ...)                                         \
    (form == BLOCKING_C      ? MPI_##name##_c(__VA_ARGS__)                          \
     : form == NONBLOCKING_C ? MPI_##iname##_c(__VA_ARGS__, &pending)               \
     : form == PERSISTENT    ? MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &pending) \
                             : MPI_##name##_init_c(__VA_ARGS__, MPI_INFO_NULL, &pending))
#else
#define NEWER_FORMS(...) MPI_ERR_OTHER
#endif

static MPI_Request pending __attribute__((unused));

/* Runs the collective to its end, and gives its error code. */
#define RUN(form, name, iname, ...)                                                  \
    (pending = MPI_REQUEST_NULL,                                                     \
     finish(form,                                                                    \
            form == BLOCKING      ? MPI_##name(__VA_ARGS__)                          \
            : form == NONBLOCKING ? MPI_##iname(__VA_ARGS__, &pending)               \
                                  : NEWER_FORMS(form, name, iname, __VA_ARGS__), \
            &pending))

/* An array of counts or displacements in both widths. MPI_Aint is as wide as MPI_Count. */
struct numbers {
    int small[MOST_RANKS];
    MPI_Count large[MOST_RANKS];
};

static inline void set_number(struct numbers *numbers, int index, int value)
{
    numbers->large[index] = numbers->small[index] = value;
}

static inline const void *in_width(int form, const struct numbers *numbers)
{
    return is_large(form) ? (const void *)numbers->large : numbers->small;
}

/* Integers that lie `stride` apart, with UNTOUCHED everywhere else. */
struct items {
    int *memory, stride, length;
    MPI_Datatype type;
};

enum { UNTOUCHED = -7 };

static inline struct items new_items(int length, int stride)
{
    struct items items = {zeroed((size_t)length * stride + 1, sizeof(int)), stride, length, MPI_INT};

    for (int i = 0; i <= length * stride; i++)
        items.memory[i] = UNTOUCHED;
    if (stride > 1) {
        MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &items.type);
        MPI_Type_commit(&items.type);
    }
    return items;
}

/* The value that goes from one rank to another at this position of its block. */
static inline int value_of(int from, int to, int position)
{
    return (from * MOST_RANKS + to) * 100003 + position;
}

static inline void write_block(struct items items, int first, int count, int from, int to)
{
    for (int i = 0; i < count; i++)
        items.memory[(first + i) * items.stride] = value_of(from, to, i);
}

/* Checks a block, and wipes it. */
static inline void take_block(struct items items, int first, int count, int from, int to)
{
    for (int i = 0; i < count; i++) {
        EXPECT_EQ(items.memory[(first + i) * items.stride], value_of(from, to, i));
        items.memory[(first + i) * items.stride] = UNTOUCHED;
    }
}

static inline void free_items(struct items items)
{
    if (items.stride > 1)
        MPI_Type_free(&items.type);
    free(items.memory);
}

/* Checks that nothing was written but the blocks that have been taken, and frees the items. */
static inline void expect_no_more(struct items items)
{
    for (int i = 0; i <= items.length * items.stride; i++)
        EXPECT_EQ(items.memory[i], UNTOUCHED);
    free_items(items);
}

/* A communicator, and one way to call a collective on it. */
struct trial {
    MPI_Comm comm;
    int me, members, partners; /* `partners` is the remote size of an intercommunicator */
    bool inter, first_group;
    int form, count, send_stride, receive_stride;
    bool in_place;
};

/* Calls `body` with every form, with and without gaps and in place, for each of the counts. */
static inline void try_all(MPI_Comm comm, bool first_group, const int counts[], int lengths, void (*body)(struct trial))
{
    struct trial trial = {.comm = comm, .first_group = first_group};
    int inter;

    MPI_Comm_test_inter(comm, &inter);
    MPI_Comm_rank(comm, &trial.me);
    MPI_Comm_size(comm, &trial.members);
    trial.partners = trial.members;
    if ((trial.inter = inter))
        MPI_Comm_remote_size(comm, &trial.partners);
    for (int length = 0; length < lengths; length++)
        for (int way = 0; way < 5 + FORMS; way++) {
            /* The blocking form has code of its own, so it gets every layout. The others share the rest. */
            const int layout = way < 6 ? way : way + length;
            trial.form = way < 6 ? BLOCKING : way - 5;
            trial.count = counts[length];
            trial.send_stride = layout % 6 == 1 || layout % 6 == 3 ? 2 : 1;
            trial.receive_stride = layout % 6 == 2 || layout % 6 == 3 || layout % 6 == 5 ? 3 : 1;
            trial.in_place = layout % 6 >= 4 && !inter;
            context("%s, form %d, count %d, layout %d", inter ? "two groups" : "one group", trial.form, trial.count,
                    layout % 6);
            body(trial);
        }
}

/* On the world, and then between its first third and the rest. */
static inline void try_everywhere(const int counts[], int lengths, void (*body)(struct trial))
{
    const int boundary = (size + 2) / 3;
    MPI_Comm side, inter;

    try_all(WORLD, true, counts, lengths, body);
    if (size == 1)
        return;
    MPI_Comm_split(WORLD, rank < boundary, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank < boundary ? boundary : 0, 5, &inter);
    try_all(inter, rank < boundary, counts, lengths, body);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
}

/* A root that changes from trial to trial, in either group. */
struct root {
    int argument, rank;
    bool is_me, has_block;
};

static inline struct root choose_root(struct trial trial)
{
    const int turn = trial.form + trial.count + trial.send_stride + trial.receive_stride;

    if (!trial.inter)
        return (struct root){turn % trial.members, turn % trial.members, turn % trial.members == trial.me, true};
    if (trial.first_group != (turn / 2 % 2 == 0))
        return (struct root){turn % trial.partners, turn % trial.partners, false, true};
    const bool is_me = turn % trial.members == trial.me;
    return (struct root){is_me ? MPI_ROOT : MPI_PROC_NULL, turn % trial.members, is_me, false};
}

/* Where each partner's block lies. */
struct blocks {
    struct numbers counts, places;
    int length;
};

/* An uneven count for the block between two ranks, the same in both directions, and sometimes 0. */
static inline int uneven(int count, int one, int other)
{
    return (one + other) % 4 == 2 ? 0 : count + (one + other) % 3;
}

/* Even blocks are in order. Uneven ones are too for odd counts, and otherwise backward with gaps. */
static inline struct blocks lay_out(int partners, int count, bool even, int other)
{
    const bool in_order = even || count % 2 == 1;
    struct blocks blocks = {.length = 0};

    for (int i = 0; i < partners; i++) {
        const int index = in_order ? i : partners - 1 - i;
        set_number(&blocks.counts, index, even ? count : uneven(count, index, other));
        set_number(&blocks.places, index, blocks.length);
        blocks.length += blocks.counts.small[index] + !in_order;
    }
    return blocks;
}

#endif
