/* The probes of files, all in the page cache. A file is a series of records, and each call moves a rank's part of one.
 *
 *   all, ordered, shared, pointer   collective; collective or not at the shared pointer; at the individual pointer
 *   nonblocking, split              how the call completes
 *   rewrite                         writes go over old records, and not to the end of a new file
 *   interleaved, holes              the ranks' pieces take turns in the file; with a turn that is nobody's
 *   irregular, few, gaps            pieces differ in length; there are only a few; they lie apart in memory
 *
 * Files are deleted on close, since a close that syncs would time the disk. */
#define _GNU_SOURCE
#include "harness.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORD MPI_UINT64_T
#define IGNORE MPI_STATUS_IGNORE

enum { FEW = 12, MOST_RANKS = 64, DATA = 0, IMAGE = 1, FOUND = 2 };

/* A rank's part of a record that is in pieces, and the length of a file that is gone through again and again. */
static const size_t PART = 256 * KIB, OLD_FILE = 4 * MIB;
static const char path[] = "records.bin";

/* Lengths are in words. In the file, each of `rows` rows has a piece for each of `turns` owners. */
static struct {
    size_t rows, piece, part, record;
    int turns, is_irregular;
    /* The pieces of this rank's part in memory. */
    size_t pieces, piece_in_memory, stride_in_memory;
} shape;

static size_t length_of(size_t row, int owner)
{
    /* Two rows together have the regular length. */
    size_t change = shape.is_irregular ? (row / 2 * 7919 + (size_t)owner * 31) % shape.piece : 0;
    return row % 2 ? shape.piece - change : shape.piece + change;
}

static void choose_shape(size_t bytes, int is_in_pieces)
{
    require(ranks < MOST_RANKS, "too many ranks");
    size_t piece = bytes / 8, pieces = !is_in_pieces ? 1 : has("few") ? FEW : (PART / bytes + 1) / 2 * 2;
    int is_strided = has("interleaved") || has("holes");
    shape.part = piece * pieces;
    shape.rows = is_strided ? pieces : 1;
    shape.piece = shape.part / shape.rows;
    shape.turns = ranks + has("holes");
    shape.record = shape.part * (size_t)shape.turns;
    shape.is_irregular = has("irregular");
    shape.pieces = has("gaps") ? pieces : 1;
    shape.piece_in_memory = shape.part / shape.pieces;
    shape.stride_in_memory = shape.piece_in_memory + (has("gaps") ? piece : 0);
}

/* The part of `owner` in the record that call number `call` writes is this word and its successors. */
static uint64_t first_word(long call, int owner)
{
    return pattern(owner, 0) + ((uint64_t)call << 24);
}

static void count_from(uint64_t first, uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = first + i;
}

static void fill_part(uint64_t *data, uint64_t first)
{
    size_t length = shape.piece_in_memory, stride = shape.stride_in_memory;
    for (size_t piece = 0, pieces = shape.pieces; piece < pieces; piece++)
        count_from(first + piece * length, data + piece * stride, length);
}

/* The record that all ranks write in one call. A new file's holes may hold anything, so they are as in `found`. */
static void draw_record(uint64_t *image, long call, const uint64_t *found)
{
    uint64_t next[MOST_RANKS];
    size_t at = 0;
    for (int owner = 0; owner < shape.turns; owner++)
        next[owner] = first_word(owner < ranks ? call : 0, owner);
    for (size_t row = 0; row < shape.rows; row++)
        for (int owner = 0; owner < shape.turns; owner++) {
            size_t length = length_of(row, owner);
            if (owner == ranks && found)
                memcpy(image + at, found + at, length * 8);
            else
                count_from(next[owner], image + at, length);
            next[owner] += length;
            at += length;
        }
}

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype irregular_filetype(void)
{
    int *lengths = malloc(2 * shape.rows * sizeof(int)), *starts = lengths + shape.rows, at = 0;
    MPI_Datatype pieces, tile;
    require(lengths != NULL, "out of memory");
    for (size_t row = 0; row < shape.rows; row++)
        for (int owner = 0; owner < shape.turns; at += (int)length_of(row, owner++))
            if (owner == rank)
                starts[row] = at, lengths[row] = (int)length_of(row, owner);
    MPI_Type_indexed((int)shape.rows, lengths, starts, WORD, &pieces);
    MPI_Type_create_resized(pieces, 0, (MPI_Aint)shape.record * 8, &tile);
    MPI_Type_free(&pieces);
    free(lengths);
    return committed(tile);
}

