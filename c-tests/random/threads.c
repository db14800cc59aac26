/* Threads that each run a plan of their own, on their own communicators and on one that they share. */
#include "random.h"

#include <pthread.h>
#include <stdatomic.h>

enum { EACH = 4, MOST_SCRAMBLED = EACH * MOST_THREADS };

struct crew {
    int threads, step, tag;
    uint64_t key;
    struct comm shared;
    atomic_bool taken[MOST_SCRAMBLED];
};

struct thread {
    pthread_t id;
    struct crew *crew;
    int number;
    MPI_Comm own, side;
    uint64_t digest, balance;
};

/* The length tells which message it is. */
static int length_of(const struct crew *crew, int number)
{
    return draw_bytes(&(struct dice){mix(crew->key, number)}, 200000) / MOST_SCRAMBLED * MOST_SCRAMBLED + number;
}

/* The threads compete for messages of one envelope. Each message must go to exactly one. */
static void scramble(struct crew *crew, int thread)
{
    const struct basic byte = {MPI_BYTE, 1};
    int to = (world_rank + 1) % world_size, from = (world_rank + world_size - 1) % world_size;
    for (int number = thread * EACH; number < (thread + 1) * EACH; number++) {
        struct task *task = task_new("send %d for any thread", number);
        task->out = buffer_to_send(mix(crew->key + number, world_rank), byte, length_of(crew, number));
        MPI_Isend(DATA(task->out), to, crew->tag, crew->shared.handle, &task->request);
        task_defer(task);
    }
    for (int i = 0; i < EACH; i++) {
        struct task *task = task_new("matched probe by any thread");
        MPI_Message message;
        MPI_Status status;
        int length;
        MPI_Mprobe(MPI_ANY_SOURCE, crew->tag, crew->shared.handle, &message, &status);
        MPI_Get_count(&status, MPI_BYTE, &length);
        int number = (unsigned)length % MOST_SCRAMBLED;
        EXPECT(length, length_of(crew, number), task->what);
        EXPECT(atomic_exchange(&crew->taken[number], true), false, task->what);
        task->in = buffer_to_receive(mix(crew->key + number, from), byte, length);
        task_expect(task, from, crew->tag, length);
        MPI_Imrecv(DATA(task->in), &message, &task->request);
        task_defer(task);
    }
}

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    struct crew *crew = thread->crew;
    struct dice dice = {mix(~crew->key, thread->number)};
    actor = (struct actor){.thread = thread->number + 1, .step = crew->step, .lasting = 1};
    actor.whim = own_dice(dice.state);
    actor.comms[0] = comm_like_world(thread->own);
    actor.side = thread->side;
    actor.shared = &crew->shared;
    for (int slot = 1; slot < SLOTS && !options.without[COMMUNICATORS]; slot++)
        make_communicator(&(struct dice){roll(&dice)}, 0, slot);
    if (!options.without[MESSAGES])
        scramble(crew, thread->number);
    run_actions(&dice);
    for (int slot = SLOTS - 1; slot >= 0; slot--)
        free_communicator(slot);
    MPI_Comm_free(&actor.side);
    thread->digest = actor.digest;
    thread->balance = actor.balance;
    return NULL;
}

void run_threads(struct dice *dice)
{
    struct crew crew = {.threads = between(dice, 2, MOST_THREADS), .step = actor.step, .tag = action_tag()};
    struct thread threads[MOST_THREADS];
    if (options.four_threads)
        crew.threads = MOST_THREADS;
    crew.key = roll(dice);
    crew.shared = comm_like_world(MPI_COMM_NULL);
    crew.shared.shared = true;
    doing("running %d threads", crew.threads);
    MPI_Comm_dup(MPI_COMM_WORLD, &crew.shared.handle);
    for (int i = 0; i < crew.threads; i++) {
        threads[i] = (struct thread){.crew = &crew, .number = i};
        MPI_Comm_dup(MPI_COMM_WORLD, &threads[i].own);
        MPI_Comm_dup(MPI_COMM_WORLD, &threads[i].side);
        EXPECT(pthread_create(&threads[i].id, NULL, run_thread, &threads[i]), 0, "a new thread");
    }
    for (int i = 0; i < crew.threads; i++) {
        pthread_join(threads[i].id, NULL);
        actor.digest += threads[i].digest;
        actor.balance += threads[i].balance;
    }
    MPI_Comm_free(&crew.shared.handle);
}
