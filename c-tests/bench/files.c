/* The probe of a collective write in which the ranks' small pieces interleave in the file. */
#include "harness.h"

#include <stdio.h>

enum { PIECE_WORDS = 8 };

static const char path[] = "strided.bin";

/* Reads this rank's pieces into `message` without MPI. */
static void read_back(struct message message)
{
    uint64_t others[PIECE_WORDS];
    FILE *file = fopen(path, "rb");
    require(file != NULL, "the file is missing");
    for (size_t word = 0; word < message.words; word += PIECE_WORDS)
        for (int owner = 0; owner < ranks; owner++)
            require(fread(owner == rank ? message.data + word : others, sizeof others, 1, file) == 1,
                    "the file is short");
    fclose(file);
}

/* Each rank writes `bytes`, to the page cache: a sync would time the disk. */
static double write_strided(size_t bytes, long iterations)
{
    struct message message = {buffer(0, bytes), bytes / 8, 1};
    MPI_Datatype pieces;
    MPI_File file;
    MPI_Type_vector((int)(message.words / PIECE_WORDS), PIECE_WORDS, PIECE_WORDS * ranks, MPI_UINT64_T, &pieces);
    MPI_Type_commit(&pieces);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * PIECE_WORDS * 8, MPI_UINT64_T, pieces, "native", MPI_INFO_NULL);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        fill(message, (int)(i * ranks + rank));
        MPI_File_write_at_all(file, 0, message.data, (int)message.words, MPI_UINT64_T, MPI_STATUS_IGNORE);
    }
    double seconds = stop_clock();
    MPI_File_close(&file);
    MPI_Type_free(&pieces);
    MPI_Barrier(MPI_COMM_WORLD);

    fill(message, NOTHING_YET);
    read_back(message);
    verify(message, (int)((iterations - 1) * ranks + rank), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    require(rank != 0 || remove(path) == 0, "cannot remove the file");
    MPI_Barrier(MPI_COMM_WORLD);
    return seconds / iterations;
}

const struct probe probes[] = {
    {"write-strided-1m", write_strided, MIB},
    {NULL, NULL, 0},
};
