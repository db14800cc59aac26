/* A PMPI tool to preload. At exit, each process that called MPI prints the calls that the tool saw, in order. It also
 * wraps calls that tour.c never makes, but that a library might make on its own behalf. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static char seen[4096];

__attribute__((destructor)) static void report(void)
{
    if (*seen)
        printf("saw%s\n", seen);
}

#define WRAP(name, parameters, arguments)                             \
    int MPI_##name parameters                                         \
    {                                                                 \
        strncat(seen, " " #name, sizeof seen - strlen(seen) - 1);     \
        return PMPI_##name arguments;                                 \
    }

typedef MPI_Datatype Type;
typedef MPI_Comm Comm;

WRAP(Init, (int *argc, char ***argv), (argc, argv))
WRAP(Init_thread, (int *argc, char ***argv, int level, int *given), (argc, argv, level, given))
WRAP(Finalize, (void), ())
WRAP(Comm_rank, (Comm c, int *rank), (c, rank))
WRAP(Comm_size, (Comm c, int *size), (c, size))
WRAP(Comm_dup, (Comm c, Comm *made), (c, made))
WRAP(Comm_split, (Comm c, int color, int key, Comm *made), (c, color, key, made))
WRAP(Comm_free, (Comm * c), (c))
WRAP(Send, (const void *b, int n, Type t, int to, int tag, Comm c), (b, n, t, to, tag, c))
WRAP(Isend, (const void *b, int n, Type t, int to, int tag, Comm c, MPI_Request *r), (b, n, t, to, tag, c, r))
WRAP(Recv, (void *b, int n, Type t, int from, int tag, Comm c, MPI_Status *s), (b, n, t, from, tag, c, s))
WRAP(Irecv, (void *b, int n, Type t, int from, int tag, Comm c, MPI_Request *r), (b, n, t, from, tag, c, r))
WRAP(Wait, (MPI_Request * r, MPI_Status *s), (r, s))
WRAP(Waitall, (int n, MPI_Request r[], MPI_Status *s), (n, r, s))
WRAP(Sendrecv,
     (const void *b, int n, Type t, int to, int tag, void *rb, int rn, Type rt, int from, int rtag, Comm c,
      MPI_Status *s),
     (b, n, t, to, tag, rb, rn, rt, from, rtag, c, s))
WRAP(Barrier, (Comm c), (c))
WRAP(Bcast, (void *b, int n, Type t, int root, Comm c), (b, n, t, root, c))
WRAP(Reduce, (const void *b, void *rb, int n, Type t, MPI_Op op, int root, Comm c), (b, rb, n, t, op, root, c))
WRAP(Allreduce, (const void *b, void *rb, int n, Type t, MPI_Op op, Comm c), (b, rb, n, t, op, c))
WRAP(Allgather, (const void *b, int n, Type t, void *rb, int rn, Type rt, Comm c), (b, n, t, rb, rn, rt, c))
