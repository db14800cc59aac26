/* Files on NFS, and errors that come late. The calls of libc are replaced by a model of Linux's NFS client, in which each
 * rank is a host and the real file is the server's. A client caches pages and the size. It widens an unlocked write to
 * its page, drops its cache when it takes a lock, and sends its data when it unlocks, syncs or closes. */
#include "io/file.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum { PAGE = 4096, PAGES = 16, CAPACITY = PAGE * PAGES };

static struct {
    bool is_mounted, has_local_locks, has_no_locks, is_full;
    int file, locks, syncs;
    off_t size;
    bool is_cached[PAGES], is_dirty[CAPACITY];
    char bytes[CAPACITY];
} client = {.file = -1};

static void fetch(off_t page)
{
    char fresh[PAGE] = {0};
    if (!client.is_cached[page] && syscall(SYS_pread64, client.file, fresh, PAGE, page * PAGE) >= 0)
        for (int i = 0; i < PAGE; i++)
            if (!client.is_dirty[page * PAGE + i])
                client.bytes[page * PAGE + i] = fresh[i];
    client.is_cached[page] = true;
}

static void send_data(void)
{
    for (off_t start = 0, end; start < CAPACITY; start = end + 1) {
        for (end = start; end < CAPACITY && client.is_dirty[end]; end++)
            client.is_dirty[end] = false;
        if (end > start)
            EXPECT_EQ(syscall(SYS_pwrite64, client.file, client.bytes + start, end - start, start), end - start);
    }
}

static void drop_cache(void)
{
    send_data();
    memset(client.is_cached, 0, sizeof client.is_cached);
    client.size = syscall(SYS_lseek, client.file, 0, SEEK_END);
}

/* The library asks this once as it opens a file. */
int fstatfs(int file, struct statfs *facts)
{
    const int result = syscall(SYS_fstatfs, file, facts);
    if (client.is_mounted) {
        facts->f_type = NFS_SUPER_MAGIC;
        client.file = file;
        drop_cache();
    }
    return result;
}

ssize_t pread64(int file, void *out, size_t length, off64_t offset)
{
    if (file != client.file)
        return syscall(SYS_pread64, file, out, length, offset);
    ssize_t done = 0;
    for (; (size_t)done < length && offset + done < client.size; done++) {
        fetch((offset + done) / PAGE);
        ((char *)out)[done] = client.bytes[offset + done];
    }
    return done;
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset)
{
    if (file != client.file)
        return syscall(SYS_pwrite64, file, bytes, length, offset);
    off_t start = offset, end = offset + length;
    EXPECT_LE(end, CAPACITY);
    fetch(start / PAGE), fetch((end - 1) / PAGE);
    memcpy(client.bytes + offset, bytes, length);
    client.size = end > client.size ? end : client.size;
    if (client.locks == 0) {
        start = start / PAGE * PAGE;
        end = (end + PAGE - 1) / PAGE * PAGE;
        end = end < client.size ? end : client.size;
    }
    memset(client.is_dirty + start, true, end - start);
    return length;
}

off64_t lseek64(int file, off64_t offset, int whence)
{
    return file == client.file && whence == SEEK_END ? client.size + offset : syscall(SYS_lseek, file, offset, whence);
}

int fcntl(int file, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    struct flock *lock = va_arg(arguments, struct flock *);
    va_end(arguments);
    const bool sets = command == F_OFD_SETLKW, asks = command == F_OFD_GETLK;
    if (client.has_no_locks && (sets || asks))
        return errno = ENOLCK, -1;
    if (client.has_local_locks && asks)
        return lock->l_type = F_UNLCK, 0;
    if (file != client.file || !sets)
        return syscall(SYS_fcntl, file, command, lock);
    send_data();
    const int result = client.has_local_locks ? 0 : syscall(SYS_fcntl, file, command, lock);
    client.locks += lock->l_type == F_UNLCK ? -1 : 1;
    if (lock->l_type != F_UNLCK)
        drop_cache();
    return result;
}

int fsync(int file)
{
    client.syncs++;
    if (file == client.file)
        send_data();
    return client.is_full ? (errno = ENOSPC, -1) : 0;
}

/* Each rank has every size-th int, so all ranks write to every page. */
static void write_interleaved(bool is_collective)
{
    enum { EACH = 2500 };
    int mine[EACH], *all = zeroed(EACH * size, INT);
    client.is_mounted = true;
    MPI_File file = open_file(NEW);
    set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < EACH * size; i++)
            all[i] = round * 100000 + i;
        for (int i = 0; i < EACH; i++)
            mine[i] = all[i * size + rank];
        (is_collective ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, mine, EACH, MPI_INT, MPI_STATUS_IGNORE);
        settle(file);
        expect_contents(all, EACH * size * INT);
    }
    MPI_File_close(&file);
    free(all);
}

