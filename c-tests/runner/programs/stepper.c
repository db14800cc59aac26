/* stepper WORDS [VICTIM STEP]: sums the numbers of STEPS steps, and does in each what the words say. The victim is killed
 * once, at the end of that step. With the word `saves` there is a checkpoint after every third step. */
#include <fcntl.h>
#include <glob.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static const char *words;
static int rank, size, step, sum, failed_saves, incoming, outgoing;
static FILE *held;
static MPI_Request pair[2];

static int has(const char *word)
{
    for (const char *at = words; (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ',') && strchr(",", at[strlen(word)]))
            return 1;
    return 0;
}

static void put(const char *path, const char *mode, int number)
{
    FILE *file = fopen(path, mode);
    if (!file || fprintf(file, "%d\n", number) < 0 || fclose(file))
        exit(2);
}

static int get(FILE *file)
{
    int number;
    if (!file || fscanf(file, "%d", &number) != 1)
        exit(2);
    return number;
}

static int get_from(const char *path)
{
    FILE *file = fopen(path, "r");
    int number = get(file);
    fclose(file);
    return number;
}

static void make_pair(void)
{
    MPI_Precv_init(&incoming, 1, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD, MPI_INFO_NULL, &pair[0]);
    if (rank == 0)
        usleep(20000);
    MPI_Psend_init(&outgoing, 1, 1, MPI_INT, (rank + 1) % size, 0, WORLD, MPI_INFO_NULL, &pair[1]);
}

static void begin_files(void)
{
    if (has("holds-output"))
        held = fopen("result", "w");
    if (has("holds-input"))
        get(held = fopen("input", "r"));
    if (has("header") || has("shares"))
        put("result", "w", 0);
    if (has("header-if-new") && access("result", F_OK))
        put("result", "a", 0);
    if (has("creates"))
        put("result", "wx", 0);
    if (has("reads-input") || has("overwrites-input"))
        sum = get_from("input");
    if (has("overwrites-input"))
        put("input", "w", sum + 1);
    if (has("backs-up"))
        rename("result", "backup"), put("result", "w", 1);
    if (has("cleans"))
        remove("result");
    if (has("reads-first"))
        sum = get(stdin);
    if (has("cache") && access("cache", F_OK))
        puts("making the cache"), close(creat("cache", 0600));
    if (has("output-if-new") && access("result", F_OK))
        held = fopen("result", "w");
    if (has("makes-names")) {
        if (mkdir("folder", 0700) || symlink("folder", "soft") || link("input", "hard") || !unlink("soft/result"))
            exit(3);
        put("soft/result", "w", 1);
    }
    if (has("merges")) {
        glob_t parts = {0};
        glob("part.*", 0, NULL, &parts);
        for (size_t i = 0; i < parts.gl_pathc; i++)
            sum += get_from(parts.gl_pathv[i]), unlink(parts.gl_pathv[i]);
        put("result", "w", sum);
    }
}

static void use_files(int *value)
{
    if (has("rotates")) {
        char name[20];
        snprintf(name, sizeof name, "dump%d", step), put(name, "w", step);
        snprintf(name, sizeof name, "dump%d", step - 1);
        if (step > 1 && unlink(name))
            exit(3);
    }
    if (has("holds-output") || (has("output-if-new") && held))
        fprintf(held, "%d\n", step), fflush(held);
    if (has("holds-input"))
        *value = get(held);
    if (has("reads-each"))
        *value = get(stdin);
    if (has("appends"))
        put("result", "a", step);
    if (has("renames"))
        put("draft", "w", step), rename("draft", "result");
    if (has("counts")) {
        FILE *file = fopen("result", "r+");
        int count = get(file);
        rewind(file), fprintf(file, "%d\n", count + 1), fclose(file);
    }
    if (has("floods"))
        printf("%*d\n", 16000, step), put("reached", "w", step);
    if (has("prints"))
        printf("step %d\n", step), fflush(stdout), fprintf(stderr, "%d.", step);
}

