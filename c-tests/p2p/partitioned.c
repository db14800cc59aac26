/* Partitioned communication: one message, made ready and received in parts. */
#include "message.h"

#include <pthread.h>

#if MPI_VERSION >= 4
enum { PARTS = 12, TAG = 7 };

/* A world of one uses both requests; otherwise each rank has one, and the other is null. */
struct channel {
    struct message out, in;
    MPI_Request send, receive;
};

static struct channel open_channel(int bytes, int receive_parts)
{
    struct channel channel = {message_blank(bytes, CONTIGUOUS), message_blank(bytes, CONTIGUOUS), MPI_REQUEST_NULL,
                              MPI_REQUEST_NULL};
    if (rank == SENDER)
        MPI_Psend_init(channel.out.data, PARTS, bytes / PARTS, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_INFO_NULL,
                       &channel.send);
    if (rank == RECEIVER)
        MPI_Precv_init(channel.in.data, receive_parts, bytes / receive_parts, MPI_BYTE, SENDER, TAG, WORLD,
                       MPI_INFO_NULL, &channel.receive);
    return channel;
}

static void start(struct channel *channel, uint64_t seed)
{
    if (rank == RECEIVER)
        MPI_Start(&channel->receive);
    if (rank == SENDER)
        MPI_Start(&channel->send);
    /* Until a partition is ready, its data are the user's to write. */
    message_write(&channel->out, seed);
}

static void finish(struct channel *channel, uint64_t seed)
{
    MPI_Request requests[] = {channel->receive, channel->send};
    MPI_Status statuses[2];

    MPI_Waitall(2, requests, dirty(statuses));
    if (rank == RECEIVER) {
        expect_message(&channel->in, channel->in.bytes, seed);
        expect_envelope(&statuses[0], SENDER, TAG, channel->in.bytes);
    }
}

static void close_channel(struct channel *channel)
{
    if (rank == SENDER)
        MPI_Request_free(&channel->send);
    if (rank == RECEIVER)
        MPI_Request_free(&channel->receive);
    message_free(&channel->out);
    message_free(&channel->in);
}

/* Every partition but the first, out of order and by all three calls. */
static void ready_all_but_the_first(MPI_Request send)
{
    MPI_Pready_range(8, 11, send);
    MPI_Pready(4, send);
    MPI_Pready_list(5, (int[]){7, 1, 5, 2, 6}, send);
    MPI_Pready_range(3, 3, send);
}

static void transfer(struct channel *channel, uint64_t seed)
{
    start(channel, seed);
    if (rank == SENDER) {
        ready_all_but_the_first(channel->send);
        MPI_Pready(0, channel->send);
    }
    finish(channel, seed);
}

CASE(the_two_sides_may_partition_differently, .ranks = {1, 2}, .variants = {"nocma"})
{
    const int lengths[] = {0, 120, 120 * 100, 120 * 9000}, receive_parts[] = {PARTS, 1, 5, 24};

    for (int i = 0; i < LENGTH(lengths); i++)
        for (int p = 0; p < LENGTH(receive_parts); p++) {
            struct channel channel = open_channel(lengths[i], receive_parts[p]);
            for (int round = 0; round < 3; round++) {
                context("%d bytes in %d parts, round %d", lengths[i], receive_parts[p], round);
                transfer(&channel, round);
            }
            close_channel(&channel);
        }
}

/* Each round groups the partitions into other runs, and the receiver comes late to some. */
CASE(a_sender_may_be_rounds_ahead, .ranks = {2}, .variants = {"nocma", SMALL_BACKLOG, "FERRULE_BTL=self,tcp"})
{
    const int part_lengths[] = {8, 3000, 20000, 150000}, steps[] = {1, 5, 7, 11};

    for (int i = 0; i < LENGTH(part_lengths); i++) {
        struct channel channel = open_channel(PARTS * part_lengths[i], 3);
        for (int round = 0; round < 24; round++) {
            context("parts of %d bytes, round %d", part_lengths[i], round);
            if (rank == RECEIVER && round % 8 == 0) {
                nap(5);
                is_waiting(SENDER, TAG, WORLD);
            }
            start(&channel, round);
            for (int k = 0; rank == SENDER && k < PARTS; k++)
                MPI_Pready((round + k * steps[round / 2 % 4]) % PARTS, channel.send);
            finish(&channel, round);
        }
        close_channel(&channel);
    }
}

static bool has_arrived(MPI_Request receive, int partition)
{
    int flag = -1;
    MPI_Parrived(receive, partition, &flag);
    EXPECT_NE(flag, -1);
    return flag;
}

