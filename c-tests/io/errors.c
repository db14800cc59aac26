/* Failures have the right class on every rank, name the path and the cause, and leave the file usable. */
#include "file.h"

#include <errno.h>

#define IGNORE MPI_STATUS_IGNORE

static int try_open(const char *path, int amode)
{
    MPI_File file;
    const int code = MPI_File_open(WORLD, path, amode, MPI_INFO_NULL, &file);
    if (on_ferrule)
        EXPECT_EQ(file, MPI_FILE_NULL);
    return code;
}

/* MPICH gives only rank 0 the class of a refused MPI_MODE_EXCL. */
CASE(a_missing_or_existing_file_fails_everywhere, .ranks = {1, 3}, .wrong_peers = PEER_MPICH)
{
    EXPECT_ERROR(try_open("absent", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "absent", "No such file");
    EXPECT_ERROR(try_open("absent/file", NEW), MPI_ERR_NO_SUCH_FILE, "absent/file", "No such file");
    EXPECT_ERROR(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "delete", "absent");
    put_contents("kept", 4);
    EXPECT_ERROR(try_open(PATH, NEW | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, PATH, "exists");
    EXPECT_ERROR(try_open(PATH, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE, "MPI_MODE_RDONLY");
    EXPECT_ERROR(try_open(PATH, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE, "MPI_MODE_SEQUENTIAL");
    EXPECT_ERROR(try_open(PATH, MPI_MODE_CREATE), MPI_ERR_AMODE, "exactly one");
    expect_contents("kept", 4);
}

CASE(a_bad_name_or_mode_on_one_rank_fails_everywhere, .ranks = {3}, .ferrule_only = true)
{
    char long_name[300] = "";
    MPI_Comm alone, both;
    MPI_File file;

    memset(long_name, 'x', sizeof long_name - 1);
    put_contents("", 0);
    EXPECT_ERROR(try_open(long_name, NEW), MPI_ERR_BAD_FILE, "xxx");
    EXPECT_ERROR(try_open("", NEW), MPI_ERR_BAD_FILE, "names no file");
    EXPECT_ERROR(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE, "Is a directory");
    EXPECT_ERROR(try_open(PATH "/inner", NEW), MPI_ERR_BAD_FILE, "Not a directory");
    EXPECT_ERROR(try_open(rank == 2 ? "absent" : PATH, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE, "absent");
    EXPECT_ERROR(try_open(PATH, rank == 1 ? NEW | 1 << 20 : NEW), MPI_ERR_AMODE, "0x100000");
    EXPECT_ERROR(try_open(PATH, rank == 1 ? MPI_MODE_RDONLY : NEW), MPI_ERR_NOT_SAME, "amode", "0 and 1");
    EXPECT_ERROR(MPI_File_open(MPI_COMM_NULL, PATH, NEW, MPI_INFO_NULL, &file), MPI_ERR_COMM, "MPI_COMM_NULL");
    MPI_Comm_split(WORLD, rank == 0, 0, &alone);
    MPI_Intercomm_create(alone, 0, WORLD, rank == 0, 0, &both);
    EXPECT_ERROR(MPI_File_open(both, PATH, NEW, MPI_INFO_NULL, &file), MPI_ERR_COMM, "intercommunicator");
    MPI_Comm_free(&both);
    MPI_Comm_free(&alone);
}

/* Not even root may write this file. */
CASE(a_forbidden_file_is_an_access_error, .ranks = {2}, .ferrule_only = true)
{
    const char *path = "/sys/devices/system/cpu/online";
    const int refusal = open(path, O_WRONLY) < 0 ? errno : 0;
    EXPECT(refusal == EACCES || refusal == EROFS);
    EXPECT_ERROR(try_open(path, MPI_MODE_WRONLY), refusal == EACCES ? MPI_ERR_ACCESS : MPI_ERR_READ_ONLY, path,
                 strerror(refusal));
}

CASE(a_full_disk_fails_on_every_rank, .ranks = {1, 3}, .ferrule_only = true)
{
    int data[100] = {0};
    MPI_Request request;
    MPI_File file = open_lenient("/dev/full", MPI_MODE_WRONLY);

    EXPECT_ERROR(MPI_File_write(file, data, 1, MPI_INT, IGNORE), MPI_ERR_NO_SPACE, "/dev/full", "No space");
    EXPECT_ERROR(MPI_File_write_ordered(file, data, rank == size - 1, MPI_INT, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    set_stripes(file, rank * INT, MPI_INT, 1, size, "native");
    EXPECT_ERROR(MPI_File_write_all(file, data, 100, MPI_INT, IGNORE), MPI_ERR_NO_SPACE, "/dev/full", "No space");
    EXPECT_OK(MPI_File_iwrite_all(file, data, 100, MPI_INT, &request));
    EXPECT_ERROR(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    EXPECT_OK(MPI_File_iwrite(file, data, 100, MPI_INT, &request));
    EXPECT_ERROR(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    EXPECT_OK(MPI_File_close(&file));
}

CASE(the_mode_limits_the_access, .ranks = {2}, .ferrule_only = true)
{
    int value = 0;
    MPI_Offset offset;
    put_contents("kept", 4);
    MPI_File file = open_lenient(PATH, MPI_MODE_RDONLY);
    EXPECT_ERROR(MPI_File_write(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY, PATH, "MPI_MODE_RDONLY");
    EXPECT_ERROR(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY, PATH);
    EXPECT_ERROR(MPI_File_preallocate(file, 10), MPI_ERR_READ_ONLY, PATH);
    EXPECT_EQ(position_of(file), 0);
    MPI_File_close(&file);

    const int unsupported = MPI_ERR_UNSUPPORTED_OPERATION;
    file = open_lenient(PATH, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    EXPECT_ERROR(MPI_File_read_shared(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS, "MPI_MODE_WRONLY");
    EXPECT_ERROR(MPI_File_write(file, &value, 1, MPI_INT, IGNORE), unsupported, "MPI_MODE_SEQUENTIAL");
    EXPECT_CLASS(MPI_File_write_at_all(file, 0, &value, 1, MPI_INT, IGNORE), unsupported);
    EXPECT_CLASS(MPI_File_seek(file, 0, MPI_SEEK_SET), unsupported);
    EXPECT_CLASS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), unsupported);
    EXPECT_CLASS(MPI_File_get_position(file, &offset), unsupported);
    EXPECT_CLASS(MPI_File_set_size(file, 0), unsupported);
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG, "CURRENT");
    MPI_File_close(&file);
    expect_contents("kept", 4);
}

static int try_view(MPI_File file, MPI_Offset start, MPI_Datatype filetype, const char *datarep)
{
    return MPI_File_set_view(file, start, MPI_INT, filetype, datarep, MPI_INFO_NULL);
}

static int try_places(MPI_File file, int blocks, const int places[])
{
    MPI_Datatype filetype;
    MPI_Type_create_indexed_block(blocks, 1, places, MPI_INT, &filetype);
    EXPECT_ERROR(try_view(file, 0, filetype, "native"), MPI_ERR_TYPE, "filetype", "not been committed");
    MPI_Type_commit(&filetype);
    const int code = try_view(file, 0, filetype, "native");
    MPI_Type_free(&filetype);
    return code;
}

CASE(a_bad_view_leaves_the_old_one, .ranks = {2}, .ferrule_only = true)
{
    MPI_File file = open_lenient(PATH, NEW);
    EXPECT_OK(try_view(file, INT, MPI_INT, "native"));
    EXPECT_ERROR(try_view(file, rank == 1 ? -8 : 0, MPI_INT, "native"), MPI_ERR_ARG, "disp is -8");
    EXPECT_ERROR(try_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, "native"), MPI_ERR_ARG, "MPI_MODE_SEQUENTIAL");
    EXPECT_ERROR(try_view(file, 0, MPI_SHORT, "native"), MPI_ERR_ARG, "filetype has 2 bytes");
    EXPECT_ERROR(try_view(file, 0, MPI_DATATYPE_NULL, "native"), MPI_ERR_TYPE, "filetype is MPI_DATATYPE_NULL");
    EXPECT_ERROR(try_view(file, 0, MPI_INT, "ebcdic"), MPI_ERR_UNSUPPORTED_DATAREP, "ebcdic", "external32");
    EXPECT_ERROR(try_view(file, 0, MPI_INT, rank ? "native" : "external32"), MPI_ERR_NOT_SAME, "datarep");
    EXPECT_ERROR(try_places(file, 2, (int[]){-2, 2}), MPI_ERR_IO, "displacement -8");
    EXPECT_ERROR(try_places(file, 2, (int[]){3, 0}), MPI_ERR_IO, "displacement 0 after 12");
    EXPECT_ERROR(try_places(file, 2, (int[]){1, 1}), MPI_ERR_IO, "filetype overlaps");
    EXPECT_OK(MPI_File_write_ordered(file, &(int){7}, 1, MPI_INT, IGNORE));
    EXPECT_OK(try_places(file, 0, (int[]){0}));
    EXPECT_ERROR(MPI_File_write(file, &rank, 1, MPI_INT, IGNORE), MPI_ERR_IO, "filetype is empty");
    MPI_File_close(&file);
    expect_contents((int[]){0, 7, 7}, 3 * INT);
}

CASE(bad_arguments_change_nothing, .ranks = {2}, .ferrule_only = true)
{
    int value = 0;
    MPI_Offset offset;
    MPI_Request request;
    MPI_File file = open_lenient(PATH, NEW), stale = file;

    set_stripes(file, 0, MPI_INT, 1, 1000, "native");
    EXPECT_ERROR(MPI_File_write(file, &value, -1, MPI_INT, IGNORE), MPI_ERR_COUNT, "count is -1");
    EXPECT_ERROR(MPI_File_write(file, NULL, 1, MPI_INT, IGNORE), MPI_ERR_BUFFER, "buf");
    EXPECT_ERROR(MPI_File_write(file, &value, 3, MPI_BYTE, IGNORE), MPI_ERR_IO, "3 bytes", "etypes");
    EXPECT_ERROR(MPI_File_write_at(file, -1, &value, 1, MPI_INT, IGNORE), MPI_ERR_ARG, "offset is -1");
    EXPECT_ERROR(MPI_File_write_at(file, INT64_MAX, &value, 1, MPI_INT, IGNORE), MPI_ERR_ARG, "largest file");
    EXPECT_ERROR(MPI_File_write_at(file, INT64_MAX / 8, &value, 1, MPI_INT, IGNORE), MPI_ERR_ARG, "outside any file");
    EXPECT_ERROR(MPI_File_write_at_all(file, -rank, &value, 0, MPI_INT, IGNORE), MPI_ERR_ARG, "offset is -1");
    int code = MPI_File_iwrite_at_all(file, -rank, &value, 0, MPI_INT, &request);
    EXPECT_ERROR(rank == 1 ? code : MPI_Wait(&request, IGNORE), MPI_ERR_ARG, "offset is -1");
    EXPECT_ERROR(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG, "before the start");
    EXPECT_ERROR(MPI_File_seek(file, 0, 12345), MPI_ERR_ARG, "whence is 12345");
    EXPECT_ERROR(MPI_File_seek_shared(file, -1, MPI_SEEK_END), MPI_ERR_ARG, "before the start");
    EXPECT_ERROR(MPI_File_seek_shared(file, rank, MPI_SEEK_SET), MPI_ERR_NOT_SAME, "offset");
    EXPECT_ERROR(MPI_File_get_byte_offset(file, -1, &offset), MPI_ERR_ARG, "offset is -1");
    EXPECT_ERROR(MPI_File_set_size(file, -1), MPI_ERR_ARG, "size is -1");
    EXPECT_ERROR(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME, "size");
    EXPECT_ERROR(MPI_File_set_atomicity(file, rank), MPI_ERR_NOT_SAME, "flag");
    EXPECT_ERROR(MPI_File_read_all_end(file, &value, IGNORE), MPI_ERR_IO, "MPI_File_read_all_begin");
    EXPECT_OK(MPI_File_write_all_begin(file, &value, 0, MPI_INT));
    EXPECT_ERROR(MPI_File_read_ordered_begin(file, &value, 1, MPI_INT), MPI_ERR_IO, "MPI_File_write_all_begin");
    EXPECT_ERROR(MPI_File_write_at_all_end(file, &value, IGNORE), MPI_ERR_IO, "MPI_File_write_at_all_begin");
    EXPECT_OK(MPI_File_write_all_end(file, &value, IGNORE));
    EXPECT(size_of(file) == 0 && position_of(file) == 0 && shared_position_of(file) == 0);
    MPI_File_close(&file);
    EXPECT_ERROR(MPI_File_sync(stale), MPI_ERR_FILE, "freed");
    EXPECT_ERROR(MPI_File_close(&file), MPI_ERR_FILE, "MPI_FILE_NULL");
}

static MPI_File blamed;
static int complaints;

static void complain(MPI_File *file, int *code, ...)
{
    EXPECT_NE(*code, MPI_SUCCESS);
    blamed = *file;
    complaints++;
    *code = MPI_SUCCESS;
}

/* A call returns the code that the handler leaves, but not on Open MPI. */
CASE(a_file_starts_with_the_null_files_handler, .ranks = {1}, .wrong_peers = PEER_OPEN_MPI)
{
    MPI_Errhandler handler;
    MPI_File_create_errhandler(complain, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    EXPECT_OK(try_open("absent", MPI_MODE_RDONLY));
    EXPECT(complaints == 1 && blamed == MPI_FILE_NULL);
    MPI_File file = open_lenient(PATH, NEW);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    MPI_File_seek(file, -1, MPI_SEEK_SET);
    EXPECT(complaints == 2 && blamed == file);
    MPI_File_close(&file);
    MPI_Errhandler_free(&handler);
}
