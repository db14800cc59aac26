/* Sending and receiving in one call shifts data round a ring without deadlock. */
#include "message.h"

#define LEFT ((rank + size - 1) % size)
#define RIGHT ((rank + 1) % size)

/* Each rank tags what it sends with its own rank. */
#define SHIFT_ARGUMENTS BUFFER(*out), RIGHT, rank, BUFFER(*in), MPI_ANY_SOURCE, LEFT, WORLD
#define REPLACE_ARGUMENTS BUFFER(*both), RIGHT, rank, LEFT, MPI_ANY_TAG, WORLD

typedef void shift_function(struct message *out, struct message *in, MPI_Status *);
typedef void replace_function(struct message *both, MPI_Status *);

static void check_ring(shift_function shift, replace_function replace, bool strided, bool checks_status)
{
    for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++) {
        const int bytes = PROTOCOL_SIZES[i];
        struct message out = message_filled(bytes, strided ? SHORT_BLOCKS : CONTIGUOUS, 100 * i + rank);
        struct message in = message_blank(bytes + 5, strided ? LONG_BLOCKS : CONTIGUOUS);
        MPI_Status status;

        context("%d bytes, %s", bytes, strided ? "strided" : "contiguous");
        shift(&out, &in, dirty(&status));
        expect_message(&in, bytes, 100 * i + LEFT);
        if (checks_status)
            expect_envelope(&status, LEFT, LEFT, bytes);
        replace(&out, dirty(&status));
        expect_message(&out, bytes, 100 * i + LEFT);
        if (checks_status)
            expect_envelope(&status, LEFT, LEFT, bytes);
        message_free(&out);
        message_free(&in);
    }
}

#define DEFINE_BLOCKING(shift, replace, c)                                          \
    static void shift(struct message *out, struct message *in, MPI_Status *status)  \
    {                                                                               \
        MPI_Sendrecv##c(SHIFT_ARGUMENTS, status);                                   \
    }                                                                               \
    static void replace(struct message *both, MPI_Status *status)                   \
    {                                                                               \
        MPI_Sendrecv_replace##c(REPLACE_ARGUMENTS, status);                         \
    }

DEFINE_BLOCKING(shift, replace, )

CASE(blocking_forms_shift_a_ring, .ranks = {1, 2, 3}, .variants = {"nocma"})
{
    check_ring(shift, replace, false, true);
    check_ring(shift, replace, true, true);
}

/* Exchanges go in larger pieces, and with more data ahead of their answers, which a late rank has to drop. */
CASE(long_exchanges_of_unequal_lengths_arrive_however_late_a_rank_is, .ranks = {2},
     .variants = {"nocma", SMALL_BACKLOG, "FERRULE_BTL_SM_BUFFER_BUDGET=100k"})
{
    const int lengths[] = {100 * KIB, 128 * KIB, 128 * KIB + 1, 256 * KIB, 256 * KIB + 1, 400 * KIB, MIB + 5};

    for (int i = 0; i < LENGTH(lengths); i++)
        for (int way = 0; way < 8; way++) {
            const int sent[] = {lengths[i], lengths[(i + way / 4) % LENGTH(lengths)]};
            struct message out = message_filled(sent[rank], i % 2 ? CONTIGUOUS : LONG_BLOCKS, 10 * way + rank);
            struct message in = message_blank(sent[LEFT], way % 3 ? CONTIGUOUS : SHORT_BLOCKS);
            MPI_Request request;

            context("%d and %d bytes, way %d", sent[0], sent[1], way);
            MPI_Barrier(WORLD);
            while (rank == 1 && way % 2 && !is_waiting(LEFT, 0, WORLD))
                continue;
            if (way / 2 % 2) {
                MPI_Irecv(BUFFER(in), LEFT, 0, WORLD, &request);
                MPI_Send(BUFFER(out), RIGHT, 0, WORLD);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            } else {
                MPI_Sendrecv(BUFFER(out), RIGHT, 0, BUFFER(in), LEFT, 0, WORLD, MPI_STATUS_IGNORE);
            }
            expect_message(&in, in.bytes, 10 * way + LEFT);
            message_free(&out);
            message_free(&in);
        }
}

