/* MPI_Wtime's origin. */
#include "check.h"

#include <time.h>

static double since_boot(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

enum { TIME_LIMIT = 60 };

CASE(the_clock_starts_with_the_job_and_runs_on_through_init, .ranks = {3}, .own_init = true, .ferrule_only = true)
{
    const double began = since_boot(), before = MPI_Wtime();
    MPI_Init(NULL, NULL);
    const double after = MPI_Wtime(), passed = since_boot() - began;
    EXPECT(before >= 0 && before < TIME_LIMIT);
    EXPECT(after >= before && after - before <= passed);
    MPI_Finalize();
}

CASE(the_ranks_of_a_host_share_the_origin, .ranks = {4}, .ferrule_only = true)
{
    int *is_global, found;
    MPI_Comm_get_attr(WORLD, MPI_WTIME_IS_GLOBAL, &is_global, &found);
    EXPECT(found && *is_global);
    for (int root = 0; root < size; root++) {
        double sent = MPI_Wtime();
        MPI_Bcast(&sent, 1, MPI_DOUBLE, root, WORLD);
        EXPECT(MPI_Wtime() >= sent);
    }
}
