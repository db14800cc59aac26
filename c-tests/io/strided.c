/* Strided access against a model: each byte of the file belongs to one rank, or to none. */
#include "file.h"

enum { NOBODY = -1, UNTOUCHED = 0xee };

struct plan {
    int length;      /* of the file */
    int *owners;     /* of each byte */
    int mine;        /* how many bytes this rank owns */
    MPI_Datatype filetype;
};

/* Pieces are regular for some seeds and random for others; some ranks and some stretches get nothing. */
static struct plan make_plan(uint64_t seed)
{
    const int longest[] = {1, 7, 64, 700, 40000};
    const int most = longest[seed % LENGTH(longest)], regular = mix(seed) % 2, kinds = size + mix(seed + 1) % 2;
    const int idle = mix(seed + 2) % 3 == 0 ? (int)(mix(seed + 3) % size) : size;
    struct plan plan = {.length = 1 + mix(seed + 4) % (most > 1000 ? 400000 : most > 10 ? 60000 : 6000)};
    int *lengths = zeroed(plan.length, INT), *starts = zeroed(plan.length, INT), pieces = 0;

    plan.owners = zeroed(plan.length, INT);
    for (int at = 0, turn = 0; at < plan.length; turn++) {
        const uint64_t dice = mix(seed << 32 | turn);
        int owner = regular ? turn % kinds : (int)(dice % kinds), length = regular ? most : 1 + (int)(dice / 64 % most);
        if (owner == size || owner == idle || (seed % 7 == 0 && at > plan.length / 8 && at < plan.length / 2))
            owner = NOBODY;
        if (length > plan.length - at)
            length = plan.length - at;
        if (owner == rank) {
            starts[pieces] = at;
            lengths[pieces++] = length;
            plan.mine += length;
        }
        while (length-- > 0)
            plan.owners[at++] = owner;
    }
    MPI_Type_indexed(pieces, lengths, starts, MPI_BYTE, &plan.filetype);
    MPI_Type_commit(&plan.filetype);
    free(lengths);
    free(starts);
    return plan;
}

static MPI_File open_for(const struct plan *plan, uint64_t seed)
{
    const char *buffers[] = {"1000", "4096", "8192", "4194304"}, *nodes[] = {"1", "2", "64"};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", buffers[mix(seed + 5) % LENGTH(buffers)]);
    MPI_Info_set(info, "ind_rd_buffer_size", buffers[mix(seed + 5) % LENGTH(buffers)]);
    MPI_Info_set(info, "ind_wr_buffer_size", buffers[mix(seed + 5) % LENGTH(buffers)]);
    if (mix(seed + 8) % 4 == 0) {
        MPI_Info_set(info, "striping_unit", "4096");
        MPI_Info_set(info, "striping_factor", nodes[mix(seed + 9) % LENGTH(nodes)]);
    }
    if (mix(seed + 11) % 3 == 0)
        MPI_Info_set(info, "romio_ds_read", "enable");
    if (on_ferrule && mix(seed + 10) % 4 == 0)
        MPI_Info_set(info, "romio_no_indep_rw", "true");
    MPI_Info_set(info, "cb_nodes", nodes[mix(seed + 6) % LENGTH(nodes)]);
    MPI_File file = open_with(MPI_MODE_RDWR, info);
    MPI_Info_free(&info);
    MPI_File_set_view(file, 0, MPI_BYTE, plan->filetype, "native", MPI_INFO_NULL);
    return file;
}

/* Puts this rank's bytes among the first `length` of `contents` into memory, `spacing` apart. Says how many. */
static int pick(const struct plan *plan, const unsigned char *contents, int length, unsigned char *memory, int spacing)
{
    int count = 0;
    memset(memory, UNTOUCHED, plan->mine * spacing);
    for (int at = 0; at < length; at++)
        if (plan->owners[at] == rank)
            memory[spacing * count++] = contents[at];
    return count;
}

static void try_seed(uint64_t seed, bool collective, bool cut_short)
{
    struct plan plan = make_plan(seed);
    const int spacing = 1 + mix(seed + rank) % 2, bytes = plan.mine * spacing;
    const int kept = cut_short ? (int)(mix(seed + 7) % plan.length) : plan.length;
    unsigned char *contents = zeroed(plan.length, 1), *news = zeroed(plan.length, 1);
    unsigned char *memory = zeroed(bytes + 1, 1), *wanted = zeroed(bytes + 1, 1);
    MPI_Datatype spaced;
    MPI_Status status;

    context("seed %d", (int)seed);
    MPI_Type_create_resized(MPI_BYTE, 0, spacing, &spaced);
    MPI_Type_commit(&spaced);
    fill(contents, plan.length, seed);
    fill(news, plan.length, ~seed);
    put_contents(contents, plan.length);

    MPI_File file = open_for(&plan, seed);
    pick(&plan, news, plan.length, memory, spacing);
    (collective ? MPI_File_write_all : MPI_File_write)(file, memory, plan.mine, spaced, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_BYTE), plan.mine);
    MPI_File_close(&file);
    for (int at = 0; at < plan.length; at++)
        if (plan.owners[at] != NOBODY)
            contents[at] = news[at];
    expect_contents(contents, plan.length);

    put_contents(contents, kept);
    file = open_for(&plan, seed);
    memset(memory, UNTOUCHED, bytes);
    (collective ? MPI_File_read_all : MPI_File_read)(file, memory, plan.mine, spaced, dirty(&status));
    EXPECT_EQ(count_of(&status, MPI_BYTE), pick(&plan, contents, kept, wanted, spacing));
    EXPECT_EQ(memcmp(memory, wanted, bytes), 0);
    MPI_File_close(&file);

    MPI_Type_free(&spaced);
    MPI_Type_free(&plan.filetype);
    free(plan.owners), free(contents), free(news), free(memory), free(wanted);
}

