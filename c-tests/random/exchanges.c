/* Patterns of messages in an intracommunicator: true races for wildcards, shifts, partitions and cancellation. */
#include "random.h"

#include <sched.h>

enum { MOST_EACH = 5, MOST_PARTITIONS = 12 };

struct race {
    uint64_t key;
    struct basic basic;
    int each, longest;
};

static uint64_t key_in(const struct race *race, const struct comm *comm, int from, int number)
{
    return mix(mix(race->key, comm->world[from]), number);
}

static int elements_in(const struct race *race, uint64_t key)
{
    return key % (race->longest + 1);
}

/* Whoever wins a receive, it must be with the oldest of its messages. Returns a digest of the order. */
static uint64_t judge_race(const struct race *race, const struct comm *comm, int root, int tag)
{
    int total = race->each * (comm->size - 1), next[MOST_RANKS] = {0};
    struct task *tasks[total + 1];
    bool ahead = one_in(&actor.whim, 2);
    uint64_t order = 0;
    for (int i = 0; i < total; i++) {
        tasks[i] = task_new("receive %d of %d from any source, tag %d", i, total, tag);
        tasks[i]->in = buffer_to_receive(mix(race->key, i), race->basic, race->longest);
        tasks[i]->in->racy = true;
        buffer_clear(tasks[i]->in);
        if (ahead)
            MPI_Irecv(DATA(tasks[i]->in), MPI_ANY_SOURCE, tag, comm->handle, &tasks[i]->request);
    }
    for (int i = 0; i < total; i++) {
        MPI_Status status;
        if (ahead) {
            MPI_Wait(&tasks[i]->request, &status);
        } else if (one_in(&actor.whim, 2)) {
            MPI_Recv(DATA(tasks[i]->in), MPI_ANY_SOURCE, tag, comm->handle, &status);
        } else {
            MPI_Probe(MPI_ANY_SOURCE, tag, comm->handle, &status);
            MPI_Recv(DATA(tasks[i]->in), status.MPI_SOURCE, status.MPI_TAG, comm->handle, &status);
        }
        int from = status.MPI_SOURCE;
        if (from < 0 || from >= comm->size || from == root || next[from] == race->each)
            fail("%s: the source is %d, expected a rank with a message left", tasks[i]->what, from);
        uint64_t key = key_in(race, comm, from, next[from]);
        buffer_fill(tasks[i]->in, EXPECTED, key, elements_in(race, key));
        task_expect(tasks[i], from, action_tag() + (tag == MPI_ANY_TAG ? next[from] : 0), elements_in(race, key));
        task_end(tasks[i], &status);
        next[from]++;
        order = mix(order, from);
    }
    return order;
}

void race_to_one_rank(struct dice *dice, const struct comm *comm)
{
    struct race race = {.key = roll(dice), .basic = draw_basic(dice), .each = between(dice, 1, MOST_EACH)};
    race.longest = draw_bytes(dice, LONGEST / comm->size) / race.basic.width;
    int root = below(dice, comm->size);
    bool any_tag = one_in(dice, 2);
    uint64_t order = 0;
    if (comm->me == root)
        order = judge_race(&race, comm, root, any_tag ? MPI_ANY_TAG : action_tag());
    for (int i = 0; i < race.each && comm->me != root; i++) {
        uint64_t key = key_in(&race, comm, comm->me, i);
        struct task *task = task_new("racing send %d to %d", i, root);
        task->out = buffer_to_send(key, race.basic, elements_in(&race, key));
        maybe_pause();
        MPI_Isend(DATA(task->out), root, action_tag() + (any_tag ? i : 0), comm->handle, &task->request);
        task_defer(task);
    }
    /* This keeps later messages from the wildcards. And a replay that saw another order would upset the balance. */
    MPI_Bcast(&order, 1, MPI_UINT64_T, root, comm->handle);
    actor.balance += comm->me == root ? order * (comm->size - 1) : -order;
}

