/* Valid as C89, C11 and C++. It uses mpi.h's constants where each language is fussy: in static initialisers, case
 * labels and conversions between pointer types. */
#include <mpi.h>
#include <mpi.h>

static MPI_Datatype types[] = {MPI_INT, MPI_DATATYPE_NULL};
static char message[MPI_MAX_ERROR_STRING];

static void keep_right(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)left, (void)right, (void)count, (void)type;
}

int main(int argc, char **argv)
{
    MPI_Comm_copy_attr_function *copy = MPI_COMM_DUP_FN;
    MPI_User_function *reduce = keep_right;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Count elements;
    MPI_Status status;
    MPI_Fint handle;
    MPI_Op op;
    int cell = 0, key;

    MPI_Init(&argc, &argv);
    handle = MPI_Comm_c2f(MPI_COMM_WORLD);
    MPI_Comm_create_keyval(copy, MPI_COMM_NULL_DELETE_FN, &key, 0);
    MPI_Op_create(reduce, 0, &op);
    MPI_Allreduce(MPI_IN_PLACE, &cell, 1, types[0], op, MPI_Comm_f2c(handle));
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    switch (MPI_Recv(MPI_BOTTOM, 0, MPI_BYTE, MPI_PROC_NULL, MPI_ANY_TAG, MPI_COMM_SELF, &status)) {
    case MPI_SUCCESS:
        MPI_Get_elements_c(&status, MPI_BYTE, &elements);
        break;
    case MPI_ERR_TRUNCATE:
        MPI_Error_string(status.MPI_ERROR, message, &cell);
    }
    return MPI_Finalize();
}
