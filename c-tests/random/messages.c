/* A batch of messages among the members of a communicator, in every mode. Its sends and receives are started a few at a
 * time between other actions. A receive gets a wildcard only where the rules of order leave it one message to match. */
#include "random.h"

#include <sched.h>

enum { MOST_MESSAGES = 150, LONGEST_BUFFERED = 200000 };
enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };
enum receipt { IRECV, RECV_INIT, RECV, PROBE, IPROBE, MPROBE, IMPROBE, RECEIPTS };

struct message {
    int from, to, tag, elements;
    struct basic basic;
    uint64_t key;
    bool posted;
};

struct batch {
    struct dice dice;
    const struct comm *comm;
    int length, sent, posted;
    int lean; /* Of 4 events, how many try to be sends. */
    struct message messages[MOST_MESSAGES];
};

void begin_batch(struct dice *dice, const struct comm *comm)
{
    struct batch *batch = actor.batch = allocate(sizeof *batch);
    bool flood = one_in(dice, 8);
    int tags = one_in(dice, 2) ? 2 : TAGS_OF_AN_ACTION, from = 0, to = 0;
    *batch = (struct batch){.dice = {roll(dice)}, .comm = comm, .lean = below(dice, 5)};
    batch->length = between(dice, 1, flood ? MOST_MESSAGES : 4 + 2 * MIN(comm->size, 8));
    for (int i = 0; i < batch->length; i++) {
        if (i == 0 || one_in(dice, flood ? 40 : 2)) {
            struct range peers = peers_of(comm, from = below(dice, comm->size));
            to = peers.first + below(dice, peers.size);
        }
        struct basic basic = draw_basic(dice);
        batch->messages[i] = (struct message){.from = from, .to = to, .basic = basic};
        batch->messages[i].tag = action_tag() + below(dice, tags);
        batch->messages[i].elements = draw_bytes(dice, flood && !one_in(dice, 16) ? 5000 : LONGEST) / basic.width;
        batch->messages[i].key = mix(roll(dice), comm->world[from]);
    }
}

static void start_send(const struct comm *comm, const struct message *message, enum mode mode, enum form form)
{
    static const char *const MODES[] = {"standard", "synchronous", "buffered", "ready"};
    __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    __typeof__(MPI_Isend) *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    __typeof__(MPI_Isend) *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int to = rank_of(comm, message->to);
    struct task *task = task_new("%s %s send of %d x %d bytes to %d, tag %d", FORMS[form], MODES[mode],
                                 message->elements, message->basic.width, to, message->tag);
    task->out = buffer_to_send(message->key, message->basic, message->elements);
    if (form == BLOCKING) {
        blocking[mode](DATA(task->out), to, message->tag, comm->handle);
        task_end(task, NULL);
        return;
    }
    task->persistent = form == PERSISTENT;
    __typeof__(MPI_Isend) *call = (task->persistent ? persistent : nonblocking)[mode];
    call(DATA(task->out), to, message->tag, comm->handle, &task->request);
    if (task->persistent)
        MPI_Start(&task->request);
    if (one_in(&actor.whim, 2))
        layout_free_type(task->out->layout);
    task_defer(task);
}

/* The receiver tells the sender that it has come this far. */
static void shake_hands(const struct comm *comm, const struct message *message)
{
    if (message->from == message->to)
        return;
    if (comm->me == message->to)
        MPI_Send(NULL, 0, MPI_BYTE, comm->world[message->from], 0, actor.side);
    if (comm->me == message->from)
        MPI_Recv(NULL, 0, MPI_BYTE, comm->world[message->to], 0, actor.side, MPI_STATUS_IGNORE);
}

/* `met` says that the receiver is starting its receive at this same point of the plan. */
static void send_next(struct batch *batch, bool met)
{
    const struct message *message = &batch->messages[batch->sent++];
    enum mode mode = one_in(&batch->dice, 3) ? STANDARD : below(&batch->dice, message->posted ? 4 : 3);
    enum form form = below(&batch->dice, 3);
    if (mode == BUFFERED && message->elements * message->basic.width > LONGEST_BUFFERED)
        mode = STANDARD;
    if (form == BLOCKING && mode != BUFFERED && !met && !message->posted)
        form = NONBLOCKING;
    if (mode == READY)
        shake_hands(batch->comm, message);
    if (batch->comm->me == message->from)
        start_send(batch->comm, message, mode, form);
}

