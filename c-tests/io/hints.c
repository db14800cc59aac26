/* What the hints do. The library's calls of libc are counted, and answered by a model of Lustre's client, which gives a
 * new file its folder's layout unless it is opened with O_LOV_DELAY_CREATE, and takes a layout only once. */
#include "file.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define IGNORE MPI_STATUS_IGNORE

enum { ITEMS = 100000, LUSTRE = 0x0bd00bd0, PLAIN_LAYOUT = 0x0bd10bd0, DELAY = O_NOCTTY | O_ASYNC, UNIT = 64 << 10 };

static bool is_lustre, refuses_layouts;
static struct layout {
    uint32_t magic, pattern, object[4], unit;
    uint16_t factor, first;
} layout;

static int reads, writes;
/* A bit for each of the first stripes of UNIT bytes that this rank has written to. */
static uint64_t stripes_written;

int statfs(const char *path, struct statfs *facts)
{
    const int result = syscall(SYS_statfs, path, facts);
    facts->f_type = is_lustre ? LUSTRE : facts->f_type;
    return result;
}

int fstatfs(int file, struct statfs *facts)
{
    const int result = syscall(SYS_fstatfs, file, facts);
    facts->f_type = is_lustre ? LUSTRE : facts->f_type;
    return result;
}

int open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    if (strcmp(path, PATH) == 0 && layout.magic == 0 && (flags & DELAY) != DELAY)
        layout = (struct layout){.magic = PLAIN_LAYOUT, .unit = MIB, .factor = 1};
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int ioctl(int file, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    const struct layout *wanted = va_arg(arguments, void *);
    va_end(arguments);
    if (request != _IOW('f', 154, long))
        return syscall(SYS_ioctl, file, request, wanted);
    EXPECT(is_lustre);
    if (layout.magic != 0)
        return errno = EEXIST, -1;
    if (refuses_layouts || wanted->magic != PLAIN_LAYOUT || wanted->unit % UNIT != 0)
        return errno = EINVAL, -1;
    layout = *wanted;
    return 0;
}

ssize_t fgetxattr(int file, const char *name, void *out, size_t room)
{
    (void)file;
    if (!is_lustre || strcmp(name, "lustre.lov") != 0 || layout.magic == 0 || room < sizeof layout)
        return errno = ENODATA, -1;
    memcpy(out, &layout, sizeof layout);
    return sizeof layout;
}

ssize_t pread64(int file, void *out, size_t length, off64_t offset)
{
    reads++;
    return syscall(SYS_pread64, file, out, length, offset);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset)
{
    writes++;
    for (size_t stripe = offset / UNIT; stripe < 64 && stripe * UNIT < offset + length; stripe++)
        stripes_written |= UINT64_C(1) << stripe;
    return syscall(SYS_pwrite64, file, bytes, length, offset);
}

/* Keys and values in turn. */
#define OPEN_HINTED(amode, ...) open_hinted(amode, (const char *[]){__VA_ARGS__, NULL})

static MPI_File open_hinted(int amode, const char **words)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *words; words += 2)
        MPI_Info_set(info, words[0], words[1]);
    MPI_File file = open_with(amode, info);
    MPI_Info_free(&info);
    return file;
}

/* Writes and reads `count` ints a rank, `width` at a time in turns, counting the calls, and closes the file. */
static void go_through(MPI_File file, int count, int width, bool is_collective)
{
    int *mine = zeroed(count, INT), *all = zeroed(count * size, INT);
    fill(all, count * size * INT, count + width);
    for (int i = 0; i < count; i++)
        mine[i] = all[(i / width * size + rank) * width + i % width];
    MPI_File_set_size(file, 0);
    set_stripes(file, rank * width * INT, MPI_INT, width, width * size, "native");
    reads = writes = stripes_written = 0;
    (is_collective ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, mine, count, MPI_INT, IGNORE);
    MPI_Barrier(WORLD);
    memset(mine, 0, count * INT);
    (is_collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, mine, count, MPI_INT, IGNORE);
    for (int i = 0; i < count; i++)
        EXPECT_EQ(mine[i], all[(i / width * size + rank) * width + i % width]);
    expect_contents(all, count * size * INT);
    MPI_File_close(&file);
    free(mine), free(all);
}

