/* When collectives get shared memory, how much of it, and how they do without. */
#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "forms.h"

#define WITH_SM .env = "FERRULE_BTL=self,sm"
#define AT_ONCE .env = "FERRULE_BTL=self,sm FERRULE_COLL_SM_THRESHOLD=0"

/* The pools that this process has open, and the memory that all ranks have touched in them. */
struct pools {
    int count;
    long kib;
};

static struct pools pools(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    struct pools found = {0, 0};

    for (struct dirent *entry; (entry = readdir(descriptors));) {
        char target[100] = "";
        struct stat file;
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strstr(target, "ferrule-coll") && fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0) {
            found.count++;
            found.kib += file.st_blocks / 2;
        }
    }
    closedir(descriptors);
    return found;
}

static void use(MPI_Comm comm, int times)
{
    for (int i = 0; i < times; i++)
        expect_usable(comm);
}

static void sum_vector(MPI_Comm comm, int count, int seed)
{
    int *values = zeroed(count, sizeof(int)), members;

    MPI_Comm_size(comm, &members);
    for (int i = 0; i < count; i++)
        values[i] = seed + i;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < count; i++)
        EXPECT_EQ(values[i], members * (seed + i));
    free(values);
}

CASE(a_pool_comes_with_use_and_serves_all_communicators, .ranks = {2, 3}, WITH_SM, .ferrule_only = true)
{
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    use(comm, 3);
    EXPECT_EQ(pools().count, 0);
    use(comm, 20);
    EXPECT_EQ(pools().count, 1);
    MPI_Comm_free(&comm);
    use(WORLD, 20);
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    use(comm, 20);
    EXPECT_EQ(pools().count, 1);
    MPI_Comm_free(&comm);
}

CASE(the_tunable_turns_it_off, .ranks = {2}, .env = "FERRULE_COLL_SM_ENABLE=0", .ferrule_only = true)
{
    use(WORLD, 200);
    EXPECT_EQ(pools().count, 0);
}

/* One call touches 512 bytes a rank, so the pool grows only if each of these calls is in shared memory. */
CASE(every_new_communicator_and_form_has_it_from_the_first_call, .ranks = {2}, WITH_SM, .ferrule_only = true)
{
    enum { COMMS = 100 };
    static MPI_Comm comms[3][COMMS];
    MPI_Group group;
    int sum;

    use(WORLD, 20);
    MPI_Comm_group(WORLD, &group);
    for (int way = 0; way < 3; way++) {
        const long before = pools().kib;
        for (int i = 0; i < COMMS; i++) {
            MPI_Comm *comm = &comms[way][i];
            EXPECT_OK(way == 0   ? MPI_Comm_dup(WORLD, comm)
                      : way == 1 ? MPI_Comm_split(WORLD, 0, -rank, comm)
                                 : MPI_Comm_create_group(WORLD, group, 0, comm));
            EXPECT_OK(RUN(way % 2, Allreduce, Iallreduce, &i, &sum, 1, MPI_INT, MPI_SUM, *comm));
            EXPECT_EQ(sum, size * i);
        }
        EXPECT_GE(pools().kib - before, COMMS);
    }
    for (int i = 0; i < 3 * COMMS; i++)
        MPI_Comm_free(&comms[i / COMMS][i % COMMS]);
    MPI_Group_free(&group);
}

