/* Ranks are killed at random moments, in each kind of call and in the recovery itself. The survivors revoke, shrink and
 * go on. Whatever succeeds must have the right data, and whatever fails must leave its buffer alone from then on.
 * CHAOS_SEED chooses the victims, the moments and the calls; six seeds in a row go through all the calls. */
#include "ulfm.h"

#include "coll/forms.h"

#include <time.h>

enum { RANKS = 8, VICTIMS = 6, ROUNDS = 4, MOST = 48 * KIB, SCRUBBED = 0xee };

static MPI_Comm comm;
static int me, members, form, count, *sent, *received;
static uint64_t seed, history;

/* What rank `from` gives at a position of its buffer. */
static int given(int from, int position)
{
    return value_of(from, form, position) % 1000003;
}

static int sum_of(int ranks, int position)
{
    int sum = 0;
    while (ranks-- > 0)
        sum += given(ranks, position);
    return sum;
}

/* If the call succeeded, checks `length` received items, in which `at` is the position. */
#define CHECKED(call, length, want)                                \
    const int code = (call);                                       \
    for (int at = 0; code == MPI_SUCCESS && at < (length); at++) \
        EXPECT_EQ(received[at], want);                             \
    return code

#define OUT sent, count, MPI_INT
#define IN received, count, MPI_INT
#define SUM(items) sent, received, items, MPI_INT, MPI_SUM
#define LEFT ((me + members - 1) % members)
#define RIGHT ((me + 1) % members)
#define ROOT (form % members)

/* Waits for both requests, whatever becomes of either. */
static int finish_pair(MPI_Request requests[2])
{
    MPI_Status statuses[2];

    if (MPI_Waitall(2, requests, statuses) == MPI_SUCCESS)
        return MPI_SUCCESS;
    EXPECT_OK(MPIX_Comm_revoke(comm));
    for (int i = 0; i < 2; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    return statuses[statuses[0].MPI_ERROR == MPI_SUCCESS || statuses[0].MPI_ERROR == MPI_ERR_PENDING].MPI_ERROR;
}

static int sendrecv(void)
{
    CHECKED(MPI_Sendrecv(OUT, RIGHT, 0, IN, LEFT, 0, comm, MPI_STATUS_IGNORE), count, given(LEFT, at));
}

static int wildcard(void)
{
    MPI_Request requests[2];
    EXPECT_OK(MPI_Irecv(IN, MPI_ANY_SOURCE, 0, comm, &requests[0]));
    EXPECT_OK((form % 2 ? MPI_Issend : MPI_Isend)(OUT, RIGHT, 0, comm, &requests[1]));
    CHECKED(finish_pair(requests), count, given(LEFT, at));
}

static int probe(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Message message;

    EXPECT_OK(MPI_Isend(OUT, RIGHT, 0, comm, &requests[1]));
    const int probed = MPI_Mprobe(LEFT, 0, comm, &message, MPI_STATUS_IGNORE);
    EXPECT_OK(probed == MPI_SUCCESS ? MPI_Imrecv(IN, &message, &requests[0]) : MPIX_Comm_revoke(comm));
    const int finished = finish_pair(requests);
    CHECKED(probed == MPI_SUCCESS ? finished : probed, count, given(LEFT, at));
}

static int barrier(void)
{
    MPI_Request request;
    return form % 2 ? finish(NONBLOCKING, MPI_Ibarrier(comm, &request), &request) : MPI_Barrier(comm);
}

static int bcast(void)
{
    CHECKED(RUN(form, Bcast, Ibcast, me == ROOT ? sent : received, count, MPI_INT, ROOT, comm), me == ROOT ? 0 : count,
            given(ROOT, at));
}

static int gather(void)
{
    CHECKED(RUN(form, Gather, Igather, OUT, IN, ROOT, comm), me == ROOT ? members * count : 0,
            given(at / count, at % count));
}

static int scatter(void)
{
    CHECKED(RUN(form, Scatter, Iscatter, OUT, IN, ROOT, comm), count, given(ROOT, me * count + at));
}

static int allgather(void)
{
    CHECKED(RUN(form, Allgather, Iallgather, OUT, IN, comm), members * count, given(at / count, at % count));
}

static int alltoall(void)
{
    CHECKED(RUN(form, Alltoall, Ialltoall, OUT, IN, comm), members * count, given(at / count, me * count + at % count));
}

/* The counts and places of even blocks, for the calls that take uneven ones. */
#define BLOCKS const struct blocks blocks = lay_out(members, count, true, 0)
#define EACH(buffer) buffer, in_width(form, &blocks.counts), in_width(form, &blocks.places), MPI_INT

static int allgatherv(void)
{
    BLOCKS;
    CHECKED(RUN(form, Allgatherv, Iallgatherv, OUT, EACH(received), comm), members * count,
            given(at / count, at % count));
}

static int alltoallv(void)
{
    BLOCKS;
    CHECKED(RUN(form, Alltoallv, Ialltoallv, EACH(sent), EACH(received), comm), members * count,
            given(at / count, me * count + at % count));
}

static int reduce(void)
{
    CHECKED(RUN(form, Reduce, Ireduce, SUM(count), ROOT, comm), me == ROOT ? count : 0, sum_of(members, at));
}

static int allreduce(void)
{
    CHECKED(RUN(form, Allreduce, Iallreduce, SUM(count), comm), count, sum_of(members, at));
}

static int reduce_scatter(void)
{
    CHECKED(RUN(form, Reduce_scatter_block, Ireduce_scatter_block, SUM(count), comm), count,
            sum_of(members, me * count + at));
}

static int scan(void)
{
    CHECKED(RUN(form, Scan, Iscan, SUM(count), comm), count, sum_of(me + 1, at));
}

static int exscan(void)
{
    CHECKED(RUN(form, Exscan, Iexscan, SUM(count), comm), me == 0 ? 0 : count, sum_of(me, at));
}

/* Some ranks may get a new communicator and others not, so they agree before they use it. */
static int agreed(int code)
{
    int flag = code == MPI_SUCCESS;
    if (!flag)
        EXPECT_OK(MPIX_Comm_revoke(comm));
    const int outcome = MPIX_Comm_agree(comm, &flag);
    return outcome != MPI_SUCCESS ? outcome : flag ? MPI_SUCCESS : MPIX_ERR_REVOKED;
}

static int neighbours(void)
{
    MPI_Comm ring;
    const int made = MPI_Cart_create(comm, 1, &members, &(int){1}, 0, &ring);
    int outcome = agreed(made);

    if (outcome != MPI_SUCCESS && made == MPI_SUCCESS)
        MPI_Comm_free(&ring);
    if (outcome != MPI_SUCCESS)
        return outcome;
    for (int i = 0; i < 20 && outcome == MPI_SUCCESS; i++)
        outcome = RUN(form, Neighbor_allgather, Ineighbor_allgather, OUT, IN, ring);
    MPI_Comm_free(&ring);
    CHECKED(agreed(outcome), 2 * count, given(at < count ? LEFT : RIGHT, at % count));
}

static int construct(void)
{
    MPI_Comm made;
    const int code = form % 2 ? MPI_Comm_split(comm, me % 2, 0, &made) : MPI_Comm_dup(comm, &made);
    int place = -1;

    if (code == MPI_SUCCESS) {
        MPI_Comm_rank(made, &place);
        EXPECT_EQ(place, form % 2 ? me / 2 : me);
        MPI_Comm_free(&made);
    }
    return code;
}

static int use_window(bool passive)
{
    MPI_Win window;
    int outcome = MPI_Win_create(received, count * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &window);

    if (outcome != MPI_SUCCESS)
        return outcome;
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    for (int i = 0; i < 5 && outcome == MPI_SUCCESS; i++) {
        outcome = passive ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, RIGHT, 0, window) : MPI_Win_fence(0, window);
        if (outcome == MPI_SUCCESS)
            outcome = MPI_Put(OUT, RIGHT, 0, count, MPI_INT, window);
        const int closed = passive ? MPI_Win_unlock(RIGHT, window) : MPI_Win_fence(0, window);
        outcome = outcome == MPI_SUCCESS ? closed : outcome;
    }
    EXPECT_OK(MPI_Win_free(&window));
    /* A window is freed without an error even if its last barrier failed. */
    CHECKED(outcome == MPI_SUCCESS ? MPI_Barrier(comm) : outcome, count, given(LEFT, at));
}

