/* Which receive takes which message: order, wildcards, tags and communicators. */
#include "message.h"

static int receive_int(int source, int tag, MPI_Comm comm)
{
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
    return value;
}

static const int NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7};

CASE(a_receive_takes_the_oldest_message_that_it_matches, .ranks = {1, 2})
{
    const int tags[] = {5, 6, 5, 7, 6, 5};
    MPI_Request requests[LENGTH(tags)];

    for (int i = 0; rank == SENDER && i < LENGTH(tags); i++)
        MPI_Isend(&NUMBERS[i], 1, MPI_INT, RECEIVER, tags[i], WORLD, &requests[i]);
    if (rank == RECEIVER) {
        EXPECT_EQ(receive_int(SENDER, 7, WORLD), 3);
        EXPECT_EQ(receive_int(MPI_ANY_SOURCE, 6, WORLD), 1);
        EXPECT_EQ(receive_int(SENDER, MPI_ANY_TAG, WORLD), 0);
        EXPECT_EQ(receive_int(SENDER, 5, WORLD), 2);
        EXPECT_EQ(receive_int(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD), 4);
        EXPECT_EQ(receive_int(MPI_ANY_SOURCE, 5, WORLD), 5);
    }
    if (rank == SENDER)
        MPI_Waitall(LENGTH(tags), requests, MPI_STATUSES_IGNORE);
}

/* Four kinds of receive match the same message. Every sequence of four of them is tried. */
CASE(a_message_takes_the_oldest_receive_whatever_its_wildcards, .ranks = {1, 2})
{
    for (int kinds = 0; kinds < 256; kinds++) {
        int in[4];
        MPI_Request requests[4];

        context("kinds 0x%02x", kinds);
        for (int i = 0; rank == RECEIVER && i < 4; i++) {
            const int kind = kinds >> 2 * i;
            MPI_Irecv(&in[i], 1, MPI_INT, kind & 1 ? MPI_ANY_SOURCE : SENDER, kind & 2 ? MPI_ANY_TAG : 9, WORLD,
                      &requests[i]);
        }
        MPI_Barrier(WORLD);
        for (int i = 0; rank == SENDER && i < 4; i++)
            MPI_Send(&NUMBERS[i], 1, MPI_INT, RECEIVER, 9, WORLD);
        for (int i = 0; rank == RECEIVER && i < 4; i++) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            EXPECT_EQ(in[i], i);
        }
    }
}

