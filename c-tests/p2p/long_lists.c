/* The wait and test calls on thousands of requests, and thousands of buffered and partitioned sends at once. */
#include "check.h"

#define EACH(i, n) for (int i = 0; i < (n); i++)

enum { MANY = 5000, SENDER = 0, RECEIVER = 1 };
enum { WAITANY, TESTANY, WAITSOME, TESTSOME, CALLS };

static MPI_Request requests[MANY];
static int values[MANY], indices[MANY];

/* Visits each of 0 to MANY - 1 once as `i` does: upward, downward or scattered. */
static int nth(int order, int i)
{
    return order == 0 ? i : order == 1 ? MANY - 1 - i : (int)((int64_t)i * 7919 % MANY);
}

/* Returns how many indices it has stored, or MPI_UNDEFINED if no request is active. */
static int complete_some(int call)
{
    int count = 1, found = true;
    if (call == WAITANY)
        MPI_Waitany(MANY, requests, indices, MPI_STATUS_IGNORE);
    else if (call == TESTANY)
        MPI_Testany(MANY, requests, indices, &found, MPI_STATUS_IGNORE);
    else
        (call == WAITSOME ? MPI_Waitsome : MPI_Testsome)(MANY, requests, &count, indices, MPI_STATUSES_IGNORE);
    return call >= WAITSOME ? count : !found ? 0 : indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
}

CASE(each_request_is_reported_once_and_with_its_data, .ranks = {2})
{
    EACH(turn, 3 * CALLS) {
        static bool is_reported[MANY];
        int reported = 0;

        context("call %d, order %d", turn / 3, turn % 3);
        memset(is_reported, 0, sizeof is_reported);
        EACH(i, MANY) {
            const int tag = rank == SENDER ? nth(turn % 3, i) : i;
            values[i] = rank == SENDER ? turn + tag : -1;
            if (rank == SENDER)
                MPI_Issend(&values[i], 1, MPI_INT, RECEIVER, tag, WORLD, &requests[i]);
            else
                MPI_Irecv(&values[i], 1, MPI_INT, SENDER, tag, WORLD, &requests[i]);
        }
        for (int count; (count = complete_some(turn / 3)) != MPI_UNDEFINED; reported += count)
            EACH(i, count) {
                EXPECT(!is_reported[indices[i]] && requests[indices[i]] == MPI_REQUEST_NULL);
                EXPECT(rank == SENDER || values[indices[i]] == turn + indices[i]);
                is_reported[indices[i]] = true;
            }
        EXPECT_EQ(reported, MANY);
    }
}

CASE(a_long_wait_wakes_for_its_one_live_request, .ranks = {2})
{
    EACH(call, CALLS) {
        const int live = nth(2, call + 1);
        if (rank == SENDER) {
            nap(20);
            MPI_Send(&call, 1, MPI_INT, RECEIVER, 0, WORLD);
            continue;
        }
        EACH(i, MANY)
            requests[i] = MPI_REQUEST_NULL;
        MPI_Irecv(values, 1, MPI_INT, SENDER, 0, WORLD, &requests[live]);
        while (complete_some(call) == 0) {}
        EXPECT(indices[0] == live && values[0] == call);
    }
}

/* The buffer holds just SLOTS messages, and they leave in no order, so each new one needs the gap of the last. */
CASE(a_full_buffer_reuses_each_gap, .ranks = {2}, .ferrule_only = true, .env = "FERRULE_BTL_SM_EAGER_LIMIT=1k")
{
    enum { SLOTS = 20, ROUNDS = 200, BYTES = 300 * KIB };
    int room = SLOTS * BYTES, seeds[SLOTS];
    char *space = zeroed(room, 1), *data = zeroed(BYTES, 1);

    MPI_Buffer_attach(space, room);
    EACH(round, SLOTS + ROUNDS + SLOTS) {
        const int slot = round < SLOTS || round >= SLOTS + ROUNDS ? round % SLOTS : (int)(mix(round) % SLOTS);
        if (round >= SLOTS && rank == RECEIVER) {
            MPI_Recv(data, BYTES, MPI_BYTE, SENDER, slot, WORLD, MPI_STATUS_IGNORE);
            EXPECT_FILLED(data, BYTES, seeds[slot]);
        }
        MPI_Sendrecv(NULL, 0, MPI_BYTE, !rank, SLOTS, NULL, 0, MPI_BYTE, !rank, SLOTS, WORLD, MPI_STATUS_IGNORE);
        fill(data, BYTES, seeds[slot] = round);
        if (round < SLOTS + ROUNDS && rank == SENDER)
            MPI_Bsend(data, BYTES, MPI_BYTE, RECEIVER, slot, WORLD);
    }
    MPI_Buffer_detach(&space, &room);
    free(space), free(data);
}

#if MPI_VERSION >= 4
CASE(partitioned_requests_complete_in_the_order_that_they_are_readied, .ranks = {1, 2}, .ferrule_only = true)
{
    static MPI_Request sends[MANY];
    static int sent[MANY];

    EACH(i, MANY) {
        MPI_Psend_init(&sent[i], 1, 1, MPI_INT, (rank + 1) % size, 0, WORLD, MPI_INFO_NULL, &sends[i]);
        MPI_Precv_init(&values[i], 1, 1, MPI_INT, (rank + 1) % size, 0, WORLD, MPI_INFO_NULL, &requests[i]);
    }
    EACH(order, 3) {
        MPI_Startall(MANY, sends), MPI_Startall(MANY, requests);
        EACH(i, MANY) {
            const int at = nth(order, i);
            sent[at] = order + at;
            MPI_Pready(0, sends[at]);
            MPI_Wait(&requests[at], MPI_STATUS_IGNORE);
            EXPECT_EQ(values[at], order + at);
        }
        MPI_Waitall(MANY, sends, MPI_STATUSES_IGNORE);
    }
    EACH(i, MANY)
        MPI_Request_free(&sends[i]), MPI_Request_free(&requests[i]);
}
#endif
