/* Windows of each kind under each kind of synchronisation. Every rank keeps a model of every rank's memory. An epoch
 * cuts each target's memory into segments, and gives each one use whose outcome the standard fixes. */
#include "random.h"

enum kind { CREATE, ALLOCATE, ALLOCATE_SHARED, DYNAMIC, KINDS };
enum sync { FENCE, POST_AND_START, LOCK_SHARED, LOCK_EXCLUSIVE, LOCK_ALL, SYNCS };
enum use { PUT, GET, ACCUMULATE, REPLACE_TWICE, GET_ACCUMULATE, TICKETS, ELECTION, INCREMENT, USES };
enum { MOST_SEGMENTS = 5, MOST_OPEN = MOST_RANKS * MOST_SEGMENTS * 2 };

static const char *const KIND_NAMES[] = {"created", "allocated", "shared", "dynamic"};
static const char *const USE_NAMES[] = {"put",            "get",          "accumulate",       "replace",
                                        "get_accumulate", "fetch_and_op", "compare_and_swap", "get and put"};
static const char *const SYNC_NAMES[] = {"fence", "post and start", "shared lock", "exclusive lock", "lock_all"};

struct window {
    const struct comm *comm;
    MPI_Win handle;
    enum kind kind;
    enum sync sync;
    struct buffer *own; /* Unless MPI gave the memory. */
    uint64_t *memory, *models[MOST_RANKS];
    int words[MOST_RANKS], units[MOST_RANKS];
    MPI_Aint addresses[MOST_RANKS];
    struct task *open[MOST_OPEN]; /* Complete at the end of the epoch. */
    int open_count;
    /* Words that all ranks fetch and change at once. */
    struct contest {
        enum use use;
        int target, word;
    } contests[MOST_RANKS * MOST_SEGMENTS];
    uint64_t fetched[MOST_RANKS * MOST_SEGMENTS], before[MOST_RANKS * MOST_SEGMENTS], ballot;
    int contest_count;
};

struct segment {
    int target, first, words;
    uint64_t key;
};

#define WORD ((struct basic){MPI_UINT64_T, 8})

static bool is_on_one_host(const struct comm *comm)
{
    MPI_Comm host;
    int size;
    MPI_Comm_split_type(comm->handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &size);
    MPI_Comm_free(&host);
    return size == comm->size;
}

static void create_window(struct dice *dice, struct window *w)
{
    const struct comm *comm = w->comm;
    int most = 1 + draw_bytes(dice, LONGEST / comm->size) / 4;
    w->kind = below(dice, KINDS);
    if (w->kind == ALLOCATE_SHARED && !is_on_one_host(comm))
        w->kind = ALLOCATE;
    for (int i = 0; i < comm->size; i++) {
        w->words[i] = one_in(dice, 10) ? 0 : between(dice, most / 2, most + 8);
        w->units[i] = w->kind == DYNAMIC ? 1 : 1 << below(dice, 4);
        w->models[i] = pattern(mix(roll(dice), comm->world[i]), w->words[i] * 8);
    }
    int bytes = w->words[comm->me] * 8, unit = w->units[comm->me];
    doing("making a %s window of %d bytes", KIND_NAMES[w->kind], bytes);
    if (w->kind == CREATE || w->kind == DYNAMIC) {
        w->own = buffer_new(bytes);
        w->own->undefined_from = 0;
        w->memory = (uint64_t *)w->own->base;
    }
    if (w->kind == CREATE)
        MPI_Win_create(w->memory, bytes, unit, MPI_INFO_NULL, comm->handle, &w->handle);
    if (w->kind == ALLOCATE)
        MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, comm->handle, &w->memory, &w->handle);
    if (w->kind == ALLOCATE_SHARED)
        MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, comm->handle, &w->memory, &w->handle);
    if (w->kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm->handle, &w->handle);
        MPI_Win_attach(w->handle, w->memory, bytes);
        MPI_Get_address(w->memory, &w->addresses[comm->me]);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, w->addresses, 1, MPI_AINT, comm->handle);
    }
    report_errors_of_window(w->handle);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, comm->me, 0, w->handle);
    if (bytes > 0)
        memcpy(w->memory, w->models[comm->me], bytes);
    MPI_Win_unlock(comm->me, w->handle);
    MPI_Barrier(comm->handle);
}

