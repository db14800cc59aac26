// A reduction's operation throws in the middle of an unrelated wait. Every other request must still complete.
#include <cassert>
#include <cstdio>
#include <mpi.h>
#include <stdexcept>
#include <vector>

static void refuse(void *, void *, int *, MPI_Datatype *)
{
    throw std::runtime_error("refused");
}

static void refuse_on_first_rank(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int rank;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        refuse(in, inout, count, type);
}

// In shared memory a long vector takes several steps. The other rank must not wait for them, and both stay in step.
static void throw_in_blocking_calls(MPI_Comm comm, int rank)
{
    MPI_Op op;

    MPI_Op_create(refuse_on_first_rank, true, &op);
    for (int i = 0; i < 20; i++)
        MPI_Barrier(comm);
    for (int count : {1, 1000, 200000}) {
        std::vector<int> values(count, 1);
        try {
            const int outcome = MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, op, comm);
            assert(rank == 1 && (outcome == MPI_SUCCESS) == (count <= 1000));
        } catch (const std::runtime_error &) {
            assert(rank == 0);
        }
        values.assign(count, 1);
        MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, comm);
        assert(values == std::vector<int>(count, 2));
    }
    MPI_Op_free(&op);
}

// The exception ends a blocking call that has nothing to do with it, which must then let go of its buffers.
static void throw_beside_messages(MPI_Comm comm, MPI_Op op, int rank)
{
    enum { RECV, SSEND, REPLACE, COUNT = 300000 };
    int one = 1, ignored, is_there = 1;

    for (int call : {RECV, SSEND, REPLACE}) {
        std::vector<int> values(COUNT, rank);
        MPI_Request doomed;
        bool is_caught = false;

        if (rank == 1)
            MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Ireduce(&one, &ignored, 1, MPI_INT, op, 0, comm, &doomed);
        if (rank == 0) {
            MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            try {
                if (call == RECV)
                    MPI_Recv(values.data(), COUNT, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                else if (call == SSEND)
                    MPI_Ssend(values.data(), COUNT, MPI_INT, 1, 1, MPI_COMM_WORLD);
                else
                    MPI_Sendrecv_replace(values.data(), COUNT, MPI_INT, 1, 1, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            } catch (const std::runtime_error &) {
                is_caught = true;
            }
        }
        MPI_Wait(&doomed, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        assert(is_caught == (rank == 0));

        MPI_Iprobe(0, 1, MPI_COMM_WORLD, &is_there, MPI_STATUS_IGNORE);
        assert(!is_there);
        std::vector<int> later(COUNT, rank);
        if (rank == 1)
            MPI_Send(values.data(), COUNT, MPI_INT, 0, 1, MPI_COMM_WORLD);
        else
            MPI_Recv(later.data(), COUNT, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        assert(values == std::vector<int>(COUNT, rank) && later.back() == 1);
    }
}

int main()
{
    int rank, one = 1, ignored, sums[2] = {0, 0}, caught = 0;
    MPI_Comm comms[3];
    MPI_Request others[2], doomed;
    MPI_Op op;

    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (MPI_Comm &comm : comms)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comms[1], MPI_ERRORS_RETURN);
    MPI_Op_create(refuse, true, &op);

    // Rank 1 joins only when all three are pending on rank 0, which is the only one to apply the operation.
    if (rank == 1)
        MPI_Recv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(&one, &sums[0], 1, MPI_INT, MPI_SUM, comms[0], &others[0]);
    MPI_Ireduce(&one, &ignored, 1, MPI_INT, op, 0, comms[1], &doomed);
    MPI_Iallreduce(&one, &sums[1], 1, MPI_INT, MPI_SUM, comms[2], &others[1]);
    if (rank == 0)
        MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);

    int outcome = MPI_SUCCESS;
    for (bool is_over = false; !is_over;) {
        try {
            MPI_Waitall(2, others, MPI_STATUSES_IGNORE);
            outcome = MPI_Wait(&doomed, MPI_STATUS_IGNORE);
            is_over = true;
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    assert(sums[0] == 2 && sums[1] == 2);
    assert(caught == (rank == 0) && (outcome != MPI_SUCCESS) == (rank == 0));
    throw_in_blocking_calls(comms[1], rank);
    throw_beside_messages(comms[1], op, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    std::puts("OK");
    return MPI_Finalize();
}
