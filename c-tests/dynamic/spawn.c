/* Spawning jobs. */
#include "jobs.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

CASE(parents_and_children_talk_merge_and_part, .ranks = {2},
     .variants = {"nocma", "FERRULE_BTL_SM_EAGER_LIMIT=0", "FERRULE_BTL=self,tcp"})
{
    const bool is_child = parent() != MPI_COMM_NULL;
    int codes[3] = {-1, -1, -1}, own, length;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm inter = parent(), merged;

    if (is_child) {
        MPI_Comm_get_name(inter, name, &length);
        EXPECT_STR_EQ(name, "MPI_COMM_PARENT");
    } else {
        MPI_Comm_spawn(rank ? own_program : NULL, own_arguments, 3, MPI_INFO_NULL, 1, WORLD, &inter, codes);
        EXPECT(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == MPI_SUCCESS);
    }
    expect_talk(inter, is_child ? 2 : 3);
    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_rank(merged, &own);
    EXPECT_EQ(own, is_child ? 2 + rank : rank);
    expect_usable(merged);
    MPI_Comm_disconnect(&merged);
    MPI_Comm_disconnect(&inter);
    EXPECT_EQ(inter, MPI_COMM_NULL);
    EXPECT_EQ(parent(), MPI_COMM_NULL);
}

/* The children are shell scripts that report their arguments and directory through the environment. */
CASE(each_program_gets_its_arguments_directory_and_number, .ranks = {1}, .ferrule_only = true)
{
    char report[PATH_MAX], program[PATH_MAX];
    MPI_Comm inter = parent();

    if (inter != MPI_COMM_NULL) {
        int *appnum, found;
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &appnum, &found);
        EXPECT(found && getcwd(program, sizeof program));
        snprintf(report, sizeof report, "%d [%s] %d", *appnum, getenv("WORD"), !!strstr(program, "/elsewhere"));
        MPI_Send(report, sizeof report, MPI_CHAR, 0, 0, inter);
    } else {
        const char *expected[] = {"0 [two  words=1] 1", "1 [] 0", "1 [] 0"};
        MPI_Info infos[] = {info_with("wdir", "elsewhere"), info_with("path", "/nowhere:tools")};
        char script[] = "WORD=$2 exec \"$0\" \"$1\"";

        EXPECT(realpath(own_program, program) && !mkdir("elsewhere", 0700) && !mkdir("tools", 0700));
        EXPECT_EQ(symlink("/bin/sh", "tools/our-shell"), 0);
        char *first[] = {"-c", script, program, own_arguments[0], "two  words=1", NULL};
        char *second[] = {"-c", script, program, own_arguments[0], "", NULL};
        MPI_Comm_spawn_multiple(2, (char *[]){"sh", "our-shell"}, (char **[]){first, second}, (int[]){1, 2}, infos, 0,
                                WORLD, &inter, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&infos[0]);
        MPI_Info_free(&infos[1]);
        for (int child = 0; child < 3; child++) {
            MPI_Recv(report, sizeof report, MPI_CHAR, child, 0, inter, MPI_STATUS_IGNORE);
            EXPECT_STR_EQ(report, expected[child]);
        }
    }
    MPI_Comm_disconnect(&inter);
}

/* Two jobs that have never met learn of each other from their parent. */
CASE(siblings_meet_through_an_intercommunicator, .ranks = {1})
{
    MPI_Comm first = family(2), second = first, merged = WORLD, inter;
    const bool is_parent = parent() == MPI_COMM_NULL;
    int is_second = 0;

    if (is_parent) {
        second = family(2);
        MPI_Bcast(&is_second, 1, MPI_INT, MPI_ROOT, first);
        MPI_Bcast(&(int){1}, 1, MPI_INT, MPI_ROOT, second);
    } else {
        MPI_Bcast(&is_second, 1, MPI_INT, 0, first);
    }
    if (!is_second)
        MPI_Intercomm_merge(first, !is_parent, &merged);
    MPI_Intercomm_create(merged, 0, second, 0, 4, &inter);
    expect_talk(inter, is_second ? 3 : 2);
    MPI_Comm_free(&inter);
    if (!is_second)
        MPI_Comm_free(&merged);
    if (is_parent) {
        MPI_Comm_free(&first);
        MPI_Comm_free(&second);
    }
}