static int fence(void)
{
    return use_window(false);
}

static int lock(void)
{
    return use_window(true);
}

static int file(void)
{
    char name[32];
    MPI_File handle;

    /* Ranks of an earlier communicator may still be writing to its file. */
    snprintf(name, sizeof name, "data-%d", members);
    int outcome = MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle);
    if (outcome != MPI_SUCCESS)
        return outcome;
    outcome = MPI_File_write_at_all(handle, (MPI_Offset)me * count * sizeof(int), OUT, MPI_STATUS_IGNORE);
    if (outcome == MPI_SUCCESS)
        outcome = MPI_File_read_at_all(handle, (MPI_Offset)me * count * sizeof(int), IN, MPI_STATUS_IGNORE);
    const int closed = MPI_File_close(&handle);
    CHECKED(outcome == MPI_SUCCESS ? closed : outcome, count, given(me, at));
}

static int agree(void)
{
    MPI_Request request;
    int flag = ~(1 << rank);
    const int code = form % 2 ? finish(NONBLOCKING, MPIX_Comm_iagree(comm, &flag, &request), &request)
                              : MPIX_Comm_agree(comm, &flag);

    history = mix(history ^ (uint64_t)code << 32 ^ (unsigned)flag);
    EXPECT(~flag >> rank & 1);
    EXPECT_EQ(~flag | failed_in(comm), members_of(comm));
    EXPECT_EQ((unsigned)~flag == members_of(comm), code == MPI_SUCCESS);
    return code;
}