static MPI_Datatype filetype(void)
{
    int rows = (int)shape.rows, piece = (int)shape.piece;
    MPI_Datatype tile;
    if (shape.is_irregular)
        return irregular_filetype();
    MPI_Type_create_subarray(2, (int[]){rows, piece * shape.turns}, (int[]){rows, piece}, (int[]){0, piece * rank},
                             MPI_ORDER_C, WORD, &tile);
    return committed(tile);
}

/* Makes a file of `records` records without MPI, as the calls from number `first_call` on would. */
static int make_file(long records, long first_call)
{
    uint64_t *image = buffer(IMAGE, shape.record * 8);
    if (rank == 0) /* A job that was cut off may have left one. */
        unlink(path);
    int plain = rank == 0 ? open(path, O_RDWR | O_CREAT | O_EXCL, 0600) : -1;
    for (long i = 0; rank == 0 && i < records; i++) {
        draw_record(image, first_call + i, NULL);
        require(write(plain, image, shape.record * 8) == (ssize_t)shape.record * 8, "cannot make the file");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    plain = rank == 0 ? plain : open(path, O_RDONLY);
    require(plain >= 0, "cannot open the file");
    MPI_Barrier(MPI_COMM_WORLD);
    return plain;
}

static MPI_File open_file(int amode)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, path, amode, MPI_INFO_NULL, &file);
    return file;
}

