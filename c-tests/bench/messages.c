/* Probes of point-to-point messages, collectives and communicators. */
#include "harness.h"

#include <pthread.h>

enum { WINDOW = 64, POSTED = 4096, VECTOR_STRIDE = 4, SUMS_PER_FILL = 64 };

static struct message block(uint64_t *base, size_t bytes, int index)
{
    return (struct message){base + (size_t)index * (bytes / 8), bytes / 8, 1};
}

struct rally {
    struct message message;
    int tag;
    long iterations;
};

static void *play(void *argument)
{
    struct rally rally = *(struct rally *)argument;
    int bytes = (int)(8 * rally.message.words);
    for (long i = 0; i < rally.iterations; i++) {
        if (rank == 0)
            MPI_Send(rally.message.data, bytes, MPI_BYTE, 1, rally.tag, MPI_COMM_WORLD);
        MPI_Recv(rally.message.data, bytes, MPI_BYTE, 1 - rank, rally.tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        count_hop(rally.message);
        if (rank == 1)
            MPI_Send(rally.message.data, bytes, MPI_BYTE, 0, rally.tag, MPI_COMM_WORLD);
    }
    return NULL;
}

/* One way, per message, with a rally for each of one or two threads. */
static double ping_pong_in(int threads, size_t bytes, long iterations)
{
    struct rally rallies[2];
    pthread_t second;
    for (int tag = 0; tag < threads; tag++) {
        rallies[tag] = (struct rally){block(buffer(tag, bytes), bytes, 0), tag, iterations};
        fill(rallies[tag].message, rank == 0 ? tag : NOTHING_YET);
    }
    start_clock();
    require(threads == 1 || pthread_create(&second, NULL, play, &rallies[1]) == 0, "no thread");
    play(&rallies[0]);
    require(threads == 1 || pthread_join(second, NULL) == 0, "the thread is lost");
    double seconds = stop_clock();
    for (int tag = 0; tag < threads; tag++)
        verify(rallies[tag].message, tag, 2 * iterations - rank);
    return seconds / (2.0 * threads * iterations);
}

static double ping_pong(size_t bytes, long iterations)
{
    return ping_pong_in(1, bytes, iterations);
}

static double ping_pong_twice(size_t bytes, long iterations)
{
    return ping_pong_in(2, bytes, iterations);
}

/* Per message. Each window comes back as the next one, which also acknowledges it. */
static double stream(size_t bytes, long iterations)
{
    uint64_t *base = buffer(0, WINDOW * bytes);
    MPI_Request requests[WINDOW];
    for (int m = 0; m < WINDOW; m++)
        fill(block(base, bytes, m), rank == 0 ? m : NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        for (int m = 0; m < WINDOW; m++) {
            struct message message = block(base, bytes, m);
            if (i % 2 == rank) {
                count_hop(message);
                MPI_Isend(message.data, (int)bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[m]);
            } else {
                MPI_Irecv(message.data, (int)bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[m]);
            }
        }
        MPI_Waitall(WINDOW, requests, no_statuses);
    }
    double seconds = stop_clock();
    for (int m = 0; m < WINDOW; m++)
        verify(block(base, bytes, m), m, iterations);
    return seconds / ((double)WINDOW * iterations);
}

/* Passes messages round the ring of all ranks, each described by `count` and `type`. */
static double shift(size_t words, size_t stride, int count, MPI_Datatype type, long iterations)
{
    struct message sides[2];
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int side = 0; side < 2; side++) {
        sides[side] = (struct message){buffer(side, 8 * words * stride), words, stride};
        fill(sides[side], side == 0 ? rank : NOTHING_YET);
    }
    start_clock();
    for (long i = 0; i < iterations; i++) {
        count_hop(sides[i % 2]);
        MPI_Sendrecv(sides[i % 2].data, count, type, next, 0, sides[1 - i % 2].data, count, type,
                     previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    double seconds = stop_clock();
    verify(sides[iterations % 2], (int)((rank + ranks - iterations % ranks) % ranks), iterations);
    return seconds / iterations;
}

static double sendrecv(size_t bytes, long iterations)
{
    return shift(bytes / 8, 1, (int)bytes, MPI_BYTE, iterations);
}

static double sendrecv_vector(size_t bytes, long iterations)
{
    MPI_Datatype vector;
    MPI_Type_vector((int)(bytes / 8), 1, VECTOR_STRIDE, MPI_DOUBLE, &vector);
    MPI_Type_commit(&vector);
    double seconds = shift(bytes / 8, VECTOR_STRIDE, 1, vector, iterations);
    MPI_Type_free(&vector);
    return seconds;
}

/* Per message. Each one matches the receive that was posted last. */
static double match_in_reverse(size_t bytes, long iterations)
{
    static MPI_Request requests[POSTED];
    static MPI_Status statuses[POSTED];
    uint64_t *base = buffer(0, POSTED * bytes);
    for (int tag = 0; tag < POSTED; tag++)
        fill(block(base, bytes, tag), rank == 0 ? tag : NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        if (i % 2 == rank) {
            MPI_Barrier(MPI_COMM_WORLD);
            for (int tag = POSTED - 1; tag >= 0; tag--) {
                count_hop(block(base, bytes, tag));
                MPI_Send(block(base, bytes, tag).data, (int)bytes, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD);
            }
        } else {
            for (int tag = 0; tag < POSTED; tag++)
                MPI_Irecv(block(base, bytes, tag).data, (int)bytes, MPI_BYTE, 1 - rank, tag,
                          MPI_COMM_WORLD, &requests[tag]);
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Waitall(POSTED, requests, statuses);
        }
    }
    double seconds = stop_clock();
    for (int tag = 0; tag < POSTED; tag++)
        verify(block(base, bytes, tag), tag, iterations);
    return seconds / ((double)POSTED * iterations);
}

static double barrier(size_t bytes, long iterations)
{
    (void)bytes;
    start_clock();
    for (long i = 0; i < iterations; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    return stop_clock() / iterations;
}

static double bcast(size_t bytes, long iterations)
{
    struct message message = block(buffer(0, bytes), bytes, 0);
    fill(message, rank == 0 ? 0 : NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        int root = (int)(i % ranks);
        if (rank == root)
            count_hop(message);
        MPI_Bcast(message.data, (int)bytes, MPI_BYTE, root, MPI_COMM_WORLD);
    }
    double seconds = stop_clock();
    verify(message, 0, iterations);
    return seconds / iterations;
}

/* `bytes` go to each rank. Two exchanges bring every block home. */
static double alltoall(size_t bytes, long iterations)
{
    uint64_t *sides[2] = {buffer(0, ranks * bytes), buffer(1, ranks * bytes)};
    for (int peer = 0; peer < ranks; peer++) {
        fill(block(sides[0], bytes, peer), rank * ranks + peer);
        fill(block(sides[1], bytes, peer), NOTHING_YET);
    }
    start_clock();
    for (long i = 0; i < iterations; i++) {
        for (int peer = 0; peer < ranks; peer++)
            count_hop(block(sides[i % 2], bytes, peer));
        MPI_Alltoall(sides[i % 2], (int)bytes, MPI_BYTE, sides[1 - i % 2], (int)bytes, MPI_BYTE,
                     MPI_COMM_WORLD);
    }
    double seconds = stop_clock();
    for (int peer = 0; peer < ranks; peer++) {
        verify(block(sides[0], bytes, peer), rank * ranks + peer, iterations);
        verify(block(sides[1], bytes, peer), peer * ranks + rank, iterations);
    }
    return seconds / iterations;
}

static void fill_terms(double *terms, int count, double first)
{
    for (int k = 0; k < count; k++)
        terms[k] = first + k + rank;
}

/* Each sum is the next one's input, which multiplies it by `ranks`: exactly, for a power of two.
 * New terms are written before it can overflow. */
static double allreduce(size_t bytes, long iterations)
{
    double *sides[2] = {buffer(0, bytes), buffer(1, bytes)};
    double first = (double)(pattern(0, 0) >> 48), offset = (ranks - 1) / 2.0, scale = 1;
    int count = (int)(bytes / 8), right = 1;
    fill_terms(sides[0], count, first);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        if (i > 0 && i % SUMS_PER_FILL == 0) {
            fill_terms(sides[i % 2], count, ++first);
            scale = 1;
        }
        MPI_Allreduce(sides[i % 2], sides[1 - i % 2], count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        scale *= ranks;
        right &= sides[1 - i % 2][0] == (first + offset) * scale;
    }
    double seconds = stop_clock();
    for (int k = 0; k < count; k++)
        right &= sides[iterations % 2][k] == (first + k + offset) * scale;
    require(right, "a sum is wrong");
    return seconds / iterations;
}

static double dup_and_free(size_t bytes, long iterations)
{
    int right = 1;
    (void)bytes;
    start_clock();
    for (long i = 0; i < iterations; i++) {
        MPI_Comm copy;
        int rank_in_copy;
        MPI_Comm_dup(MPI_COMM_WORLD, &copy);
        MPI_Comm_rank(copy, &rank_in_copy);
        MPI_Comm_free(&copy);
        right &= rank_in_copy == rank;
    }
    double seconds = stop_clock();
    require(right, "the copy has other ranks");
    return seconds / iterations;
}

const struct probe probes[] = {
    {"pingpong-8", ping_pong, 8},
    {"pingpong-256", ping_pong, 256},
    {"pingpong-4k", ping_pong, 4 * KIB},
    {"pingpong-64k", ping_pong, 64 * KIB},
    {"pingpong-1m", ping_pong, MIB},
    {"pingpong-16m", ping_pong, 16 * MIB},
    {"stream-8", stream, 8},
    {"stream-4k", stream, 4 * KIB},
    {"stream-1m", stream, MIB},
    {"sendrecv-64k", sendrecv, 64 * KIB},
    {"match-reverse", match_in_reverse, 8},
    {"barrier", barrier, 0},
    {"bcast-1m", bcast, MIB},
    {"alltoall-16k", alltoall, 16 * KIB},
    {"allreduce-8", allreduce, 8},
    {"allreduce-16k", allreduce, 16 * KIB},
    {"allreduce-4m", allreduce, 4 * MIB},
    {"vector", sendrecv_vector, 16384 * sizeof(double)},
    {"comm-dup", dup_and_free, 0},
    {"crowded-allreduce-8", allreduce, 8},
    {"crowded-ring-4k", sendrecv, 4 * KIB},
    {"crowded-alltoall-1k", alltoall, KIB},
    {"tcp-pingpong-8", ping_pong, 8},
    {"tcp-pingpong-1m", ping_pong, MIB},
    {"tcp-stream-8", stream, 8},
    {"multiple-pingpong-8", ping_pong, 8},
    {"threads-pingpong-8", ping_pong_twice, 8},
    {"sweep", ping_pong, 0},
    {NULL, NULL, 0},
};