static MPI_Comm shrunk(void)
{
    MPI_Request request;
    MPI_Comm smaller;

    EXPECT_OK(history % 2 ? finish(NONBLOCKING, MPIX_Comm_ishrink(comm, &smaller, &request), &request)
                          : MPIX_Comm_shrink(comm, &smaller));
    history = mix(history ^ members_of(smaller));
    return smaller;
}

static int shrink(void)
{
    MPI_Comm smaller = shrunk();
    const bool is_whole = members_of(smaller) == members_of(comm);

    MPI_Comm_free(&smaller);
    return is_whole ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED;
}

#define CALL(function) {#function, function}
static const struct {
    const char *name;
    int (*run)(void);
} CALLS[] = {CALL(sendrecv),  CALL(barrier),   CALL(agree),      CALL(alltoallv), CALL(wildcard),  CALL(bcast),
             CALL(shrink),    CALL(scan),      CALL(probe),      CALL(gather),    CALL(construct), CALL(exscan),
             CALL(allreduce), CALL(scatter),   CALL(fence),      CALL(reduce),    CALL(allgather), CALL(lock),
             CALL(alltoall),  CALL(neighbours), CALL(allgatherv), CALL(file),      CALL(reduce_scatter), CALL(agree)};

static int run(int call, int step)
{
    static const int COUNTS[] = {1, 300, 1, 5000, 7, MOST, 2};

    form = step % FORMS;
    count = COUNTS[step % LENGTH(COUNTS)];
    context("seed %d, %s, form %d, count %d", (int)seed, CALLS[call].name, form, count);
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    for (int at = 0; at < members * count; at++)
        sent[at] = given(me, at), received[at] = -1;
    return CALLS[call].run();
}

/* The kernel kills this process after a time that is spread over many orders of magnitude. */
static void doom(int longest_bits)
{
    static bool is_doomed;
    const uint64_t chance = mix(seed * RANKS + rank);
    const long delay = 1000 + (long)((chance >> 8) % (1000u << (longest_bits - chance % 5)));
    timer_t timer;

    if (is_doomed)
        return;
    is_doomed = true;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    EXPECT_EQ(timer_create(CLOCK_MONOTONIC, &death, &timer), 0);
    EXPECT_EQ(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay}, NULL), 0);
}

/* Repeats a call until it fails, and recovers. The rank `second` is killed during the recovery, or soon after. */
static void work_and_recover(int call, int second)
{
    const size_t bytes = RANKS * MOST * sizeof(int);
    int code = MPI_SUCCESS;

    for (int step = (int)(history % 42); code == MPI_SUCCESS; step++)
        code = run(call, step);
    EXPECT(code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_PROC_FAILED_PENDING || code == MPIX_ERR_REVOKED);
    memset(received, SCRUBBED, bytes);
    if (rank == second)
        doom(10);
    EXPECT_OK(MPIX_Comm_revoke(comm));
    MPI_Comm smaller = shrunk();
    EXPECT_BYTES(received, bytes, SCRUBBED);
    if (comm != WORLD)
        MPI_Comm_free(&comm);
    comm = smaller;
}

CASE(survivors_of_random_kills_shrink_and_finish, .ranks = {RANKS}, LOSING(VICTIMS),
     .variants = {"CHAOS_SEED=1 " TCP, "CHAOS_SEED=2", "CHAOS_SEED=3 " TCP, "CHAOS_SEED=4 nocma", "CHAOS_SEED=5 " TCP})
{
    int order[RANKS] = {0};
    unsigned doomed = 0;
    uint64_t extremes[2];

    history = seed = getenv("CHAOS_SEED") ? strtoull(getenv("CHAOS_SEED"), NULL, 10) : 0;
    sent = zeroed(RANKS * MOST, sizeof(int));
    received = zeroed(RANKS * MOST, sizeof(int));
    for (int i = 1; i < RANKS; i++) {
        /* Every third seed kills in the order of the ranks, which is that of the coordinators. */
        const int other = seed % 3 == 0 ? i : (int)(mix(seed << 8 | i) % (i + 1));
        order[i] = order[other], order[other] = i;
    }
    errors_return();
    comm = WORLD;
    for (int round = 0, next = 0; round < ROUNDS; round++) {
        const int first = order[next++], second = (round + seed / 6) % 2 ? order[next++] : -1;
        doomed |= 1u << first | (second < 0 ? 0 : 1u << second);
        if (rank == first)
            doom(15);
        while (members_of(comm) & (round == ROUNDS - 1 ? doomed : 1u << first))
            work_and_recover((int)((seed * ROUNDS + round) % LENGTH(CALLS)), second);
    }
    EXPECT_EQ(members_of(comm), members_of(WORLD) & ~doomed);
    EXPECT_EQ(failed_in(WORLD), doomed);
    for (int call = 0; call < LENGTH(CALLS); call++)
        EXPECT_OK(run(call, call));
    EXPECT_OK(MPI_Allreduce((uint64_t[]){history, ~history}, extremes, 2, MPI_UINT64_T, MPI_BAND, comm));
    EXPECT_EQ(extremes[0], ~extremes[1]);
    EXPECT_OK(MPI_Comm_free(&comm));
}
