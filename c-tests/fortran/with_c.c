/* The C half of with_c.f90. */
#include <mpi.h>
#include <stdint.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int c_barriers(void) { return barriers; }

int c_makes_key(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, 0);
    return key;
}

void c_sets_pointer(const MPI_Fint *comm, const int *key, intptr_t *address)
{
    MPI_Comm_set_attr(MPI_Comm_f2c(*comm), *key, &barriers);
    *address = (intptr_t)&barriers;
}

intptr_t c_reads_through(const MPI_Fint *comm, const int *key)
{
    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(*comm), *key, &value, &found);
    return found ? *value : 0;
}

int c_counts(const MPI_Fint *in_fortran, const MPI_Fint *datatype)
{
    if (in_fortran == MPI_F_STATUS_IGNORE || in_fortran == MPI_F_STATUSES_IGNORE)
        return in_fortran == MPI_F_STATUS_IGNORE ? -1 : -2;
    MPI_Status status;
    int count;
    MPI_Status_f2c(in_fortran, &status);
    MPI_Get_count(&status, MPI_Type_f2c(*datatype), &count);
    return count;
}
