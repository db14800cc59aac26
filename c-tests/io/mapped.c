/* Small pieces of a local file go through a mapping, whose faults must never reach the program as signals. */
#include "file.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define IGNORE MPI_STATUS_IGNORE

enum { ITEMS = 20000, SPAN = (2 * ITEMS - 1) * INT };

/* What happens just after the library has written the last byte, or asked for the size, and before it copies. */
static enum { NOTHING, CUT, FILL_DISK, IS_FULL } mishap;
static int writes;

static void strike(void)
{
    if (mishap == CUT || mishap == FILL_DISK) {
        EXPECT_EQ(truncate(PATH, SPAN / 2), 0);
        mishap = mishap == CUT ? NOTHING : IS_FULL;
    }
}

/* A full disk is modelled by a file that has its length, but whose later pages fault and cannot be written. */
ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset)
{
    __atomic_fetch_add(&writes, 1, __ATOMIC_RELAXED);
    if (mishap == IS_FULL && offset >= SPAN / 2)
        return errno = ENOSPC, -1;
    const ssize_t done = syscall(SYS_pwrite64, file, bytes, length, offset);
    strike();
    return done;
}

off64_t lseek64(int file, off64_t offset, int whence)
{
    const off64_t found = mishap == IS_FULL ? SPAN : syscall(SYS_lseek, file, offset, whence);
    strike();
    return found;
}

static int data[ITEMS];

static MPI_File open_every_other(int amode)
{
    MPI_File file = open_lenient(PATH, amode);
    set_stripes(file, 0, MPI_INT, 1, 2, "native");
    fill(data, sizeof data, 1);
    return file;
}

static void check_and_close(MPI_File file)
{
    mishap = NOTHING;
    fill(data, sizeof data, 2);
    EXPECT_OK(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE));
    EXPECT_EQ(size_of(file), SPAN);
    const int plain = open(PATH, O_RDONLY);
    for (int i = 0; i < ITEMS; i++)
        EXPECT_EQ(pread(plain, &data[i], INT, 2 * i * INT), INT);
    close(plain);
    EXPECT_FILLED(data, sizeof data, 2);
    EXPECT_OK(MPI_File_close(&file));
}

CASE(a_file_that_is_cut_short_gives_an_error, .ranks = {1}, .ferrule_only = true)
{
    MPI_File file = open_every_other(NEW);
    mishap = CUT;
    EXPECT_ERROR(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE), MPI_ERR_IO, PATH, "was cut");
    EXPECT_OK(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE));
    /* Only what has been read before is mapped. */
    EXPECT_OK(MPI_File_read_at(file, 0, data, ITEMS, MPI_INT, IGNORE));
    mishap = CUT;
    EXPECT_ERROR(MPI_File_read_at(file, 0, data, ITEMS, MPI_INT, IGNORE), MPI_ERR_IO, PATH, "was cut");
    check_and_close(file);
}

CASE(a_full_disk_gives_its_error, .ranks = {1}, .ferrule_only = true)
{
    MPI_File file = open_every_other(NEW);
    mishap = FILL_DISK;
    EXPECT_ERROR(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE), MPI_ERR_NO_SPACE, PATH, "No space");
    check_and_close(file);
}

CASE(a_blocked_signal_stays_blocked_and_does_no_harm, .ranks = {1}, .ferrule_only = true)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    MPI_File file = open_every_other(NEW);
    mishap = CUT;
    EXPECT_CLASS(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE), MPI_ERR_IO);
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    EXPECT(sigismember(&set, SIGBUS));
    check_and_close(file);
}

static int own_file;
static volatile sig_atomic_t own_faults;

static void lengthen_own_file(int signal, siginfo_t *details, void *context)
{
    (void)signal, (void)details, (void)context;
    own_faults += ftruncate(own_file, sizeof data) == 0;
}