CASE(short_lived_communicators_reuse_their_memory, .ranks = {2, 3}, AT_ONCE, .ferrule_only = true)
{
    use(WORLD, 1);
    for (int i = 0; i < 300; i++) {
        MPI_Comm comm;
        MPI_Request request;
        int value = rank == 0 ? i : -1;

        MPI_Comm_dup(WORLD, &comm);
        use(comm, i % 20);
        sum_vector(comm, 4000, i);
        MPI_Ibcast(&value, 1, MPI_INT, 0, comm, &request);
        MPI_Comm_free(&comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(value, i);
    }
    EXPECT_LE(pools().kib, 300 * size);
}

/* With buffers of its own, each would take 100 KiB a rank. */
CASE(many_communicators_share_their_buffers, .ranks = {2, 3}, AT_ONCE, .ferrule_only = true)
{
    enum { COMMS = 400 };
    MPI_Comm comms[COMMS];

    use(WORLD, 1);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < 2 * COMMS; i++)
        sum_vector(comms[i % COMMS], 50 * KIB / sizeof(int), i);
    EXPECT_LE(pools().kib, 30 * COMMS * size);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

/* The root has freed each communicator, and used others, before the last rank reads any of them. */
CASE(memory_is_not_reused_while_a_rank_has_yet_to_read_it, .ranks = {2, 3}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm FERRULE_COLL_SM_THRESHOLD=0 FERRULE_MPI_CHECK=0")
{
    enum { COMMS = 60 };
    MPI_Comm comms[COMMS];
    char data[2000];

    use(WORLD, 1);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    if (rank == size - 1)
        await_flag("sent");
    for (int i = 0; i < COMMS; i++) {
        const int bytes = i % 2 ? sizeof data : 100;
        fill(data, bytes, rank == 0 ? i : COMMS);
        MPI_Bcast(data, bytes, MPI_BYTE, 0, comms[i]);
        EXPECT_FILLED(data, bytes, i);
        MPI_Comm_free(&comms[i]);
    }
    if (rank == 0)
        raise_flag("sent");
}

CASE(if_one_rank_cannot_have_the_pool_none_uses_it_until_later, .ranks = {3}, WITH_SM, .ferrule_only = true)
{
    struct rlimit usual;

    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
    /* Every pair connects while it still can. */
    MPI_Alltoallv((char[]){0}, (int[3]){0}, (int[3]){0}, MPI_CHAR, (char[]){0}, (int[3]){0}, (int[3]){0}, MPI_CHAR, WORLD);
    for (int unlucky = 0; unlucky < 2; unlucky++) {
        MPI_Comm comm;

        MPI_Comm_dup(WORLD, &comm);
        if (rank == 2 * unlucky)
            EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
        use(comm, 30);
        EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
        EXPECT_EQ(pools().count, unlucky == 1 && rank < 2);
        use(comm, unlucky * 150);
        EXPECT_EQ(pools().count, unlucky);
        MPI_Comm_free(&comm);
    }
}

CASE(ranks_in_different_calls_are_reported_as_a_deadlock, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm FERRULE_COLL_SM_THRESHOLD=0 FERRULE_MPI_CHECK=0",
     .dies_saying = "rank 1: in MPI_Allreduce, waiting for the other ranks of MPI_COMM_WORLD")
{
    use(WORLD, 1);
    if (rank == 0)
        MPI_Barrier(WORLD);
    else
        MPI_Allreduce(MPI_IN_PLACE, &rank, 0, MPI_INT, MPI_SUM, WORLD);
}

static MPI_Comm nested;
static int nested_calls;

static void sum_and_call_mpi(void *in, void *inout, int *count, MPI_Datatype *type)
{
    EXPECT_ERROR(MPI_Barrier(WORLD), MPI_ERR_OTHER, "in use by another blocking collective");
    EXPECT_OK(MPI_Barrier(nested));
    MPI_Reduce_local(in, inout, *count, *type, MPI_SUM);
    nested_calls++;
}

CASE(an_operation_may_call_mpi_on_another_communicator, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm FERRULE_COLL_SM_THRESHOLD=0 FERRULE_MPI_CHECK=0")
{
    MPI_Op op;
    int sum = rank + 1;

    errors_return();
    MPI_Comm_dup(WORLD, &nested);
    MPI_Op_create(sum_and_call_mpi, true, &op);
    EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD));
    EXPECT_EQ(sum, 3);
    EXPECT_EQ(nested_calls, 1);
    use(WORLD, 2);
    MPI_Op_free(&op);
    MPI_Comm_free(&nested);
}

/* So many go by a tree. Its sums must have the bits of MPI_Reduce, whose root combines all operands itself. */
CASE(a_host_may_have_any_number_of_ranks, .ranks = {140}, .ferrule_only = true, .seconds = 180,
     .env = "FERRULE_BTL=self,sm FERRULE_COLL_SM_THRESHOLD=0 FERRULE_MPI_CHECK=0")
{
    enum { COUNT = 3000 };
    static double terms[COUNT], sums[COUNT], at_root[COUNT];
    int ranks[140];

    for (int i = 0; i < COUNT; i++)
        terms[i] = (double)(mix((uint64_t)rank << 32 | (uint64_t)i) >> 11) / 3e15 - 1;
    MPI_Barrier(WORLD);
    EXPECT_EQ(pools().count, 1);
    for (int count = 3; count <= COUNT; count *= 10) {
        EXPECT_OK(RUN(count % 7 % FORMS, Allreduce, Iallreduce, terms, sums, count, MPI_DOUBLE, MPI_SUM, WORLD));
        MPI_Reduce(terms, at_root, count, MPI_DOUBLE, MPI_SUM, 77, WORLD);
        MPI_Bcast(at_root, count, MPI_DOUBLE, 77, WORLD);
        for (int i = 0; i < count; i++)
            EXPECT_REAL_EQ(sums[i], at_root[i]);
    }
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, WORLD);
    for (int i = 0; i < size; i++)
        EXPECT_EQ(ranks[i], i);
    errors_return();
    EXPECT_CLASS(MPI_Allreduce(terms, sums, rank == 99 ? COUNT : 1, MPI_DOUBLE, MPI_SUM, WORLD), MPI_ERR_COUNT);
    use(WORLD, 2);
}