CASE(an_open_chain_leaves_its_first_buffer_alone, .ranks = {3})
{
    const int source = rank == 0 ? MPI_PROC_NULL : rank - 1, dest = rank == size - 1 ? MPI_PROC_NULL : rank + 1;
    struct message both = message_filled(100000, SHORT_BLOCKS, rank);
    MPI_Status status;

    MPI_Sendrecv_replace(BUFFER(both), dest, 0, source, 0, WORLD, dirty(&status));
    EXPECT_EQ(status.MPI_SOURCE, source);
    expect_message(&both, both.bytes, rank == 0 ? 0 : rank - 1);
    message_free(&both);
}

CASE(a_shorter_reply_replaces_only_the_start, .ranks = {2})
{
    int cells[] = {1, 2, 3, 4};
    MPI_Status status;

    if (rank == 0) {
        MPI_Sendrecv_replace(cells, 4, MPI_INT, 1, 0, 1, 0, WORLD, dirty(&status));
        EXPECT_EQ(count_of(&status, MPI_INT), 1);
        EXPECT_EQ(memcmp(cells, (int[]){9, 2, 3, 4}, sizeof cells), 0);
    } else {
        /* The reply goes first, while the buffer that it replaces has yet to be received. */
        MPI_Ssend(&(int){9}, 1, MPI_INT, 0, 0, WORLD);
        MPI_Recv(cells, 4, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQ(cells[0], 1);
    }
}

#if MPI_VERSION >= 4
#define DEFINE_NONBLOCKING(shift, replace, c)                                       \
    static void shift(struct message *out, struct message *in, MPI_Status *status)  \
    {                                                                               \
        MPI_Request request;                                                        \
        MPI_Isendrecv##c(SHIFT_ARGUMENTS, &request);                                \
        MPI_Wait(&request, status);                                                 \
    }                                                                               \
    static void replace(struct message *both, MPI_Status *status)                   \
    {                                                                               \
        MPI_Request request;                                                        \
        MPI_Isendrecv_replace##c(REPLACE_ARGUMENTS, &request);                      \
        MPI_Wait(&request, status);                                                 \
    }

DEFINE_BLOCKING(shift_large, replace_large, _c)
DEFINE_NONBLOCKING(ishift, ireplace, )
DEFINE_NONBLOCKING(ishift_large, ireplace_large, _c)

CASE(blocking_large_count_forms_shift_a_ring, .ranks = {3})
{
    check_ring(shift_large, replace_large, true, true);
}

/* MPICH leaves the status unset; we give the receive's. */
CASE(nonblocking_forms_shift_a_ring, .ranks = {1, 2, 3})
{
    check_ring(ishift, ireplace, false, on_ferrule);
    check_ring(ishift_large, ireplace_large, false, on_ferrule);
}

/* MPICH's replacing form sends the wrong bytes. */
CASE(nonblocking_forms_shift_strided_data, .ranks = {1, 2, 3}, .wrong_peers = PEER_MPICH)
{
    check_ring(ishift, ireplace, true, on_ferrule);
    check_ring(ishift_large, ireplace_large, true, on_ferrule);
}

CASE(a_nonblocking_exchange_waits_for_its_receive_too, .ranks = {2})
{
    int out = 5 + rank, in = 0;
    MPI_Request request;

    if (rank == 0) {
        MPI_Isendrecv(&out, 1, MPI_INT, 1, 0, &in, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Barrier(WORLD);
        expect_pending(&request);
        MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Barrier(WORLD);
        MPI_Send(&out, 1, MPI_INT, 0, 0, WORLD);
    }
    EXPECT_EQ(in, 6 - rank);
}
#endif
