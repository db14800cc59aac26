/* Every length around a power of two, up to 16 MiB, arrives whole: in each layout, and whichever side comes first. */
#include "message.h"

#include <malloc.h>

enum arrival { EXPECTED, UNEXPECTED };

static void transfer(int bytes, enum layout from, enum layout to, enum arrival arrival)
{
    const int tag = 3 + arrival, spare = bytes % 2 * 7;
    const uint64_t seed = 2 * (uint64_t)bytes + arrival;
    struct message out = message_filled(rank == SENDER ? bytes : 0, from, seed);
    struct message in = message_blank(rank == RECEIVER ? bytes + spare : 0, to);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;

    context("%d bytes, %s", bytes, arrival == EXPECTED ? "expected" : "unexpected");
    if (arrival == EXPECTED) {
        if (rank == RECEIVER)
            MPI_Irecv(BUFFER(in), SENDER, tag, WORLD, &request);
        MPI_Barrier(WORLD);
        if (rank == SENDER)
            MPI_Send(BUFFER(out), RECEIVER, tag, WORLD);
        MPI_Wait(&request, dirty(&status));
    } else {
        if (rank == SENDER)
            MPI_Isend(BUFFER(out), RECEIVER, tag, WORLD, &request);
        if (rank == RECEIVER) {
            MPI_Probe(SENDER, tag, WORLD, MPI_STATUS_IGNORE);
            MPI_Recv(BUFFER(in), SENDER, tag, WORLD, dirty(&status));
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    /* A completed send owes nothing more to its buffer. */
    memset(out.data, 0, message_span(&out));
    if (rank == RECEIVER) {
        expect_envelope(&status, SENDER, tag, bytes);
        expect_message(&in, bytes, seed);
    }
    message_free(&out);
    message_free(&in);
}

static void sweep(enum layout from, enum layout to)
{
    /* Reusing the heap saves most of this test's time, which would go on page faults. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
    for (int power = 1; power <= 16 * MIB; power *= 2)
        for (int bytes = power - 1; bytes <= power + 1; bytes++) {
            transfer(bytes, from, to, EXPECTED);
            transfer(bytes, from, to, UNEXPECTED);
        }
}

CASE(contiguous_to_contiguous, .ranks = {1, 2}, .variants = {"nocma", PAST_CACHE})
{
    sweep(CONTIGUOUS, CONTIGUOUS);
}

CASE(contiguous_to_strided, .ranks = {1, 2}, .variants = {"nocma"})
{
    sweep(CONTIGUOUS, LONG_BLOCKS);
}

CASE(strided_to_contiguous, .ranks = {1, 2}, .variants = {"nocma"})
{
    sweep(LONG_BLOCKS, CONTIGUOUS);
}

CASE(strided_to_strided, .ranks = {1, 2}, .variants = {"nocma"})
{
    sweep(SHORT_BLOCKS, LONG_BLOCKS);
}

/* A protocol's limit is often a power of two less a header. */
CASE(every_length_near_a_protocol_limit, .ranks = {2}, .variants = {"FERRULE_BTL_SM_EAGER_LIMIT=1k"})
{
    for (int power = 128; power <= 128 * KIB; power *= 2)
        for (int bytes = power > 128 ? power - 72 : 0; bytes <= power; bytes++)
            transfer(bytes, CONTIGUOUS, CONTIGUOUS, bytes % 3 ? EXPECTED : UNEXPECTED);
    /* Room is left for a libfabric provider's header too. */
    for (int bytes = 16 * KIB - 256 - 72; bytes <= 16 * KIB - 248; bytes++)
        transfer(bytes, CONTIGUOUS, CONTIGUOUS, bytes % 3 ? EXPECTED : UNEXPECTED);
}

CASE(a_datatype_may_be_freed_while_its_message_travels, .ranks = {1, 2}, .variants = {"nocma"})
{
    struct message out = message_filled(MIB, SHORT_BLOCKS, 1), in = message_blank(MIB, LONG_BLOCKS);
    MPI_Request requests[2];

    MPI_Irecv(BUFFER(in), size - 1 - rank, 0, WORLD, &requests[0]);
    MPI_Type_free(&in.type);
    MPI_Barrier(WORLD);
    MPI_Isend(BUFFER(out), size - 1 - rank, 0, WORLD, &requests[1]);
    MPI_Type_free(&out.type);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_message(&in, MIB, 1);
}
