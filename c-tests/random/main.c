/* The prologue, the steps, and the checkpoints between them. Each rank prints a digest after every few steps, which is
 * the same in every run with those options, whatever the timing. */
#include "random.h"

#include <getopt.h>

static const char USAGE[] =
    "usage: random [OPTION...]\n"
    "Run it in an empty folder that every rank sees.\n"
    "  --seed N         the plan (default: 1)\n"
    "  --steps N        its length (default: 20)\n"
    "  --without TOPIC  leave out messages, collectives, communicators, windows, files, threads or pauses\n"
    "  --four-threads   run every step in four threads\n"
    "  --checkpoints    restore at the start, and save after every 4 steps\n"
    "  --kill RANK:INCARNATION:PLACE:N:MICROSECONDS\n"
    "                   kill that start of the rank so long after its Nth start, restore, step or save\n"
    "  --spare-mpich    leave out what MPICH 5 gets wrong\n"
    "  --verbose        say each call before it is made\n";

enum { STEPS_BETWEEN_SAVES = 4, LASTING_SLOTS = 4, ATTACHED_BYTES = 64 << 20 };

struct options options = {.seed = 1, .steps = 20};
int world_rank, world_size;

static bool leave_out(const char *name)
{
    static const char *const NAMES[] = {"messages", "collectives", "communicators", "windows",
                                        "files",    "threads",     "pauses"};
    for (int topic = 0; topic < TOPICS; topic++)
        if (strcmp(name, NAMES[topic]) == 0)
            return options.without[topic] = true;
    return false;
}

static bool parse_options(int argc, char **argv)
{
    static const struct option KNOWN[] = {
        {"seed", 1, NULL, 's'},        {"steps", 1, NULL, 'n'},       {"without", 1, NULL, 'w'}, {"kill", 1, NULL, 'k'},
        {"checkpoints", 0, NULL, 'c'}, {"spare-mpich", 0, NULL, 'm'}, {"verbose", 0, NULL, 'v'}, {"four-threads", 0, NULL, 't'},
        {0}};
    options.words = argv;
    for (int letter; (letter = getopt_long(argc, argv, "", KNOWN, NULL)) != -1;) {
        char *rest = "";
        bool is_valid = true;
        switch (letter) {
        case 's': options.seed = strtoull(optarg, &rest, 10); break;
        case 'n': options.steps = strtol(optarg, &rest, 10); break;
        case 'w': is_valid = leave_out(optarg); break;
        case 'k': is_valid = plan_kill(optarg); break;
        case 'c': options.checkpoints = true; break;
        case 't': options.four_threads = true; break;
        case 'm': options.spares_mpich = true; break;
        case 'v': options.verbose = true; break;
        default: return false;
        }
        if (!is_valid || *rest)
            return false;
    }
    return optind == argc;
}

#ifdef FERRULE_HEADER
static void restore(void)
{
    int restored;
    MPIX_Checkpoint_register("step", &actor.step, 1, MPI_INT);
    MPIX_Checkpoint_register("digest", &actor.digest, 1, MPI_UINT64_T);
    MPIX_Checkpoint_register("balance", &actor.balance, 1, MPI_UINT64_T);
    doing("MPIX_Checkpoint_restore");
    reach("restore");
    MPIX_Checkpoint_restore(&restored);
}

static void save(void)
{
    doing("MPIX_Checkpoint_save");
    reach("save");
    MPIX_Checkpoint_save();
}
#else
static void restore(void)
{
    fail("--checkpoints needs Ferrule's mpi.h");
}

static void save(void)
{
    restore();
}
#endif

static void make_communicators(uint64_t key, int first, int end)
{
    struct dice dice = {key};
    for (int slot = first; slot < end && !options.without[COMMUNICATORS]; slot++) {
        int parent = one_in(&dice, 2) ? 0 : below(&dice, slot);
        make_communicator(&(struct dice){roll(&dice)}, parent, slot);
    }
}

static void run_prologue(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (world_size > MOST_RANKS)
        fail("there are %d ranks, but the tester has room for %d", world_size, MOST_RANKS);
    report_errors_of_comm(MPI_COMM_WORLD);
    report_errors_of_comm(MPI_COMM_SELF);
    make_operations();
    MPI_Buffer_attach(allocate(ATTACHED_BYTES), ATTACHED_BYTES);
    MPI_Comm_dup(MPI_COMM_WORLD, &actor.side);
    actor.comms[0] = comm_like_world(MPI_COMM_WORLD);
    actor.lasting = LASTING_SLOTS;
    make_communicators(options.seed, 1, LASTING_SLOTS);
    for (int slot = 1; slot < LASTING_SLOTS; slot++)
        comm_in(slot);
    make_lasting_requests();
}

/* Waits until the buffered messages have left. */
static void *detach_buffer(void)
{
    void *buffer;
    int bytes;
    doing("MPI_Buffer_detach");
    MPI_Buffer_detach(&buffer, &bytes);
    EXPECT(bytes, ATTACHED_BYTES, "MPI_Buffer_detach");
    return buffer;
}

/* A step depends on no earlier one but through the communicators, and those of its own are gone before a save. */
static void run_step(void)
{
    struct dice dice = {mix(options.seed, actor.step)};
    actor.whim = own_dice(dice.state);
    reach("step");
    if (actor.step > 0)
        receive_from_last_step();
    if (actor.step % STEPS_BETWEEN_SAVES == 0)
        make_communicators(roll(&dice), LASTING_SLOTS, SLOTS);
    if (one_in(&dice, 3))
        use_lasting_requests(&dice);
    if ((one_in(&dice, 6) || options.four_threads) && !options.without[THREADS])
        run_threads(&dice);
    else
        run_actions(&dice);
    if (one_in(&actor.whim, 2))
        MPI_Buffer_attach(detach_buffer(), ATTACHED_BYTES);
    if (++actor.step < options.steps)
        send_to_step(actor.step);
}

static void run_epilogue(void)
{
    doing("adding up the balances");
    MPI_Allreduce(MPI_IN_PLACE, &actor.balance, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(actor.balance, 0, "what ranks have heard about races, less what they were told");
    free(detach_buffer());
    free_lasting_requests();
    for (int slot = 1; slot < LASTING_SLOTS; slot++)
        free_communicator(slot);
    MPI_Comm_free(&actor.side);
    free_operations();
    printf("rank %d passed with the digest %016llx\n", world_rank, (unsigned long long)actor.digest);
}

int main(int argc, char **argv)
{
    if (!parse_options(argc, argv)) {
        fputs(USAGE, stderr);
        return 2;
    }
    count_incarnation();
    reach("start");
    int wanted = options.without[THREADS] ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    EXPECT(provided >= wanted, true, "MPI_Init_thread");
    run_prologue();
    if (options.checkpoints)
        restore();
    while (actor.step < options.steps) {
        run_step();
        if (actor.step % STEPS_BETWEEN_SAVES && actor.step < options.steps)
            continue;
        for (int slot = LASTING_SLOTS; slot < SLOTS; slot++)
            free_communicator(slot);
        printf("rank %d after step %d has %016llx\n", world_rank, actor.step, (unsigned long long)actor.digest);
        fflush(stdout);
        if (options.checkpoints)
            save();
    }
    run_epilogue();
    MPI_Finalize();
    return 0;
}