/* The second save of rank 1 finds no room. */
static void save(void)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    if (has("no-room") && step == 6 && rank == 1 && access("killed", F_OK))
        signal(SIGXFSZ, SIG_IGN), setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, usual.rlim_max});
    MPI_Comm_set_errhandler(MPI_COMM_SELF, has("no-room") ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
    failed_saves += MPIX_Checkpoint_save() != MPI_SUCCESS;
    setrlimit(RLIMIT_FSIZE, &usual);
}

/* Lets a script order this job against another. */
static void wait_for(const char *variable)
{
    const char *path = getenv(variable);
    if (path && rank == 0) {
        char sign[100];
        snprintf(sign, sizeof sign, "%s.awaited", path);
        close(creat(sign, 0600));
        while (access(path, F_OK))
            usleep(2000);
    }
}

static int is_first_time(void)
{
    int sign = open("killed", O_CREAT | O_EXCL, 0600);
    return sign >= 0 && close(sign) == 0;
}

/* Handlers that destructors add run last to first, so this one runs after the library's. */
static void die_at_exit(int code, void *unused)
{
    (void)code, (void)unused;
    raise(SIGSEGV);
}

static __attribute__((destructor)) void at_end(void)
{
    if (rank == 1 && has("crashes-last"))
        on_exit(die_at_exit, NULL);
    if (rank == 1 && has("crashes-in-destructor"))
        raise(SIGSEGV);
    if (rank == 1 && has("killed-in-destructor") && is_first_time())
        raise(SIGKILL);
}

int main(int argc, char **argv)
{
    int restored, steps = atoi(getenv("STEPS") ? getenv("STEPS") : "10"), flag = 1;
    MPI_Comm late;
    MPI_Win window;
    words = argv[1];
    if (has("quits-if-begun") && !access("killed", F_OK))
        return 0;
    if (has("appends-early") && atoi(getenv("PMI_RANK")) == 0)
        held = fopen("result", "a"), fputs("0\n", held), fflush(held);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (rank == 0)
        begin_files();
    if (has("opens-to-update"))
        fclose(fopen("input", "r+"));
    if (has("publishes") && rank == 0)
        MPI_Publish_name("service", MPI_INFO_NULL, "port");
    if (has("partitioned"))
        make_pair();
    if (has("persistent"))
        MPI_Allreduce_init(&outgoing, &incoming, 1, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL, &pair[0]);
    if (has("window"))
        MPI_Win_create(&incoming, sizeof incoming, 1, MPI_INFO_NULL, WORLD, &window);
    if (has("saves")) {
        MPIX_Checkpoint_register("step", &step, 1, MPI_INT);
        MPIX_Checkpoint_register("sum", &sum, 1, MPI_INT);
        MPIX_Checkpoint_register("failed", &failed_saves, 1, MPI_INT);
        MPIX_Checkpoint_restore(&restored);
    }
    if (has("partitioned-late"))
        make_pair();
    if (has("duplicates-late"))
        MPI_Comm_dup(WORLD, &late);
    if (has("empties-late") && rank == 0)
        put("result", "w", 0);
    wait_for("START_AT");

    while (step < steps) {
        int value = ++step;
        if (rank == 0)
            use_files(&value);
        if (has("appends-early") && rank == 0)
            fprintf(held, "%d\n", step), fflush(held);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, WORLD);
        outgoing = value;
        if (has("partitioned") || has("partitioned-late"))
            MPI_Startall(2, pair), MPI_Pready(0, pair[1]), MPI_Waitall(2, pair, MPI_STATUSES_IGNORE), value = incoming;
        if (has("persistent"))
            MPI_Start(pair), MPI_Wait(pair, MPI_STATUS_IGNORE), value = incoming;
        if (has("agrees"))
            MPIX_Comm_agree(WORLD, &flag);
        if ((has("shares") || has("cleans")) && rank == size - 1)
            put("result", "a", step);
        sum += value;
        MPI_Barrier(WORLD);
        if (has("saves") && step % 3 == 0)
            save();
        if (argc > 3 && rank == atoi(argv[2]) && step == atoi(argv[3]) && is_first_time())
            raise(SIGKILL);
    }
    wait_for("END_AT");
    if (rank == 0)
        printf(has("no-room") ? "sum %d, %d failed\n" : "sum %d\n", sum, failed_saves);
    if (has("window"))
        MPI_Win_free(&window);
    return MPI_Finalize();
}
