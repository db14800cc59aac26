/* Probes of growth with the number of requests and messages that are under way. Rank 0 sends, and rank 1 receives. */
#include "harness.h"

#include <string.h>

#define WORLD MPI_COMM_WORLD
#define EACH(i, n) for (int i = 0; i < (n); i++)

enum { SIZE = 1000, MOST = 10 * SIZE, FEW = 100 };
enum { DATA, SIGNAL };

static MPI_Request requests[MOST];
static int values[MOST], indices[MOST];

static void prepare(int n)
{
    EACH(i, n) values[i] = rank == 0 ? i : -1;
}

static void check(int n)
{
    EACH(i, n) require(values[i] == i, "wrong data arrived");
}

/* The receiver goes on once it has heard of all that the sender has done so far. */
static void catch_up(void)
{
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, SIGNAL, WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, 0, SIGNAL, WORLD, MPI_STATUS_IGNORE);
}

static void receive_all(int n)
{
    EACH(i, n) MPI_Recv(&values[i], 1, MPI_INT, 0, DATA, WORLD, MPI_STATUS_IGNORE);
}

enum call { WAITSOME, TESTSOME, WAITANY, TESTANY, WAITALL, TESTALL };

/* Says how many requests one call completed. */
static int complete(enum call call, int n)
{
    int count = 1, index;
    switch (call) {
    case WAITSOME: MPI_Waitsome(n, requests, &count, indices, no_statuses); return count;
    case TESTSOME: MPI_Testsome(n, requests, &count, indices, no_statuses); return count;
    case WAITANY: MPI_Waitany(n, requests, &index, MPI_STATUS_IGNORE); return 1;
    case TESTANY: MPI_Testany(n, requests, &index, &count, MPI_STATUS_IGNORE); return count != 0;
    case WAITALL: MPI_Waitall(n, requests, no_statuses); return n;
    default: MPI_Testall(n, requests, &count, no_statuses); return count ? n : 0;
    }
}

static void complete_by(enum call call, int n)
{
    prepare(n);
    EACH(i, n)
        if (rank == 0)
            MPI_Issend(&values[i], 1, MPI_INT, 1, DATA, WORLD, &requests[i]);
        else
            MPI_Irecv(&values[i], 1, MPI_INT, 0, DATA, WORLD, &requests[i]);
    for (int done = 0; done < n;)
        done += complete(call, n);
    check(n);
}

static void run_and_free(int n)
{
    MPI_Waitall(n, requests, no_statuses);
    EACH(i, n) MPI_Request_free(&requests[i]);
}

static void persistent_requests(int n)
{
    prepare(n);
    EACH(i, n)
        if (rank == 0)
            MPI_Ssend_init(&values[i], 1, MPI_INT, 1, DATA, WORLD, &requests[i]);
        else
            MPI_Recv_init(&values[i], 1, MPI_INT, 0, DATA, WORLD, &requests[i]);
    MPI_Startall(n, requests);
    run_and_free(n);
    check(n);
}

static void probe_and_receive(int n)
{
    static MPI_Message messages[MOST];
    prepare(n);
    if (rank == 0) {
        EACH(i, n) MPI_Isend(&values[i], 1, MPI_INT, 1, DATA, WORLD, &requests[i]);
        MPI_Waitall(n, requests, no_statuses);
    } else {
        EACH(i, n) MPI_Mprobe(0, DATA, WORLD, &messages[i], MPI_STATUS_IGNORE);
        EACH(i, n) MPI_Mrecv(&values[n - 1 - i], 1, MPI_INT, &messages[n - 1 - i], MPI_STATUS_IGNORE);
    }
    check(n);
    MPI_Barrier(WORLD);
}

static void free_active_sends(int n)
{
    prepare(n);
    EACH(i, rank == 0 ? n : 0) {
        MPI_Issend(&values[i], 1, MPI_INT, 1, DATA, WORLD, &requests[i]);
        MPI_Request_free(&requests[i]);
    }
    catch_up();
    receive_all(rank == 1 ? n : 0);
    MPI_Barrier(WORLD);
    check(n);
}

static int query(void *state, MPI_Status *status)
{
    (void)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int note_free(void *value)
{
    *(int *)value = (int)((int *)value - values);
    return MPI_SUCCESS;
}

static int ignore_cancel(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

static void generalized_requests(int n)
{
    memset(values, -1, n * sizeof *values);
    EACH(i, n) MPI_Grequest_start(query, note_free, ignore_cancel, &values[i], &requests[i]);
    EACH(i, n) MPI_Grequest_complete(requests[i]), MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    check(n);
}

/* The receiver is late, so the messages wait in the buffer or in its queue. */
static void buffered_sends(int n)
{
    enum { INTS = 20000 };
    static int message[INTS];
    int bytes = n * (int)(sizeof message + MPI_BSEND_OVERHEAD);
    void *space = buffer(0, bytes);
    if (rank == 0) {
        MPI_Buffer_attach(space, bytes);
        EACH(i, n) message[0] = message[INTS - 1] = i, MPI_Bsend(message, INTS, MPI_INT, 1, DATA, WORLD);
        catch_up();
        MPI_Buffer_detach(&space, &bytes);
    } else {
        catch_up();
        EACH(i, n) {
            MPI_Recv(message, INTS, MPI_INT, 0, DATA, WORLD, MPI_STATUS_IGNORE);
            require(message[0] == i && message[INTS - 1] == i, "wrong data arrived");
        }
    }
}

static int was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int flag;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &flag);
    return flag;
}

static void cancel_receives(enum order order, int n)
{
    EACH(i, n) MPI_Irecv(&values[i], 1, MPI_INT, rank, DATA, WORLD, &requests[i]);
    EACH(i, n) MPI_Cancel(&requests[nth(order, i, n)]);
    EACH(i, n) require(was_cancelled(&requests[i]), "a receive was not cancelled");
}

