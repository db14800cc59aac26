/* `streams KIND`: a job that uses its standard streams in one way, for a shell to judge. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LINES = 200, LINE_LENGTH = 10000 };

/* Says how many of the lines 1, 2, 3... came. */
static void count_input(void)
{
    int lines = 0, value;
    while (scanf("%d", &value) == 1 && value == lines + 1)
        lines++;
    printf("%d\n", lines);
}

static void write_lines(int rank)
{
    static char line[LINE_LENGTH + 1];
    memset(line, 'A' + rank, LINE_LENGTH);
    for (int i = 0; i < LINES; i++) {
        puts(line);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    const char *kind = argv[argc - 1];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(kind, "prompt") == 0 && rank == 0) {
        printf("how many? ");
        fflush(stdout);
        count_input();
    }
    if (strcmp(kind, "input") == 0)
        count_input();
    if (strcmp(kind, "lines") == 0 || strcmp(kind, "abort") == 0)
        write_lines(rank);
    while (strcmp(kind, "endless") == 0 && rank == 0)
        write_lines(rank);
    if (strcmp(kind, "stay") == 0) {
        printf("%d\n", (int)getpid());
        fflush(stdout);
        for (;; usleep(1000))
            MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(kind, "abort") == 0 && rank == 1) {
        printf("unflushed");
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
    MPI_Finalize();
    return 0;
}
