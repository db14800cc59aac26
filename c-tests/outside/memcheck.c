/* `memcheck CASE`, for two ranks under Valgrind. Each function named wrong_... makes one mistake on rank 1. The others
 * are correct, and branch on every byte that they receive into memory that was undefined. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CASE static __attribute__((noinline)) void

enum { LONG = 100000 };

static int rank, other;
static MPI_Datatype evens; /* ints 0, 2, 4 and 6 */
static volatile int sink;

static int *undefined(int count)
{
    int *volatile memory = malloc(count * sizeof(int));
    return memory;
}

static int *filled(int count, int value)
{
    int *memory = undefined(count);
    for (int index = 0; index < count; index++)
        memory[index] = value;
    return memory;
}

static void expect(const volatile int *data, int count, int value)
{
    for (int index = 0; index < count; index++)
        if (data[index] != value)
            MPI_Abort(WORLD, 3);
}

CASE messages(int count)
{
    int *sent = filled(count, rank), *received = undefined(count), done = 0;
    MPI_Request requests[2];
    MPI_Recv_init(received, count, MPI_INT, other, 0, WORLD, &requests[0]);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&requests[0]);
        MPI_Isend(sent, count, MPI_INT, other, 0, WORLD, &requests[1]);
        expect(sent, count, rank);
        for (done = round; !done;)
            MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
        expect(received, round == 0 ? count : 0, other);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        expect(received, count, other);
    }
    MPI_Request_free(&requests[0]);
    free(sent), free(received);
}

CASE gaps_and_padding(void)
{
    int *sent = undefined(8), *received = undefined(8);
    long double *reals = malloc(2 * sizeof *reals);
    MPI_Request request;
    MPI_Irecv(received, 1, evens, other, 0, WORLD, &request);
    for (int index = 0; index < 8; index += 2)
        sent[index] = 5, ((volatile int *)received)[index + 1] = 5;
    MPI_Send(sent, 1, evens, other, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(received, 8, 5);
    reals[0] = rank + 1;
    MPI_Allreduce(&reals[0], &reals[1], 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    expect(&(int){reals[1] == 3}, 1, 1);
    free(sent), free(received), free(reals);
}

CASE collectives(int count)
{
    int *sent = filled(2 * count, 1), *sums = undefined(count), *all = undefined(2 * count), *own = undefined(count);
    MPI_Request request;
    MPI_Allreduce(sent, sums, count, MPI_INT, MPI_SUM, WORLD);
    expect(sums, count, 2);
    MPI_Ialltoall(sent, count, MPI_INT, all, count, MPI_INT, WORLD, &request);
    MPI_Bcast(rank == 0 ? sent : own, count, MPI_INT, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(all, 2 * count, 1);
    expect(own, rank * count, 1);
    free(sent), free(sums), free(all), free(own);
}

CASE one_sided(int count)
{
    int *sent = filled(count, rank), *exposed = undefined(count), *fetched = undefined(count);
    MPI_Win win;
    MPI_Win_create(exposed, count * sizeof(int), 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(sent, count, MPI_INT, other, 0, count, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(fetched, count, MPI_INT, other, 0, count, MPI_INT, win);
    MPI_Win_fence(0, win);
    expect(exposed, count, other);
    expect(fetched, count, rank);
    MPI_Win_free(&win);
    free(sent), free(exposed), free(fetched);
}

CASE wrong_read_of_a_pending_receive(int *data)
{
    MPI_Request request;
    MPI_Irecv(data, 1, evens, rank, 0, WORLD, &request);
    sink = data[1 + rank];
    MPI_Send((int[4]){0}, 4, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE wrong_write_to_a_pending_collective(int *data)
{
    MPI_Request request;
    MPI_Ibcast(data, 4, MPI_INT, 0, WORLD, &request);
    ((volatile int *)data)[4 - rank] = 0;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE wrong_send_of_undefined_bytes(int *data)
{
    int *hole = undefined(1);
    data[5 + rank] = *(volatile int *)hole;
    MPI_Sendrecv(data, 1, evens, rank, 0, (int[4]){0}, 4, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    free(hole);
}

CASE wrong_use_of_what_a_short_message_left(int *data)
{
    int *received = undefined(8);
    MPI_Request request;
    MPI_Irecv(received, 8, MPI_INT, rank, 0, WORLD, &request);
    MPI_Send(data, 2, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (((volatile int *)received)[1 + rank] == 12345)
        sink = 1;
    free(received);
}

int main(int argc, char **argv)
{
    void (*const wrongs[])(int *) = {wrong_read_of_a_pending_receive, wrong_write_to_a_pending_collective,
                                     wrong_use_of_what_a_short_message_left, wrong_send_of_undefined_bytes};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    MPI_Type_vector(4, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    if (strcmp(argv[1], "correct") == 0) {
        for (int count = 1; count <= LONG; count *= 316)
            messages(count), collectives(count), one_sided(count);
        gaps_and_padding();
    } else {
        for (int index = 0; index < 4; index++) {
            int *data = filled(8, 0);
            wrongs[index](data);
            free(data);
        }
    }
    MPI_Type_free(&evens);
    return MPI_Finalize();
}
