/* replayed SCENE: rank 1 does what the scene says, and then kills itself unless the file `killed` shows that it has. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *scene;

static int is(const char *name)
{
    return strcmp(scene, name) == 0;
}

static void *call_mpi(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

int main(int argc, char **argv)
{
    static char bulk[1 << 20];
    int rank, word = 0, provided, is_first_incarnation = access("killed", F_OK) != 0;
    scene = argv[1];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (is("window")) {
        MPI_Win window;
        MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_free(&window);
    } else if (is("file")) {
        MPI_File file;
        MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_close(&file);
    } else if (is("spawn")) {
        MPI_Comm child;
        MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child, MPI_ERRCODES_IGNORE);
    } else if (is("threads") && rank == 1) {
        pthread_t thread;
        pthread_create(&thread, NULL, call_mpi, NULL);
        pthread_join(thread, NULL);
    } else if (is("flood") || is("flood-and-live")) {
        MPI_Bcast(bulk, sizeof bulk, MPI_BYTE, 0, MPI_COMM_WORLD);
    } else if (is("pid")) {
        word = getpid();
    } else if (is("print-pid") && rank == 1) {
        printf("%d\n", getpid());
    } else if (is("input") && rank == 1) {
        for (int number; scanf("%d", &number) == 1;)
            word += number % 10;
    } else if (is("other-call") && rank == 1 && !is_first_incarnation) {
        MPI_Wtime();
    } else if (is("fork") && rank == 1) {
        if (fork() == 0)
            exit(MPI_Wtime() < 0);
        wait(NULL);
        close(creat("killed", 0600));
        if (is_first_incarnation)
            raise(SIGKILL);
    } else if (is("abort") && rank == 1) {
        MPI_Abort(MPI_COMM_WORLD, 5);
    }
    fflush(stdout);
    MPI_Bcast(&word, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (rank == 1 && !is("flood-and-live") && (is_first_incarnation || is("always"))) {
        close(creat("killed", 0600));
        raise(SIGKILL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("done: %d\n", is("pid") ? 0 : word);
    return MPI_Finalize();
}
