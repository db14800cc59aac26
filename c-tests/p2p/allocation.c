/* The fast path allocates nothing. This program stands in front of the C library's allocator, and counts. */
#include "message.h"

#include <errno.h>
#include <stdatomic.h>

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t each);
void *__libc_realloc(void *old, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

static atomic_long allocations;

static void *counted(void *memory)
{
    allocations++;
    return memory;
}

void *malloc(size_t bytes)
{
    return counted(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t each)
{
    return counted(__libc_calloc(count, each));
}

void *realloc(void *old, size_t bytes)
{
    return counted(__libc_realloc(old, bytes));
}

int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    *memory = counted(__libc_memalign(alignment, bytes));
    return *memory ? 0 : ENOMEM;
}

static void ping_pong(int bytes, int rounds)
{
    unsigned char data[KIB];

    for (int turn = 0; turn < 2 * rounds; turn++) {
        if (turn % 2 == rank) {
            fill(data, bytes, turn);
            MPI_Send(data, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(data, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            EXPECT_FILLED(data, bytes, turn);
        }
    }
}

/* The report of a long wait allocates, and a busy machine makes any wait long. */
CASE(eager_sends_and_blocking_receives_allocate_nothing, .ranks = {2}, .ferrule_only = true,
     .env = "FERRULE_MPI_CHECK=0 FERRULE_MPI_DEADLOCK=off")
{
    const int lengths[] = {0, 8, 100, KIB};

    /* MPI_Init allocates: a count of zero would mean that the library's calls do not come here. */
    EXPECT_GE(atomic_load(&allocations), 1);
    for (int i = 0; i < LENGTH(lengths); i++) {
        context("%d bytes", lengths[i]);
        ping_pong(lengths[i], 200);
        const long before = allocations;
        ping_pong(lengths[i], 500);
        EXPECT_EQ(atomic_load(&allocations) - before, 0);
    }
}
