/* What a program built with a vendor's header may do beyond the standard. Prints OK on each rank. */
#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static MPI_Comm raised_on = MPI_COMM_NULL;

static void note(MPI_Comm *comm, int *code, ...)
{
    (void)code;
    raised_on = *comm;
}

static void errors_of_extensions_reach_the_handler_of_their_communicator(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
#ifdef MPICH
    assert(MPIX_Send_enqueue(NULL, 0, MPI_INT, 0, 0, comm) == MPI_ERR_UNSUPPORTED_OPERATION && raised_on == comm);
#elif OMPI_MAJOR_VERSION >= 5
    assert(MPIX_Comm_revoke(comm) == MPI_SUCCESS);
    assert(MPI_Barrier(comm) == MPIX_ERR_REVOKED && raised_on == comm);
#endif
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&comm);
}

static void garbage_handles_are_errors(void)
{
    const uintptr_t garbage[] = {0, 1, 0x101, 0x209, 0xdeadbeef, (uintptr_t)&raised_on, (uintptr_t)MPI_SUM, UINTPTR_MAX};
    int size;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < sizeof garbage / sizeof *garbage; i++) {
        assert(MPI_Comm_size((MPI_Comm)garbage[i], &size) == MPI_ERR_COMM);
        assert(MPI_Type_size((MPI_Datatype)garbage[i], &size) == MPI_ERR_TYPE);
    }
}

#ifdef OPEN_MPI
static void own_calls_work(void)
{
    MPI_Comm part;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_HOST, 0, MPI_INFO_NULL, &part);
    MPI_Comm_size(part, &size);
    assert(size == 2);
    MPI_Comm_free(&part);
    MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_CORE, 0, MPI_INFO_NULL, &part);
    assert(part != MPI_COMM_NULL);
    MPI_Comm_free(&part);

    char bound[OMPI_AFFINITY_STRING_MAX];
    assert(OMPI_Affinity_str(OMPI_AFFINITY_LAYOUT_FMT, bound, bound, bound) == MPI_ERR_UNSUPPORTED_OPERATION);
#ifdef OMPI_HAVE_MPI_EXT_PCOLLREQ
    MPI_Request request;
    int sum = 0;
    size = 21;
    MPIX_Allreduce_init(&size, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    assert(sum == 42);
#endif
}
#else
static void own_calls_work(void)
{
    int value = 1;
    assert(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &value) == MPI_SUCCESS && value == 0);

    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 0, 5, MPI_COMM_SELF, &request);
    assert(!MPIX_Request_is_complete(request));
    MPI_Send(&(int){9}, 1, MPI_INT, 0, 5, MPI_COMM_SELF);
    while (!MPIX_Request_is_complete(request))
        continue;
    MPI_Status status, again;
    MPI_F08_status f08;
    MPI_Wait(&request, &status);
    MPI_Status_c2f08(&status, &f08);
    MPI_Status_f082c(&f08, &again);
    assert(value == 9 && f08.MPI_TAG == 5 && memcmp(&status, &again, sizeof status) == 0);
}
#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    assert(MPIX_Query_cuda_support() == 0);
    errors_of_extensions_reach_the_handler_of_their_communicator();
    garbage_handles_are_errors();
    own_calls_work();
    puts("OK");
    return MPI_Finalize();
}
