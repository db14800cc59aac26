/* The cap on messages that wait for their receives. */
#include "check.h"

enum { DATA, BATCH_SENT, BATCH = 1000, COST = 8 + 192, ALLOWANCE = MIB };

/* Sends batches that no one receives, until one has arrived but is not complete. Returns how many went before it. */
static int send_until_held_back(int most)
{
    MPI_Request requests[BATCH];
    int64_t values[BATCH];
    int sent = 0;

    for (int complete = true;; sent += BATCH) {
        EXPECT_LE(sent, most);
        for (int i = 0; i < BATCH; i++) {
            values[i] = sent + i;
            MPI_Isend(&values[i], 1, MPI_INT64_T, 1, DATA, WORLD, &requests[i]);
        }
        MPI_Ssend(&(int){0}, 1, MPI_INT, 1, BATCH_SENT, WORLD);
        MPI_Testall(BATCH, requests, &complete, MPI_STATUSES_IGNORE);
        if (!complete)
            break;
    }
    MPI_Send(&(int){sent + BATCH}, 1, MPI_INT, 1, BATCH_SENT, WORLD);
    MPI_Waitall(BATCH, requests, MPI_STATUSES_IGNORE);
    return sent;
}

static void receive_once_the_sender_is_held_back(void)
{
    int total = 0;

    while (total == 0)
        MPI_Recv(&total, 1, MPI_INT, 0, BATCH_SENT, WORLD, MPI_STATUS_IGNORE);
    for (int64_t i = 0, value; i < total; i++) {
        MPI_Recv(&value, 1, MPI_INT64_T, 0, DATA, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQ(value, i);
    }
}

/* The second flood shows that the sender was let go after the first. */
CASE(the_cap_holds_a_nonblocking_sender_back_and_lets_it_go, .ranks = {2}, .ferrule_only = true,
     .variants = {"FERRULE_PML_UNEXPECTED_LIMIT=3000000"})
{
    const char *setting = getenv("FERRULE_PML_UNEXPECTED_LIMIT");
    const int cap = setting ? atoi(setting) : 64 * MIB;

    for (int flood = 0; flood < 2; flood++) {
        if (rank == 0)
            EXPECT_GE(send_until_held_back((cap + ALLOWANCE) / COST + BATCH), cap / COST - 2 * BATCH);
        else
            receive_once_the_sender_is_held_back();
        MPI_Barrier(WORLD);
    }
}
