/* One message that goes back and forth, in each mode of sending and each way of receiving. The time is for one way. */
#include "probes.h"

enum mode { SEND, SSEND, BSEND, RSEND, ISEND, ISSEND, IBSEND, IRSEND };
enum receipt { RECV, IRECV, TEST, PROBE, IPROBE, MPROBE, IMPROBE };
enum { PARTITIONS = 8 };

static enum mode chosen_mode(void)
{
    return (enum mode)variant("ssend bsend rsend isend issend ibsend irsend");
}

/* A library may keep a few messages in the buffer after they have arrived. */
static void attach_buffer(size_t bytes)
{
    size_t room = 8 * (bytes + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(buffer(2, room), (int)room);
}

static void detach_buffer(void)
{
    void *memory;
    int room;
    MPI_Buffer_detach(&memory, &room);
}

static void send(enum mode mode, const void *data, int bytes)
{
    static int (*const blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {
        MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static int (*const nonblocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    MPI_Request request;
    if (mode < ISEND) {
        blocking[mode](data, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
        return;
    }
    nonblocking[mode - ISEND](data, bytes, MPI_BYTE, 1 - rank, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive(enum receipt receipt, void *data, int bytes, int source, int tag)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int found = 0;
    switch (receipt) {
    case RECV:
        MPI_Recv(data, bytes, MPI_BYTE, source, tag, WORLD, &status);
        break;
    case IRECV:
        MPI_Irecv(data, bytes, MPI_BYTE, source, tag, WORLD, &request);
        MPI_Wait(&request, &status);
        break;
    case TEST:
        MPI_Irecv(data, bytes, MPI_BYTE, source, tag, WORLD, &request);
        while (!found)
            MPI_Test(&request, &found, &status);
        break;
    case PROBE:
    case IPROBE:
        if (receipt == PROBE)
            MPI_Probe(source, tag, WORLD, &status);
        while (receipt == IPROBE && !found)
            MPI_Iprobe(source, tag, WORLD, &found, &status);
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        MPI_Recv(data, bytes, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, WORLD, &status);
        break;
    case MPROBE:
    case IMPROBE:
        if (receipt == MPROBE)
            MPI_Mprobe(source, tag, WORLD, &message, &status);
        while (receipt == IMPROBE && !found)
            MPI_Improbe(source, tag, WORLD, &found, &message, &status);
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        MPI_Mrecv(data, bytes, MPI_BYTE, &message, &status);
    }
    require(status.MPI_SOURCE == 1 - rank && status.MPI_TAG == 0, "the status is wrong");
}

/* A ready send needs its receive to be there, so each rank posts the next before it sends. */
static double ready_rally(enum mode mode, size_t bytes, long iterations)
{
    struct message sides[2] = {{buffer(0, bytes), bytes / 8, 1}, {buffer(1, bytes), bytes / 8, 1}};
    MPI_Request request;
    fill(sides[0], rank == 0 ? 0 : NOTHING_YET);
    fill(sides[1], NOTHING_YET);
    if (rank == 1)
        MPI_Irecv(sides[0].data, (int)bytes, MPI_BYTE, 0, 0, WORLD, &request);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        if (rank == 1) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            count_hop(sides[i % 2]);
        }
        if (rank == 0 || i + 1 < iterations)
            MPI_Irecv(sides[1 - i % 2].data, (int)bytes, MPI_BYTE, 1 - rank, 0, WORLD, &request);
        send(mode, sides[i % 2].data, (int)bytes);
        if (rank == 0) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            count_hop(sides[1 - i % 2]);
        }
    }
    double seconds = stop_clock();
    verify(sides[(iterations - rank) % 2], 0, 2 * iterations - rank);
    return seconds / (2.0 * iterations);
}

double rally(size_t bytes, long iterations)
{
    enum mode mode = chosen_mode();
    if (mode == RSEND || mode == IRSEND)
        return ready_rally(mode, bytes, iterations);
    enum receipt receipt = (enum receipt)variant("irecv test probe iprobe mprobe improbe");
    int source = has("any-source") ? MPI_ANY_SOURCE : 1 - rank, tag = has("any-tag") ? MPI_ANY_TAG : 0;
    struct message message = {buffer(0, bytes), bytes / 8, 1};
    fill(message, rank == 0 ? 0 : NOTHING_YET);
    attach_buffer(bytes);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        if (rank == 0)
            send(mode, message.data, (int)bytes);
        receive(receipt, message.data, (int)bytes, source, tag);
        count_hop(message);
        if (rank == 1)
            send(mode, message.data, (int)bytes);
    }
    double seconds = stop_clock();
    detach_buffer();
    verify(message, 0, 2 * iterations - rank);
    return seconds / (2.0 * iterations);
}

/* `start` starts the send or the receive, and does what it needs before its wait. */
static double rally_of(MPI_Request *out, MPI_Request *in, void (*start)(MPI_Request *, int is_send),
                       struct message message, long iterations)
{
    fill(message, rank == 0 ? 0 : NOTHING_YET);
    start_clock();
    for (long i = 0; i < 2 * iterations; i++) {
        int is_send = i % 2 == rank;
        start(is_send ? out : in, is_send);
        MPI_Wait(is_send ? out : in, MPI_STATUS_IGNORE);
        if (!is_send)
            count_hop(message);
    }
    double seconds = stop_clock();
    MPI_Request_free(out);
    MPI_Request_free(in);
    verify(message, 0, 2 * iterations - rank);
    return seconds / (2.0 * iterations);
}

static void start_plainly(MPI_Request *request, int is_send)
{
    (void)is_send;
    MPI_Start(request);
}

double persistent_rally(size_t bytes, long iterations)
{
    static int (*const init[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init};
    struct message message = {buffer(0, bytes), bytes / 8, 1};
    MPI_Request out, in;
    attach_buffer(bytes);
    init[chosen_mode()](message.data, (int)bytes, MPI_BYTE, 1 - rank, 0, WORLD, &out);
    MPI_Recv_init(message.data, (int)bytes, MPI_BYTE, 1 - rank, 0, WORLD, &in);
    double seconds = rally_of(&out, &in, start_plainly, message, iterations);
    detach_buffer();
    return seconds;
}

#ifdef HAS_PARTITIONS
static void start_one_by_one(MPI_Request *request, int is_send)
{
    MPI_Start(request);
    for (int partition = 0; is_send && partition < PARTITIONS; partition++)
        MPI_Pready(partition, *request);
}

static void start_and_poll(MPI_Request *request, int is_send)
{
    MPI_Start(request);
    if (is_send)
        MPI_Pready_range(0, PARTITIONS - 1, *request);
    for (int partition = 0, arrived; !is_send && partition < PARTITIONS; partition += arrived)
        MPI_Parrived(*request, partition, &arrived);
}
#endif

/* `bytes` is the length of a partition. */
double partitioned_rally(size_t bytes, long iterations)
{
#ifdef HAS_PARTITIONS
    struct message message = {buffer(0, PARTITIONS * bytes), PARTITIONS * bytes / 8, 1};
    MPI_Request out, in;
    MPI_Psend_init(message.data, PARTITIONS, (MPI_Count)bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_INFO_NULL, &out);
    MPI_Precv_init(message.data, PARTITIONS, (MPI_Count)bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_INFO_NULL, &in);
    return rally_of(&out, &in, has("parrived") ? start_and_poll : start_one_by_one, message, iterations);
#else
    (void)bytes, (void)iterations;
    return REFUSED;
#endif
}

double to_self(size_t bytes, long iterations)
{
    struct message sides[2] = {{buffer(0, bytes), bytes / 8, 1}, {buffer(1, bytes), bytes / 8, 1}};
    int is_sendrecv = has("sendrecv"), count = (int)bytes;
    fill(sides[0], rank);
    fill(sides[1], NOTHING_YET);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        void *from = sides[i % 2].data, *to = sides[1 - i % 2].data;
        MPI_Request request;
        count_hop(sides[i % 2]);
        if (is_sendrecv) {
            MPI_Sendrecv(from, count, MPI_BYTE, rank, 0, to, count, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Irecv(to, count, MPI_BYTE, rank, 0, WORLD, &request);
            MPI_Send(from, count, MPI_BYTE, rank, 0, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }
    double seconds = stop_clock();
    verify(sides[iterations % 2], rank, iterations);
    return seconds / iterations;
}