CASE(hosts_write_side_by_side, .ranks = {2, 3}, .ferrule_only = true, .variants = {APART})
{
    write_interleaved(false);
}

CASE(aggregators_write_side_by_side, .ranks = {3}, .ferrule_only = true, .variants = {"FERRULE_IO_BUFFER_SIZE=1000"})
{
    write_interleaved(true);
}

CASE(hosts_write_side_by_side_with_local_locks, .ranks = {3}, .ferrule_only = true)
{
    client.has_local_locks = true;
    write_interleaved(false);
}

CASE(a_host_reads_what_another_has_synced, .ranks = {3}, .ferrule_only = true)
{
    enum { STEP = 1000 };
    char bytes[STEP * 9];
    MPI_Status status;
    client.is_mounted = true;
    MPI_File file = open_file(NEW);
    for (int round = 1; round <= 9; round++) {
        fill(bytes, round * STEP, round);
        if (rank == round % size)
            MPI_File_write_at(file, 0, bytes, round * STEP, MPI_BYTE, MPI_STATUS_IGNORE);
        settle(file);
        memset(bytes, 0, sizeof bytes);
        if (round % 3 == 0)
            EXPECT_EQ(size_of(file), round * STEP);
        (round % 2 ? MPI_File_read_at : MPI_File_read_at_all)(file, 0, bytes, sizeof bytes, MPI_BYTE, &status);
        EXPECT_EQ(count_of(&status, MPI_BYTE), round * STEP);
        EXPECT_FILLED(bytes, round * STEP, round);
        settle(file);
    }
    MPI_File_close(&file);
}

CASE(a_file_that_is_open_for_writing_has_a_size, .ranks = {2}, .ferrule_only = true)
{
    client.is_mounted = true;
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    MPI_File_set_size(file, 5000);
    EXPECT_EQ(size_of(file), 5000);
    MPI_File_close(&file);
}

CASE(what_needs_shared_locks_is_refused_without_them, .ranks = {2}, .ferrule_only = true, .env = APART)
{
    client.has_local_locks = true;
    MPI_File file = open_lenient(PATH, NEW);
    EXPECT_ERROR(MPI_File_set_atomicity(file, true), MPI_ERR_UNSUPPORTED_OPERATION, "does not reach other hosts");
    EXPECT_ERROR(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION,
                 "does not reach other hosts");
    EXPECT_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_close(&file);
    expect_contents((int[]){0, 1}, 2 * INT);
}

CASE(one_host_needs_no_lock_service, .ranks = {2}, .ferrule_only = true)
{
    client.has_no_locks = true;
    MPI_File file = open_lenient("nfs:" PATH, NEW);
    EXPECT_OK(MPI_File_write_at(file, rank * INT, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_close(&file);
    expect_contents((int[]){0, 1}, 2 * INT);
}

CASE(a_close_reports_a_late_error_to_every_rank, .ranks = {1, 3}, .ferrule_only = true)
{
    MPI_File file = open_lenient(PATH, NEW);
    client.is_full = true;
    if (rank == size - 1)
        EXPECT_OK(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_ERROR(MPI_File_close(&file), MPI_ERR_NO_SPACE, "cannot sync", PATH);
}

static int syncs_of_a_close(int amode, bool writes, bool syncs)
{
    MPI_File file = open_file(amode);
    if (writes)
        MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    if (syncs)
        MPI_File_sync(file);
    client.syncs = 0;
    MPI_File_close(&file);
    return client.syncs;
}

CASE(a_close_syncs_only_what_must_last, .ranks = {1}, .ferrule_only = true)
{
    EXPECT_EQ(syncs_of_a_close(NEW, true, false), 1);
    EXPECT_EQ(syncs_of_a_close(NEW, false, false), 0);
    EXPECT_EQ(syncs_of_a_close(NEW, true, true), 0);
    EXPECT_EQ(syncs_of_a_close(NEW | MPI_MODE_DELETE_ON_CLOSE, true, false), 0);
}

CASE(the_sync_of_a_close_can_be_turned_off, .ranks = {1}, .ferrule_only = true, .env = "FERRULE_IO_SYNC_ON_CLOSE=0")
{
    EXPECT_EQ(syncs_of_a_close(NEW, true, false), 0);
}
