/* The four send modes, each blocking, nonblocking and persistent, with int and with large counts. */
#include "message.h"

enum mode { STANDARD, BUFFERED, SYNCHRONOUS, READY, MODES };
enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* Makes the mode's call in one form. Only a blocking call leaves the request alone. */
typedef void send_function(enum mode, enum form, struct message *, int dest, int tag, MPI_Request *);
typedef void receive_function(enum form, struct message *, int tag, MPI_Request *);

#define DEFINE_CALLS(send, receive, c)                                                                               \
    static void send(enum mode mode, enum form form, struct message *out, int dest, int tag, MPI_Request *request)   \
    {                                                                                                                \
        __typeof__(MPI_Send##c) *const blocking[] = {MPI_Send##c, MPI_Bsend##c, MPI_Ssend##c, MPI_Rsend##c};         \
        __typeof__(MPI_Isend##c) *const others[][MODES] = {                                                          \
            [NONBLOCKING] = {MPI_Isend##c, MPI_Ibsend##c, MPI_Issend##c, MPI_Irsend##c},                             \
            [PERSISTENT] = {MPI_Send_init##c, MPI_Bsend_init##c, MPI_Ssend_init##c, MPI_Rsend_init##c},              \
        };                                                                                                           \
        if (form == BLOCKING)                                                                                        \
            blocking[mode](BUFFER(*out), dest, tag, WORLD);                                                          \
        else                                                                                                         \
            others[form][mode](BUFFER(*out), dest, tag, WORLD, request);                                             \
    }                                                                                                                \
    static void receive(enum form form, struct message *in, int tag, MPI_Request *request)                           \
    {                                                                                                                \
        (form == PERSISTENT ? MPI_Recv_init##c : MPI_Irecv##c)(BUFFER(*in), SENDER, tag, WORLD, request);            \
    }

DEFINE_CALLS(send_int, receive_int, )

static void attach_buffer(void)
{
    static char buffer[4 * MIB];
    MPI_Buffer_attach(buffer, sizeof buffer);
}

static void start_if_persistent(enum form form, MPI_Request *request)
{
    if (form == PERSISTENT)
        MPI_Start(request);
}

/* Checks that a completed request was freed, or kept if it is persistent, and leaves it freed. */
static void release(enum form form, MPI_Request *request)
{
    if (form == PERSISTENT)
        MPI_Request_free(request);
    EXPECT_EQ(*request, MPI_REQUEST_NULL);
}

/* The receive is posted first, as ready mode demands. Persistent requests are used twice, with new data. */
static void transfer(send_function send, receive_function receive, enum mode mode, enum form form, int bytes)
{
    const int tag = 10 + mode;
    struct message out = message_blank(bytes, mode % 2 ? SHORT_BLOCKS : CONTIGUOUS);
    struct message in = message_blank(bytes, form == NONBLOCKING ? LONG_BLOCKS : CONTIGUOUS);
    MPI_Request sending = MPI_REQUEST_NULL, receiving;
    MPI_Status status;

    for (int round = 0; round < (form == PERSISTENT ? 2 : 1); round++) {
        context("mode %d, form %d, %d bytes, round %d", mode, form, bytes, round);
        if (rank == RECEIVER) {
            if (round == 0)
                receive(form, &in, tag, &receiving);
            start_if_persistent(form, &receiving);
        }
        MPI_Barrier(WORLD);
        if (rank == SENDER) {
            message_write(&out, bytes + round);
            if (round == 0)
                send(mode, form, &out, RECEIVER, tag, &sending);
            start_if_persistent(form, &sending);
            MPI_Wait(&sending, MPI_STATUS_IGNORE);
            message_write(&out, -1);
        }
        if (rank == RECEIVER) {
            MPI_Wait(&receiving, dirty(&status));
            expect_envelope(&status, SENDER, tag, bytes);
            expect_message(&in, bytes, bytes + round);
        }
    }
    if (rank == SENDER)
        release(form, &sending);
    if (rank == RECEIVER)
        release(form, &receiving);
    message_free(&out);
    message_free(&in);
}

static void try_every_mode(send_function send, receive_function receive)
{
    attach_buffer();
    for (enum mode mode = 0; mode < MODES; mode++)
        for (enum form form = BLOCKING; form <= PERSISTENT; form++)
            for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++)
                transfer(send, receive, mode, form, PROTOCOL_SIZES[i]);
}

CASE(every_mode_and_form_delivers, .ranks = {1, 2}, .variants = {"nocma"})
{
    try_every_mode(send_int, receive_int);
}

#if MPI_VERSION >= 4
DEFINE_CALLS(send_large, receive_large, _c)

CASE(every_large_count_mode_and_form_delivers, .ranks = {1, 2})
{
    try_every_mode(send_large, receive_large);
}
#endif

/* No buffer is attached: a buffered send to nobody needs none. */
CASE(every_mode_and_form_completes_towards_proc_null, .ranks = {1})
{
    struct message out = message_filled(MIB, CONTIGUOUS, 1);

    for (enum mode mode = 0; mode < MODES; mode++)
        for (enum form form = BLOCKING; form <= PERSISTENT; form++) {
            MPI_Request request = MPI_REQUEST_NULL;
            int done = 0;
            context("mode %d, form %d", mode, form);
            send_int(mode, form, &out, MPI_PROC_NULL, 0, &request);
            start_if_persistent(form, &request);
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            EXPECT(done);
            release(form, &request);
        }
    EXPECT(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
}

CASE(a_synchronous_request_waits_for_its_receive_and_not_for_a_probe, .ranks = {1, 2})
{
    for (enum form form = NONBLOCKING; form <= PERSISTENT; form++)
        for (int i = 0; i < LENGTH(PROTOCOL_SIZES); i++) {
            struct message out = message_filled(PROTOCOL_SIZES[i], CONTIGUOUS, i);
            MPI_Request request;

            context("form %d, %d bytes", form, out.bytes);
            if (rank == SENDER) {
                send_int(SYNCHRONOUS, form, &out, RECEIVER, 1, &request);
                start_if_persistent(form, &request);
            }
            if (rank == RECEIVER)
                MPI_Probe(SENDER, 1, WORLD, MPI_STATUS_IGNORE);
            MPI_Barrier(WORLD);
            if (rank == SENDER)
                expect_pending(&request);
            MPI_Barrier(WORLD);
            if (rank == RECEIVER)
                expect_arrival(out.bytes, i, SENDER, 1, WORLD);
            if (rank == SENDER) {
                MPI_Wait(&request, MPI_STATUS_IGNORE);
                release(form, &request);
            }
            message_free(&out);
        }
}

CASE(a_blocking_synchronous_send_waits_for_its_receive, .ranks = {2})
{
    int cell = rank == SENDER ? 5 : 0;

    if (rank == SENDER) {
        MPI_Ssend(&cell, 1, MPI_INT, RECEIVER, 1, WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, RECEIVER, 2, WORLD);
    } else {
        MPI_Probe(SENDER, 1, WORLD, MPI_STATUS_IGNORE);
        nap(30);
        EXPECT(!is_waiting(SENDER, 2, WORLD));
        MPI_Recv(&cell, 1, MPI_INT, SENDER, 1, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQ(cell, 5);
        expect_arrival(0, 0, SENDER, 2, WORLD);
    }
}
