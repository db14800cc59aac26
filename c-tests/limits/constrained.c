/* Work that is heavy on shared memory and descriptors. outside/test_constrained.py runs it where those are short. */
#include "check.h"

static void exchange(int bytes, int rounds)
{
    char *out = zeroed(size, bytes), *in = zeroed(size, bytes);

    for (int round = 0; round < rounds; round++) {
        for (int other = 0; other < size; other++)
            fill(out + (size_t)other * bytes, bytes, (round * size + rank) * size + other);
        MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
        for (int other = 0; other < size; other++)
            EXPECT_FILLED(in + (size_t)other * bytes, bytes, (round * size + other) * size + rank);
    }
    free(out);
    free(in);
}

CASE(every_pair_exchanges_a_mebibyte, .ranks = {4})
{
    exchange(MIB, 3);
}

static long shared_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long kib = -1;

    while (kib < 0 && fgets(line, sizeof line, status))
        sscanf(line, "RssShmem: %ld", &kib);
    fclose(status);
    return kib;
}

/* A rank maps its own buffers, and its share of each peer's. With the default budget they would come to 10 MiB. */
CASE(an_all_to_all_keeps_to_the_budget_of_shared_memory, .ranks = {8}, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm FERRULE_BTL_SM_BUFFER_BUDGET=1m nocma")
{
    exchange(MIB, 2);
    EXPECT_GE(shared_kib(), 256);
    EXPECT_LE(shared_kib(), 2 * KIB + 512);
}

CASE(every_rank_reaches_the_first, .ranks = {4})
{
    for (int other = 1, word; other < size; other++) {
        if (rank == 0) {
            MPI_Sendrecv(&other, 1, MPI_INT, other, 0, &word, 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(word, -other);
        } else if (rank == other) {
            MPI_Sendrecv(&(int){-rank}, 1, MPI_INT, 0, 0, &word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(word, rank);
        }
    }
    expect_usable(WORLD);
}
