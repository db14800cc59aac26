/* The collectives that combine data, and the barrier. Every operation here is exact, so the order of combining shows
 * only in the one that does not commute. */
#include "random.h"

enum kind { BARRIER, REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN };
enum operation { SUM, PRODUCT, XOR, MAXIMUM, MINIMUM, REAL_SUM, MAXLOC, MINLOC, USER_SUM, COMPOSE, OPERATIONS };

/* The packed forms of MPI_2INT and MPI_DOUBLE_INT, and the function x -> scale * x + shift. */
struct pair {
    int value, index;
};
struct __attribute__((packed)) real_pair {
    double value;
    int index;
};
struct affine {
    uint32_t scale, shift;
};

static const struct {
    const char *name;
    int bytes;
} ITEMS[] = {{"MPI_SUM", 8},    {"MPI_PROD", 4},    {"MPI_BXOR", 1},   {"MPI_MAX", 4}, {"MPI_MIN", 2},
             {"a real sum", 8}, {"MPI_MAXLOC", 12}, {"MPI_MINLOC", 8}, {"a user's sum", 4}, {"a composition", 8}};

static MPI_Op user_sum, composition;
static MPI_Datatype affine_type; /* With a hole between its two numbers. */

struct reduction {
    struct collective head;
    const struct comm *comm;
    enum kind kind;
    enum operation operation;
    MPI_Op op;
    bool in_place;
    int root, items, counts[MOST_RANKS];
    int first, length;         /* This rank's share of the result. */
    struct range contributors; /* To that share. */
    uint64_t key;
};

static struct affine compose(struct affine left, struct affine right)
{
    return (struct affine){left.scale * right.scale, left.shift * right.scale + right.shift};
}

static void add_for_mpi(void *in, void *inout, int *length, MPI_Datatype *type)
{
    EXPECT(*type == MPI_UINT32_T, true, "a user's operation");
    for (int i = 0; i < *length; i++)
        ((uint32_t *)inout)[i] += ((uint32_t *)in)[i];
}

static void compose_for_mpi(void *in, void *inout, int *length, MPI_Datatype *type)
{
    EXPECT(*type == affine_type, true, "a user's operation");
    for (uint32_t *left = in, *right = inout, i = *length; i > 0; i--, left += 3, right += 3) {
        struct affine both = compose((struct affine){left[0], left[2]}, (struct affine){right[0], right[2]});
        right[0] = both.scale;
        right[2] = both.shift;
    }
}

void make_operations(void)
{
    MPI_Op_create(add_for_mpi, true, &user_sum);
    MPI_Op_create(compose_for_mpi, false, &composition);
    MPI_Type_vector(2, 1, 2, MPI_UINT32_T, &affine_type);
    MPI_Type_commit(&affine_type);
}

void free_operations(void)
{
    MPI_Op_free(&user_sum);
    MPI_Op_free(&composition);
    MPI_Type_free(&affine_type);
}

static struct layout *layout_for(enum operation operation)
{
    const MPI_Datatype types[] = {MPI_UINT64_T, MPI_UNSIGNED,   MPI_BYTE, MPI_INT,      MPI_SHORT,
                                  MPI_DOUBLE,   MPI_DOUBLE_INT, MPI_2INT, MPI_UINT32_T, affine_type};
    if (operation == MAXLOC)
        return layout_new(MPI_DOUBLE_INT, 4, 3, sizeof(struct { double value; int index; }));
    if (operation != COMPOSE)
        return layout_basic((struct basic){types[operation], ITEMS[operation].bytes});
    struct layout *layout = layout_new(affine_type, 4, 2, 12);
    layout->offsets[1] = 8;
    return layout;
}

#define EACH(Type, data, formula)                                                                                      \
    for (int i = 0; i < items; i++) {                                                                                  \
        Type *x = (Type *)(data) + i;                                                                                  \
        formula;                                                                                                       \
    }                                                                                                                  \
    break

static void *contribution(const struct reduction *r, int member, int round)
{
    int items = r->items;
    void *data = pattern(mix(r->key + round, r->comm->world[member]), (size_t)items * ITEMS[r->operation].bytes);
    switch (r->operation) {
    case PRODUCT: EACH(unsigned, data, *x |= 1);
    case REAL_SUM: EACH(double, data, *x = ((int *)data)[2 * i]);
    /* Few values, so that there are ties. */
    case MAXLOC: EACH(struct real_pair, data, x->value = x->index >> 29);
    case MINLOC: EACH(struct pair, data, x->value >>= 29);
    case COMPOSE: EACH(struct affine, data, x->scale |= 1);
    default: break;
    }
    return data;
}

static void combine(enum operation operation, void *left, const void *right, int items)
{
#define Y (((const __typeof__(*x) *)right)[i])
    switch (operation) {
    case SUM: EACH(uint64_t, left, *x += Y);
    case PRODUCT: EACH(unsigned, left, *x *= Y);
    case XOR: EACH(unsigned char, left, *x ^= Y);
    case MAXIMUM: EACH(int, left, *x = MAX(*x, Y));
    case MINIMUM: EACH(short, left, *x = MIN(*x, Y));
    case REAL_SUM: EACH(double, left, *x += Y);
    case MAXLOC:
        EACH(struct real_pair, left, if (Y.value > x->value || (Y.value == x->value && Y.index < x->index)) *x = Y);
    case MINLOC: EACH(struct pair, left, if (Y.value < x->value || (Y.value == x->value && Y.index < x->index)) *x = Y);
    case USER_SUM: EACH(uint32_t, left, *x += Y);
    default: EACH(struct affine, left, *x = compose(*x, Y));
    }
}

