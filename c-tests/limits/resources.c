/* What the system rations: descriptors and memory. Running out is an error that names the cause, and is survived. */
#include "check.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

CASE(a_file_or_window_without_a_descriptor_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    struct rlimit before;
    MPI_File file;
    MPI_Win win;
    void *base;

    errors_return();
    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max}), 0);
    EXPECT_ERROR(MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &file), MPI_ERR_IO, "Too many open files");
    EXPECT_ERROR(MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, "Too many open files");
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
    EXPECT_OK(MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &file));
    EXPECT_OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win));
    MPI_File_close(&file);
    MPI_Win_free(&win);
}

CASE(a_window_that_cannot_be_mapped_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    struct rlimit before;
    MPI_Win win;
    void *base;
    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");

    EXPECT(sizes && fscanf(sizes, "%ld", &pages) == 1);
    fclose(sizes);
    errors_return();
    EXPECT_EQ(getrlimit(RLIMIT_AS, &before), 0);
    EXPECT_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){pages * sysconf(_SC_PAGESIZE) + 8 * MIB, before.rlim_max}), 0);
    EXPECT_ERROR(MPI_Win_allocate(16 * MIB, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, "vm.max_map_count",
                 "ulimit -v");
    EXPECT_EQ(setrlimit(RLIMIT_AS, &before), 0);
    EXPECT_OK(MPI_Win_allocate(16 * MIB, 1, MPI_INFO_NULL, WORLD, &base, &win));
    MPI_Win_free(&win);
}

CASE(an_allocation_that_cannot_be_had_is_an_error, .ranks = {1}, .ferrule_only = true)
{
    void *base;

    errors_return();
    EXPECT_ERROR(MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM, "1152921504606846976");
}

/* Then the kernel may refuse a page when it is touched, so a window must get all of its pages at once. */
static bool memory_is_strictly_accounted(void)
{
    FILE *file = fopen("/proc/sys/vm/overcommit_memory", "r");
    EXPECT(file != NULL);
    const int mode = fgetc(file);
    fclose(file);
    return mode == '2';
}

static long shared_kib_of(void *base, size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char *states = zeroed(bytes / page, 1);
    long present = 0;

    EXPECT_EQ(mincore(base, bytes, states), 0);
    for (size_t i = 0; i < bytes / page; i++)
        present += states[i] & 1;
    free(states);
    return present * (long)(page / KIB);
}

CASE(a_large_window_takes_memory_as_it_is_touched, .ranks = {2}, .ferrule_only = true)
{
    enum { BYTES = 256 * MIB };
    MPI_Win win;
    char *base;

    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&(char){(char)(1 + rank)}, 1, MPI_CHAR, 1 - rank, BYTES - 1, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    EXPECT(base[0] == 0 && base[BYTES - 1] == 2 - rank);
    if (!memory_is_strictly_accounted())
        EXPECT_LE(shared_kib_of(base, BYTES), BYTES / KIB / 8);
    MPI_Win_free(&win);
}

/* As the refusal of an absurd window gives it. */
static MPI_Aint bytes_left(void)
{
    char message[MPI_MAX_ERROR_STRING];
    long long left = 0;
    MPI_Win win;
    void *base;

    MPI_Error_string(MPI_Win_allocate(INTPTR_MAX, 1, MPI_INFO_NULL, WORLD, &base, &win), message, &(int){0});
    const char *figure = strstr(message, "the host has");
    EXPECT(figure && sscanf(figure, "the host has %lld left", &left) == 1);
    return (MPI_Aint)left;
}

/* Three fit, and more only if other programs free memory meanwhile. None is touched. */
CASE(untouched_windows_cannot_together_exceed_the_memory, .ranks = {1}, .ferrule_only = true)
{
    MPI_Win windows[12];
    int made = 0, code = MPI_SUCCESS;
    void *base;

    errors_return();
    const MPI_Aint bytes = bytes_left() / 7 * 2;
    /* Where they would take their memory at once, filling the host is not ours to do. */
    const int most = memory_is_strictly_accounted() ? 1 : LENGTH(windows);
    while (made < most && code == MPI_SUCCESS) {
        code = MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &base, &windows[made]);
        made += code == MPI_SUCCESS;
    }
    EXPECT_GE(made, 1);
    if (most > 1)
        EXPECT_ERROR(code, MPI_ERR_NO_MEM, "the host has", "left");
    while (made > 0)
        MPI_Win_free(&windows[--made]);
    EXPECT_OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &base, &windows[0]));
    MPI_Win_free(&windows[0]);
}
