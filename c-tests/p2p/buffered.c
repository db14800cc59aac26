/* Buffered sends, through buffers of the process, a communicator or a session, given or automatic. */
#include "message.h"

/* Too long for any library to send without a receive, so a message stays in the buffer. */
enum { BYTES = MIB, MESSAGES = 3, ROOM = MESSAGES * (BYTES + MPI_BSEND_OVERHEAD) };

static char space[ROOM];

/* Each rank sends to its mirror image, and overwrites its data before anything is received. */
static void send_all(MPI_Comm comm)
{
    struct message out = message_blank(BYTES, SHORT_BLOCKS);

    for (int tag = 0; tag < MESSAGES; tag++) {
        MPI_Request request;
        message_write(&out, tag);
        if (tag % 2) {
            EXPECT_OK(MPI_Ibsend(BUFFER(out), size - 1 - rank, tag, comm, &request));
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            EXPECT_OK(MPI_Bsend(BUFFER(out), size - 1 - rank, tag, comm));
        }
    }
    message_write(&out, -1);
    message_free(&out);
}

static void receive_all(MPI_Comm comm)
{
    MPI_Barrier(comm);
    for (int tag = MESSAGES - 1; tag >= 0; tag--)
        expect_arrival(BYTES, tag, size - 1 - rank, tag, comm);
}

static int bsend_one(MPI_Comm comm)
{
    static const char data[BYTES];
    return MPI_Bsend(data, BYTES, MPI_BYTE, rank, 99, comm);
}

/* Makes a detaching call, which has the arguments `&address, &bytes`, and checks what it gives back. */
#define EXPECT_DETACHES(call, count_type) \
    do {                                  \
        void *address = NULL;             \
        count_type bytes = -1;            \
        EXPECT_OK(call);                  \
        EXPECT_EQ(address, space);        \
        EXPECT_EQ(bytes, ROOM);           \
    } while (0)

CASE(the_stated_overhead_is_enough, .ranks = {1, 2}, .variants = {"nocma"})
{
    for (int round = 0; round < 2; round++) {
        MPI_Buffer_attach(space, ROOM);
        send_all(WORLD);
        receive_all(WORLD);
        EXPECT_DETACHES(MPI_Buffer_detach(&address, &bytes), int);
    }
}

CASE(space_is_reused_once_a_message_has_gone, .ranks = {1, 2})
{
    /* An odd address, and room for two of the longest message. */
    MPI_Buffer_attach(space + 1, 2 * (140000 + MPI_BSEND_OVERHEAD));
    for (int round = 0; round < 100; round++) {
        struct message out = message_filled((int)(mix(round) % 140000), CONTIGUOUS, round);
        MPI_Bsend(BUFFER(out), size - 1 - rank, 0, WORLD);
        expect_arrival(out.bytes, round, size - 1 - rank, 0, WORLD);
        message_free(&out);
        MPI_Barrier(WORLD);
    }
}

CASE(an_exchange_keeps_to_the_front_of_a_large_buffer, .ranks = {2}, .ferrule_only = true)
{
    enum { EACH = 200000, USED = 5 * EACH };

    MPI_Buffer_attach(space, ROOM);
    for (int round = 0; round < 100; round++) {
        struct message out = message_filled(EACH, CONTIGUOUS, round);
        MPI_Bsend(BUFFER(out), 1 - rank, 0, WORLD);
        expect_arrival(EACH, round, 1 - rank, 0, WORLD);
        message_free(&out);
    }
    EXPECT_DETACHES(MPI_Buffer_detach(&address, &bytes), int);
    for (int i = USED; i < ROOM; i++)
        EXPECT_EQ(space[i], 0);
}