static void load(struct collective *head, int round)
{
    const struct reduction *r = (struct reduction *)head;
    struct buffer *in = head->task->in, *source = r->in_place ? in : head->task->out;
    int skipped = r->first * ITEMS[r->operation].bytes;
    char *data = contribution(r, r->comm->me, round);
    buffer_write(source, BOTH, data, r->items * in->layout->elements);
    free(data);
    if (r->length == 0)
        return;
    char *result = contribution(r, r->contributors.first, round);
    for (int i = 1; i < r->contributors.size; i++) {
        data = contribution(r, r->contributors.first + i, round);
        combine(r->operation, result + skipped, data + skipped, r->length);
        free(data);
    }
    buffer_write(in, EXPECTED, result + skipped, r->length * in->layout->elements);
    free(result);
}

static void call(struct collective *head)
{
    const struct reduction *r = (struct reduction *)head;
    void *out = r->in_place ? MPI_IN_PLACE : head->task->out->base, *in = head->task->in->base;
    MPI_Datatype type = head->task->in->layout->type;
    MPI_Comm comm = r->comm->handle;
    switch (r->kind) {
    case BARRIER: COLLECTIVE(head, Barrier, Ibarrier, comm); break;
    case REDUCE:
        COLLECTIVE(head, Reduce, Ireduce, out, in, r->items, type, r->op, root_argument(r->comm, r->root), comm);
        break;
    case ALLREDUCE: COLLECTIVE(head, Allreduce, Iallreduce, out, in, r->items, type, r->op, comm); break;
    case REDUCE_SCATTER_BLOCK:
        COLLECTIVE(head, Reduce_scatter_block, Ireduce_scatter_block, out, in, r->length, type, r->op, comm);
        break;
    case REDUCE_SCATTER:
        COLLECTIVE(head, Reduce_scatter, Ireduce_scatter, out, in, r->counts, type, r->op, comm);
        break;
    case SCAN: COLLECTIVE(head, Scan, Iscan, out, in, r->items, type, r->op, comm); break;
    case EXSCAN: COLLECTIVE(head, Exscan, Iexscan, out, in, r->items, type, r->op, comm); break;
    }
}

static void share_result(struct reduction *r, struct dice dice)
{
    const struct comm *comm = r->comm;
    struct range group = group_of(comm, comm->me);
    r->contributors = peers_of(comm, comm->me);
    if (r->kind == SCAN || r->kind == EXSCAN)
        r->contributors.size = comm->me + (r->kind == SCAN);
    r->length = r->contributors.size == 0 || (r->kind == REDUCE && comm->me != r->root) ? 0 : r->items;
    if (r->kind != REDUCE_SCATTER_BLOCK && r->kind != REDUCE_SCATTER)
        return;
    int multiple = group.size * (comm->second_group ? r->contributors.size : 1);
    if (r->kind == REDUCE_SCATTER_BLOCK)
        r->items = (r->items + multiple - 1) / multiple * multiple;
    for (int i = 0, left = r->items; i < group.size; left -= r->counts[i++]) {
        r->counts[i] = left / (group.size - i);
        if (r->kind == REDUCE_SCATTER && i < group.size - 1)
            r->counts[i] = one_in(&dice, 4) ? 0 : below(&dice, 2 * r->counts[i] + 2) % (left + 1);
        if (group.first + i == comm->me)
            r->first = r->items - left, r->length = r->counts[i];
    }
}

void reduce_data(struct dice *dice, const struct comm *comm, enum form form, int most_bytes)
{
    static const char *const KINDS[] = {"barrier",        "reduce", "allreduce", "reduce_scatter_block",
                                        "reduce_scatter", "scan",   "exscan"};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD,   MPI_BXOR,   MPI_MAX,  MPI_MIN,
                          MPI_SUM, MPI_MAXLOC, MPI_MINLOC, user_sum, composition};
    struct reduction *r = allocate(sizeof *r);
    *r = (struct reduction){.head = {NULL, form, load, call}, .comm = comm, .key = roll(dice)};
    r->kind = one_in(dice, 6) ? ALLREDUCE : below(dice, comm->second_group ? SCAN : EXSCAN + 1);
    r->operation = one_in(dice, 6) ? COMPOSE : below(dice, OPERATIONS);
    r->op = ops[r->operation];
    r->root = below(dice, comm->size);
    r->in_place = one_in(dice, 3) && !comm->second_group && (r->kind != REDUCE || comm->me == r->root);
    /* In place, MPICH's reduce-scatter forgets a type's holes. */
    if (options.spares_mpich && (r->kind == REDUCE_SCATTER || r->kind == REDUCE_SCATTER_BLOCK))
        r->in_place &= r->operation != COMPOSE && r->operation != MAXLOC;
    r->items = r->kind == BARRIER ? 0 : draw_bytes(dice, most_bytes) / ITEMS[r->operation].bytes;
    share_result(r, (struct dice){roll(dice)});
    struct task *task = r->head.task =
        task_new("%s %s%s of %d items with %s, root %d of %d", FORMS[form], KINDS[r->kind],
                 placing(comm, r->in_place), r->items, ITEMS[r->operation].name, r->root, comm->size);
    struct layout *layout = layout_for(r->operation);
    task->arguments = r;
    task->out = buffer_of(layout_for(r->operation), r->in_place ? 0 : r->items * layout->elements);
    task->in = buffer_of(layout, (r->in_place || r->kind == EXSCAN ? r->items : r->length) * layout->elements);
    task->in->undefined_from = r->length * layout->extent;
    perform(dice, &r->head);
    if (form == BLOCKING)
        task_end(task, NULL);
    else
        task_defer(task);
}
