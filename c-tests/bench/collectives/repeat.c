/* The loop that times a collective. Before each call a rank writes to every cache line that it gives. It checks the
 * start of what each call brings, and all that the last one brings. */
#include <string.h>

#include "collectives.h"

enum { PER_LINE = 8 };

#define ROW(name) {#name, name, 0},
const struct probe probes[] = {PROBES(ROW){NULL, NULL, 0}};

/* Numbers are whole and small, so their sums are exact in any order. Higher ranks have higher ones. */
static double first_term(double salt, int owner)
{
    return salt + 1e7 * owner;
}

static double expected(struct piece piece, double salt, int index, long iteration)
{
    int at = piece.source + index;
    double ends = first_term(salt, piece.first) + first_term(salt, piece.last);
    return (piece.last - piece.first + 1) * (ends / 2 + at + (at % PER_LINE == 0 ? iteration : 0));
}

/* The same work on every library, which takes about as long as the call. */
static void compute(size_t bytes)
{
    static volatile uint64_t state = 1;
    uint64_t value = state;
    for (size_t i = 0; i < 500 + bytes / 16; i++)
        value = value * value + 1;
    state = value;
}

static int length_received(const struct call *call)
{
    int end = 0;
    for (const struct piece *piece = call->pieces; piece < call->pieces + call->piece_count; piece++)
        end = piece->place + piece->count > end ? piece->place + piece->count : end;
    return end;
}

static void prepare(struct call *calls, int roots, double salt)
{
    int given = 1, received = 1;
    for (int root = 0; root < roots; root++) {
        given = calls[root].given > given ? calls[root].given : given;
        received = length_received(&calls[root]) > received ? length_received(&calls[root]) : received;
    }
    double *out = buffer(0, given * sizeof *out), *in = has("in-place") ? out : buffer(1, received * sizeof *in);
    memset(in, 0, received * sizeof *in);
    for (int k = 0; k < given; k++)
        out[k] = first_term(salt, rank) + k;
    for (int root = 0; root < roots; root++) {
        calls[root].out = out;
        calls[root].in = in;
    }
}

double repeat(void (*plan)(struct call *), void (*issue)(struct call *), size_t bytes, long iterations)
{
    static struct call calls[MOST_RANKS];
    const int overlaps = has("overlap"), roots = has("turns") ? ranks : 1;
    const enum form form = has("persistent") ? PERSISTENT : has("nonblocking") || overlaps ? NONBLOCKING : BLOCKING;
    const double salt = (double)(pattern(0, 0) >> 48), own = first_term(salt, rank);
    struct call *call = calls;
    int right = 1;

    require(ranks <= MOST_RANKS, "too many ranks");
    for (int root = 0; root < roots; root++) {
        calls[root] = (struct call){.form = form, .comm = WORLD, .op = MPI_SUM, .root = root, .count = (int)(bytes / 8)};
        plan(&calls[root]);
    }
    prepare(calls, roots, salt);
    for (int root = 0; root < roots && form == PERSISTENT; root++)
        issue(&calls[root]);

    start_clock();
    for (long i = 0, root = 0; i < iterations; i++, root = root + 1 == roots ? 0 : root + 1) {
        call = &calls[root];
        for (int k = 0; k < call->given; k += PER_LINE)
            call->out[k] = own + (double)(k + i);
        if (form == PERSISTENT)
            MPI_Start(&call->request);
        else
            issue(call);
        if (overlaps)
            compute(bytes);
        if (form != BLOCKING)
            MPI_Wait(&call->request, MPI_STATUS_IGNORE);
        if (call->piece_count > 0)
            right &= call->in[call->pieces->place] == expected(*call->pieces, salt, 0, i);
    }
    double seconds = stop_clock();

    for (const struct piece *piece = call->pieces; piece < call->pieces + call->piece_count; piece++)
        for (int k = 0; k < piece->count; k++)
            right &= call->in[piece->place + k] == expected(*piece, salt, k, iterations - 1);
    require(right, "wrong data arrived");
    for (int root = 0; root < roots && form == PERSISTENT; root++)
        MPI_Request_free(&calls[root].request);
    return seconds / iterations;
}
