/* The collectives that move data. Each is a list of blocks that a rank sends and a list that it receives. A block is
 * named by its sender and its place in the sender's list, and its length and data follow from that name. */
#include "random.h"

enum kind { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALL };
enum shape { PLAIN, V, W };

const char *const FORMS[] = {"blocking", "nonblocking", "persistent"};

struct side {
    int length;
    struct block {
        int sender, place, elements; /* The sender may be MPI_PROC_NULL. */
        struct layout *layout;
    } blocks[MOST_RANKS];
    int counts[MOST_RANKS], starts[MOST_RANKS], byte_starts[MOST_RANKS];
    MPI_Aint addresses[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
};

struct movement {
    struct collective head;
    const struct comm *comm;
    enum kind kind;
    enum shape shape;
    bool in_place;
    int root, granule, granules;
    struct basic basic;
    uint64_t key;
    struct side out, in;
};

int root_argument(const struct comm *comm, int root)
{
    if (!comm->second_group || group_of(comm, root).first != group_of(comm, comm->me).first)
        return rank_of(comm, root);
    return comm->me == root ? MPI_ROOT : MPI_PROC_NULL;
}

const char *placing(const struct comm *comm, bool in_place)
{
    return comm->second_group ? " between groups" : in_place ? " in place" : "";
}

/* A persistent one runs several rounds, each with new data. The last round is left under way. */
void perform(struct dice *dice, struct collective *collective)
{
    struct task *task = collective->task;
    task->persistent = collective->form == PERSISTENT;
    if (task->persistent)
        collective->call(collective);
    for (int round = task->persistent ? below(dice, 3) : 0; round >= 0; round--) {
        collective->load(collective, round);
        if (task->persistent)
            MPI_Start(&task->request);
        else
            collective->call(collective);
        if (round > 0)
            task_wait(task);
    }
}

static void add_block(const struct movement *m, struct side *side, int sender, int place)
{
    /* In place, two ranks swap blocks of one length. */
    bool swaps = m->in_place && m->kind == ALLTOALL;
    uint64_t name = mix(mix(m->key, swaps ? MIN(sender, place) : sender), swaps ? MAX(sender, place) : place);
    int granules = m->granules;
    if (m->shape != PLAIN && name % 4 > 0)
        granules = name % 4 == 1 ? 0 : name / 4 % (granules + 1);
    side->blocks[side->length++] = (struct block){sender, place, granules * m->granule, NULL};
}

static void list_blocks(struct movement *m)
{
    const struct comm *comm = m->comm;
    struct range peers = peers_of(comm, comm->me);
    int me = comm->me, my_rank = rank_of(comm, me);
    bool is_root = me == m->root, meets_root = m->root >= peers.first && m->root < peers.first + peers.size;
    if (m->kind == ALLGATHER || m->kind == NEIGHBOR_ALLGATHER || (m->kind == GATHER && meets_root))
        add_block(m, &m->out, me, 0);
    if (m->kind == BCAST && (is_root || meets_root))
        add_block(m, &m->in, m->root, 0);
    if (m->kind == SCATTER && meets_root)
        add_block(m, &m->in, m->root, my_rank);
    for (int i = 0; i < peers.size; i++) {
        if (m->kind == ALLTOALL || (m->kind == SCATTER && is_root))
            add_block(m, &m->out, me, i);
        if (m->kind == ALLTOALL || m->kind == ALLGATHER || (m->kind == GATHER && is_root))
            add_block(m, &m->in, peers.first + i, m->kind == ALLTOALL ? my_rank : 0);
    }
    for (int i = 0; m->kind == NEIGHBOR_ALLTOALL && i < comm->outdegree; i++)
        add_block(m, &m->out, me, i);
    for (int i = 0; m->kind >= NEIGHBOR_ALLGATHER && i < comm->indegree; i++)
        add_block(m, &m->in, comm->sources[i].member, m->kind == NEIGHBOR_ALLTOALL ? comm->sources[i].block : 0);
    if (m->in_place)
        (m->kind == SCATTER ? &m->in : &m->out)->length = 0;
}

/* Gives the blocks this rank's own types and, in the v and w forms, a shuffled order with gaps. */
static struct buffer *lay_out(const struct movement *m, struct side *side, struct dice *own)
{
    /* MPICH goes by each rank's own count to cut up an allgatherv, and to plan a gather or scatter between groups. */
    bool needs_equal_counts = (m->kind == ALLGATHER && m->shape == V && side == &m->in) ||
                              ((m->kind == GATHER || m->kind == SCATTER) && m->shape == PLAIN && m->comm->second_group);
    bool is_spared = options.spares_mpich && needs_equal_counts;
    struct layout *common = is_spared ? layout_basic(m->basic) : layout_draw(own, m->basic, m->granule);
    int order[MOST_RANKS];
    size_t end = 0;
    shuffle(own, order, side->length);
    side->counts[0] = m->shape == PLAIN ? m->granules * m->granule / common->elements : 0;
    side->types[0] = common->type;
    for (int i = 0; i < side->length; i++) {
        int index = m->shape == PLAIN || side->length == 1 ? i : order[i];
        struct block *block = &side->blocks[index];
        block->layout = m->shape == W ? layout_draw(own, m->basic, m->granule) : common;
        if (m->shape != PLAIN && side->length > 1)
            end += below(own, 3) * common->extent;
        side->counts[index] = block->elements / block->layout->elements;
        side->types[index] = block->layout->type;
        side->starts[index] = end / common->extent;
        side->addresses[index] = side->byte_starts[index] = end;
        end += layout_span(block->layout, block->elements);
    }
    struct buffer *buffer = buffer_new(end);
    buffer->layout = common;
    return buffer;
}

static void write_block(const struct movement *m, const struct side *side, int index, enum image image, int sender,
                        int place, int round)
{
    const struct block *block = &side->blocks[index];
    struct buffer *buffer = side == &m->in ? m->head.task->in : m->head.task->out;
    void *flat = pattern(mix(mix(m->key + round, m->comm->world[sender]), place), block->elements * m->basic.width);
    buffer_write_at(buffer, image, side->addresses[index], block->layout, flat, block->elements);
    free(flat);
}

static void load(struct collective *head, int round)
{
    const struct movement *m = (struct movement *)head;
    for (int i = 0; i < m->out.length; i++)
        write_block(m, &m->out, i, BOTH, m->comm->me, m->out.blocks[i].place, round);
    for (int i = 0; i < m->in.length; i++) {
        const struct block *block = &m->in.blocks[i];
        bool is_there = block->sender == m->comm->me && (m->in_place || m->kind == BCAST);
        if (m->in_place && m->kind == ALLTOALL)
            write_block(m, &m->in, i, BOTH, m->comm->me, i, round);
        if (block->sender != MPI_PROC_NULL)
            write_block(m, &m->in, i, is_there ? BOTH : EXPECTED, block->sender, block->place, round);
    }
}

static void call(struct collective *head)
{
    struct movement *m = (struct movement *)head;
    void *out = m->in_place && m->kind != SCATTER ? MPI_IN_PLACE : head->task->out->base;
    void *in = m->in_place && m->kind == SCATTER ? MPI_IN_PLACE : head->task->in->base;
    int root = root_argument(m->comm, m->root);
    MPI_Comm comm = m->comm->handle;
#define AS_PLAIN(side) side, m->side.counts[0], m->side.types[0]
#define AS_V(side) side, m->side.counts, m->side.starts, m->side.types[0]
#define AS_W(side, starts) side, m->side.counts, m->side.starts, m->side.types
#define WHEN(wanted_kind, wanted_shape, ...)                                                                           \
    if (m->kind == wanted_kind && m->shape == wanted_shape)                                                            \
    COLLECTIVE(head, __VA_ARGS__, comm)
    WHEN(BCAST, PLAIN, Bcast, Ibcast, AS_PLAIN(in), root);
    WHEN(GATHER, PLAIN, Gather, Igather, AS_PLAIN(out), AS_PLAIN(in), root);
    WHEN(GATHER, V, Gatherv, Igatherv, AS_PLAIN(out), AS_V(in), root);
    WHEN(SCATTER, PLAIN, Scatter, Iscatter, AS_PLAIN(out), AS_PLAIN(in), root);
    WHEN(SCATTER, V, Scatterv, Iscatterv, AS_V(out), AS_PLAIN(in), root);
    WHEN(ALLGATHER, PLAIN, Allgather, Iallgather, AS_PLAIN(out), AS_PLAIN(in));
    WHEN(ALLGATHER, V, Allgatherv, Iallgatherv, AS_PLAIN(out), AS_V(in));
    WHEN(ALLTOALL, PLAIN, Alltoall, Ialltoall, AS_PLAIN(out), AS_PLAIN(in));
    WHEN(ALLTOALL, V, Alltoallv, Ialltoallv, AS_V(out), AS_V(in));
    WHEN(ALLTOALL, W, Alltoallw, Ialltoallw, AS_W(out, byte_starts), AS_W(in, byte_starts));
    WHEN(NEIGHBOR_ALLGATHER, PLAIN, Neighbor_allgather, Ineighbor_allgather, AS_PLAIN(out), AS_PLAIN(in));
    WHEN(NEIGHBOR_ALLGATHER, V, Neighbor_allgatherv, Ineighbor_allgatherv, AS_PLAIN(out), AS_V(in));
    WHEN(NEIGHBOR_ALLTOALL, PLAIN, Neighbor_alltoall, Ineighbor_alltoall, AS_PLAIN(out), AS_PLAIN(in));
    WHEN(NEIGHBOR_ALLTOALL, V, Neighbor_alltoallv, Ineighbor_alltoallv, AS_V(out), AS_V(in));
    WHEN(NEIGHBOR_ALLTOALL, W, Neighbor_alltoallw, Ineighbor_alltoallw, AS_W(out, addresses), AS_W(in, addresses));
}

void move_data(struct dice *dice, const struct comm *comm, enum form form, int most_bytes)
{
    static const char *const KINDS[] = {"bcast",    "gather",             "scatter",          "allgather",
                                        "alltoall", "neighbor_allgather", "neighbor_alltoall"};
    static const char *const SHAPES[] = {"", "v", "w"};
    struct movement *m = allocate(sizeof *m);
    *m = (struct movement){.head = {NULL, form, load, call}, .comm = comm, .key = roll(dice)};
    m->kind = comm->has_topology && one_in(dice, 2) ? NEIGHBOR_ALLGATHER + !one_in(dice, 3) : below(dice, ALLTOALL + 1);
    m->shape = below(dice, m->kind == BCAST ? 1 : m->kind == ALLTOALL || m->kind == NEIGHBOR_ALLTOALL ? 3 : 2);
    m->root = below(dice, comm->size);
    /* Between two groups, MPICH's nonblocking broadcast goes on from the wrong rank unless the root is rank 0. */
    if (options.spares_mpich && comm->second_group && m->kind == BCAST)
        m->root = group_of(comm, m->root).first;
    m->in_place = one_in(dice, 3) && !comm->second_group && m->kind != BCAST && m->kind <= ALLTOALL &&
                  (m->kind >= ALLGATHER || comm->me == m->root);
    m->basic = draw_basic(dice);
    int elements = draw_bytes(dice, m->kind == BCAST ? most_bytes : most_bytes / comm->size) / m->basic.width;
    m->granule = draw_divisor(dice, elements, elements ? 600 : 6);
    m->granules = elements / m->granule;
    struct task *task = m->head.task =
        task_new("%s %s%s%s of %d x %d bytes, root %d of %d", FORMS[form], KINDS[m->kind], SHAPES[m->shape],
                 placing(comm, m->in_place), elements, m->basic.width, m->root, comm->size);
    struct dice own = own_dice(m->key);
    list_blocks(m);
    task->arguments = m;
    task->out = lay_out(m, &m->out, &own);
    task->in = lay_out(m, &m->in, &own);
    perform(dice, &m->head);
    for (int i = 0; m->shape == W && i < MOST_RANKS; i++) {
        layout_free(i < m->out.length ? m->out.blocks[i].layout : NULL);
        layout_free(i < m->in.length ? m->in.blocks[i].layout : NULL);
    }
    if (form == BLOCKING)
        task_end(task, NULL);
    else
        task_defer(task);
}
