/* The thread that stands in for a busy rank: when it exists, and that it shares the library safely with the program. */
#include "check.h"

#include <dirent.h>
#include <unistd.h>

enum { WORDS = MIB / 4 };

static int count_deputies(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    EXPECT(tasks != NULL);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        count += file && fgets(name, sizeof name, file) && strcmp(name, "ferrule-deputy\n") == 0;
        if (file)
            fclose(file);
    }
    closedir(tasks);
    return count;
}

/* Rank 0 sends every other word. If `flag` is given, it stays outside MPI until they have arrived. */
static void send_strided(const char *flag)
{
    static int data[2 * WORDS];
    MPI_Datatype evens;
    MPI_Request request;

    MPI_Type_vector(WORDS, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    for (int i = 0; i < 2 * WORDS; i++)
        data[i] = rank == 0 ? i : -1;
    if (rank == 0) {
        MPI_Isend(data, 1, evens, 1, 0, WORLD, &request);
        if (flag)
            await_flag(flag);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(data, WORDS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (flag)
            raise_flag(flag);
        for (int i = 0; i < WORDS; i++)
            EXPECT_EQ(data[i], 2 * i);
    }
    MPI_Type_free(&evens);
}

CASE(it_lives_from_the_first_need_until_the_end_of_mpi, .ranks = {2}, .own_init = true, .ferrule_only = true,
     .env = "FERRULE_BTL=self,sm")
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    expect_usable(WORLD);
    EXPECT_EQ(count_deputies(), 0);
    send_strided("received");
    EXPECT_EQ(count_deputies(), rank == 0);
    MPI_Finalize();
    /* The kernel lists a joined thread for a moment more. */
    while (count_deputies() != 0)
        nap(1);
}

CASE(it_can_be_turned_off, .ranks = {2}, .ferrule_only = true, .env = "FERRULE_MPI_PROGRESS_THREAD=false")
{
    send_strided(NULL);
    EXPECT_EQ(count_deputies(), 0);
}

/* Every rank is both an origin and a target that comes and goes, so it and its progress thread serve in turn. */
CASE(counters_of_ranks_that_come_and_go_lose_no_update, .ranks = {2, 4}, .variants = {"nocma"})
{
    enum { ROUNDS = 100 };
    int64_t *counter = zeroed(1, sizeof *counter), last = -1, old;
    MPI_Win win;

    MPI_Win_create(counter, sizeof *counter, sizeof *counter, MPI_INFO_NULL, WORLD, &win);
    for (int round = 0; round < ROUNDS; round++) {
        const int target = (rank + round) % size;
        MPI_Win_lock(round % 3 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, win);
        MPI_Fetch_and_op(&(int64_t){1}, &old, MPI_INT64_T, target, 0, MPI_SUM, win);
        MPI_Win_unlock(target, win);
        if (target == 0) {
            EXPECT_GE(old, last + 1);
            last = old;
        }
        usleep(mix(round * size + rank) % 8000);
    }
    MPI_Win_free(&win);
    EXPECT_EQ(*counter, ROUNDS);
    free(counter);
}
