/* Every call that reads or writes moves the right data to the right place, and leaves the pointers where it should. */
#include "file.h"

enum { PIECE = 3, ITEMS = 4 * PIECE, START = 5 };
enum position { AT, INDIVIDUAL, SHARED, ORDERED };

static MPI_File file;
static MPI_Status status;
static MPI_Request request;
static MPI_Offset offset;
static int data[ITEMS];

static int value(int owner, int item)
{
    return 1000 * (owner + 1) + item;
}

/* With the shared pointer the ranks' data follow each other, and otherwise their pieces interleave. */
static bool is_shared(enum position position)
{
    return position == SHARED || position == ORDERED;
}

static void begin(enum position position)
{
    if (is_shared(position)) {
        MPI_File_set_view(file, START * INT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
        MPI_File_seek_shared(file, PIECE * size, MPI_SEEK_SET);
    } else {
        set_stripes(file, (START + rank * PIECE) * INT, MPI_INT, PIECE, PIECE * size, "native");
        offset = PIECE;
        if (position == INDIVIDUAL)
            MPI_File_seek(file, offset, MPI_SEEK_SET);
    }
    dirty(&status);
    request = MPI_REQUEST_NULL;
    if (position == SHARED && rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void end(enum position position)
{
    if (request != MPI_REQUEST_NULL)
        MPI_Wait(&request, &status);
    if (position == SHARED && rank + 1 < size)
        MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
    EXPECT_EQ(count_of(&status, MPI_INT), ITEMS);
    settle(file);
    EXPECT_EQ(position_of(file), position == INDIVIDUAL ? PIECE + ITEMS : 0);
    EXPECT_EQ(shared_position_of(file), is_shared(position) ? (PIECE + ITEMS) * size : 0);
    MPI_Barrier(WORLD);
}

static void begin_write(enum position position)
{
    MPI_File_set_size(file, 0);
    MPI_Barrier(WORLD);
    for (int item = 0; item < ITEMS; item++)
        data[item] = value(rank, item);
    begin(position);
}

static void end_write(enum position position)
{
    const int first = START + PIECE * size, total = first + ITEMS * size;
    int *wanted = zeroed(total, INT);
    end(position);
    for (int owner = 0; owner < size; owner++)
        for (int item = 0; item < ITEMS; item++) {
            const int interleaved = (item / PIECE * size + owner) * PIECE + item % PIECE;
            wanted[first + (is_shared(position) ? owner * ITEMS + item : interleaved)] = value(owner, item);
        }
    expect_contents(wanted, total * INT);
    free(wanted);
    memset(data, 0, sizeof data);
}

static void end_read(enum position position)
{
    end(position);
    for (int item = 0; item < ITEMS; item++)
        EXPECT_EQ(data[item], value(rank, item));
}

#define ROUND_TRIP(position, write, read) \
    context("%s", #write);                \
    begin_write(position);                \
    write;                                \
    end_write(position);                  \
    context("%s", #read);                 \
    begin(position);                      \
    read;                                 \
    end_read(position)

#define HERE file, data, ITEMS, MPI_INT
#define THERE file, offset, data, ITEMS, MPI_INT
#define BLOCKING(position, kind, c, ...) \
    ROUND_TRIP(position, MPI_File_write##kind##c(__VA_ARGS__, &status), MPI_File_read##kind##c(__VA_ARGS__, &status))
#define NONBLOCKING(position, kind, c, ...)                               \
    ROUND_TRIP(position, MPI_File_iwrite##kind##c(__VA_ARGS__, &request), \
               MPI_File_iread##kind##c(__VA_ARGS__, &request))
#define HALVES(call, c, ...) (call##_begin##c(__VA_ARGS__), call##_end(file, data, &status))
#define SPLIT(position, kind, c, ...) \
    ROUND_TRIP(position, HALVES(MPI_File_write##kind, c, __VA_ARGS__), HALVES(MPI_File_read##kind, c, __VA_ARGS__))

#define EVERY_FORM(c)                       \
    file = open_file(NEW);                  \
    BLOCKING(AT, _at, c, THERE);            \
    BLOCKING(AT, _at_all, c, THERE);        \
    BLOCKING(INDIVIDUAL, , c, HERE);        \
    BLOCKING(INDIVIDUAL, _all, c, HERE);    \
    BLOCKING(SHARED, _shared, c, HERE);     \
    BLOCKING(ORDERED, _ordered, c, HERE);   \
    NONBLOCKING(AT, _at, c, THERE);         \
    NONBLOCKING(AT, _at_all, c, THERE);     \
    NONBLOCKING(INDIVIDUAL, , c, HERE);     \
    NONBLOCKING(INDIVIDUAL, _all, c, HERE); \
    NONBLOCKING(SHARED, _shared, c, HERE);  \
    SPLIT(AT, _at_all, c, THERE);           \
    SPLIT(INDIVIDUAL, _all, c, HERE);       \
    SPLIT(ORDERED, _ordered, c, HERE);      \
    MPI_File_close(&file)

CASE(every_form_round_trips, .ranks = {1, 3}, .variants = {APART})
{
    EVERY_FORM();
}

#if MPI_VERSION >= 4
CASE(every_large_count_form_round_trips, .ranks = {2})
{
    EVERY_FORM(_c);
}
#endif

/* Rank 0 starts all its collectives before the others start any, and they are finished in reverse. */
CASE(nonblocking_collectives_are_local_and_overlap, .ranks = {3})
{
    enum { CALLS = 5, EACH = 20000 };
    int *mine = zeroed(CALLS * EACH, INT), *all = zeroed(CALLS * EACH * size, INT);
    MPI_Request requests[CALLS];

    for (int i = 0; i < CALLS * EACH * size; i++)
        all[i] = i;
    for (int i = 0; i < CALLS * EACH; i++)
        mine[i] = i * size + rank;
    file = open_file(NEW);
    set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
    if (rank != 0)
        await_flag("started");
    for (int call = 0; call < CALLS; call++)
        MPI_File_iwrite_all(file, mine + call * EACH, EACH, MPI_INT, &requests[call]);
    if (rank == 0)
        raise_flag("started");
    for (int call = CALLS - 1; call >= 0; call--)
        MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_contents(all, CALLS * EACH * size * INT);
    free(mine);
    free(all);
}