/* The third leaves two gaps that are each too short for the fourth. The standard's ring buffer would hold them all. */
CASE(room_that_lies_in_pieces_still_counts, .ranks = {1}, .ferrule_only = true)
{
    const int lengths[] = {400000, 300000, 200000, 400000};

    MPI_Buffer_attach(space, 1000000 + 4 * MPI_BSEND_OVERHEAD);
    for (int tag = 0; tag < LENGTH(lengths); tag++) {
        struct message out = message_filled(lengths[tag], CONTIGUOUS, tag);
        EXPECT_OK(MPI_Bsend(BUFFER(out), rank, tag, WORLD));
        message_free(&out);
        if (tag == 1)
            expect_arrival(lengths[0], 0, rank, 0, WORLD);
    }
    for (int tag = 1; tag < LENGTH(lengths); tag++)
        expect_arrival(lengths[tag], tag, rank, tag, WORLD);
}

static void receive_late(void)
{
    await_flag("sent");
    nap(30);
    expect_arrival(BYTES, 4, SENDER, 0, WORLD);
}

static void send_early(void)
{
    struct message out = message_filled(BYTES, CONTIGUOUS, 4);
    MPI_Buffer_attach(space, ROOM);
    MPI_Bsend(BUFFER(out), RECEIVER, 0, WORLD);
    message_free(&out);
    raise_flag("sent");
}

CASE(detach_waits_until_the_buffer_is_free, .ranks = {2}, .variants = {"nocma"})
{
    if (rank == SENDER) {
        send_early();
        EXPECT_DETACHES(MPI_Buffer_detach(&address, &bytes), int);
        memset(space, 0, ROOM);
    } else {
        receive_late();
    }
}

CASE(finalize_delivers_what_is_still_buffered, .ranks = {2}, .variants = {"nocma"})
{
    (rank == SENDER ? send_early : receive_late)();
}

CASE(a_second_buffer_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    static char second[KIB];

    errors_return();
    MPI_Buffer_attach(space, ROOM);
    EXPECT_ERROR(MPI_Buffer_attach(second, sizeof second), MPI_ERR_BUFFER, "MPI_Buffer_attach: ", "buffer");
    EXPECT_DETACHES(MPI_Buffer_detach(&address, &bytes), int);
}

/* Open MPI hangs. */
CASE(a_missing_or_full_buffer_is_an_error, .ranks = {1}, .wrong_peers = PEER_OPEN_MPI)
{
    errors_return();
    EXPECT_ERROR(bsend_one(WORLD), MPI_ERR_BUFFER, "MPI_Bsend: ", "buffer");
    MPI_Buffer_attach(space, ROOM);
    send_all(WORLD);
    EXPECT_ERROR(bsend_one(WORLD), MPI_ERR_BUFFER, "MPI_Bsend: ", "buffer");
    receive_all(WORLD);
    EXPECT(!is_waiting(rank, 99, WORLD));
    EXPECT_DETACHES(MPI_Buffer_detach(&address, &bytes), int);
}

#if MPI_VERSION >= 4
CASE(the_process_buffer_takes_a_large_count, .ranks = {2})
{
    MPI_Buffer_attach_c(space, ROOM);
    send_all(WORLD);
    receive_all(WORLD);
    EXPECT_DETACHES(MPI_Buffer_detach_c(&address, &bytes), MPI_Count);
}
#endif

#if MPI_VERSION >= 5
/* Fills the buffer twice. Each flush must leave it attached and wholly free, and the nonblocking one, which has the
 * argument `&request`, must not complete early. */
#define CHECK_FLUSHES(comm, flush, iflush)      \
    do {                                        \
        MPI_Request request;                    \
        send_all(comm);                         \
        receive_all(comm);                      \
        EXPECT_OK(flush);                       \
        send_all(comm);                         \
        EXPECT_OK(iflush);                      \
        expect_pending(&request);               \
        receive_all(comm);                      \
        MPI_Wait(&request, MPI_STATUS_IGNORE);  \
        send_all(comm);                         \
        receive_all(comm);                      \
    } while (0)

CASE(flushing_empties_the_process_buffer, .ranks = {1, 2})
{
    MPI_Buffer_attach(space, ROOM);
    CHECK_FLUSHES(WORLD, MPI_Buffer_flush(), MPI_Buffer_iflush(&request));
    EXPECT_DETACHES(MPI_Buffer_detach(&address, &bytes), int);
}

