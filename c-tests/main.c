/* The main function of every test file.
 *
 *     PROGRAM                prints the case table for the runner, without MPI_Init
 *     PROGRAM CASE RANKS     runs a case in a world of that size; each rank then prints "passed"
 *     PROGRAM CASE           runs a case in a world of any size, and prints nothing
 */
#include "check.h"

int rank = -1, size = -1;
bool on_ferrule;
char *own_program, *own_arguments[2];

static struct check_case *first_case, **last_link = &first_case;

#ifdef OPEN_MPI
static const int THIS_PEER = PEER_OPEN_MPI;
#else
static const int THIS_PEER = PEER_MPICH;
#endif

void check_register(struct check_case *row)
{
    *last_link = row;
    last_link = &row->next;
}

/* Lines of a key and a value; `case` starts a row. */
static void print_table(void)
{
    for (const struct check_case *row = first_case; row; row = row->next) {
        printf("case %s\n", row->name);
        for (int i = 0; i < LENGTH(row->ranks) && row->ranks[i]; i++)
            printf("ranks %d\n", row->ranks[i]);
        for (int i = 0; i < LENGTH(row->variants) && row->variants[i]; i++)
            printf("variant %s\n", row->variants[i]);
        if (row->env)
            printf("env %s\n", row->env);
        if (row->seconds)
            printf("seconds %d\n", row->seconds);
        printf("victims %d\nspawned-victims %d\n", row->victims, row->spawned_victims);
        if (row->dies_saying)
            printf("dies-saying %s\n", row->dies_saying);
        if (row->ferrule_only)
            printf("not-on-peer only Ferrule promises this\n");
        if (row->wrong_peers & THIS_PEER)
            printf("not-on-peer this peer is known to be wrong\n");
    }
}

/* A substitution that failed would test the other library, and pass. */
static void expect_only_libraries_from(const char *stage)
{
    char line[4096];
    int ours = 0;
    FILE *maps = fopen("/proc/self/maps", "r");

    EXPECT(maps != NULL);
    while (fgets(line, sizeof line, maps)) {
        const char *path = strchr(line, '/');
        if (!path || strncmp(strrchr(path, '/'), "/libmpi", strlen("/libmpi")) != 0)
            continue;
        if (strncmp(path, stage, strlen(stage)) != 0)
            FAIL("an MPI library from outside %s is mapped: %s", stage, path);
        ours++;
    }
    fclose(maps);
    EXPECT_GE(ours, 1);
}

static void start_mpi(int *argc, char ***argv, int threads)
{
    int provided = MPI_THREAD_SINGLE;
    if (threads == MPI_THREAD_SINGLE)
        EXPECT_OK(MPI_Init(argc, argv));
    else
        EXPECT_OK(MPI_Init_thread(argc, argv, threads, &provided));
    EXPECT_GE(provided, threads);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_table();
        return 0;
    }
    const struct check_case *row = first_case;
    while (row && strcmp(row->name, argv[1]) != 0)
        row = row->next;
    if (!row)
        FAIL("%s has no case %s", argv[0], argv[1]);

    const int ranks = argc > 2 ? atoi(argv[2]) : 0;
    const char *stage = getenv("CHECK_STAGE");
    own_program = argv[0];
    own_arguments[0] = argv[1];
    on_ferrule = !getenv("CHECK_ON_PEER");
    if (stage)
        expect_only_libraries_from(stage);

    if (row->own_init) {
        size = ranks;
        row->run();
    } else {
        start_mpi(&argc, &argv, row->threads);
        if (ranks)
            EXPECT_EQ(size, ranks);
        row->run();
        EXPECT_OK(MPI_Finalize());
    }
    if (ranks)
        fputs("passed\n", stdout);
    return 0;
}