CASE(collective_access_matches_the_model, .ranks = {2, 5},
     .variants = {"nocma", "FERRULE_IO_SMALL_PIECE=1m", UNMAPPED})
{
    for (uint64_t seed = 0; seed < 60; seed++)
        try_seed(seed, true, false);
}

/* The ranks write each other's holes at the same time. */
CASE(independent_access_matches_the_model, .ranks = {1, 3}, .variants = {UNMAPPED})
{
    for (uint64_t seed = 100; seed < 140; seed++)
        try_seed(seed, false, false);
}

/* Both peers count more than they read. */
CASE(reads_stop_at_the_end_of_the_file, .ranks = {1, 3}, .variants = {UNMAPPED}, .wrong_peers = PEER_MPICH | PEER_OPEN_MPI)
{
    for (uint64_t seed = 200; seed < 260; seed++)
        try_seed(seed, seed % 3 != 0, true);
}

/* An aggregator then has more data to pass on than its window holds. */
CASE(all_ranks_access_the_same_pieces, .ranks = {5}, .variants = {UNMAPPED}, .ferrule_only = true)
{
    enum { PIECES = 20000, WIDTH = 3 };
    int *data = zeroed(PIECES * WIDTH, INT);
    MPI_File file = open_file(NEW);
    set_stripes(file, 0, MPI_INT, WIDTH, WIDTH + 1, "native");
    fill(data, PIECES * WIDTH * INT, 1);
    MPI_File_write_at_all(file, 0, data, PIECES * WIDTH, MPI_INT, MPI_STATUS_IGNORE);
    settle(file);
    memset(data, 0, PIECES * WIDTH * INT);
    MPI_File_read_at_all(file, 0, data, PIECES * WIDTH, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_FILLED(data, PIECES * WIDTH * INT, 1);
    MPI_File_close(&file);
    free(data);
}

/* A rank that is outside MPI fills the holes while the others write around them. */
CASE(writes_leave_the_holes_alone, .ranks = {3}, .variants = {UNMAPPED}, .ferrule_only = true)
{
    enum { ROWS = 4000 };
    int *column = zeroed(ROWS, INT), *wanted = zeroed(ROWS * size, INT);
    MPI_Comm writers;
    MPI_File file;

    for (int i = 0; i < ROWS * size; i++)
        wanted[i] = i + 1;
    for (int row = 0; row < ROWS; row++)
        column[row] = wanted[row * size + rank];
    put_contents(wanted, 0);
    MPI_Comm_split(WORLD, rank == 0, 0, &writers);
    if (rank == 0) {
        const int plain = open(PATH, O_WRONLY);
        await_flag("writing");
        for (int row = 0; row < ROWS; row++)
            EXPECT_EQ(pwrite(plain, &column[row], INT, row * size * INT), INT);
        close(plain);
    } else {
        EXPECT_OK(MPI_File_open(writers, PATH, MPI_MODE_RDWR, MPI_INFO_NULL, &file));
        set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
        if (rank == 1)
            raise_flag("writing");
        for (int turn = 0; turn < 10; turn++)
            EXPECT_OK((turn % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, column, ROWS, MPI_INT,
                                                                             MPI_STATUS_IGNORE));
        MPI_File_close(&file);
    }
    expect_contents(wanted, ROWS * size * INT);
    MPI_Comm_free(&writers);
    free(column);
    free(wanted);
}

/* The system calls of one kind, "syscr" or "syscw", that this process has made. */
static long calls_made(const char *kind)
{
    char name[32];
    long value;
    FILE *counts = fopen("/proc/self/io", "r");
    EXPECT_NE(counts, NULL);
    do
        EXPECT_EQ(fscanf(counts, "%31[^:]: %ld\n", name, &value), 2);
    while (strcmp(name, kind) != 0);
    fclose(counts);
    return value;
}

/* A network's writes would be counted too. */
CASE(small_pieces_take_few_system_calls, .ranks = {2}, .env = "FERRULE_BTL=self,sm", .variants = {UNMAPPED},
     .ferrule_only = true)
{
    enum { ITEMS = 50000, FEW = 20 };
    int *data = zeroed(ITEMS, INT);
    MPI_File file = open_file(NEW);
    const long reads = calls_made("syscr"), writes = calls_made("syscw");

    set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
    fill(data, ITEMS * INT, rank);
    MPI_File_write_all(file, data, ITEMS, MPI_INT, MPI_STATUS_IGNORE);
    for (int collective = 0; collective < 2; collective++) {
        memset(data, 0, ITEMS * INT);
        (collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, data, ITEMS, MPI_INT, MPI_STATUS_IGNORE);
        EXPECT_FILLED(data, ITEMS * INT, rank);
    }
    EXPECT_LE(calls_made("syscw") - writes, FEW);
    EXPECT_LE(calls_made("syscr") - reads, FEW);
    MPI_File_close(&file);
    free(data);
}
