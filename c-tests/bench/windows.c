/* Probes of one-sided communication. The words of a name choose:
 *   the window    allocate, shared, create, alloc-mem (created on MPI_Alloc_mem) or dynamic;
 *   the epoch     fence, pscw, lock, or within MPI_Win_lock_all: flush, flush-local or request;
 *   the layout    contiguous, strided (single words) or rows (of 128 bytes), at the target;
 *   the origins   rank 0 on rank 1, ring (each on the next, as always under fence and pscw) or hot (all on rank 0);
 *   burst         16 accesses to different places before each synchronization;
 *   barrier       MPI_Barrier after each synchronization;
 *   away          the target computes, and enters MPI only every 100 microseconds. */
#include "harness.h"

#include <string.h>

#define WORLD MPI_COMM_WORLD

enum { BURST = 16, ROW = 16, WORDS_IN_LINE = 8 };
static const double ABSENCE = 100e-6;

enum flavor { ALLOCATE, SHARED, CREATE, ALLOC_MEM, DYNAMIC };
enum epoch { FENCE, PSCW, LOCK, FLUSH, FLUSH_LOCAL, REQUEST };
enum call { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP };

struct window {
    enum flavor flavor;
    MPI_Win win;
    uint64_t *base;
};

/* The target's memory is `areas` areas of `span` words. An access moves `words` of those, in blocks. */
struct run {
    struct window window;
    enum call call;
    enum epoch epoch;
    int target, is_origin, is_target, is_hot, burst, areas, count;
    size_t words, block, span;
    MPI_Datatype type;
    MPI_Aint start;
    uint64_t *operand, *results;
    /* What each area's first word is thought to hold, and how many swaps have succeeded. */
    uint64_t known[2 * BURST], swapped[BURST], swaps;
    MPI_Group origins, targets;
};

static int choice(const char *const *words)
{
    int i = 0;
    while (words[i] && !has(words[i]))
        i++;
    require(words[i] != NULL, "the name lacks a window or an epoch");
    return i;
}

static enum flavor chosen_flavor(void)
{
    return choice((const char *[]){"allocate", "shared", "create", "alloc-mem", "dynamic", NULL});
}

static struct window make_window(enum flavor flavor, size_t bytes)
{
    struct window w = {.flavor = flavor};
    if (flavor == ALLOC_MEM)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &w.base);
    else if (flavor == CREATE || flavor == DYNAMIC)
        w.base = buffer(0, bytes);
    if (flavor == ALLOCATE) {
        MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &w.base, &w.win);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared((MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &w.base, &w.win);
    } else if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.base, (MPI_Aint)bytes);
    } else {
        MPI_Win_create(w.base, (MPI_Aint)bytes, 1, MPI_INFO_NULL, WORLD, &w.win);
    }
    return w;
}

static void free_window(struct window *w)
{
    if (w->flavor == DYNAMIC)
        MPI_Win_detach(w->win, w->base);
    MPI_Win_free(&w->win);
    if (w->flavor == ALLOC_MEM)
        MPI_Free_mem(w->base);
}

/* Collective. The displacement of what `target` passes as `own`. */
static MPI_Aint start_of(const struct window *w, const void *own, int target)
{
    if (w->flavor != DYNAMIC)
        return 0;
    MPI_Aint address, *all = buffer(3, (size_t)ranks * sizeof *all);
    MPI_Get_address(own, &address);
    MPI_Allgather(&address, 1, MPI_AINT, all, 1, MPI_AINT, WORLD);
    return all[target];
}

static int next_rank(void) { return (rank + 1) % ranks; }
static int previous_rank(void) { return (rank + ranks - 1) % ranks; }

static MPI_Group group_of(int member)
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

/* Where word `i` of an access lies in its area. Each block is followed by a hole of its own size. */
static size_t place(const struct run *r, size_t i) { return i + i / r->block * r->block; }

/* What the window of `owner` holds at first. The operands are the words before those. */
static uint64_t initial(const struct run *r, int owner, int area, size_t at)
{
    return pattern(owner, r->words + (size_t)area * r->span + at);
}