static MPI_Aint displacement(const struct window *w, int target, int word)
{
    return w->addresses[target] + word * 8 / w->units[target];
}

static void apply(MPI_Op op, uint64_t *target, const uint64_t *origin, int words)
{
    for (int i = 0; i < words; i++)
        target[i] = op == MPI_SUM    ? target[i] + origin[i]
                    : op == MPI_BXOR ? target[i] ^ origin[i]
                    : op == MPI_BOR  ? target[i] | origin[i]
                    : op == MPI_NO_OP ? target[i]
                                      : origin[i];
}

/* Does one transfer to the model, and by MPI if this rank is its origin. */
static void transfer(struct window *w, struct segment segment, int origin, enum use use, MPI_Op op, uint64_t key)
{
    /* All transfers to a segment draw the same type and length. */
    struct dice dice = {segment.key};
    int words = between(&dice, segment.words / 3, segment.words);
    struct layout *layout = layout_draw(&dice, WORD, words);
    if (layout->extent > segment.words * 8u) {
        layout_free(layout);
        layout = layout_basic(WORD);
    }
    int count = MIN(words / layout->elements, (int)(segment.words * 8 / layout->extent));
    words = count * layout->elements;
    uint64_t *model = w->models[segment.target] + segment.first;
    uint64_t *held = allocate(words * 8), *given = pattern(key, words * 8);
    layout_gather(layout, model, held, words);
    if (origin == w->comm->me) {
        struct task *task = w->open[w->open_count++] =
            task_new("%s of %d words at %d of rank %d's %s window, under %s", USE_NAMES[use], words, segment.first,
                     segment.target, KIND_NAMES[w->kind], SYNC_NAMES[w->sync]);
        struct dice own = own_dice(key);
        if (use != GET)
            task->out = buffer_to_send(key, WORD, words);
        if (use == GET || use == GET_ACCUMULATE) {
            task->in = buffer_of(layout_draw(&own, WORD, words), words);
            task->in->racy = true;
            buffer_write(task->in, EXPECTED, held, words);
        }
        bool has_request = w->sync >= LOCK_SHARED && one_in(&own, 3);
#define THERE segment.target, displacement(w, segment.target, segment.first), count, layout->type
#define ONE_SIDED(Name, Rname, ...)                                                                                    \
    (has_request ? MPI_##Rname(__VA_ARGS__, w->handle, &task->request) : MPI_##Name(__VA_ARGS__, w->handle))
        switch (use) {
        case PUT: ONE_SIDED(Put, Rput, DATA(task->out), THERE); break;
        case GET: ONE_SIDED(Get, Rget, DATA(task->in), THERE); break;
        case GET_ACCUMULATE:
            ONE_SIDED(Get_accumulate, Rget_accumulate, DATA(task->out), DATA(task->in), THERE, op);
            break;
        default: ONE_SIDED(Accumulate, Raccumulate, DATA(task->out), THERE, op); break;
        }
        if (has_request) {
            task_wait(task);
            task_end(w->open[--w->open_count], NULL);
        }
    }
    apply(op, held, given, words);
    layout_scatter(layout, model, held, words);
    layout_free(layout);
    free(held);
    free(given);
}

/* Every rank adds 1 to a word, or tries to put its own ballot there. */
static void enter_contest(struct window *w, struct segment segment, enum use use)
{
    static const uint64_t one = 1;
    int index = w->contest_count++, target = segment.target;
    uint64_t *fetched = &w->fetched[index];
    MPI_Aint at = displacement(w, target, segment.first);
    w->contests[index] = (struct contest){use, target, segment.first};
    w->before[index] = w->models[target][segment.first];
    doing("%s at %d of rank %d's %s window, under %s", USE_NAMES[use], segment.first, target, KIND_NAMES[w->kind],
          SYNC_NAMES[w->sync]);
    if (use == TICKETS)
        MPI_Fetch_and_op(&one, fetched, MPI_UINT64_T, target, at, MPI_SUM, w->handle);
    if (use == ELECTION)
        MPI_Compare_and_swap(&w->ballot, &w->before[index], fetched, MPI_UINT64_T, target, at, w->handle);
    if (use == INCREMENT) { /* Only the exclusive lock makes this atomic. */
        MPI_Get(fetched, 1, MPI_UINT64_T, target, at, 1, MPI_UINT64_T, w->handle);
        MPI_Win_flush(target, w->handle);
        uint64_t next = *fetched + 1;
        maybe_pause();
        MPI_Put(&next, 1, MPI_UINT64_T, target, at, 1, MPI_UINT64_T, w->handle);
        MPI_Win_flush_local(target, w->handle);
    }
}

static uint64_t ballot_of(const struct window *w, int member)
{
    return w->ballot - w->comm->me + member;
}

/* Any order may have come out, but it must be one order. */
static void judge_contests(struct window *w)
{
    int size = w->comm->size, contests = w->contest_count;
    uint64_t *all = allocate(size * contests * 8);
    MPI_Allgather(w->fetched, contests, MPI_UINT64_T, all, contests, MPI_UINT64_T, w->comm->handle);
    for (int i = 0; i < contests; i++) {
        const struct contest *contest = &w->contests[i];
        uint64_t *word = &w->models[contest->target][contest->word];
        int winner = 0;
        bool taken[MOST_RANKS] = {false};
        while (winner < size - 1 && all[winner * contests + i] != w->before[i])
            winner++;
        *word = contest->use == ELECTION ? ballot_of(w, winner) : w->before[i] + size;
        for (int member = 0; member < size; member++) {
            uint64_t fetched = all[member * contests + i], ticket = fetched - w->before[i];
            if (contest->use == ELECTION)
                EXPECT(fetched, member == winner ? w->before[i] : *word, "MPI_Compare_and_swap by all ranks");
            else if (ticket >= (uint64_t)size || taken[ticket])
                fail("rank %d drew the ticket %lld, expected a new one below %d", member, (long long)ticket, size);
            else
                taken[ticket] = true;
        }
    }
    w->contest_count = 0;
    free(all);
}

static void use_segment(struct dice *dice, struct window *w, struct segment segment)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_BOR, MPI_REPLACE, MPI_NO_OP};
    enum use use = one_in(dice, 3) ? below(dice, 2) : below(dice, w->sync == LOCK_EXCLUSIVE ? USES : INCREMENT);
    int origin = below(dice, w->comm->size);
    MPI_Op op = ops[below(dice, use == GET_ACCUMULATE ? 5 : 3)];
    switch (use) {
    case PUT: transfer(w, segment, origin, PUT, MPI_REPLACE, roll(dice)); break;
    case GET_ACCUMULATE: transfer(w, segment, origin, use, op, roll(dice)); break;
    case GET:
    case ACCUMULATE:
        for (int member = 0; member < w->comm->size; member++)
            if (member == origin || one_in(dice, 2))
                transfer(w, segment, member, use, use == GET ? MPI_NO_OP : op, roll(dice));
        break;
    case REPLACE_TWICE:
        for (int i = 0; i < 2; i++)
            transfer(w, segment, origin, use, MPI_REPLACE, roll(dice));
        break;
    default: enter_contest(w, segment, use); break;
    }
}

