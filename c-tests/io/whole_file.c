/* Opening, closing and deleting files, and their sizes, modes, groups and hints. */
#include "file.h"

#include <errno.h>
#include <sys/syscall.h>

CASE(a_file_knows_its_mode_and_group, .ranks = {3})
{
    const int modes[] = {NEW | MPI_MODE_EXCL, MPI_MODE_RDONLY | MPI_MODE_UNIQUE_OPEN, MPI_MODE_RDWR | MPI_MODE_APPEND,
                         MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE};
    for (int i = 0; i < LENGTH(modes); i++) {
        int amode, place;
        MPI_Comm reversed;
        MPI_Group group;
        MPI_File file;

        MPI_Comm_split(WORLD, 0, -rank, &reversed);
        EXPECT_OK(MPI_File_open(reversed, PATH, modes[i], MPI_INFO_NULL, &file));
        MPI_Comm_free(&reversed);
        MPI_File_get_amode(file, &amode);
        EXPECT_EQ(amode, modes[i]);
        MPI_File_get_group(file, &group);
        MPI_Group_rank(group, &place);
        EXPECT_EQ(place, size - 1 - rank);
        MPI_Group_free(&group);
        EXPECT_OK(MPI_File_close(&file));
        EXPECT_EQ(file, MPI_FILE_NULL);
    }
    MPI_Barrier(WORLD);
    EXPECT_EQ(files_in_folder(), 0);
}

CASE(sizes_grow_and_shrink_and_keep_the_data, .ranks = {1, 3})
{
    struct stat facts;
    put_contents("abcdef", 6);
    MPI_File file = open_file(MPI_MODE_RDWR);
    MPI_File_preallocate(file, 0);
    MPI_File_preallocate(file, 3);
    EXPECT_EQ(size_of(file), 6);
    MPI_Barrier(WORLD);
    MPI_File_preallocate(file, MIB);
    EXPECT_EQ(size_of(file), MIB);
    MPI_File_sync(file);
    EXPECT_EQ(stat(PATH, &facts), 0);
    EXPECT_GE(facts.st_blocks * 512, MIB);
    MPI_Barrier(WORLD);
    MPI_File_set_size(file, 4);
    EXPECT_EQ(size_of(file), 4);
    MPI_Barrier(WORLD);
    MPI_File_set_size(file, 6);
    MPI_File_close(&file);
    expect_contents("abcd\0\0", 6);
}

CASE(hints_are_taken_and_reported, .ranks = {2}, .ferrule_only = true)
{
    struct stat facts;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "cb_buffer_size", "12345");
    MPI_Info_set(info, "cb_nodes", "99");
    MPI_Info_set(info, "no_such_hint", "1");
    MPI_File file = open_with(NEW, info);
    EXPECT_EQ(stat(PATH, &facts), 0);
    EXPECT_EQ(facts.st_mode & 0777, 0600);
    expect_hint(file, "cb_buffer_size", "12345");
    expect_hint(file, "cb_nodes", "2");
    expect_hint(file, "no_such_hint", "");
    MPI_Info_set(info, "cb_buffer_size", "plenty");
    MPI_Info_set(info, "collective_buffering", "false");
    MPI_File_set_info(file, info);
    expect_hint(file, "cb_buffer_size", "12345");
    expect_hint(file, "collective_buffering", "false");
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", info);
    expect_hint(file, "cb_nodes", "1");
    MPI_Info_free(&info);
    MPI_File_close(&file);
}

CASE(a_name_loses_only_a_known_prefix, .ranks = {1}, .ferrule_only = true)
{
    const char *names[][2] = {{"ufs:a", "a"}, {"NFS:./b", "b"}, {"12:30.log", "12:30.log"}, {"caf\xe9", "caf\xe9"}};
    for (int i = 0; i < LENGTH(names); i++) {
        MPI_File file = open_lenient(names[i][0], NEW);
        MPI_File_close(&file);
        EXPECT_EQ(access(names[i][1], F_OK), 0);
        EXPECT_OK(MPI_File_delete(names[i][0], MPI_INFO_NULL));
        EXPECT_EQ(files_in_folder(), 0);
    }
}

CASE(delete_on_close_survives_a_change_of_folder, .ranks = {1}, .ferrule_only = true)
{
    MPI_File file = open_file(NEW | MPI_MODE_DELETE_ON_CLOSE);
    EXPECT(mkdir("inner", 0755) == 0 && chdir("inner") == 0);
    put_contents("bystander", 9);
    MPI_File_close(&file);
    expect_contents("bystander", 9);
    EXPECT_EQ(access("../" PATH, F_OK), -1);
}

CASE(closing_gives_every_descriptor_back, .ranks = {2}, .variants = {APART}, .ferrule_only = true)
{
    int lowest[2];
    for (int i = 0; i < LENGTH(lowest); i++) {
        for (int turn = 0; turn < 20; turn++) {
            MPI_File file = open_file(NEW);
            MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
            MPI_File_close(&file);
        }
        close(lowest[i] = dup(2));
    }
    EXPECT_EQ(lowest[1], lowest[0]);
}

static int syncs, sync_failure;

/* Stands in for the C library's, so that the test sees the library's calls and can make them fail. */
int fsync(int descriptor)
{
    syncs++;
    errno = sync_failure;
    return sync_failure ? -1 : (int)syscall(SYS_fsync, descriptor);
}

/* After a collective write any rank may hold another's data, so all must learn of a failure. */
CASE(sync_goes_to_the_disk_and_reports_its_failure, .ranks = {2}, .ferrule_only = true)
{
    const int data[] = {1, 2, 3};
    MPI_File file = open_lenient(PATH, NEW);
    set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
    EXPECT_OK(MPI_File_write(file, data, LENGTH(data), MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_OK(MPI_File_sync(file));
    EXPECT_EQ(syncs, 1);
    EXPECT_OK(MPI_File_write_all(file, data, LENGTH(data), MPI_INT, MPI_STATUS_IGNORE));
    sync_failure = rank == 1 ? EDQUOT : 0;
    EXPECT_ERROR(MPI_File_sync(file), MPI_ERR_QUOTA, "sync", PATH, strerror(EDQUOT));
    MPI_File_close(&file);
}
