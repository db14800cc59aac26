/* The program's own operations, and local reductions. */
#include <limits.h>
#include <stddef.h>
#include <sys/mman.h>

#include "forms.h"

static MPI_Datatype expected_type;

static void subtract(void *left, void *right, int *count, MPI_Datatype *type)
{
    EXPECT(*type == expected_type);
    for (int i = 0; i < *count; i++)
        ((int *)right)[i] = ((int *)left)[i] - ((int *)right)[i];
}

CASE(a_local_reduction_puts_the_input_on_the_left, .ranks = {1})
{
    int in[3] = {10, 20, 30}, inout[3] = {1, 2, 3}, commutes;
    MPI_Op op;

    expected_type = MPI_INT;
    MPI_Op_create(subtract, 0, &op);
    MPI_Reduce_local(in, inout, 2, MPI_INT, op);
    EXPECT(inout[0] == 9 && inout[1] == 18 && inout[2] == 3);
    MPI_Reduce_local(in, inout, 3, MPI_INT, MPI_SUM);
    EXPECT(inout[0] == 19 && inout[1] == 38 && inout[2] == 33);

    MPI_Op_commutative(op, &commutes);
    EXPECT_EQ(commutes, 0);
    MPI_Op_free(&op);
    EXPECT(op == MPI_OP_NULL);
    MPI_Op_create(subtract, 1, &op);
    MPI_Op_commutative(op, &commutes);
    EXPECT_EQ(commutes, 1);
    MPI_Op_commutative(MPI_MAXLOC, &commutes);
    EXPECT_EQ(commutes, 1);
    MPI_Op_free(&op);
}

struct record {
    char unsent;
    short tally;
    double weight;
    char last;
};

static void add_records(void *left, void *right, int *count, MPI_Datatype *type)
{
    struct record *first = left, *second = right;
    int bytes;

    MPI_Type_size(*type, &bytes);
    EXPECT_EQ(bytes, sizeof(short) + sizeof(double) + 1);
    EXPECT_EQ((uintptr_t)left % _Alignof(struct record) + (uintptr_t)right % _Alignof(struct record), 0);
    for (int i = 0; i < *count; i++) {
        second[i].tally += first[i].tally;
        second[i].weight += first[i].weight;
    }
}

/* Both peers hand the function misaligned records. */
CASE(a_pending_reduction_outlives_its_operation_type_and_communicator, .ranks = {3}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    enum { COUNT = 9000 };
    static struct record mine[COUNT], sums[COUNT];
    const MPI_Aint places[] = {offsetof(struct record, tally), offsetof(struct record, weight),
                               offsetof(struct record, last)};
    MPI_Datatype fields, record;
    MPI_Request request;
    MPI_Comm comm;
    MPI_Op op;

    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE, MPI_CHAR}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct record), &record);
    MPI_Type_commit(&record);
    MPI_Op_create(add_records, 0, &op);
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < COUNT; i++) {
        mine[i] = (struct record){'m', (short)i, rank, (char)rank};
        sums[i].unsent = 's';
    }
    nap(20 * rank);
    MPI_Iallreduce(mine, sums, COUNT, record, op, comm, &request);
    MPI_Type_free(&fields);
    MPI_Type_free(&record);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        EXPECT(sums[i].unsent == 's' && sums[i].tally == 3 * i && sums[i].last == 2);
        EXPECT_REAL_EQ(sums[i].weight, 3);
    }
}

enum { WIDE = 50000 };

static void add_wide(void *left, void *right, int *count, MPI_Datatype *type)
{
    EXPECT(*type == expected_type);
    for (int i = 0; i < *count * WIDE; i++)
        ((int *)right)[i] += ((int *)left)[i];
}

CASE(an_item_is_never_split_however_wide, .ranks = {2, 3}, PATHS)
{
    static int mine[3][WIDE], sums[3][WIDE];
    MPI_Op op;

    MPI_Type_contiguous(WIDE, MPI_INT, &expected_type);
    MPI_Type_commit(&expected_type);
    MPI_Op_create(add_wide, 1, &op);
    for (int i = 0; i < 3 * WIDE; i++)
        mine[i / WIDE][i % WIDE] = i;
    MPI_Allreduce(mine, sums, 3, expected_type, op, WORLD);
    for (int i = 0; i < 3 * WIDE; i++)
        EXPECT_EQ(sums[i / WIDE][i % WIDE], i * size);
    MPI_Reduce_scatter_block(mine, sums, 1, expected_type, op, WORLD);
    for (int i = 0; i < WIDE; i++)
        EXPECT_EQ(sums[0][i], (rank * WIDE + i) * size);
    MPI_Op_free(&op);
    MPI_Type_free(&expected_type);
}

#if MPI_VERSION >= 4
static char *next_left, *next_right;

/* Only follows the addresses, so the test needs no memory. */
static void follow_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    EXPECT(left == next_left && right == next_right && *count > 0 && *type == MPI_SHORT);
    next_left += *count * sizeof(short);
    next_right += *count * sizeof(short);
}

static void follow(void *left, void *right, int *count, MPI_Datatype *type)
{
    follow_large(left, right, &(MPI_Count){*count}, type);
}

/* MPICH refuses a count that the function cannot take. */
CASE(a_count_beyond_int_reaches_both_kinds_of_function, .ranks = {1}, .ferrule_only = true)
{
    const MPI_Count count = 2 * (MPI_Count)INT_MAX + 5;
    const size_t bytes = count * sizeof(short);
    char *memory = mmap(NULL, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    MPI_Op ops[2];

    EXPECT(memory != MAP_FAILED);
    MPI_Op_create(follow, 1, &ops[0]);
    MPI_Op_create_c(follow_large, 1, &ops[1]);
    for (int i = 0; i < 2; i++) {
        next_left = memory;
        next_right = memory + bytes;
        MPI_Reduce_local_c(next_left, next_right, count, MPI_SHORT, ops[i]);
        EXPECT(next_left == memory + bytes && next_right == memory + 2 * bytes);
        MPI_Op_free(&ops[i]);
    }
}
#endif