static void start_receive(const struct comm *comm, const struct message *message, enum receipt receipt, int source,
                          int tag)
{
    static const char *const NAMES[] = {"Irecv", "Recv_init", "Recv", "Probe", "Iprobe", "Mprobe", "Improbe"};
    struct task *task = task_new("MPI_%s(source %d, tag %d) of %d x %d bytes", NAMES[receipt], source, tag,
                                 message->elements, message->basic.width);
    MPI_Status status;
    MPI_Message matched;
    int found = false;
    task->in = buffer_to_receive(message->key, message->basic, message->elements);
    task_expect(task, rank_of(comm, message->from), message->tag, message->elements);
    if (receipt == PROBE)
        MPI_Probe(source, tag, comm->handle, &status);
    if (receipt == MPROBE)
        MPI_Mprobe(source, tag, comm->handle, &matched, &status);
    while (receipt == IPROBE && (MPI_Iprobe(source, tag, comm->handle, &found, &status), !found))
        sched_yield();
    while (receipt == IMPROBE && (MPI_Improbe(source, tag, comm->handle, &found, &matched, &status), !found))
        sched_yield();
    if (receipt >= PROBE) {
        int probed;
        MPI_Get_count(&status, message->basic.type, &probed);
        EXPECT(status.MPI_SOURCE, task->source, task->what);
        EXPECT(status.MPI_TAG, task->tag, task->what);
        EXPECT(probed, task->elements, task->what);
    }
    memset(&status, 0x55, sizeof status);
    switch (receipt) {
    case IRECV: MPI_Irecv(DATA(task->in), source, tag, comm->handle, &task->request); break;
    case RECV_INIT:
        task->persistent = true;
        MPI_Recv_init(DATA(task->in), source, tag, comm->handle, &task->request);
        MPI_Start(&task->request);
        break;
    case MPROBE:
    case IMPROBE:
        if (one_in(&actor.whim, 2))
            MPI_Mrecv(DATA(task->in), &matched, &status);
        else
            MPI_Imrecv(DATA(task->in), &matched, &task->request);
        break;
    default: MPI_Recv(DATA(task->in), source, tag, comm->handle, &status); break;
    }
    if (task->request == MPI_REQUEST_NULL)
        task_end(task, &status);
    else
        task_defer(task);
}

/* Any message that no receive has been started for, but the oldest of those with its envelope. */
static int choose_unposted(struct batch *batch)
{
    int index = one_in(&batch->dice, 2) ? 0 : below(&batch->dice, batch->length);
    while (batch->messages[index].posted)
        index = (index + 1) % batch->length;
    const struct message *chosen = &batch->messages[index], *oldest = batch->messages;
    while (oldest->posted || oldest->from != chosen->from || oldest->to != chosen->to || oldest->tag != chosen->tag)
        oldest++;
    return oldest - batch->messages;
}

static void receive_one(struct batch *batch)
{
    int index = choose_unposted(batch);
    struct message *message = &batch->messages[index];
    bool any_tag = !batch->comm->shared && one_in(&batch->dice, 3), any_source = !any_tag && one_in(&batch->dice, 2);
    for (const struct message *other = batch->messages; other < batch->messages + batch->length; other++)
        if (!other->posted && other->to == message->to) {
            any_tag &= other >= message || other->from != message->from;
            any_source &= other->from == message->from || other->tag != message->tag;
        }
    if (index == batch->sent && message->from != message->to && !one_in(&batch->dice, 3))
        send_next(batch, true);
    enum receipt receipt = below(&batch->dice, index < batch->sent ? RECEIPTS : RECV);
    if (index < batch->sent && one_in(&batch->dice, 4))
        receipt = RECV;
    message->posted = true;
    batch->posted++;
    if (batch->comm->me == message->to)
        start_receive(batch->comm, message, receipt, any_source ? MPI_ANY_SOURCE : rank_of(batch->comm, message->from),
                      any_tag ? MPI_ANY_TAG : message->tag);
}

void advance_batch(int events)
{
    for (struct batch *batch; events > 0 && (batch = actor.batch); events--) {
        bool sends = below(&batch->dice, 4) < batch->lean;
        if (batch->posted == batch->length || (sends && batch->sent < batch->length))
            send_next(batch, false);
        else
            receive_one(batch);
        if (one_in(&actor.whim, 16))
            poll_tasks();
        if (one_in(&actor.whim, 8))
            maybe_pause();
        if (batch->sent == batch->length && batch->posted == batch->length) {
            free(batch);
            actor.batch = NULL;
        }
    }
}

void finish_batch(void)
{
    advance_batch(2 * MOST_MESSAGES);
}
