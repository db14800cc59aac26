/* A PMPI tool to preload, which makes the mistake that SPOIL names. The random tester must notice each. */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool spoils(const char *what)
{
    return strcmp(getenv("SPOIL"), what) == 0;
}

int MPI_Recv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    if (spoils("message_order")) {
        MPI_Message first, second;
        MPI_Status probed;
        int overtakes;
        PMPI_Mprobe(source, tag, comm, &first, &probed);
        PMPI_Improbe(probed.MPI_SOURCE, probed.MPI_TAG, comm, &overtakes, &second, &probed);
        return PMPI_Mrecv(buf, count, type, overtakes ? &second : &first, status);
    }
    int code = PMPI_Recv(buf, count, type, source, tag, comm, status);
    if (count > 0 && spoils("byte"))
        ((char *)buf)[count / 2] ^= 1;
    if (count > 0 && spoils("guard"))
        ((char *)buf)[-1] ^= 1;
    return code;
}

/* Combines the ranks' data from last to first. */
int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    if (!spoils("operand_order"))
        return PMPI_Allreduce(in, out, count, type, op, comm);
    int rank;
    MPI_Comm reversed;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_split(comm, 0, -rank, &reversed);
    int code = PMPI_Allreduce(in, out, count, type, op, reversed);
    PMPI_Comm_free(&reversed);
    return code;
}