static struct run prepare(enum call call, size_t bytes)
{
    struct run r = {.call = call, .words = bytes / 8, .type = MPI_UINT64_T, .is_hot = has("hot")};
    r.epoch = choice((const char *[]){"fence", "pscw", "lock", "flush", "flush-local", "request", NULL});
    const int is_active = r.epoch == FENCE || r.epoch == PSCW, is_ring = is_active || has("ring");
    r.target = r.is_hot ? 0 : next_rank();
    r.is_origin = is_ring || r.is_hot || rank == 0;
    r.is_target = r.is_hot ? rank == 0 : is_ring || rank == 1;
    r.burst = has("burst") ? BURST : 1;
    r.areas = is_active ? 2 * r.burst : r.burst;
    r.block = has("strided") ? 1 : has("rows") && r.words > ROW ? ROW : r.words;
    r.words -= r.words % r.block;
    r.span = place(&r, r.words - 1) + 1;
    r.count = (int)r.words;
    if (r.block < r.words) {
        MPI_Type_vector((int)(r.words / r.block), (int)r.block, 2 * (int)r.block, MPI_UINT64_T, &r.type);
        MPI_Type_commit(&r.type);
        r.count = 1;
    }
    r.origins = group_of(previous_rank());
    r.targets = group_of(next_rank());
    r.operand = buffer(1, 8 * r.words);
    r.results = buffer(2, 8 * r.words * (size_t)r.burst);
    fill((struct message){r.operand, r.words, 1}, rank);
    memset(r.results, 0, 8 * r.words * (size_t)r.burst);
    r.window = make_window(chosen_flavor(), 8 * r.span * (size_t)r.areas);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, r.window.win);
    for (int area = 0; area < r.areas; area++) {
        for (size_t at = 0; at < r.span; at++)
            r.window.base[(size_t)area * r.span + at] = initial(&r, rank, area, at);
        r.known[area] = initial(&r, r.target, area, 0);
    }
    MPI_Win_unlock(rank, r.window.win);
    r.start = start_of(&r.window, r.window.base, r.target);
    MPI_Barrier(WORLD);
    return r;
}

/* Access `k` of a burst. It makes a request unless `request` is null. */
static inline void issue(struct run *r, int area, int k, MPI_Request *request)
{
    const MPI_Aint at = r->start + 8 * (MPI_Aint)r->span * area;
    const MPI_Datatype word = MPI_UINT64_T, type = r->type;
    const MPI_Win win = r->window.win;
    const int n = (int)r->words, to = r->target, count = r->count;
    uint64_t *operand = r->operand, *result = r->results + (size_t)k * r->words;
    switch (r->call) {
    case PUT:
        request ? MPI_Rput(operand, n, word, to, at, count, type, win, request)
                : MPI_Put(operand, n, word, to, at, count, type, win);
        break;
    case GET:
        request ? MPI_Rget(result, n, word, to, at, count, type, win, request)
                : MPI_Get(result, n, word, to, at, count, type, win);
        break;
    case ACCUMULATE:
        request ? MPI_Raccumulate(operand, n, word, to, at, count, type, MPI_SUM, win, request)
                : MPI_Accumulate(operand, n, word, to, at, count, type, MPI_SUM, win);
        break;
    case GET_ACCUMULATE:
        request ? MPI_Rget_accumulate(operand, n, word, result, n, word, to, at, count, type, MPI_SUM, win, request)
                : MPI_Get_accumulate(operand, n, word, result, n, word, to, at, count, type, MPI_SUM, win);
        break;
    case FETCH_AND_OP:
        MPI_Fetch_and_op(operand, result, word, to, at, MPI_SUM, win);
        break;
    case COMPARE_AND_SWAP:
        r->swapped[k] = r->known[area] + 1;
        MPI_Compare_and_swap(&r->swapped[k], &r->known[area], result, word, to, at, win);
    }
}

/* A burst on the areas from `first` on, with its synchronization. */
static inline void run_epoch(struct run *r, int first)
{
    const MPI_Win win = r->window.win;
    MPI_Request requests[BURST];
    if (r->epoch == PSCW) {
        MPI_Win_post(r->origins, 0, win);
        MPI_Win_start(r->targets, 0, win);
    } else if (r->epoch == LOCK) {
        MPI_Win_lock(r->call == GET ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, r->target, 0, win);
    }
    for (int k = 0; k < r->burst; k++)
        issue(r, first + k, k, r->epoch == REQUEST ? &requests[k] : NULL);
    switch (r->epoch) {
    case FENCE: MPI_Win_fence(0, win); break;
    case PSCW: MPI_Win_complete(win), MPI_Win_wait(win); break;
    case LOCK: MPI_Win_unlock(r->target, win); break;
    case FLUSH: MPI_Win_flush(r->target, win); break;
    case FLUSH_LOCAL: MPI_Win_flush_local(r->target, win); break;
    case REQUEST: MPI_Waitall(r->burst, requests, no_statuses);
    }
}