void shift(struct dice *dice, const struct comm *comm)
{
    struct basic basic = draw_basic(dice);
    int elements = draw_bytes(dice, LONGEST) / basic.width, distance = below(dice, comm->size), tag = action_tag();
    bool wraps = !one_in(dice, 3), replaces = one_in(dice, 2), blocks = one_in(dice, 2);
    blocks |= options.spares_mpich && replaces; /* Its nonblocking form sends the wrong bytes of a type with holes. */
    int to = comm->me + distance, from = comm->me - distance;
    to = to < comm->size ? to : wraps ? to - comm->size : MPI_PROC_NULL;
    from = from >= 0 ? from : wraps ? from + comm->size : MPI_PROC_NULL;
    uint64_t key = roll(dice), incoming = mix(key, from == MPI_PROC_NULL ? -1 : comm->world[from]);
    int arriving = from == MPI_PROC_NULL ? 0 : elements;
    struct task *task = task_new("MPI_%sendrecv%s of %d x %d bytes to %d from %d", blocks ? "S" : "Is",
                                 replaces ? "_replace" : "", elements, basic.width, to, from);
    struct buffer *out = buffer_to_send(mix(key, world_rank), basic, elements);
    task->out = replaces ? NULL : out;
    task->in = replaces ? out : buffer_to_receive(incoming, basic, arriving);
    buffer_fill(task->in, EXPECTED, incoming, arriving);
    task_expect(task, from, from == MPI_PROC_NULL ? MPI_ANY_TAG : tag, arriving);
    if (options.spares_mpich && !blocks) /* It leaves the status unset. */
        task->has_envelope = task->has_count = false;
    MPI_Status status;
    if (blocks && replaces)
        MPI_Sendrecv_replace(DATA(out), to, tag, from, tag, comm->handle, &status);
    else if (blocks)
        MPI_Sendrecv(DATA(out), to, tag, DATA(task->in), from, tag, comm->handle, &status);
    else if (replaces)
        MPI_Isendrecv_replace(DATA(out), to, tag, from, tag, comm->handle, &task->request);
    else
        MPI_Isendrecv(DATA(out), to, tag, DATA(task->in), from, tag, comm->handle, &task->request);
    if (blocks)
        task_end(task, &status);
    else
        task_defer(task);
}

/* A partition gets its data only just before it is marked ready. */
static void release_partitions(struct task *send, int partitions)
{
    int order[MOST_PARTITIONS];
    size_t bytes = send->out->bytes / partitions;
    if (one_in(&actor.whim, 4)) {
        memcpy(send->out->base, send->out->expected, send->out->bytes);
        MPI_Pready_range(0, partitions - 1, send->request);
        return;
    }
    shuffle(&actor.whim, order, partitions);
    for (int first = 0, length; first < partitions; first += length) {
        length = one_in(&actor.whim, 2) ? 1 : between(&actor.whim, 1, partitions - first);
        for (int i = first; i < first + length; i++)
            memcpy(send->out->base + order[i] * bytes, send->out->expected + order[i] * bytes, bytes);
        if (length == 1)
            MPI_Pready(order[first], send->request);
        else
            MPI_Pready_list(length, &order[first], send->request);
        maybe_pause();
    }
}

/* The two sides cut the message into different partitions. */
void shift_partitions(struct dice *dice, const struct comm *comm)
{
    struct basic basic = draw_basic(dice);
    int granule = 1 + draw_bytes(dice, LONGEST / MOST_PARTITIONS) / basic.width, elements = granule * MOST_PARTITIONS;
    int distance = below(dice, comm->size), rounds = between(dice, 1, 3);
    int to = (comm->me + distance) % comm->size, from = (comm->me + comm->size - distance) % comm->size;
    uint64_t key = roll(dice);
    struct dice own = own_dice(key);
    int sent = draw_divisor(&own, MOST_PARTITIONS, MOST_PARTITIONS);
    int received = draw_divisor(&own, MOST_PARTITIONS, MOST_PARTITIONS);
    struct task *send = task_new("send of %d x %d bytes in %d partitions to %d", elements, basic.width, sent, to);
    struct task *receive = task_new("receive of %d x %d bytes in %d partitions", elements, basic.width, received);
    struct buffer *out = send->out = buffer_of(layout_draw(&own, basic, granule), elements);
    struct buffer *in = receive->in = buffer_of(layout_draw(&own, basic, granule), elements);
    send->persistent = receive->persistent = true;
    task_expect(receive, from, action_tag(), elements);
    MPI_Psend_init(out->base, sent, out->count / sent, out->layout->type, to, action_tag(), comm->handle, MPI_INFO_NULL,
                   &send->request);
    MPI_Precv_init(in->base, received, in->count / received, in->layout->type, from, action_tag(), comm->handle,
                   MPI_INFO_NULL, &receive->request);
    for (int round = 0; round < rounds; round++) {
        if (round > 0) {
            task_wait(send);
            task_wait(receive);
        }
        buffer_fill(out, EXPECTED, mix(key + round, world_rank), elements);
        buffer_fill(in, EXPECTED, mix(key + round, comm->world[from]), elements);
        MPI_Startall(2, (MPI_Request[]){receive->request, send->request});
        release_partitions(send, sent);
        if (one_in(&actor.whim, 2)) {
            int partition = below(&actor.whim, received);
            size_t bytes = in->bytes / received;
            for (int arrived; MPI_Parrived(receive->request, partition, &arrived), !arrived;)
                sched_yield();
            expect_bytes(in->base + partition * bytes, in->expected + partition * bytes, bytes, receive->what);
        }
    }
    task_defer(send);
    task_defer(receive);
}

