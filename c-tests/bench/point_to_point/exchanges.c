/* Patterns of several messages at once, on any number of ranks. */
#include "probes.h"

enum { DIRECTIONS = 12, WINDOW = 16, BURST = 32 };

/* The rank that lies `steps` further round the ring. */
static int ahead(long steps)
{
    return (int)(((rank + steps) % ranks + ranks) % ranks);
}

double ring(size_t bytes, long iterations)
{
    enum { SENDRECV, REPLACE, NONBLOCKING } form = variant("replace nonblocking");
    struct message sides[2] = {{buffer(0, bytes), bytes / 8, 1}, {buffer(1, bytes), bytes / 8, 1}};
    int next = ahead(1), previous = ahead(-1), count = (int)bytes, side = 0;
    fill(sides[0], rank);
    fill(sides[1], NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++, side ^= form != REPLACE) {
        void *from = sides[side].data, *to = sides[1 - side].data;
        MPI_Request request;
        count_hop(sides[side]);
        if (form == REPLACE) {
            MPI_Sendrecv_replace(from, count, MPI_BYTE, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
        } else if (form == SENDRECV) {
            MPI_Sendrecv(from, count, MPI_BYTE, next, 0, to, count, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Irecv(to, count, MPI_BYTE, previous, 0, WORLD, &request);
            MPI_Send(from, count, MPI_BYTE, next, 0, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }
    double seconds = stop_clock();
    verify(sides[side], ahead(-iterations), iterations);
    return seconds / iterations;
}

/* Faces of `bytes`, edges of a sixteenth and corners of one word go to the ranks one and two away on each side. */
double halo(size_t bytes, long iterations)
{
    static const int STEPS[4] = {1, -1, 2, -2};
    int is_persistent = has("persistent"), sends_first = has("sends-first"), steps[DIRECTIONS];
    struct message parts[2][DIRECTIONS];
    MPI_Request requests[2][2 * DIRECTIONS];
    for (int d = 0; d < DIRECTIONS; d++) {
        steps[d] = STEPS[d % (ranks > 2 ? 4 : 2)];
        for (int side = 0; side < 2; side++) {
            parts[side][d] = nth_message(buffer(side, DIRECTIONS * bytes), bytes, d);
            parts[side][d].words = d < 4 ? bytes / 8 : d < 8 ? bytes / 128 + 1 : 1;
            fill(parts[side][d], side == 0 ? rank * DIRECTIONS + d : NOTHING_YET);
        }
        for (int side = 0, words = (int)parts[0][d].words; is_persistent && side < 2; side++) {
            MPI_Recv_init(parts[1 - side][d].data, words, MPI_DOUBLE, ahead(-steps[d]), d, WORLD, &requests[side][d]);
            MPI_Send_init(parts[side][d].data, words, MPI_DOUBLE, ahead(steps[d]), d, WORLD,
                          &requests[side][DIRECTIONS + d]);
        }
    }
    int to[DIRECTIONS], from[DIRECTIONS];
    for (int d = 0; d < DIRECTIONS; d++)
        to[d] = ahead(steps[d]), from[d] = ahead(-steps[d]);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        struct message *out = parts[i % 2], *in = parts[1 - i % 2];
        MPI_Request *request = requests[i % 2];
        for (int d = 0; d < DIRECTIONS; d++)
            count_hop(out[d]);
        if (is_persistent)
            MPI_Startall(2 * DIRECTIONS, request);
        for (int k = 0; !is_persistent && k < 2 * DIRECTIONS; k++) {
            int d = k % DIRECTIONS;
            if ((k < DIRECTIONS) == sends_first)
                MPI_Isend(out[d].data, (int)out[d].words, MPI_DOUBLE, to[d], d, WORLD, &request[k]);
            else
                MPI_Irecv(in[d].data, (int)in[d].words, MPI_DOUBLE, from[d], d, WORLD, &request[k]);
        }
        MPI_Waitall(2 * DIRECTIONS, request, no_statuses);
    }
    double seconds = stop_clock();
    for (int k = 0; is_persistent && k < 4 * DIRECTIONS; k++)
        MPI_Request_free(&requests[k % 2][k / 2]);
    for (int d = 0; d < DIRECTIONS; d++)
        verify(parts[iterations % 2][d], ahead(-iterations * steps[d]) * DIRECTIONS + d, iterations);
    return seconds / iterations;
}

enum call { WAITALL, WAIT, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS };

/* Returns how many requests the call has completed. `first` is the first that may be active. */
static int complete_some(enum call call, MPI_Request *requests, int first)
{
    MPI_Status statuses[2 * WINDOW];
    int indices[2 * WINDOW], count = 1;
    switch (call) {
    case WAITALL:
        MPI_Waitall(2 * WINDOW, requests, statuses);
        return 2 * WINDOW;
    case WAIT:
        MPI_Wait(&requests[first], statuses);
        break;
    case WAITANY:
        MPI_Waitany(2 * WINDOW, requests, indices, statuses);
        break;
    case WAITSOME:
        MPI_Waitsome(2 * WINDOW, requests, &count, indices, statuses);
        break;
    case TEST:
        MPI_Test(&requests[first], &count, statuses);
        break;
    case TESTALL:
        MPI_Testall(2 * WINDOW, requests, &count, statuses);
        return count ? 2 * WINDOW : 0;
    case TESTANY:
        MPI_Testany(2 * WINDOW, requests, indices, &count, statuses);
        break;
    case TESTSOME:
        MPI_Testsome(2 * WINDOW, requests, &count, indices, statuses);
        break;
    case GET_STATUS:
        MPI_Request_get_status(requests[first], &count, statuses);
        if (count)
            MPI_Request_free(&requests[first]);
    }
    return count;
}

/* A window of messages goes round the ring, and one call of the wait and test families completes it. */
double completion(size_t bytes, long iterations)
{
    enum call call = (enum call)variant("wait waitany waitsome test testall testany testsome get-status");
    uint64_t *sides[2] = {buffer(0, WINDOW * bytes), buffer(1, WINDOW * bytes)};
    MPI_Request requests[2 * WINDOW];
    int next = ahead(1), previous = ahead(-1);
    for (int m = 0; m < WINDOW; m++) {
        fill(nth_message(sides[0], bytes, m), rank * WINDOW + m);
        fill(nth_message(sides[1], bytes, m), NOTHING_YET);
    }
    start_clock();
    for (long i = 0; i < iterations; i++) {
        for (int m = 0; m < WINDOW; m++)
            MPI_Irecv(nth_message(sides[1 - i % 2], bytes, m).data, (int)bytes, MPI_BYTE, previous, m, WORLD,
                      &requests[m]);
        for (int m = 0; m < WINDOW; m++) {
            struct message message = nth_message(sides[i % 2], bytes, m);
            count_hop(message);
            MPI_Isend(message.data, (int)bytes, MPI_BYTE, next, m, WORLD, &requests[WINDOW + m]);
        }
        for (int done = 0; done < 2 * WINDOW;)
            done += complete_some(call, requests, done);
    }
    double seconds = stop_clock();
    for (int m = 0; m < WINDOW; m++)
        verify(nth_message(sides[iterations % 2], bytes, m), ahead(-iterations) * WINDOW + m, iterations);
    return seconds / iterations;
}

/* Per message, of a run that the two ranks send in turn. With `unexpected`, the last is received first. */
double burst(size_t bytes, long iterations)
{
    uint64_t *base = buffer(0, BURST * bytes);
    int is_unexpected = has("unexpected");
    MPI_Request requests[BURST];
    for (int m = 0; m < BURST; m++)
        fill(nth_message(base, bytes, m), rank == 0 ? m : NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        int sends = i % 2 == rank;
        for (int k = 0; k < BURST; k++) {
            int m = is_unexpected && !sends ? (k + BURST - 1) % BURST : k;
            struct message message = nth_message(base, bytes, m);
            if (sends)
                count_hop(message);
            if (!sends)
                MPI_Recv(message.data, (int)bytes, MPI_BYTE, 1 - rank, m, WORLD, MPI_STATUS_IGNORE);
            else if (is_unexpected)
                MPI_Isend(message.data, (int)bytes, MPI_BYTE, 1 - rank, m, WORLD, &requests[m]);
            else
                MPI_Send(message.data, (int)bytes, MPI_BYTE, 1 - rank, m, WORLD);
        }
        if (sends && is_unexpected)
            MPI_Waitall(BURST, requests, no_statuses);
    }
    double seconds = stop_clock();
    for (int m = 0; m < BURST; m++)
        verify(nth_message(base, bytes, m), m, iterations);
    return seconds / ((double)BURST * iterations);
}

/* Per request. Rank 0 serves whoever asks, and sends each message back. */
double many_to_one(size_t bytes, long iterations)
{
    struct message message = {buffer(0, bytes), bytes / 8, 1};
    int probes_first = has("probe");
    fill(message, rank);
    start_clock();
    for (long i = 0; rank == 0 && i < iterations * (ranks - 1); i++) {
        MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE};
        if (probes_first)
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        MPI_Recv(message.data, (int)bytes, MPI_BYTE, status.MPI_SOURCE, MPI_ANY_TAG, WORLD, &status);
        count_hop(message);
        MPI_Send(message.data, (int)bytes, MPI_BYTE, status.MPI_SOURCE, 0, WORLD);
    }
    for (long i = 0; rank != 0 && i < iterations; i++) {
        MPI_Send(message.data, (int)bytes, MPI_BYTE, 0, rank, WORLD);
        MPI_Recv(message.data, (int)bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    double seconds = stop_clock();
    if (rank != 0)
        verify(message, rank, iterations);
    return seconds / ((double)iterations * (ranks - 1));
}
