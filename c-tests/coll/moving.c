/* The collectives that only move data, in every form and layout, within one group and between two. */
#include "forms.h"

/* Lengths on both sides of each change of method. */
static const int counts[] = {0, 1, 124, 125, 2500, 32768, 40001}, few[] = {1, 65};

#define WIDE(numbers) in_width(t.form, &numbers)

static void broadcast(struct trial t)
{
    const struct root root = choose_root(t);
    struct items data = new_items(t.count, t.me % 2 ? t.send_stride : t.receive_stride);

    if (root.is_me)
        write_block(data, 0, t.count, root.rank, 0);
    EXPECT_OK(RUN(t.form, Bcast, Ibcast, data.memory, t.count, data.type, root.argument, t.comm));
    take_block(data, 0, root.is_me || root.has_block ? t.count : 0, root.rank, 0);
    expect_no_more(data);
}

static void gather(struct trial t, bool even)
{
    const struct root root = choose_root(t);
    const struct blocks b = lay_out(t.partners, t.count, even, 0);
    const int mine = even ? t.count : uneven(t.count, t.me, 0);
    struct items own = new_items(mine, t.send_stride), all = new_items(b.length, t.receive_stride);
    const void *send = t.in_place && root.is_me ? MPI_IN_PLACE : own.memory;
    void *receive = root.is_me ? all.memory : NULL;
    const MPI_Datatype type = root.is_me ? all.type : MPI_DATATYPE_NULL;

    write_block(own, 0, mine, t.me, root.rank);
    if (send == MPI_IN_PLACE)
        write_block(all, b.places.small[t.me], mine, t.me, root.rank);
    EXPECT_OK(even ? RUN(t.form, Gather, Igather, send, mine, own.type, receive, t.count, type, root.argument, t.comm)
                   : RUN(t.form, Gatherv, Igatherv, send, mine, own.type, receive, WIDE(b.counts), WIDE(b.places), type,
                         root.argument, t.comm));
    for (int from = 0; from < t.partners && root.is_me; from++)
        take_block(all, b.places.small[from], b.counts.small[from], from, root.rank);
    expect_no_more(all);
    free_items(own);
}

static void scatter(struct trial t, bool even)
{
    const struct root root = choose_root(t);
    const struct blocks b = lay_out(t.partners, t.count, even, 0);
    const int mine = even ? t.count : uneven(t.count, t.me, 0);
    struct items own = new_items(mine, t.receive_stride), all = new_items(b.length, t.send_stride);
    void *receive = t.in_place && root.is_me ? MPI_IN_PLACE : own.memory;
    const void *send = root.is_me ? all.memory : NULL;
    const MPI_Datatype type = root.is_me ? all.type : MPI_DATATYPE_NULL;

    for (int to = 0; to < t.partners && root.is_me; to++)
        write_block(all, b.places.small[to], b.counts.small[to], root.rank, to);
    EXPECT_OK(even ? RUN(t.form, Scatter, Iscatter, send, t.count, type, receive, mine, own.type, root.argument, t.comm)
                   : RUN(t.form, Scatterv, Iscatterv, send, WIDE(b.counts), WIDE(b.places), type, receive, mine,
                         own.type, root.argument, t.comm));
    take_block(own, 0, root.has_block && receive != MPI_IN_PLACE ? mine : 0, root.rank, t.me);
    expect_no_more(own);
    free_items(all);
}

static void allgather(struct trial t, bool even)
{
    const struct blocks b = lay_out(t.partners, t.count, even, 0);
    const int mine = even ? t.count : uneven(t.count, t.me, 0);
    struct items own = new_items(mine, t.send_stride), all = new_items(b.length, t.receive_stride);
    const void *send = t.in_place ? MPI_IN_PLACE : own.memory;

    write_block(t.in_place ? all : own, t.in_place ? b.places.small[t.me] : 0, mine, t.me, 0);
    EXPECT_OK(even ? RUN(t.form, Allgather, Iallgather, send, mine, own.type, all.memory, t.count, all.type, t.comm)
                   : RUN(t.form, Allgatherv, Iallgatherv, send, mine, own.type, all.memory, WIDE(b.counts),
                         WIDE(b.places), all.type, t.comm));
    for (int from = 0; from < t.partners; from++)
        take_block(all, b.places.small[from], b.counts.small[from], from, 0);
    expect_no_more(all);
    free_items(own);
}

enum shape { EVEN, VARYING, MIXED };