/* Here the program's buffer is what faults, in the middle of the library's copy. */
CASE(the_program_keeps_its_handler_and_its_own_faults, .ranks = {1}, .ferrule_only = true)
{
    struct sigaction action = {.sa_sigaction = lengthen_own_file, .sa_flags = SA_SIGINFO}, found;
    sigaction(SIGBUS, &action, NULL);
    own_file = open("own", O_CREAT | O_RDWR, 0600);
    int *room = mmap(NULL, sizeof data, PROT_READ | PROT_WRITE, MAP_SHARED, own_file, 0);
    MPI_File file = open_every_other(NEW);
    EXPECT_OK(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE));
    EXPECT_OK(MPI_File_read_at(file, 0, data, ITEMS, MPI_INT, IGNORE));
    EXPECT_OK(MPI_File_read_at(file, 0, room, ITEMS, MPI_INT, IGNORE));
    EXPECT_FILLED(room, sizeof data, 1);
    EXPECT_EQ(own_faults, 1);
    mishap = CUT;
    EXPECT_CLASS(MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE), MPI_ERR_IO);
    sigaction(SIGBUS, NULL, &found);
    EXPECT(own_faults == 1 && found.sa_sigaction == lengthen_own_file);
    check_and_close(file);
}

/* Whatever the outcome of each call, the rank lives. */
CASE(another_process_cuts_the_file_again_and_again, .ranks = {2}, .ferrule_only = true)
{
    MPI_File file = open_every_other(NEW);
    int is_over = 0;
    for (int turn = 0; rank == 0 && turn < 400; turn++) {
        int class = turn % 2 ? MPI_File_read_at(file, 0, data, ITEMS, MPI_INT, IGNORE)
                             : MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE);
        MPI_Error_class(class, &class);
        EXPECT(class == MPI_SUCCESS || class == MPI_ERR_IO);
    }
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    for (; rank == 1 && !is_over; MPI_Iprobe(0, 0, WORLD, &is_over, IGNORE))
        EXPECT_EQ(truncate(PATH, 100), 0);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    check_and_close(file);
}

/* Each rank in turn also lengthens the file, while the others are still in its last page. */
CASE(interleaved_writes_take_few_calls_and_keep_each_other, .ranks = {2, 5}, .ferrule_only = true)
{
    enum { CALLS = 100, EACH = ITEMS / CALLS };
    int *wanted = zeroed(ITEMS * size, INT);
    for (int i = 0; i < ITEMS * size; i++)
        wanted[i] = i + 1;
    for (int i = 0; i < ITEMS; i++)
        data[i] = wanted[i * size + rank];
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
    writes = 0;
    for (int call = 0; call < CALLS; call++)
        MPI_File_write(file, data + call * EACH, EACH, MPI_INT, IGNORE);
    EXPECT_LE(writes, CALLS);
    MPI_File_close(&file);
    expect_contents(wanted, ITEMS * size * INT);
    free(wanted);
}

/* Rank 0 is outside MPI, and fills its turns in an empty file, or in one that has holes and old data on the disk. */
CASE(long_writes_keep_a_neighbours_and_older_data, .ranks = {3}, .ferrule_only = true)
{
    enum { TURNS = 4, BYTES = 6 * MIB, OLD_EVERY = 37 };
    const int pieces[] = {256, 3000, 20000};
    unsigned char *wanted = zeroed(BYTES, 1), *mine = zeroed(BYTES / TURNS, 1);
    for (int round = 0; round < 2 * LENGTH(pieces); round++) {
        const int piece = pieces[round / 2], rows = BYTES / TURNS / piece, rows_a_call = rows / 8;
        const int used = 8 * rows_a_call, has_old_data = round % 2;
        fill(wanted, BYTES, round);
        put_contents(wanted, 0);
        const int plain = open(PATH, O_WRONLY);
        for (int row = 0; row < used; row++) {
            const int nobodys = (row * TURNS + size) * piece;
            memcpy(mine + row * piece, wanted + (row * TURNS + rank) * piece, piece);
            if (!has_old_data || row % OLD_EVERY != 0 || row == used - 1)
                memset(wanted + nobodys, 0, piece);
            else if (rank == 0)
                EXPECT_EQ(pwrite(plain, wanted + nobodys, piece, nobodys), piece);
        }
        if (rank == 0 && has_old_data)
            EXPECT(fsync(plain) == 0 && posix_fadvise(plain, 0, 0, POSIX_FADV_DONTNEED) == 0);
        MPI_File file = open_file(MPI_MODE_WRONLY);
        set_stripes(file, rank * piece, MPI_BYTE, piece, TURNS * piece, "native");
        for (int row = 0; rank == 0 && row < used; row++)
            EXPECT_EQ(pwrite(plain, mine + row * piece, piece, row * TURNS * piece), piece);
        for (int row = 0; rank != 0 && row < used; row += rows_a_call)
            MPI_File_write(file, mine + row * piece, rows_a_call * piece, MPI_BYTE, IGNORE);
        MPI_File_close(&file);
        /* What is then read comes from the disk. */
        EXPECT(fsync(plain) == 0 && posix_fadvise(plain, 0, 0, POSIX_FADV_DONTNEED) == 0);
        close(plain);
        expect_contents(wanted, (used * TURNS - 1) * piece);
    }
    free(wanted), free(mine);
}