CASE(a_named_source_passes_over_other_senders, .ranks = {5})
{
    MPI_Request request;

    MPI_Isend(&NUMBERS[rank], 1, MPI_INT, 0, 0, WORLD, &request);
    for (int source = 0; rank == 0 && source < size; source++)
        MPI_Probe(source, 0, WORLD, MPI_STATUS_IGNORE);
    for (int source = size - 1; rank == 0 && source >= 0; source--)
        EXPECT_EQ(receive_int(source, MPI_ANY_TAG, WORLD), source);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(wildcards_see_neither_other_communicators_nor_collectives, .ranks = {2, 3})
{
    const int left = (rank + size - 1) % size, right = (rank + 1) % size;
    int wild = -1;
    MPI_Request waiting, sending;
    MPI_Comm twin;

    MPI_Irecv(&wild, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &waiting);
    MPI_Comm_dup(WORLD, &twin);
    MPI_Isend(&NUMBERS[rank], 1, MPI_INT, right, 0, twin, &sending);
    expect_usable(WORLD);
    EXPECT_EQ(receive_int(MPI_ANY_SOURCE, MPI_ANY_TAG, twin), left);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
    expect_pending(&waiting);
    MPI_Barrier(WORLD);
    MPI_Send(&NUMBERS[7], 1, MPI_INT, right, 0, WORLD);
    MPI_Wait(&waiting, MPI_STATUS_IGNORE);
    EXPECT_EQ(wild, 7);
    MPI_Comm_free(&twin);
}

CASE(the_source_is_a_rank_of_the_communicator_used, .ranks = {3})
{
    const int mine = size - 1 - rank, previous = (mine + size - 1) % size;
    int world_rank = -1;
    MPI_Status status;
    MPI_Comm reversed;

    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Sendrecv(&rank, 1, MPI_INT, (mine + 1) % size, 4, &world_rank, 1, MPI_INT, MPI_ANY_SOURCE, 4, reversed,
                 dirty(&status));
    expect_envelope(&status, previous, 4, sizeof(int));
    EXPECT_EQ(world_rank, size - 1 - previous);
    MPI_Comm_free(&reversed);
}

CASE(every_bit_of_the_largest_tag_counts, .ranks = {2})
{
    int *largest, found = 0, tags[32], used = 0;
    MPI_Request requests[LENGTH(tags)];

    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
    EXPECT(found);
    EXPECT_GE(*largest, 32767);
    tags[used++] = *largest;
    for (int bit = 0; bit < 31; bit++)
        if (*largest >> bit & 1)
            tags[used++] = *largest ^ 1 << bit;
    for (int i = 0; i < used; i++)
        MPI_Isend(&tags[i], 1, MPI_INT, 1 - rank, tags[i], WORLD, &requests[i]);
    for (int i = used - 1; i >= 0; i--)
        EXPECT_EQ(receive_int(1 - rank, tags[i], WORLD), tags[i]);
    MPI_Waitall(used, requests, MPI_STATUSES_IGNORE);
}

static uint64_t identity(int sender, int number)
{
    return mix((uint64_t)sender << 32 | (uint64_t)number);
}

CASE(each_senders_order_holds_across_protocols, .ranks = {2, 4}, .variants = {"nocma", SMALL_BACKLOG})
{
    enum { BATCHES = 12, BATCH = 16, TAGS = 5, SLOT = MIB + 8 };
    unsigned char *slots = zeroed(BATCH, SLOT);
    int *next = zeroed(size, sizeof *next);
    MPI_Request requests[BATCH];
    MPI_Status statuses[BATCH];

    for (int batch = 0; batch < (rank ? BATCHES : BATCHES * (size - 1)); batch++) {
        for (int i = 0; rank == 0 && i < BATCH; i++)
            MPI_Irecv(slots + i * SLOT, SLOT, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
        for (int i = 0; rank != 0 && i < BATCH; i++) {
            const uint64_t id = identity(rank, next[rank]++);
            const int bytes = PROTOCOL_SIZES[id % LENGTH(PROTOCOL_SIZES)];
            fill(slots + i * SLOT, bytes, id);
            MPI_Isend(slots + i * SLOT, bytes, MPI_BYTE, 0, (int)(id % TAGS), WORLD, &requests[i]);
        }
        MPI_Waitall(BATCH, requests, statuses);
        for (int i = 0; rank == 0 && i < BATCH; i++) {
            const int source = statuses[i].MPI_SOURCE;
            const uint64_t id = identity(source, next[source]++);
            const int bytes = PROTOCOL_SIZES[id % LENGTH(PROTOCOL_SIZES)];
            context("message %d of rank %d", next[source], source);
            expect_envelope(&statuses[i], source, (int)(id % TAGS), bytes);
            EXPECT_FILLED(slots + i * SLOT, bytes, id);
        }
    }
}

/* More nonblocking sends than a channel holds leave a backlog, which a blocking send must join. */
CASE(a_blocking_send_does_not_overtake_queued_ones, .ranks = {2})
{
    enum { QUEUED = 20000 };
    static int values[QUEUED + 1];
    static MPI_Request requests[QUEUED];

    MPI_Barrier(WORLD);
    if (rank == SENDER) {
        for (int i = 0; i <= QUEUED; i++)
            values[i] = i;
        for (int i = 0; i < QUEUED; i++)
            MPI_Isend(&values[i], 1, MPI_INT, RECEIVER, 0, WORLD, &requests[i]);
        raise_flag("queued");
        await_flag("draining");
        MPI_Send(&values[QUEUED], 1, MPI_INT, RECEIVER, 0, WORLD);
        MPI_Waitall(QUEUED, requests, MPI_STATUSES_IGNORE);
    } else {
        await_flag("queued");
        is_waiting(SENDER, 1, WORLD);
        raise_flag("draining");
        for (int i = 0; i <= QUEUED; i++)
            EXPECT_EQ(receive_int(SENDER, 0, WORLD), i);
    }
}