static void alltoall(struct trial t, enum shape shape)
{
    const struct blocks b = lay_out(t.partners, t.count, shape == EVEN, t.me);
    struct items out = new_items(b.length, t.send_stride), in = new_items(b.length, t.receive_stride);
    const void *send = t.in_place ? MPI_IN_PLACE : out.memory;
    MPI_Datatype out_types[MOST_RANKS], in_types[MOST_RANKS];
    struct numbers out_bytes, in_bytes;

    for (int to = 0; to < t.partners; to++) {
        write_block(t.in_place ? in : out, b.places.small[to], b.counts.small[to], t.me, to);
        set_number(&out_bytes, to, b.places.small[to] * out.stride * (int)sizeof(int));
        set_number(&in_bytes, to, b.places.small[to] * in.stride * (int)sizeof(int));
        out_types[to] = out.type;
        in_types[to] = in.type;
    }
    if (shape == EVEN)
        EXPECT_OK(RUN(t.form, Alltoall, Ialltoall, send, t.count, out.type, in.memory, t.count, in.type, t.comm));
    else if (shape == VARYING)
        EXPECT_OK(RUN(t.form, Alltoallv, Ialltoallv, send, WIDE(b.counts), WIDE(b.places), out.type, in.memory,
                      WIDE(b.counts), WIDE(b.places), in.type, t.comm));
    else
        EXPECT_OK(RUN(t.form, Alltoallw, Ialltoallw, send, WIDE(b.counts), WIDE(out_bytes), out_types, in.memory,
                      WIDE(b.counts), WIDE(in_bytes), in_types, t.comm));
    for (int from = 0; from < t.partners; from++)
        take_block(in, b.places.small[from], b.counts.small[from], from, t.me);
    expect_no_more(in);
    free_items(out);
}

static void rooted(struct trial t)
{
    broadcast(t);
    for (int even = 0; even < 2; even++) {
        gather(t, even);
        scatter(t, even);
    }
}

static void unrooted(struct trial t)
{
    allgather(t, true);
    allgather(t, false);
    for (enum shape shape = EVEN; shape <= MIXED; shape++)
        alltoall(t, shape);
}

/* MPICH loses strided blocks of a nonblocking call between two groups. */
CASE(a_root_gives_and_takes_every_block, .ranks = {1, 2, 5}, PATHS, .seconds = 180, .wrong_peers = PEER_MPICH)
{
    MPI_Barrier(WORLD);
    try_everywhere(counts, LENGTH(counts), rooted);
}

CASE(all_exchange_every_block, .ranks = {1, 2, 5}, PATHS, .seconds = 180)
{
    try_everywhere(counts, LENGTH(counts), unrooted);
}

CASE(blocks_are_relayed_in_a_large_world, .ranks = {11, 35}, .variants = {"FERRULE_COLL_SM_ENABLE=0"}, .seconds = 180)
{
    try_all(WORLD, true, few, LENGTH(few), unrooted);
    try_all(WORLD, true, few, LENGTH(few), rooted);
}

/* A root that need not wait may run ahead, and must not overwrite what a slow rank has yet to read. */
CASE(a_run_of_broadcasts_waits_for_a_slow_rank, .ranks = {2, 3}, PATHS)
{
    static char data[300 * KIB];

    MPI_Barrier(WORLD);
    for (int round = 0; round < 600; round++) {
        const int root = round / 100 % size, bytes = round % 50 == 49 ? 300 * KIB : round % 200 < 100 ? 8 : 3000;
        if (round % 70 == 0 && rank == round / 70 % size)
            nap(10);
        if (rank == root)
            fill(data, bytes, round);
        MPI_Bcast(data, bytes, MPI_BYTE, root, WORLD);
        EXPECT_FILLED(data, bytes, round);
    }
}

static void barrier(struct trial t)
{
    static int round;
    char name[32];
    const bool is_late = rank == round % size;

    snprintf(name, sizeof name, "entered-%d", round);
    if (is_late) {
        nap(4);
        fclose(fopen(name, "w"));
    }
    pending = MPI_REQUEST_NULL;
    if (round % 3 == 0)
        EXPECT_OK(MPI_Barrier(t.comm));
#if MPI_VERSION >= 4
    else if (round % 3 == 1)
        EXPECT_OK(finish(PERSISTENT, MPI_Barrier_init(t.comm, MPI_INFO_NULL, &pending), &pending));
#endif
    else
        EXPECT_OK(finish(NONBLOCKING, MPI_Ibarrier(t.comm, &pending), &pending));
    /* Between two groups, a rank need only wait for the other group. */
    if (!t.inter || t.first_group != (round % size < (size + 2) / 3)) {
        FILE *entered = fopen(name, "r");
        EXPECT(entered != NULL);
        fclose(entered);
    }
    round++;
}

CASE(no_one_leaves_a_barrier_before_all_have_entered, .ranks = {1, 2, 5}, PATHS)
{
    try_everywhere(few, 2, barrier);
}