CASE(connected_jobs_finalize_together, .ranks = {1}, .own_init = true, .ferrule_only = true)
{
    MPI_Init(NULL, NULL);
    const bool is_child = parent() != MPI_COMM_NULL;
    MPI_Comm inter = family(1), copy;

    /* Freeing the duplicate leaves them connected. */
    MPI_Comm_dup(inter, &copy);
    MPI_Comm_disconnect(&inter);
    MPI_Comm_free(&copy);
    if (is_child) {
        nap(200);
        raise_flag("child-finalizes");
    }
    MPI_Finalize();
    EXPECT_EQ(access("child-finalizes", F_OK), 0);
}

CASE(disconnected_jobs_finalize_apart, .ranks = {1})
{
    const bool is_child = parent() != MPI_COMM_NULL;
    MPI_Comm inter = family(1);
    int pid = getpid();

    MPI_Bcast(&pid, 1, MPI_INT, is_child ? MPI_ROOT : 0, inter);
    MPI_Comm_disconnect(&inter);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/0", pid);
    while (!is_child && access(path, F_OK) == 0)
        nap(1);
    EXPECT_EQ(pid == getpid(), is_child);
}

CASE(a_program_without_a_launcher_spawns_and_publishes, .ranks = {1}, .ferrule_only = true)
{
    const bool is_child = parent() != MPI_COMM_NULL;
    char port[MPI_MAX_PORT_NAME];

    if (!is_singleton()) {
        expect_success_of(start_singleton());
        return;
    }
    if (!is_child)
        MPI_Publish_name("early", MPI_INFO_NULL, "bird");
    MPI_Lookup_name("early", MPI_INFO_NULL, port);
    EXPECT_STR_EQ(port, "bird");
    MPI_Comm inter = family(2);
    expect_talk(inter, is_child ? 1 : 2);
}

static int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[PATH_MAX];
    int count = 0;
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "memfd:ferrule") != NULL;
    fclose(maps);
    return count;
}

CASE(spawning_again_and_again_leaks_nothing, .ranks = {1}, .ferrule_only = true)
{
    enum { ROUNDS = 30 };
    const bool is_child = parent() != MPI_COMM_NULL;
    const int descriptors = open_descriptors();

    for (int round = 0; round < (is_child ? 1 : ROUNDS); round++) {
        MPI_Comm inter = family(1);
        expect_talk(inter, 1);
        MPI_Comm_disconnect(&inter);
    }
    /* A socket to a child stays until the child has exited, and this process has looked. */
    for (int found, looks = 0; open_descriptors() > descriptors && looks < 20000; looks++, usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    EXPECT_EQ(open_descriptors(), descriptors);
    /* Each child takes three, until it is seen to have ended. */
    EXPECT_LE(shared_mappings(), ROUNDS);
}

CASE(a_spawn_that_fails_does_so_in_every_parent, .ranks = {2}, .ferrule_only = true)
{
    MPI_Info brief = info_with("timeout", "0.1");
    int codes[2] = {0, 0};
    MPI_Comm inter;

    errors_return();
    EXPECT_ERROR(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &inter, codes), MPI_ERR_SPAWN,
                 "./absent", "no such file");
    EXPECT(inter == MPI_COMM_NULL && codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN);
    EXPECT_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, brief, 0, WORLD, &inter, codes), MPI_ERR_SPAWN, "within");
    EXPECT_ERROR(MPI_Comm_spawn("true", (char *[]){"a\nb", NULL}, 1, brief, 0, WORLD, &inter, codes), MPI_ERR_SPAWN,
                 "line break");
    EXPECT_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, -1, brief, 0, WORLD, &inter, codes), MPI_ERR_ARG,
                 "maxprocs is -1");
    EXPECT_ERROR(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, brief, 2, WORLD, &inter, codes), MPI_ERR_ROOT, "root is 2");
    expect_reaches(WORLD, "01");
    MPI_Info_free(&brief);
}