static void close_file(MPI_File file)
{
    MPI_File_close(&file);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* One way of calling. Without a view, offsets are in bytes. */
struct call {
    MPI_File file;
    int is_collective, is_shared, has_pointer, is_nonblocking, is_split, has_view, count;
    uint64_t *data;
    MPI_Datatype type;
};

static struct call prepare_call(int amode)
{
    struct call call = {open_file(amode | MPI_MODE_DELETE_ON_CLOSE),
                        .is_collective = has("all") || has("ordered"),
                        .is_shared = has("shared") || has("ordered"),
                        .has_pointer = has("pointer"),
                        .is_nonblocking = has("nonblocking"),
                        .is_split = has("split"),
                        .has_view = shape.rows > 1 || has("pointer"),
                        .count = (int)shape.part,
                        .data = buffer(DATA, shape.pieces * shape.stride_in_memory * 8),
                        .type = WORD};
    memset(call.data, 0, shape.pieces * shape.stride_in_memory * 8);
    if (call.has_view) {
        MPI_Datatype tile = filetype();
        MPI_File_set_view(call.file, 0, WORD, tile, "native", MPI_INFO_NULL);
        MPI_Type_free(&tile);
    }
    if (shape.pieces > 1) {
        MPI_Type_vector((int)shape.pieces, (int)shape.piece_in_memory, (int)shape.stride_in_memory, WORD, &call.type);
        call.type = committed(call.type);
        call.count = 1;
    }
    return call;
}

static void finish_call(struct call *call)
{
    close_file(call->file);
    if (call->type != WORD)
        MPI_Type_free(&call->type);
}

/* Defines `name`, which reads or writes a record. Pointers go back to the start for record 0. */
#define ACCESS(name, verb)                                                                            \
    static void name(const struct call *call, long record)                                            \
    {                                                                                                 \
        MPI_File file = call->file;                                                                   \
        MPI_Request request;                                                                          \
        size_t words = (size_t)record * shape.part;                                                   \
        MPI_Offset at = call->has_view ? words : 8 * (words * (size_t)ranks + (size_t)rank * shape.part); \
        if (record == 0 && (call->is_shared || call->has_pointer))                                    \
            (call->is_shared ? MPI_File_seek_shared : MPI_File_seek)(file, 0, MPI_SEEK_SET);          \
        if (call->is_split && call->is_shared) {                                                      \
            MPI_File_##verb##_ordered_begin(file, call->data, call->count, call->type);               \
            MPI_File_##verb##_ordered_end(file, call->data, IGNORE);                                  \
        } else if (call->is_split) {                                                                  \
            MPI_File_##verb##_at_all_begin(file, at, call->data, call->count, call->type);            \
            MPI_File_##verb##_at_all_end(file, call->data, IGNORE);                                   \
        } else if (call->is_nonblocking) {                                                            \
            (call->is_collective ? MPI_File_i##verb##_at_all                                          \
                                 : MPI_File_i##verb##_at)(file, at, call->data, call->count, call->type, &request); \
            MPI_Wait(&request, IGNORE);                                                               \
        } else if (call->is_shared) {                                                                 \
            (call->is_collective ? MPI_File_##verb##_ordered                                          \
                                 : MPI_File_##verb##_shared)(file, call->data, call->count, call->type, IGNORE); \
        } else if (call->has_pointer) {                                                               \
            (call->is_collective ? MPI_File_##verb##_all                                              \
                                 : MPI_File_##verb)(file, call->data, call->count, call->type, IGNORE); \
        } else {                                                                                      \
            (call->is_collective ? MPI_File_##verb##_at_all                                           \
                                 : MPI_File_##verb##_at)(file, at, call->data, call->count, call->type, IGNORE); \
        }                                                                                             \
    }

ACCESS(read_record, read)
ACCESS(write_record, write)

static long old_records(long iterations)
{
    long records = (long)(OLD_FILE / (shape.record * 8)) + 1;
    return records < iterations ? records : iterations;
}

/* A file ends with the last piece, and not with the hole after it. */
static uint64_t *read_back(int plain, long record)
{
    size_t bytes = shape.record * 8;
    char *found = buffer(FOUND, bytes);
    ssize_t got = pread(plain, found, bytes, (off_t)((size_t)record * bytes));
    require(got > 0, "the file is short");
    memset(found + got, 0, bytes - (size_t)got);
    return (uint64_t *)found;
}

/* The ranks' parts lie in any order, but each rank's in the order of its calls. */
static void check_shared_writes(int plain, long calls)
{
    uint64_t *wanted = buffer(IMAGE, shape.part * 8);
    long next = 0;
    for (long record = 0; record < calls; record++) {
        const uint64_t *part = read_back(plain, record);
        for (int i = 0; i < ranks; i++, part += shape.part)
            if (*part == first_word(next, rank)) {
                count_from(first_word(next++, rank), wanted, shape.part);
                require(memcmp(part, wanted, shape.part * 8) == 0, "wrong data was written");
            }
    }
    require(next == calls, "a write is missing");
}

static double time_writes(long iterations)
{
    int is_new = !has("rewrite");
    long records = is_new ? iterations : old_records(iterations);
    int plain = make_file(is_new ? 0 : records, iterations);
    struct call call = prepare_call(is_new ? MPI_MODE_WRONLY : MPI_MODE_RDWR);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        fill_part(call.data, first_word(i, rank));
        write_record(&call, i % records);
    }
    double seconds = stop_clock();
    finish_call(&call);

    uint64_t *image = buffer(IMAGE, shape.record * 8);
    if (has("shared"))
        check_shared_writes(plain, iterations);
    else
        for (long i = iterations - records + rank; i < iterations; i += ranks) {
            const uint64_t *found = read_back(plain, i % records);
            draw_record(image, i, is_new ? found : NULL);
            require(memcmp(found, image, shape.record * 8) == 0, "wrong data was written");
        }
    close(plain);
    return seconds / iterations;
}

/* At the shared pointer, a rank may get any part of any record. */
static int is_any_part(uint64_t first, long records)
{
    for (int owner = 0; owner < ranks; owner++) {
        uint64_t record = (first - first_word(0, owner)) >> 24;
        if (record < (uint64_t)records && first == first_word((long)record, owner))
            return 1;
    }
    return 0;
}

static double time_reads(long iterations)
{
    long records = old_records(iterations);
    int is_any = has("shared"), is_right = 1;
    close(make_file(records, 0));
    struct call call = prepare_call(MPI_MODE_RDONLY);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        read_record(&call, i % records);
        is_right &= is_any || call.data[0] == first_word(i % records, rank);
    }
    double seconds = stop_clock();

    size_t bytes = shape.pieces * shape.stride_in_memory * 8;
    uint64_t *wanted = memset(buffer(IMAGE, bytes), 0, bytes);
    fill_part(wanted, call.data[0]);
    require(is_right && is_any_part(call.data[0], records) && memcmp(call.data, wanted, bytes) == 0,
            "wrong data was read");
    finish_call(&call);
    return seconds / iterations;
}

static double write_whole(size_t bytes, long iterations)
{
    choose_shape(bytes, 0);
    return time_writes(iterations);
}

static double read_whole(size_t bytes, long iterations)
{
    choose_shape(bytes, 0);
    return time_reads(iterations);
}

static double write_pieces(size_t piece, long iterations)
{
    choose_shape(piece, 1);
    return time_writes(iterations);
}

static double read_pieces(size_t piece, long iterations)
{
    choose_shape(piece, 1);
    return time_reads(iterations);
}

/* Each view starts at the next record and has a new filetype, as a library of arrays sets one for each variable. */
static double set_view(size_t piece, long iterations)
{
    choose_shape(piece, 1);
    MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    MPI_Offset start = 0, found;
    start_clock();
    for (long i = 0; i < iterations; i++) {
        MPI_Datatype tile = shape.rows > 1 ? filetype() : WORD;
        start = i * (MPI_Offset)shape.record * 8;
        MPI_File_set_view(file, start, WORD, tile, "native", MPI_INFO_NULL);
        if (tile != WORD)
            MPI_Type_free(&tile);
    }
    double seconds = stop_clock();
    MPI_File_get_byte_offset(file, 0, &found);
    require(found == start + (shape.rows > 1 ? rank * (MPI_Offset)piece : 0), "the view starts elsewhere");
    close_file(file);
    return seconds / iterations;
}

/* Opens a file, reads a part and closes it. A `scratch` file is also made, written and deleted. */
static double open_close(size_t bytes, long iterations)
{
    int is_scratch = has("scratch");
    choose_shape(bytes, 0);
    uint64_t *data = buffer(DATA, bytes), *found = buffer(FOUND, bytes);
    MPI_Offset at = rank * (MPI_Offset)bytes;
    if (!is_scratch)
        close(make_file(1, 0));
    start_clock();
    for (long i = 0; i < iterations; i++) {
        MPI_File file =
            open_file(is_scratch ? MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE : MPI_MODE_RDONLY);
        fill_part(data, first_word(is_scratch ? i : 0, rank));
        found[0] = 0;
        if (is_scratch)
            MPI_File_write_at(file, at, data, (int)shape.part, WORD, IGNORE);
        MPI_File_read_at(file, at, found, (int)shape.part, WORD, IGNORE);
        require(memcmp(found, data, bytes) == 0, "wrong data was read");
        close_file(file);
    }
    double seconds = stop_clock();
    require(is_scratch || rank != 0 || unlink(path) == 0, "cannot remove the file");
    MPI_Barrier(MPI_COMM_WORLD);
    return seconds / iterations;
}

const struct probe probes[] = {
    {"file-write", write_whole, KIB},
    {"file-read", read_whole, KIB},
    {"file-write-pieces", write_pieces, 64},
    {"file-read-pieces", read_pieces, 64},
    {"file-set-view", set_view, 64},
    {"file-open-close", open_close, KIB},
    {NULL, NULL, 0},
};
