/* What the tests of MPI-IO share. They look at a file without MPI, so that two faults cannot cancel out. */
#ifndef FILE_H
#define FILE_H

#include "check.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH "data"
/* A variant in which ranks share no memory, as on several hosts. */
#define APART "FERRULE_IO_SHARED_MEMORY=0"
/* One in which the file is not mapped, as on a network's file system. */
#define UNMAPPED "FERRULE_IO_MAPPING=0"

enum { INT = sizeof(int), NEW = MPI_MODE_CREATE | MPI_MODE_RDWR };

/* Errors on the file are fatal. */
static inline MPI_File open_with(int amode, MPI_Info info)
{
    MPI_File file;
    EXPECT_OK(MPI_File_open(WORLD, PATH, amode, info, &file));
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static inline MPI_File open_file(int amode)
{
    return open_with(amode, MPI_INFO_NULL);
}

/* Errors on the file are returned. */
static inline MPI_File open_lenient(const char *path, int amode)
{
    MPI_File file;
    EXPECT_OK(MPI_File_open(WORLD, path, amode, MPI_INFO_NULL, &file));
    return file;
}

/* Collective: replaces the file's contents with rank 0's bytes. */
static inline void put_contents(const void *bytes, size_t length)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        const int file = open(PATH, O_CREAT | O_WRONLY, 0644);
        EXPECT_EQ(write(file, bytes, length), length);
        EXPECT_EQ(ftruncate(file, length), 0);
        close(file);
    }
    MPI_Barrier(WORLD);
}

/* Collective: the file holds just these bytes. */
static inline void expect_contents(const void *bytes, size_t length)
{
    unsigned char *found = zeroed(length + 1, 1);
    MPI_Barrier(WORLD);
    const int file = open(PATH, O_RDONLY);
    EXPECT_EQ(read(file, found, length + 1), length);
    for (size_t i = 0; i < length; i++)
        if (found[i] != ((const unsigned char *)bytes)[i])
            FAIL("byte %zu of the file is %d, expected %d", i, found[i], ((const unsigned char *)bytes)[i]);
    close(file);
    free(found);
    MPI_Barrier(WORLD);
}

static inline int files_in_folder(void)
{
    int count = 0;
    DIR *folder = opendir(".");
    for (struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}

/* A view of `width` elements in every `period`, from byte `start` on. */
static inline void set_stripes(MPI_File file, MPI_Offset start, MPI_Datatype element, int width, int period,
                               const char *datarep)
{
    MPI_Datatype stripe;
    MPI_Type_create_subarray(1, &period, &width, (int[]){0}, MPI_ORDER_C, element, &stripe);
    MPI_Type_commit(&stripe);
    EXPECT_OK(MPI_File_set_view(file, start, element, stripe, datarep, MPI_INFO_NULL));
    MPI_Type_free(&stripe);
}

static inline void view_ints(MPI_File file)
{
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
}

/* Makes every rank's writes visible to all. */
static inline void settle(MPI_File file)
{
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

static inline void expect_hint(MPI_File file, const char *key, const char *wanted)
{
    char value[64] = "";
    int found;
    MPI_Info info;
    MPI_File_get_info(file, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    EXPECT_STR_EQ(value, wanted);
    MPI_Info_free(&info);
}

#define DEFINE_QUERY(name, call)                \
    static inline MPI_Offset name(MPI_File file) \
    {                                           \
        MPI_Offset answer = -1;                 \
        EXPECT_OK(call(file, &answer));         \
        return answer;                          \
    }

DEFINE_QUERY(size_of, MPI_File_get_size)
DEFINE_QUERY(position_of, MPI_File_get_position)
DEFINE_QUERY(shared_position_of, MPI_File_get_position_shared)

#endif
