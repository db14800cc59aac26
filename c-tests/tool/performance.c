/* Queue lengths and counters of traffic. */
#include "tool.h"

static MPI_T_pvar_session open_session(void)
{
    MPI_T_pvar_session session;
    start_tools();
    EXPECT_EQ(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    return session;
}

CASE(queue_lengths_follow_the_queues, .ranks = {1}, .ferrule_only = true)
{
    MPI_T_pvar_session session = open_session();
    MPI_T_pvar_handle posted = variable(session, "pml_posted_queue_length");
    MPI_T_pvar_handle unexpected = variable(session, "pml_unexpected_queue_length");
    MPI_Request request;

    MPI_Irecv(NULL, 0, MPI_INT, 0, 9, WORLD, &request);
    for (int tag = 0; tag < 3; tag++)
        MPI_Send(NULL, 0, MPI_INT, 0, tag, WORLD);
    MPI_Probe(0, 2, WORLD, MPI_STATUS_IGNORE);
    EXPECT(value_of(session, posted) == 1 && value_of(session, unexpected) == 3);
    for (int tag = 0; tag < 3; tag++)
        MPI_Recv(NULL, 0, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(value_of(session, posted) == 0 && value_of(session, unexpected) == 0);

    EXPECT_EQ(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT_EQ(MPI_T_pvar_stop(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT_EQ(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    EXPECT_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
    MPI_T_finalize();
}

/* The best of those that the environment lists, if it lists any. */
static const char *transport_between_ranks(void)
{
    const char *listed = getenv("FERRULE_BTL"), *known[] = {"sm", "mx", "ofi", "tcp"};

    for (int i = 0; listed && listed[0] != '^' && i < LENGTH(known); i++)
        if (strstr(listed, known[i]))
            return known[i];
    return "sm";
}

CASE(traffic_is_counted_by_transport_and_protocol, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_BTL_MX_EAGER_LIMIT=32k", .variants = {"nocma", "FERRULE_BTL=self,tcp"})
{
    const char *transport = transport_between_ranks();
    const char *transports[] = {transport, transport, transport, transport, "self"};
    const char *names[] = {"eager_messages", "eager_bytes", "rendezvous_messages", "rendezvous_bytes", "eager_bytes"};
    const unsigned long long want[] = {101, 100 * 8 + 20 * KIB, 1, 4 * MIB, 5};
    MPI_T_pvar_session session = open_session();
    MPI_T_pvar_handle handles[LENGTH(names)];
    char *data = zeroed(4, MIB), name[64];

    /* The quick paths are open when counting starts. */
    for (int i = 0; i < 3; i++)
        MPI_Sendrecv_replace(data, 8, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < LENGTH(names); i++) {
        snprintf(name, sizeof name, "btl_%s_%s_%s", transports[i], names[i], rank == 0 ? "sent" : "received");
        handles[i] = variable(session, name);
    }
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    if (rank == 0)
        await_flag("counting");
    else
        raise_flag("counting");
    for (int i = 0; i < 102; i++) {
        const int bytes = i < 100 ? 8 : i == 100 ? 20 * KIB : 4 * MIB;
        if (rank == 0)
            MPI_Send(data, bytes, MPI_BYTE, 1, 0, WORLD);
        else
            MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    send_to_self(5, 0);
    for (int i = 0; i < LENGTH(names); i++) {
        context("%s %s", transports[i], names[i]);
        EXPECT_EQ(value_of(session, handles[i]), want[i]);
    }
    /* The messages of MPI_Finalize would count. */
    if (rank == 0)
        await_flag("read");
    else
        raise_flag("read");
    MPI_T_finalize();
    free(data);
}

CASE(handles_count_on_their_own, .ranks = {1}, .ferrule_only = true)
{
    MPI_T_pvar_session one = open_session(), other = open_session();
    MPI_T_pvar_handle early = variable(one, "btl_self_eager_bytes_sent");
    MPI_T_pvar_handle late = variable(other, "btl_self_eager_bytes_sent"), stale = late;
    MPI_T_pvar_handle pulled = variable(other, "btl_self_single_copy_messages_received");
    unsigned long long value;

    send_to_self(1, 0);
    MPI_T_pvar_start(one, early);
    send_to_self(2, 0);
    MPI_T_pvar_start(other, MPI_T_PVAR_ALL_HANDLES);
    send_to_self(4, 0);
    MPI_T_pvar_stop(one, early);
    send_to_self(8, 0);
    send_to_self(4 * MIB, 0);
    EXPECT(value_of(one, early) == 6 && value_of(other, late) == 12 && value_of(other, pulled) == 1);

    MPI_T_pvar_readreset(other, late, &value);
    MPI_T_pvar_write(one, early, &(unsigned long long){100});
    MPI_T_pvar_start(one, early);
    send_to_self(16, 0);
    EXPECT(value == 12 && value_of(other, late) == 16 && value_of(one, early) == 116);
    MPI_T_pvar_reset(other, MPI_T_PVAR_ALL_HANDLES);
    EXPECT(value_of(other, late) == 0 && value_of(other, pulled) == 0 && value_of(one, early) == 116);

    EXPECT_EQ(MPI_T_pvar_read(one, late, &value), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_EQ(MPI_T_pvar_read(one, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_pvar_handle_free(other, &late);
    EXPECT_EQ(late, MPI_T_PVAR_HANDLE_NULL);
    EXPECT_EQ(MPI_T_pvar_read(other, stale, &value), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_pvar_session_free(&other);
    EXPECT_EQ(other, MPI_T_PVAR_SESSION_NULL);
    EXPECT_EQ(MPI_T_pvar_read(other, pulled, &value), MPI_T_ERR_INVALID_SESSION);
    MPI_T_finalize();
    MPI_T_finalize();
}

CASE(a_counter_spans_the_whole_life_of_mpi, .ranks = {1}, .own_init = true, .ferrule_only = true)
{
    MPI_T_pvar_session session = open_session();
    MPI_T_pvar_handle bytes = variable(session, "btl_self_eager_bytes_received");

    EXPECT_EQ(value_of(session, variable(session, "pml_posted_queue_length")), 0);
    MPI_T_pvar_start(session, bytes);
    MPI_Init(NULL, NULL);
    rank = 0;
    send_to_self(33, 0);
    MPI_Finalize();
    EXPECT_EQ(value_of(session, bytes), 33);
    MPI_T_finalize();
}
