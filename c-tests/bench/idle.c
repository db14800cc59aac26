/* Probes of what idle objects cost a message: its time beside many of them, over its time beside none. */
#include "harness.h"

#define WORLD MPI_COMM_WORLD

/* A file may take two descriptors, of which a process often has only 1,024. */
enum { MANY = 1000, FILES = 300 };
enum { PING_PONG, TO_SELF };

static double to_self(size_t unused, long iterations)
{
    uint64_t sent = pattern(rank, 0), got = 0;
    (void)unused;
    start_clock();
    for (long i = 0; i < iterations; i++) {
        MPI_Request request;
        MPI_Irecv(&got, 1, MPI_UINT64_T, rank, 1, WORLD, &request);
        MPI_Ssend(&sent, 1, MPI_UINT64_T, rank, 1, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sent = got + 1;
    }
    double seconds = stop_clock();
    verify((struct message){&sent, 1, 1}, rank, iterations);
    return seconds / iterations;
}

static double message_time(size_t kind)
{
    return time_of(kind == TO_SELF ? to_self : plain_ping_pong, 8);
}

static double beside_windows(size_t kind, long once)
{
    static MPI_Win windows[MANY];
    static int memory[MANY];
    (void)once;
    double alone = message_time(kind);
    for (int i = 0; i < MANY; i++)
        MPI_Win_create(&memory[i], sizeof *memory, 1, MPI_INFO_NULL, WORLD, &windows[i]);
    double beside = message_time(kind);
    for (int i = 0; i < MANY; i++)
        MPI_Win_free(&windows[i]);
    return beside / alone;
}

static double beside_files(size_t kind, long once)
{
    static MPI_File files[FILES];
    (void)once;
    double alone = message_time(kind);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int i = 0; i < FILES; i++)
        MPI_File_open(WORLD, "idle.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &files[i]);
    double beside = message_time(kind);
    for (int i = 0; i < FILES; i++)
        MPI_File_close(&files[i]);
    return beside / alone;
}

/* They are started, and no partition is ready. */
static double beside_partitioned(size_t kind, long once)
{
    static MPI_Request requests[MANY];
    static uint64_t words[MANY];
    struct message message = {words, MANY, 1};
    (void)once;
    double alone = message_time(kind);
    for (int i = 0; i < MANY; i++)
        if (rank == 0)
            MPI_Psend_init(&words[i], 1, 1, MPI_UINT64_T, 1, 2, WORLD, MPI_INFO_NULL, &requests[i]);
        else
            MPI_Precv_init(&words[i], 1, 1, MPI_UINT64_T, 0, 2, WORLD, MPI_INFO_NULL, &requests[i]);
    MPI_Startall(MANY, requests);
    double beside = message_time(kind);
    if (rank == 0) {
        fill(message, 0);
        for (int i = 0; i < MANY; i++)
            MPI_Pready(0, requests[i]);
    }
    MPI_Waitall(MANY, requests, no_statuses);
    verify(message, 0, 0);
    for (int i = 0; i < MANY; i++)
        MPI_Request_free(&requests[i]);
    return beside / alone;
}

/* They wait for rank 1 to join them. */
static double beside_collectives(size_t kind, long once)
{
    static MPI_Request requests[MANY];
    static int sums[MANY];
    MPI_Comm comm;
    (void)once;
    MPI_Comm_dup(WORLD, &comm);
    double alone = message_time(kind), beside = 0;
    if (rank == 1)
        beside = message_time(kind);
    for (int i = 0; i < MANY; i++) {
        sums[i] = i + rank;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, comm, &requests[i]);
    }
    if (rank == 0)
        beside = message_time(kind);
    MPI_Waitall(MANY, requests, no_statuses);
    for (int i = 0; i < MANY; i++)
        require(sums[i] == 2 * i + 1, "a sum is wrong");
    MPI_Comm_free(&comm);
    return beside / alone;
}

const struct probe probes[] = {
    {"idle-windows-pingpong", beside_windows, PING_PONG},
    {"idle-windows-self", beside_windows, TO_SELF},
    {"idle-files-pingpong", beside_files, PING_PONG},
    {"idle-files-self", beside_files, TO_SELF},
    {"idle-partitioned-pingpong", beside_partitioned, PING_PONG},
    {"idle-partitioned-self", beside_partitioned, TO_SELF},
    {"idle-collectives-pingpong", beside_collectives, PING_PONG},
    {"idle-collectives-self", beside_collectives, TO_SELF},
    {NULL, NULL, 0},
};