/* Follows the first word of each result, and returns the bits in which one was wrong. */
static inline uint64_t follow_results(struct run *r, int first)
{
    uint64_t difference = 0;
    for (int k = 0; r->call != PUT && r->call != ACCUMULATE && k < r->burst; k++) {
        uint64_t *known = &r->known[first + k], *result = &r->results[(size_t)k * r->words];
        difference |= *result ^ *known;
        if (r->call == COMPARE_AND_SWAP) {
            r->swaps += *result == *known;
            *known = *result + (*result == *known);
        } else if (r->call != GET) {
            *known += r->operand[0];
        }
        *result = 0;
    }
    return r->is_hot ? 0 : difference;
}

/* Between active epochs, a program works on the data that others have written or will read. */
static inline void work_on(const struct run *r, int first)
{
    volatile uint64_t *words = r->window.base + (size_t)first * r->span;
    for (size_t at = 0; at < r->span * (size_t)r->burst; at += WORDS_IN_LINE)
        words[at] = words[at];
}

static void compute_until_told(void)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, WORLD, &request);
    for (int is_told = 0; !is_told; MPI_Test(&request, &is_told, MPI_STATUS_IGNORE))
        for (double end = now() + ABSENCE; now() < end;) {}
}

/* How many of `turns` epochs have been on an area. */
static uint64_t visits(const struct run *r, int area, long turns)
{
    return (uint64_t)(r->areas == r->burst ? turns : area < r->burst ? (turns + 1) / 2 : turns / 2);
}

/* Word `i` of an area of this rank, after `times` accesses by each origin. */
static uint64_t final_value(const struct run *r, int area, size_t i, uint64_t times, uint64_t all_swaps)
{
    uint64_t value = initial(r, rank, area, place(r, i));
    if (r->call == PUT)
        return pattern(previous_rank(), i);
    if (r->call == COMPARE_AND_SWAP)
        return value + (r->is_hot ? all_swaps : times);
    for (int origin = 0; r->call != GET && origin < ranks; origin++)
        value += r->is_hot || origin == previous_rank() ? times * pattern(origin, i) : 0;
    return value;
}

static void check_and_free(struct run *r, long turns)
{
    uint64_t difference = 0, all_swaps;
    MPI_Allreduce(&r->swaps, &all_swaps, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, r->window.win);
    for (int area = 0; r->is_target && area < r->areas; area++) {
        const uint64_t *words = r->window.base + (size_t)area * r->span, times = visits(r, area, turns);
        for (size_t i = 0; times > 0 && i < r->words; i++) {
            const size_t hole = place(r, i) + r->block;
            difference |= words[place(r, i)] ^ final_value(r, area, i, times, all_swaps);
            difference |= hole < r->span ? words[hole] ^ initial(r, rank, area, hole) : 0;
        }
    }
    MPI_Win_unlock(rank, r->window.win);
    require(difference == 0, "the window holds a wrong value");

    for (int k = 0; r->is_origin && !r->is_hot && (r->call == GET || r->call == GET_ACCUMULATE) && k < r->burst; k++) {
        const int area = (int)((turns - 1) * r->burst % r->areas) + k;
        const uint64_t earlier = r->call == GET ? 0 : visits(r, area, turns) - 1;
        for (size_t i = 1; i < r->words; i++)
            difference |= r->results[(size_t)k * r->words + i] ^
                          (initial(r, r->target, area, place(r, i)) + earlier * pattern(rank, i));
    }
    require(difference == 0, "wrong data arrived");
    if (r->type != MPI_UINT64_T)
        MPI_Type_free(&r->type);
    MPI_Group_free(&r->origins);
    MPI_Group_free(&r->targets);
    free_window(&r->window);
}