/* A library need not cancel a send, so those that it does cancel are sent again, and each value must come once. */
static void cancel_sends(enum order order, int n)
{
    prepare(n);
    if (rank == 0) {
        EACH(i, n) MPI_Issend(&values[i], 1, MPI_INT, 1, DATA, WORLD, &requests[i]);
        EACH(i, n) MPI_Cancel(&requests[nth(order, i, n)]);
        catch_up();
        EACH(i, n)
            if (was_cancelled(&requests[i]))
                MPI_Send(&values[i], 1, MPI_INT, 1, DATA, WORLD);
    } else {
        catch_up();
        receive_all(n);
        memset(indices, 0, n * sizeof *indices);
        EACH(i, n) require(values[i] >= 0 && values[i] < n && indices[values[i]]++ == 0, "wrong data arrived");
    }
    MPI_Barrier(WORLD);
}

static void exchanges(int n)
{
    EACH(i, n) {
        indices[i] = i, values[i] = -1;
        MPI_Isendrecv(&indices[i], 1, MPI_INT, 1 - rank, DATA, &values[i], 1, MPI_INT, 1 - rank, DATA, WORLD,
                      &requests[i]);
    }
    EACH(i, n) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    check(n);
}

/* All are pending on rank 0 before rank 1 starts one. */
static void pending_collectives(const MPI_Comm *comms, int count, int n)
{
    if (rank == 1)
        catch_up();
    EACH(i, n) {
        values[i] = rank == 0 ? i + 5 : -5;
        MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comms[i % count], &requests[i]);
    }
    if (rank == 0)
        catch_up();
    EACH(i, n) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    check(n);
}

static void collectives_on_copies(int n)
{
    static MPI_Comm comms[10 * FEW];
    EACH(i, n) MPI_Comm_dup(WORLD, &comms[i]);
    pending_collectives(comms, n, n);
    EACH(i, n) MPI_Comm_free(&comms[i]);
}

static void partitioned_requests(int count, int partitions)
{
    prepare(count * partitions);
    EACH(i, count) {
        int *data = &values[i * partitions];
        if (rank == 0)
            MPI_Psend_init(data, partitions, 1, MPI_INT, 1, DATA, WORLD, MPI_INFO_NULL, &requests[i]);
        else
            MPI_Precv_init(data, partitions, 1, MPI_INT, 0, DATA, WORLD, MPI_INFO_NULL, &requests[i]);
    }
    MPI_Startall(count, requests);
    EACH(i, rank == 0 ? count : 0) EACH(k, partitions) MPI_Pready(nth(SCATTERED, k, partitions), requests[i]);
    EACH(i, count) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    run_and_free(count);
    check(count * partitions);
}

GROWTH(waitsome, complete_by(WAITSOME, n))
GROWTH(testsome, complete_by(TESTSOME, n))
GROWTH(waitany, complete_by(WAITANY, n))
GROWTH(testany, complete_by(TESTANY, n))
GROWTH(waitall, complete_by(WAITALL, n))
GROWTH(testall, complete_by(TESTALL, n))
GROWTH(persistent, persistent_requests(n))
GROWTH(matched_probes, probe_and_receive(n))
GROWTH(freed_requests, free_active_sends(n))
GROWTH(generalized, generalized_requests(n))
GROWTH(buffered, buffered_sends(n))
GROWTH(receives_oldest, cancel_receives(OLDEST_FIRST, n))
GROWTH(receives_newest, cancel_receives(NEWEST_FIRST, n))
GROWTH(receives_scattered, cancel_receives(SCATTERED, n))
GROWTH(sends_oldest, cancel_sends(OLDEST_FIRST, n))
GROWTH(sends_newest, cancel_sends(NEWEST_FIRST, n))
GROWTH(sends_scattered, cancel_sends(SCATTERED, n))
GROWTH(isendrecv, exchanges(n))
GROWTH(collectives, pending_collectives((MPI_Comm[]){WORLD}, 1, n))
GROWTH(collectives_on_many, collectives_on_copies(n))
GROWTH(partitioned, partitioned_requests(n, 1))
GROWTH(partitions, partitioned_requests(1, n))

const struct probe probes[] = {
    {"growth-waitsome", waitsome, SIZE},
    {"growth-testsome", testsome, SIZE},
    {"growth-waitany", waitany, SIZE},
    {"growth-testany", testany, SIZE},
    {"growth-waitall", waitall, SIZE},
    {"growth-testall", testall, SIZE},
    {"growth-persistent", persistent, SIZE},
    {"growth-matched-probes", matched_probes, SIZE},
    {"growth-freed-requests", freed_requests, SIZE},
    {"growth-generalized", generalized, SIZE},
    /* Even the smaller buffer is too large for a core's own cache. */
    {"growth-buffered", buffered, 400},
    {"growth-cancel-receives-oldest", receives_oldest, SIZE},
    {"growth-cancel-receives-newest", receives_newest, SIZE},
    {"growth-cancel-receives-scattered", receives_scattered, SIZE},
    {"growth-cancel-sends-oldest", sends_oldest, SIZE},
    {"growth-cancel-sends-newest", sends_newest, SIZE},
    {"growth-cancel-sends-scattered", sends_scattered, SIZE},
    {"growth-isendrecv", isendrecv, SIZE / 2},
    {"growth-collectives", collectives, SIZE / 2},
    /* MPICH has 2,048 communicators. */
    {"growth-collectives-on-many", collectives_on_many, FEW},
    {"growth-partitioned", partitioned, SIZE / 2},
    {"growth-partitions", partitions, SIZE},
    {NULL, NULL, 0},
};
