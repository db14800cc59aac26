/* Checks a type made of ints by what it picks from an array in which each cell holds its own index. */
#ifndef LAYOUT_H
#define LAYOUT_H

#include "check.h"

enum { INT = sizeof(int), CELLS = 256, ORIGIN = 64 };

static inline void expect_bounds(MPI_Datatype type, MPI_Aint want_lb, MPI_Aint want_extent)
{
    MPI_Aint lb = -1, extent = -1;
    MPI_Type_get_extent(type, &lb, &extent);
    EXPECT_EQ(lb, want_lb);
    EXPECT_EQ(extent, want_extent);
}

/* Commits the type. `count` items must gather and scatter exactly the cells in `picks`, in that order. Frees it. */
static inline void expect_picks(MPI_Datatype type, int count, const int *picks, int length)
{
    int cells[CELLS], got[CELLS], bytes = -1;
    MPI_Status status;

    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    EXPECT_EQ(count * bytes, length * INT);
    for (int i = 0; i < CELLS; i++)
        cells[i] = i - ORIGIN;
    MPI_Sendrecv(cells + ORIGIN, count, type, 0, 0, got, CELLS, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
    EXPECT_EQ(count_of(&status, MPI_INT), length);
    for (int i = 0; i < length; i++)
        EXPECT_EQ(got[i], picks[i]);

    memset(cells, 0x55, sizeof cells);
    MPI_Sendrecv(got, length, MPI_INT, 0, 0, cells + ORIGIN, count, type, 0, 0, MPI_COMM_SELF, &status);
    for (int i = 0; i < length; i++) {
        EXPECT_EQ(cells[ORIGIN + picks[i]], picks[i]);
        cells[ORIGIN + picks[i]] = 0x55555555;
    }
    EXPECT_BYTES(cells, sizeof cells, 0x55);
    MPI_Type_free(&type);
    EXPECT_EQ(type, MPI_DATATYPE_NULL);
}

#define EXPECT_PICKS(type, count, ...) \
    (context("line %d", __LINE__), expect_picks(type, count, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__}))))

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})

#endif