static double accesses(enum call call, size_t bytes, long turns)
{
    struct run r = prepare(call, bytes);
    const int is_away = has("away"), has_barrier = has("barrier"), is_active = r.areas > r.burst;
    uint64_t difference = 0;
    if (r.epoch == FENCE)
        MPI_Win_fence(0, r.window.win);
    else if (r.epoch > LOCK)
        MPI_Win_lock_all(0, r.window.win);
    start_clock();
    for (long turn = 0; turn < turns && (r.is_origin || has_barrier); turn++) {
        const int first = is_active && turn % 2 ? r.burst : 0;
        if (r.is_origin) {
            /* Only the last two puts have the right first word, so a late one would show. */
            if (call == PUT)
                r.operand[0] = pattern(rank, 0) + (r.epoch <= FLUSH && turn < turns - 2 ? (uint64_t)(turns - turn) : 0);
            run_epoch(&r, first);
            difference |= follow_results(&r, first);
        }
        if (is_active)
            work_on(&r, first);
        if (has_barrier)
            MPI_Barrier(WORLD);
    }
    if (r.epoch > FLUSH)
        MPI_Win_flush_all(r.window.win);
    if (is_away && rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    else if (is_away)
        compute_until_told();
    const double seconds = stop_clock();
    require(difference == 0, "a wrong value was fetched");
    if (r.epoch == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, r.window.win);
    else if (r.epoch > LOCK)
        MPI_Win_unlock_all(r.window.win);
    check_and_free(&r, turns);
    return seconds / (double)(turns * r.burst);
}

static double put(size_t bytes, long turns) { return accesses(PUT, bytes, turns); }
static double get(size_t bytes, long turns) { return accesses(GET, bytes, turns); }
static double accumulate(size_t bytes, long turns) { return accesses(ACCUMULATE, bytes, turns); }
static double get_accumulate(size_t bytes, long turns) { return accesses(GET_ACCUMULATE, bytes, turns); }
static double fetch_and_op(size_t bytes, long turns) { return accesses(FETCH_AND_OP, bytes, turns); }
static double compare_and_swap(size_t bytes, long turns) { return accesses(COMPARE_AND_SWAP, bytes, turns); }

/* Puts a word at the start of what the next rank passes as `own`, and requires that of the previous rank. */
static void pass_word(const struct window *w, uint64_t *own, long turn)
{
    const uint64_t word = pattern(rank, (size_t)turn);
    const MPI_Aint at = start_of(w, own, next_rank());
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    MPI_Put(&word, 1, MPI_UINT64_T, next_rank(), at, 1, MPI_UINT64_T, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    require(*own == pattern(previous_rank(), (size_t)turn), "wrong data arrived");
}

/* Makes and frees a window. The last is checked, and with `used` each is. */
static double make(size_t bytes, long turns)
{
    const enum flavor flavor = chosen_flavor();
    const int is_used = has("used");
    start_clock();
    for (long turn = 0; turn < turns; turn++) {
        struct window w = make_window(flavor, bytes);
        if (is_used || turn == turns - 1)
            pass_word(&w, w.base, turn);
        free_window(&w);
    }
    return stop_clock() / (double)turns;
}

/* Attaches and detaches a region beside another that stays. The last is checked, and with `used` each is. */
static double attach(size_t bytes, long turns)
{
    struct window w = make_window(DYNAMIC, bytes);
    uint64_t *regions = buffer(1, BURST * bytes);
    const int is_used = has("used");
    start_clock();
    for (long turn = 0; turn < turns; turn++) {
        uint64_t *region = regions + (size_t)(turn % BURST) * bytes / 8;
        MPI_Win_attach(w.win, region, (MPI_Aint)bytes);
        if (is_used || turn == turns - 1)
            pass_word(&w, region, turn);
        MPI_Win_detach(w.win, region);
    }
    const double seconds = stop_clock();
    free_window(&w);
    return seconds / (double)turns;
}

const struct probe probes[] = {
    {"win-put", put, 8},
    {"win-get", get, 8},
    {"win-accumulate", accumulate, 8},
    {"win-get-accumulate", get_accumulate, 8},
    {"win-fetch-and-op", fetch_and_op, 8},
    {"win-compare-and-swap", compare_and_swap, 8},
    {"win-make", make, 4 * KIB},
    {"win-attach", attach, 4 * KIB},
    {NULL, NULL, 0},
};