static void end_transfers(struct window *w)
{
    while (w->open_count > 0)
        task_end(w->open[--w->open_count], NULL);
}

static void use_target(struct dice dice, struct window *w, int target)
{
    bool locks = w->sync == LOCK_SHARED || w->sync == LOCK_EXCLUSIVE;
    if (locks)
        MPI_Win_lock(w->sync == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, w->handle);
    for (int left = between(&dice, 1, MOST_SEGMENTS), first = 0; left > 0 && first < w->words[target]; left--) {
        int words = left == 1 ? w->words[target] - first : between(&dice, 1, w->words[target] - first);
        use_segment(&dice, w, (struct segment){target, first, words, roll(&dice)});
        first += words;
    }
    if (locks)
        MPI_Win_unlock(target, w->handle);
    else if (w->sync == LOCK_ALL && one_in(&actor.whim, 2))
        (one_in(&actor.whim, 2) ? MPI_Win_flush_all : MPI_Win_flush_local_all)(w->handle);
    else
        return;
    end_transfers(w);
}

static void check_memory(const struct window *w)
{
    const struct comm *comm = w->comm;
    char what[80];
    snprintf(what, sizeof what, "a %s window after %s", KIND_NAMES[w->kind], SYNC_NAMES[w->sync]);
    MPI_Win_lock(MPI_LOCK_SHARED, comm->me, 0, w->handle);
    if (w->words[comm->me] > 0)
        expect_bytes(w->memory, w->models[comm->me], w->words[comm->me] * 8, what);
    int neighbour = (comm->me + 1) % comm->size, unit;
    if (w->kind == ALLOCATE_SHARED && w->words[neighbour] > 0) {
        MPI_Aint bytes;
        void *memory;
        MPI_Win_shared_query(w->handle, neighbour, &bytes, &unit, &memory);
        MPI_Win_sync(w->handle);
        EXPECT(bytes, w->words[neighbour] * 8, what);
        expect_bytes(memory, w->models[neighbour], bytes, what);
    }
    MPI_Win_unlock(comm->me, w->handle);
}