CASE(a_new_file_on_lustre_gets_its_stripes, .ranks = {1, 3}, .ferrule_only = true)
{
    is_lustre = true;
    MPI_File file = OPEN_HINTED(NEW | MPI_MODE_EXCL, "striping_factor", "4", "striping_unit", "100000", "start_iodevice", "7");
    EXPECT(rank != 0 || (layout.unit == 2 * UNIT && layout.factor == 4 && layout.first == 7 && layout.pattern == 0));
    expect_hint(file, "striping_unit", "131072");
    expect_hint(file, "striping_factor", "4");
    go_through(file, ITEMS, 1, true);

    file = OPEN_HINTED(NEW, "striping_factor", "9");
    expect_hint(file, "striping_factor", "4");
    MPI_File_close(&file);
}

CASE(refused_stripes_leave_the_folders, .ranks = {2}, .ferrule_only = true)
{
    is_lustre = refuses_layouts = true;
    MPI_File file = OPEN_HINTED(NEW | MPI_MODE_EXCL, "striping_factor", "4");
    expect_hint(file, "striping_unit", "1048576");
    expect_hint(file, "striping_factor", "1");
    go_through(file, ITEMS, 1, true);
}

/* Of five ranks, the first four aggregate. */
CASE(each_aggregator_keeps_to_one_server, .ranks = {5}, .ferrule_only = true)
{
    for (int turn = 0; turn < 2; turn++) {
        is_lustre = turn == 0;
        go_through(OPEN_HINTED(NEW, "striping_factor", "2", "striping_unit", "65536"), ITEMS, 1, true);
        const uint64_t all = (UINT64_C(1) << (ITEMS * size * INT / UNIT + 1)) - 1;
        EXPECT_EQ(stripes_written, rank == 4 ? 0 : UINT64_C(0x1111111111111111) << rank & all);
    }
}

CASE(aggregators_share_no_stripe, .ranks = {3}, .ferrule_only = true)
{
    go_through(OPEN_HINTED(NEW, "striping_unit", "65536", "cb_buffer_size", "200000"), ITEMS, 1, true);
    uint64_t sum, any;
    MPI_Allreduce(&stripes_written, &sum, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    MPI_Allreduce(&stripes_written, &any, 1, MPI_UINT64_T, MPI_BOR, WORLD);
    EXPECT(stripes_written != 0 && sum == any);
}

CASE(aggregation_can_be_forced_and_forbidden, .ranks = {3}, .ferrule_only = true)
{
    is_lustre = true;
    go_through(OPEN_HINTED(NEW, "romio_cb_write", "enable", "cb_nodes", "1"), ITEMS, ITEMS, true);
    EXPECT(writes == (rank == 0) && reads == 1);
    go_through(OPEN_HINTED(NEW, "romio_no_indep_rw", "true", "cb_config_list", "*:1"), ITEMS, ITEMS, true);
    EXPECT(writes == (rank == 0) && reads == (rank == 0));
    go_through(OPEN_HINTED(NEW, "romio_cb_write", "DISABLE", "cb_nodes", "1"), 100, 1, true);
    EXPECT(writes == 100 && reads == (rank == 0));
    go_through(OPEN_HINTED(NEW, "romio_cb_read", "disable", "cb_nodes", "1"), 100, 1, true);
    EXPECT(writes == (rank == 0) && reads == 1);
}

CASE(sieving_can_be_forced_forbidden_and_limited, .ranks = {2}, .ferrule_only = true)
{
    go_through(OPEN_HINTED(NEW, "romio_ds_read", "disable", "romio_ds_write", "disable"), 100, 1, false);
    EXPECT(writes == 100 && reads == 100);
    go_through(OPEN_HINTED(NEW, "romio_ds_read", "enable", "romio_ds_write", "enable"), ITEMS, ITEMS / 4, false);
    EXPECT(writes == 1 && reads == 0);
    is_lustre = true;
    MPI_File file = OPEN_HINTED(NEW, "ind_rd_buffer_size", "80", "romio_ds_write", "enable", "romio_ds_read", "maybe");
    expect_hint(file, "ind_rd_buffer_size", "80");
    expect_hint(file, "romio_ds_read", "automatic");
    go_through(file, 100, 1, false);
    EXPECT(writes == 100 && reads == 10);
}