CASE(a_partition_arrives_only_after_it_is_ready, .ranks = {1, 2})
{
    struct channel channel = open_channel(PARTS * 1000, 4);

    for (int round = 0; round < 2; round++) {
        if (rank == RECEIVER)
            EXPECT(has_arrived(channel.receive, 0));
        start(&channel, round);
        if (rank == SENDER) {
            ready_all_but_the_first(channel.send);
            expect_pending(&channel.send);
        }
        MPI_Barrier(WORLD);
        if (rank == RECEIVER) {
            expect_pending(&channel.receive);
            EXPECT(!has_arrived(channel.receive, 0));
        }
        MPI_Barrier(WORLD);
        if (rank == SENDER)
            MPI_Pready(0, channel.send);
        if (rank == RECEIVER) {
            while (!has_arrived(channel.receive, 0))
                continue;
            EXPECT_FILLED(channel.in.data, channel.in.bytes / 4, round);
        }
        finish(&channel, round);
    }
    close_channel(&channel);
}

CASE(a_short_partition_leaves_a_sender_that_stays_away, .ranks = {2}, .ferrule_only = true)
{
    struct channel channel = open_channel(PARTS * 8, PARTS);

    transfer(&channel, 0);
    start(&channel, 1);
    if (rank == SENDER) {
        MPI_Pready(0, channel.send);
        await_flag("arrived");
        ready_all_but_the_first(channel.send);
    } else {
        while (!has_arrived(channel.receive, 0))
            continue;
        EXPECT_FILLED(channel.in.data, 8, 1);
        raise_flag("arrived");
    }
    finish(&channel, 1);
    close_channel(&channel);
}

CASE(the_first_round_ends_while_its_receiver_stays_away, .ranks = {2}, .ferrule_only = true)
{
    if (rank == SENDER)
        await_flag("started");
    struct channel channel = open_channel(PARTS * 300000, 1);
    start(&channel, 0);
    if (rank == RECEIVER) {
        raise_flag("started");
        await_flag("sent");
    } else {
        MPI_Pready_range(0, PARTS - 1, channel.send);
    }
    finish(&channel, 0);
    if (rank == SENDER)
        raise_flag("sent");
    close_channel(&channel);
}

CASE(a_round_ends_for_its_sender_while_the_receiver_waits_for_something_else, .ranks = {2},
     .variants = {"FERRULE_MPI_PROGRESS_THREAD=0", "FERRULE_BTL_SM_EAGER_LIMIT=0"})
{
    const int part_lengths[] = {8, 200000};

    for (int i = 0; i < LENGTH(part_lengths); i++) {
        struct channel channel = open_channel(PARTS * part_lengths[i], 2);
        for (int round = 0; round < 3; round++) {
            start(&channel, round);
            if (rank == SENDER) {
                ready_all_but_the_first(channel.send);
                MPI_Pready(0, channel.send);
                finish(&channel, round);
                MPI_Send(NULL, 0, MPI_BYTE, RECEIVER, TAG, WORLD);
            } else {
                MPI_Recv(NULL, 0, MPI_BYTE, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
                finish(&channel, round);
            }
        }
        close_channel(&channel);
    }
}

/* The standard forbids this, but lets other receives be freed. */
CASE(a_receive_that_is_freed_in_a_round_still_takes_that_round, .ranks = {1}, .ferrule_only = true)
{
    struct channel channel = open_channel(PARTS * 200000, 3);

    transfer(&channel, 0);
    start(&channel, 1);
    MPI_Request_free(&channel.receive);
    ready_all_but_the_first(channel.send);
    MPI_Pready(0, channel.send);
    MPI_Wait(&channel.send, MPI_STATUS_IGNORE);
    MPI_Request_free(&channel.send);
    expect_message(&channel.in, channel.in.bytes, 1);
}

/* MPICH crashes. */
CASE(an_empty_partition_also_arrives_only_after_it_is_ready, .ranks = {1}, .ferrule_only = true)
{
    struct channel channel = open_channel(0, PARTS / 2);

    start(&channel, 0);
    for (int attempt = 0; attempt < 20; attempt++)
        EXPECT(!has_arrived(channel.receive, 1));
    ready_all_but_the_first(channel.send);
    while (!has_arrived(channel.receive, 1))
        continue;
    EXPECT(!has_arrived(channel.receive, 0));
    MPI_Pready(0, channel.send);
    finish(&channel, 0);
    close_channel(&channel);
}

CASE(a_null_request_has_arrived, .ranks = {1}, .wrong_peers = PEER_MPICH)
{
    EXPECT(has_arrived(MPI_REQUEST_NULL, 0));
}

CASE(channels_pair_in_the_order_of_their_creation, .ranks = {2})
{
    struct channel first = open_channel(1200, PARTS), second = open_channel(1200, PARTS);

    transfer(&second, 2);
    transfer(&first, 1);
    close_channel(&first);
    close_channel(&second);
}

CASE(ordinary_receives_never_match_a_partitioned_send, .ranks = {2})
{
    int cell = -1;
    MPI_Request wild;

    MPI_Irecv(&cell, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wild);
    struct channel channel = open_channel(1200, PARTS);
    transfer(&channel, 1);
    close_channel(&channel);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, TAG, WORLD);
    MPI_Wait(&wild, MPI_STATUS_IGNORE);
    EXPECT_EQ(cell, 1 - rank);
}

