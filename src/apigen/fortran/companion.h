/* The bodies of the Fortran companion libraries. companion.rs appends their names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BODY __attribute__((unused)) static
#define ALIAS(name, body) extern __typeof__(body) name __attribute__((alias(#body)));
#define DATA(name, bytes) __attribute__((aligned(16))) char name[bytes] = {0};

BODY void refuse(void)
{
    fputs("ferrule: this program calls MPI through the Fortran module mpi_f08, which Ferrule does not have yet; "
          "mpif.h and `use mpi` work, and its own MPI's launcher runs it on its own library\n",
          stderr);
    exit(EXIT_FAILURE);
}

BODY int same(const int *left, const int *right) { return *left == *right; }
BODY int differ(const int *left, const int *right) { return *left != *right; }

BODY void copy_status(const void *from, void *to, int *ierror)
{
    memmove(to, from, STATUS_BYTES);
    if (ierror)
        *ierror = 0;
}

#define SIZE_IS(bytes)                                                                                                 \
    BODY void size_is_##bytes(const void *x, int *size, int *ierror)                                                   \
    {                                                                                                                  \
        (void)x;                                                                                                       \
        *size = bytes;                                                                                                 \
        if (ierror)                                                                                                    \
            *ierror = 0;                                                                                               \
    }
SIZE_IS(1) SIZE_IS(2) SIZE_IS(4) SIZE_IS(8) SIZE_IS(16) SIZE_IS(32)

/* gfortran's description of a derived type. Its hash matters only to SELECT TYPE. */
struct vtab {
    int hash;
    size_t size;
    void *parent, *initial;
    void (*copy)(const void *, void *);
    void *finalize, *deallocate;
};

#define TYPE(module, type, bytes)                                                                                      \
    DATA(__##module##_MOD___def_init_##module##_##type, bytes)                                                         \
    void __##module##_MOD___copy_##module##_##type(const void *from, void *to) { memmove(to, from, bytes); }           \
    struct vtab __##module##_MOD___vtab_##module##_##type = {.size = bytes,                                            \
                                                             .initial = __##module##_MOD___def_init_##module##_##type, \
                                                             .copy = __##module##_MOD___copy_##module##_##type};