/* The first call is aggregated, and the later ones find their pages in place. */
CASE(collective_writes_around_holes_take_few_calls, .ranks = {2, 3}, .ferrule_only = true)
{
    const int period = size + 1, length = ITEMS * period * INT;
    int *wanted = zeroed(length, 1);
    fill(wanted, length, 7);
    put_contents(wanted, length);
    MPI_File file = open_file(MPI_MODE_RDWR);
    set_stripes(file, rank * INT, MPI_INT, 1, period, "native");
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < ITEMS * period; i++)
            wanted[i] = i % period == size ? wanted[i] : round * i;
        for (int i = 0; i < ITEMS; i++)
            data[i] = wanted[i * period + rank];
        writes = 0;
        MPI_File_write_at_all(file, 0, data, ITEMS, MPI_INT, IGNORE);
        EXPECT_LE(writes, size);
        settle(file);
        expect_contents(wanted, length);
    }
    MPI_File_close(&file);
    free(wanted);
}

/* No window of the library is longer than 1 GiB, so one ends here: within a piece, or between two. */
CASE(pieces_cross_from_one_window_to_the_next, .ranks = {1}, .ferrule_only = true)
{
    MPI_File file = open_file(NEW | MPI_MODE_DELETE_ON_CLOSE);
    const int plain = open(PATH, O_RDONLY);
    for (int shift = 0; shift < 2 * INT; shift++) {
        const MPI_Offset start = (1 << 30) - ITEMS * INT + shift;
        set_stripes(file, start, MPI_INT, 1, 2, "native");
        fill(data, sizeof data, shift);
        MPI_File_write_at(file, 0, data, ITEMS, MPI_INT, IGNORE);
        for (int i = ITEMS / 2 - 3, found; i < ITEMS / 2 + 3; i++)
            EXPECT(pread(plain, &found, INT, start + 2 * i * INT) == INT && found == data[i]);
        for (int again = 0; again < 2; again++) {
            memset(data, 0, sizeof data);
            MPI_File_read_at(file, 0, data, ITEMS, MPI_INT, IGNORE);
            EXPECT_FILLED(data, sizeof data, shift);
        }
    }
    close(plain);
    MPI_File_close(&file);
}

enum { THREADS = 4 };
static MPI_File common;

static void *write_and_read(void *number)
{
    const int share = ITEMS / THREADS, first = (int)(intptr_t)number * share;
    for (int turn = 0; turn < 100; turn++) {
        fill(data + first, share * INT, first + turn);
        MPI_File_write_at(common, first, data + first, share, MPI_INT, IGNORE);
        memset(data + first, 0, share * INT);
        MPI_File_read_at(common, first, data + first, share, MPI_INT, IGNORE);
        EXPECT_FILLED(data + first, share * INT, first + turn);
    }
    return NULL;
}

CASE(threads_share_a_file, .ranks = {1}, .threads = MPI_THREAD_MULTIPLE, .ferrule_only = true)
{
    pthread_t threads[THREADS];
    struct sigaction before, after;
    sigaction(SIGBUS, NULL, &before);
    common = open_every_other(NEW);
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, write_and_read, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    sigaction(SIGBUS, NULL, &after);
    EXPECT(before.sa_handler == after.sa_handler);
    check_and_close(common);
}
