/* Atomic mode: accesses that overlap appear to happen one after the other, between ranks and between threads. */
#include "file.h"

#include <pthread.h>

enum { ITEMS = 300, TURNS = 60, THREADS = 3 };

static MPI_File open_atomic(void)
{
    int atomic = -1;
    MPI_File file = open_file(NEW);
    MPI_File_get_atomicity(file, &atomic);
    EXPECT_EQ(atomic, 0);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &atomic);
    EXPECT_EQ(atomic, 1);
    set_stripes(file, 0, MPI_INT, 1, 2, "native");
    return file;
}

static void contend(MPI_File file, int writer, bool collective)
{
    int data[ITEMS];
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < ITEMS; i++)
            data[i] = writer * TURNS + turn;
        (collective ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, data, ITEMS, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, data, ITEMS, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < ITEMS; i++)
            EXPECT_EQ(data[i], data[0]);
    }
}

CASE(ranks_never_see_half_a_write, .ranks = {3})
{
    MPI_File file = open_atomic();
    contend(file, rank, false);
    MPI_File_close(&file);
}

/* Open MPI mixes the ranks' data. */
CASE(collective_writes_are_atomic_too, .ranks = {3}, .wrong_peers = PEER_OPEN_MPI)
{
    MPI_File file = open_atomic();
    contend(file, rank, true);
    MPI_File_close(&file);
}

static MPI_File contended;

static void *contend_in_thread(void *number)
{
    contend(contended, rank * THREADS + (int)(intptr_t)number, false);
    return NULL;
}

CASE(threads_never_see_half_a_write, .ranks = {2}, .threads = MPI_THREAD_MULTIPLE)
{
    pthread_t threads[THREADS];
    contended = open_atomic();
    for (intptr_t i = 0; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, contend_in_thread, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_File_close(&contended);
}