CASE(a_communicators_buffer_serves_it_alone, .ranks = {1, 2})
{
    MPI_Comm comm, child;

    errors_return();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_attach_buffer(comm, space, ROOM);
    MPI_Comm_dup(comm, &child);
    EXPECT_CLASS(bsend_one(WORLD), MPI_ERR_BUFFER);
    EXPECT_CLASS(bsend_one(child), MPI_ERR_BUFFER);
    CHECK_FLUSHES(comm, MPI_Comm_flush_buffer(comm), MPI_Comm_iflush_buffer(comm, &request));
    EXPECT_DETACHES(MPI_Comm_detach_buffer(comm, &address, &bytes), int);
    EXPECT_CLASS(bsend_one(comm), MPI_ERR_BUFFER);
    MPI_Comm_free(&child);
    MPI_Comm_free(&comm);
}

CASE(a_communicators_buffer_comes_before_the_process_buffer, .ranks = {2})
{
    static char tiny[MPI_BSEND_OVERHEAD];

    MPI_Buffer_attach(tiny, sizeof tiny);
    MPI_Comm_attach_buffer_c(WORLD, space, ROOM);
    send_all(WORLD);
    receive_all(WORLD);
    EXPECT_DETACHES(MPI_Comm_detach_buffer_c(WORLD, &address, &bytes), MPI_Count);
}

static MPI_Comm start_session(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffered", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

CASE(a_sessions_buffer_serves_its_communicators, .ranks = {1, 2})
{
    MPI_Session session;
    MPI_Comm parent = start_session(&session), comm;

    errors_return();
    MPI_Comm_dup(parent, &comm);
    MPI_Session_attach_buffer(session, space, ROOM);
    EXPECT_CLASS(bsend_one(WORLD), MPI_ERR_BUFFER);
    CHECK_FLUSHES(comm, MPI_Session_flush_buffer(session), MPI_Session_iflush_buffer(session, &request));
    EXPECT_DETACHES(MPI_Session_detach_buffer(session, &address, &bytes), int);

    MPI_Session_attach_buffer_c(session, space, ROOM);
    send_all(parent);
    receive_all(parent);
    EXPECT_DETACHES(MPI_Session_detach_buffer_c(session, &address, &bytes), MPI_Count);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&parent);
    MPI_Session_finalize(&session);
}

CASE(an_automatic_buffer_never_fills, .ranks = {1, 2})
{
    enum { PROCESS, COMMUNICATOR, SESSION, OWNERS };
    MPI_Session session;
    MPI_Comm comms[] = {WORLD, MPI_COMM_NULL, start_session(&session)};
    void *addresses[OWNERS] = {0};
    int bytes;

    MPI_Comm_dup(WORLD, &comms[COMMUNICATOR]);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_attach_buffer(comms[COMMUNICATOR], MPI_BUFFER_AUTOMATIC, 0);
    for (int owner = SESSION; owner >= PROCESS; owner--) {
        if (owner == PROCESS)
            MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        for (int batch = 0; batch < 3; batch++)
            send_all(comms[owner]);
        for (int batch = 0; batch < 3; batch++)
            receive_all(comms[owner]);
    }
    MPI_Buffer_detach(&addresses[PROCESS], &bytes);
    MPI_Comm_detach_buffer(comms[COMMUNICATOR], &addresses[COMMUNICATOR], &bytes);
    MPI_Session_detach_buffer(session, &addresses[SESSION], &bytes);
    for (int owner = PROCESS; owner < OWNERS; owner++)
        EXPECT_EQ(addresses[owner], MPI_BUFFER_AUTOMATIC);
    MPI_Comm_free(&comms[COMMUNICATOR]);
    MPI_Comm_free(&comms[SESSION]);
    MPI_Session_finalize(&session);
}
#endif