static void run_epoch(struct dice *dice, struct window *w)
{
    const struct comm *comm = w->comm;
    int order[MOST_RANKS], targets = one_in(dice, 3) ? between(dice, 1, comm->size) : comm->size;
    bool is_target = false;
    MPI_Group everyone, exposed;
    shuffle(dice, order, comm->size);
    for (int i = 0; i < targets; i++)
        is_target |= order[i] == comm->me;
    w->sync = below(dice, SYNCS);
    w->ballot = roll(dice) + comm->me;
    doing("opening an epoch by %s", SYNC_NAMES[w->sync]);
    MPI_Win_get_group(w->handle, &everyone);
    if (w->sync == FENCE)
        MPI_Win_fence(one_in(dice, 2) ? MPI_MODE_NOPRECEDE : 0, w->handle);
    if (w->sync == POST_AND_START) {
        MPI_Group_incl(everyone, targets, order, &exposed);
        if (is_target)
            MPI_Win_post(everyone, 0, w->handle);
        MPI_Win_start(exposed, 0, w->handle);
        MPI_Group_free(&exposed);
    }
    if (w->sync == LOCK_ALL)
        MPI_Win_lock_all(one_in(dice, 2) ? MPI_MODE_NOCHECK : 0, w->handle);
    for (int i = 0; i < targets; i++) {
        maybe_pause();
        use_target((struct dice){roll(dice)}, w, order[i]);
    }
    doing("closing an epoch by %s", SYNC_NAMES[w->sync]);
    if (w->sync == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->handle);
    if (w->sync == POST_AND_START) {
        MPI_Win_complete(w->handle);
        int done = !is_target;
        if (!done && one_in(&actor.whim, 2))
            MPI_Win_test(w->handle, &done);
        if (!done)
            MPI_Win_wait(w->handle);
    }
    if (w->sync == LOCK_ALL)
        MPI_Win_unlock_all(w->handle);
    MPI_Group_free(&everyone);
    end_transfers(w);
    /* With an active target, the memory must be right before any further word from the origins. */
    if (w->sync < LOCK_SHARED && w->contest_count == 0 && w->words[comm->me] > 0)
        expect_bytes(w->memory, w->models[comm->me], w->words[comm->me] * 8, "a window at the end of its epoch");
    judge_contests(w);
    MPI_Barrier(comm->handle);
    check_memory(w);
    MPI_Barrier(comm->handle);
}

void use_window(struct dice *dice, const struct comm *comm)
{
    struct window *w = allocate(sizeof *w);
    *w = (struct window){.comm = comm};
    create_window(dice, w);
    for (int epochs = between(dice, 1, 4); epochs > 0; epochs--)
        run_epoch(dice, w);
    doing("freeing a window");
    if (w->kind == DYNAMIC)
        MPI_Win_detach(w->handle, w->memory);
    MPI_Win_free(&w->handle);
    buffer_check(w->own, "a window's memory");
    buffer_free(w->own);
    for (int i = 0; i < comm->size; i++)
        free(w->models[i]);
    free(w);
}
