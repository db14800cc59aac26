/* Collectives that are under way together, or beside other traffic. */
#include <pthread.h>

#include "forms.h"

CASE(nonblocking_collectives_finish_in_any_order_around_blocking_ones, .ranks = {2, 5}, PATHS)
{
    enum { PENDING = 40 };
    int values[PENDING], message = rank, received;
    MPI_Request requests[PENDING], wildcard;

    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    for (int i = 0; i < PENDING; i++) {
        values[i] = i + rank;
        if (i % 2 == 0)
            MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_MAX, WORLD, &requests[i]);
        else
            MPI_Ibcast(&values[i], 1, MPI_INT, size - 1, WORLD, &requests[i]);
        expect_usable(WORLD);
    }
    for (int i = 0; i < PENDING; i++)
        MPI_Wait(&requests[rank % 2 ? i : PENDING - 1 - i], MPI_STATUS_IGNORE);
    for (int i = 0; i < PENDING; i++)
        EXPECT_EQ(values[i], i + size - 1);
    MPI_Send(&message, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    EXPECT_EQ(received, (rank + size - 1) % size);
}

/* Rank 1 makes no call but the reduction, and comes last to each, so it never has to wait in one. */
CASE(a_loop_of_collectives_lets_other_messages_progress, .ranks = {2}, PATHS)
{
    int value = rank == 0 ? 42 : 0, done = 0;
    MPI_Request request;

    for (int i = 0; i < 20; i++)
        MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Issend(&value, 1, MPI_INT, 1, 0, WORLD, &request);
    else
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
    while (!done) {
        if (rank == 0)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        else
            nap(1);
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_LOR, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, 42);
}

#if MPI_VERSION >= 4
CASE(persistent_collectives_start_again_and_in_different_orders, .ranks = {2, 5}, PATHS)
{
    enum { KINDS = 3 };
    int mine[KINDS], results[KINDS];
    MPI_Request requests[KINDS];

    for (int i = 0; i < KINDS; i++)
        MPI_Allreduce_init(&mine[i], &results[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < 30; round++) {
        for (int i = 0; i < KINDS; i++) {
            const int next = (i + rank + round) % KINDS;
            mine[next] = 100 * round + next;
            MPI_Start(&requests[next]);
        }
        expect_usable(WORLD);
        for (int i = 0; i < KINDS; i++) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            EXPECT_EQ(results[i], size * (100 * round + i));
        }
    }
    for (int i = 0; i < KINDS; i++)
        MPI_Request_free(&requests[i]);
}
#endif

enum { THREADS = 3 };
static MPI_Comm comms[THREADS];

static void *sum_repeatedly(void *argument)
{
    const int thread = (int)((MPI_Comm *)argument - comms);
    int values[3000];

    for (int round = 0; round < 150; round++) {
        const int count = round % 10 == 0 ? LENGTH(values) : 1;
        MPI_Request request = MPI_REQUEST_NULL;
        for (int i = 0; i < count; i++)
            values[i] = round * thread + i;
        if (round % 40 == 39 && rank == thread % size)
            nap(5);
        if (round % 7 == 0)
            MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comms[thread], &request);
        else
            MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comms[thread]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            EXPECT_EQ(values[i], size * (round * thread + i));
    }
    return NULL;
}

CASE(threads_reduce_on_communicators_of_their_own, .ranks = {2, 3}, .threads = MPI_THREAD_MULTIPLE, PATHS)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, sum_repeatedly, &comms[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}