/* A receive is either cancelled and untouched, or complete. If its message comes, it is received exactly once. */
void cancel_receives(struct dice *dice, const struct comm *comm)
{
    struct basic basic = draw_basic(dice);
    int elements = draw_bytes(dice, LONGEST) / basic.width, tag = action_tag(), cancelled;
    int to = (comm->me + 1) % comm->size, from = (comm->me + comm->size - 1) % comm->size;
    bool comes = !one_in(dice, 3);
    uint64_t key = roll(dice), incoming = mix(key, comm->world[from]);
    struct task *task = task_new("cancelled receive of %d x %d bytes from %d", elements, basic.width, from);
    MPI_Status status;
    task->in = buffer_to_receive(incoming, basic, elements);
    task->in->racy = true;
    buffer_clear(task->in);
    MPI_Irecv(DATA(task->in), one_in(dice, 2) ? MPI_ANY_SOURCE : from, tag, comm->handle, &task->request);
    if (comes) {
        struct task *send = task_new("send of %d x %d bytes to a cancelled receive", elements, basic.width);
        send->out = buffer_to_send(mix(key, world_rank), basic, elements);
        MPI_Isend(DATA(send->out), to, tag, comm->handle, &send->request);
        task_defer(send);
    }
    maybe_pause();
    poll_tasks();
    MPI_Cancel(&task->request);
    MPI_Wait(&task->request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (cancelled)
        expect_bytes(task->in->base, task->in->expected, task->in->bytes, task->what);
    if (!comes) {
        EXPECT(cancelled, true, task->what);
        task_end(task, NULL);
        return;
    }
    if (cancelled)
        MPI_Recv(DATA(task->in), from, tag, comm->handle, &status);
    buffer_fill(task->in, EXPECTED, incoming, elements);
    task_expect(task, from, tag, elements);
    task_end(task, &status);
}

/* A send is either cancelled and never arrives, or it arrives whole. Its sender says which. */
void cancel_sends(struct dice *dice, const struct comm *comm)
{
    struct basic basic = draw_basic(dice);
    int elements = draw_bytes(dice, LONGEST) / basic.width, tag = action_tag(), cancelled, withdrawn;
    int to = (comm->me + 1) % comm->size, from = (comm->me + comm->size - 1) % comm->size;
    uint64_t key = roll(dice);
    struct task *receive = task_new("receive of %d x %d bytes from a cancelled send", elements, basic.width);
    struct task *send = task_new("cancelled send of %d x %d bytes to %d", elements, basic.width, to);
    MPI_Status status;
    send->out = buffer_to_send(mix(key, world_rank), basic, elements);
    receive->in = buffer_to_receive(mix(key, comm->world[from]), basic, elements);
    receive->in->racy = true;
    buffer_clear(receive->in);
    (one_in(dice, 2) ? MPI_Issend : MPI_Isend)(DATA(send->out), to, tag, comm->handle, &send->request);
    MPI_Cancel(&send->request);
    maybe_pause();
    poll_tasks();
    MPI_Irecv(DATA(receive->in), from, tag, comm->handle, &receive->request);
    MPI_Wait(&send->request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    task_end(send, NULL);
    MPI_Sendrecv(&cancelled, 1, MPI_INT, to, tag + 1, &withdrawn, 1, MPI_INT, from, tag + 1, comm->handle, &status);
    if (withdrawn) {
        MPI_Cancel(&receive->request);
    } else {
        buffer_fill(receive->in, EXPECTED, mix(key, comm->world[from]), elements);
        task_expect(receive, from, tag, elements);
    }
    MPI_Wait(&receive->request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled, withdrawn, receive->what);
    task_end(receive, &status);
}