CASE(partitions_lie_an_extent_apart, .ranks = {2})
{
    enum { EACH = 5 };
    int cells[2 * PARTS * EACH];
    MPI_Datatype spaced;
    MPI_Request request;

    for (int i = 0; i < LENGTH(cells); i++)
        cells[i] = rank == SENDER ? i : -1;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    if (rank == SENDER)
        MPI_Psend_init(cells, PARTS, EACH, spaced, RECEIVER, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(cells + 1, EACH, PARTS, spaced, SENDER, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&spaced);
    MPI_Startall(1, &request);
    if (rank == SENDER)
        MPI_Pready_range(0, PARTS - 1, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    for (int i = 0; rank == RECEIVER && i < LENGTH(cells); i++)
        EXPECT_EQ(cells[i], i % 2 ? i - 1 : -1);
}

/* The standard lets a library hold every partition back until the last is ready. */
CASE(later_partitions_arrive_while_the_first_is_missing, .ranks = {2}, .ferrule_only = true)
{
    enum { MANY = 2000 };
    static int cells[2 * MANY];
    MPI_Datatype spaced;
    MPI_Request request;

    for (int i = 0; i < LENGTH(cells); i++)
        cells[i] = rank == SENDER ? i : -1;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    if (rank == SENDER)
        MPI_Psend_init(cells, MANY, 1, MPI_INT, RECEIVER, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(cells, MANY, 1, spaced, SENDER, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&spaced);
    MPI_Start(&request);
    for (int i = MANY - 1; i >= 0; i--) {
        if (rank == SENDER) {
            MPI_Pready(i, request);
        } else {
            while (!has_arrived(request, i))
                continue;
            EXPECT_EQ(cells[2 * i], i);
        }
        if (i == 1)
            MPI_Barrier(WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static struct channel shared_channel;

static void *ready_one(void *partition)
{
    MPI_Pready((int)(intptr_t)partition, shared_channel.send);
    return NULL;
}

CASE(threads_make_their_own_partitions_ready, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE)
{
    pthread_t threads[PARTS];

    shared_channel = open_channel(PARTS * 20000, 3);
    for (int round = 0; round < 3; round++) {
        start(&shared_channel, round);
        for (intptr_t i = 0; rank == SENDER && i < PARTS; i++)
            EXPECT_EQ(pthread_create(&threads[i], NULL, ready_one, (void *)i), 0);
        finish(&shared_channel, round);
        for (int i = 0; rank == SENDER && i < PARTS; i++)
            pthread_join(threads[i], NULL);
    }
    close_channel(&shared_channel);
}

CASE(a_wrong_partition_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    struct channel channel = open_channel(1200, 4);
    int flag;

    errors_return();
    EXPECT_ERROR(MPI_Pready(0, channel.send), MPI_ERR_REQUEST, "MPI_Pready: ", "request");
    start(&channel, 1);
    EXPECT_ERROR(MPI_Pready(0, channel.receive), MPI_ERR_REQUEST, "MPI_Pready: ", "request");
    EXPECT_ERROR(MPI_Parrived(channel.send, 0, &flag), MPI_ERR_REQUEST, "MPI_Parrived: ", "request");
    EXPECT_ERROR(MPI_Pready(PARTS, channel.send), MPI_ERR_ARG, "MPI_Pready: ", "partition", "12");
    EXPECT_ERROR(MPI_Parrived(channel.receive, 4, &flag), MPI_ERR_ARG, "MPI_Parrived: ", "partition", "4");
    EXPECT_ERROR(MPI_Pready_range(0, PARTS, channel.send), MPI_ERR_ARG, "MPI_Pready_range: ", "partition", "12");
    MPI_Pready(5, channel.send);
    EXPECT_ERROR(MPI_Pready_range(0, PARTS - 1, channel.send), MPI_ERR_ARG, "partition is 5", "already");
    MPI_Pready_range(0, 4, channel.send);
    MPI_Pready_range(6, PARTS - 1, channel.send);
    finish(&channel, 1);
    close_channel(&channel);
}
#endif

#ifdef FERRULE_HEADER
CASE(the_large_count_names_work_too, .ranks = {2})
{
    struct channel channel = {message_blank(1200, CONTIGUOUS), message_blank(1200, CONTIGUOUS), MPI_REQUEST_NULL,
                              MPI_REQUEST_NULL};
    if (rank == SENDER)
        MPI_Psend_init_c(channel.out.data, PARTS, 100, MPI_BYTE, RECEIVER, TAG, WORLD, MPI_INFO_NULL, &channel.send);
    else
        MPI_Precv_init_c(channel.in.data, 2, 600, MPI_BYTE, SENDER, TAG, WORLD, MPI_INFO_NULL, &channel.receive);
    transfer(&channel, 1);
    close_channel(&channel);
}
#endif