/* The standard lets a broadcast wait for everyone, but programs exist that need a short one not to. */
CASE(a_short_broadcast_or_reduction_does_not_wait_for_the_others, .ranks = {2}, WITH_SM, .ferrule_only = true)
{
    for (int round = 0; round < 100; round++) {
        int value = round, sum = 0;
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 1, WORLD);
        EXPECT_EQ(sum, rank == 1 ? 2 * round : 0);
        if (rank == 0)
            MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
        if (round == 50)
            MPI_Barrier(WORLD);
    }
    EXPECT_EQ(pools().count, 1);
}

/* One rank is always some calls behind, and the others never wait for it to catch up. */
CASE(broadcasts_alone_get_a_pool_without_waiting_for_all, .ranks = {2, 5}, WITH_SM, .ferrule_only = true)
{
    enum { LEAD = 20 };

    for (int call = 0; call < 15 * LEAD; call++) {
        int value = rank == 0 ? call : -1;
        if (rank == size - 1 && call % LEAD == 0)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        EXPECT_EQ(value, call);
        if (rank == 0 && call % LEAD == LEAD - 1)
            MPI_Ssend(NULL, 0, MPI_INT, size - 1, 0, WORLD);
    }
    EXPECT_EQ(pools().count, 1);
    EXPECT(pools().kib > 4);
}

CASE(a_communicator_may_be_freed_or_synchronized_during_its_vote, .ranks = {2, 5}, WITH_SM, .ferrule_only = true)
{
    MPI_Comm comms[8];

    for (int i = 0; i < LENGTH(comms); i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < LENGTH(comms); i++) {
        for (int call = 0; call < 65 + 9 * i; call++) {
            int sum = 0;
            EXPECT_OK(RUN(call % 2, Reduce, Ireduce, &call, &sum, 1, MPI_INT, MPI_SUM, i % size, comms[i]));
            EXPECT_EQ(sum, rank == i % size ? size * call : 0);
        }
        if (i % 2)
            use(comms[i], 2);
        MPI_Comm_free(&comms[i]);
    }
    for (int call = 0; call < 57; call++)
        MPI_Bcast(&(int){0}, 1, MPI_INT, 0, WORLD);
}
