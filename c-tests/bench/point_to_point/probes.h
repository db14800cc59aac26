/* The probes of point-to-point forms, which table.c lists. */
#ifndef PROBES_H
#define PROBES_H

#include "../harness.h"

#define WORLD MPI_COMM_WORLD

/* Open MPI 5 has these calls of MPI-4 under the version 3.1. */
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define HAS_PARTITIONS 1
#endif

typedef double timed(size_t bytes, long iterations);

timed rally, persistent_rally, partitioned_rally, to_self;
timed ring, halo, completion, burst, many_to_one;
timed query;

static inline struct message nth_message(uint64_t *base, size_t bytes, int index)
{
    return (struct message){base + (size_t)index * (bytes / 8), bytes / 8, 1};
}

/* The position of the first of the blank-separated words that the probe's name has, from 1, or else 0. */
int variant(const char *words);

#endif
