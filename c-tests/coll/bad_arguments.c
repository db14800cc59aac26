/* Collectives refuse bad arguments, and report lengths that do not match without leaving any rank waiting. */
#include "forms.h"

static int in[8], out[8];
static const int ones[] = {1, 1}, places[] = {0, 1}, negative[] = {1, -2};

CASE(a_refused_call_names_its_argument_and_leaves_the_communicator_usable, .ranks = {2}, .ferrule_only = true, PATHS)
{
    MPI_Op op = MPI_SUM;
    MPI_Datatype raw;

    errors_return();
    MPI_Type_contiguous(2, MPI_INT, &raw);
    expect_usable(WORLD);
    for (int f = 0; f < FORMS && rank == 0; f++) {
        EXPECT_ERROR(RUN(f, Bcast, Ibcast, in, 1, MPI_INT, 2, WORLD), MPI_ERR_ROOT, "root is 2", "ranks 0 to 1");
        EXPECT_ERROR(RUN(f, Bcast, Ibcast, in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT, "MPI_ROOT");
        EXPECT_ERROR(RUN(f, Bcast, Ibcast, in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT, "count is -1");
        EXPECT_ERROR(RUN(f, Bcast, Ibcast, NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, "null");
        EXPECT_ERROR(RUN(f, Bcast, Ibcast, in, 1, raw, 0, WORLD), MPI_ERR_TYPE, "committed");
        EXPECT_ERROR(RUN(f, Bcast, Ibcast, in, 1, MPI_INT, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");

        EXPECT_ERROR(RUN(f, Gather, Igather, MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, 1, WORLD), MPI_ERR_BUFFER,
                     "sendbuf is MPI_IN_PLACE");
        EXPECT_ERROR(RUN(f, Gather, Igather, in, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, "same memory");
        EXPECT_ERROR(RUN(f, Scatter, Iscatter, in, -3, MPI_INT, out, 1, MPI_INT, 0, WORLD), MPI_ERR_COUNT,
                     "sendcount is -3");
        EXPECT_ERROR(RUN(f, Allgather, Iallgather, in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "same");
        EXPECT_ERROR(RUN(f, Alltoall, Ialltoall, in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "same");
        EXPECT_ERROR(RUN(f, Alltoall, Ialltoall, in, 1, MPI_INT, MPI_IN_PLACE, 1, MPI_INT, WORLD), MPI_ERR_BUFFER,
                     "recvbuf is MPI_IN_PLACE");
        EXPECT_ERROR(RUN(f, Neighbor_alltoall, Ineighbor_alltoall, in, 1, MPI_INT, out, 1, MPI_INT, WORLD),
                     MPI_ERR_TOPOLOGY, "no topology");

        EXPECT_ERROR(RUN(f, Allreduce, Iallreduce, in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "same memory");
        EXPECT_ERROR(RUN(f, Allreduce, Iallreduce, in, out, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP, "MPI_OP_NULL");
        EXPECT_ERROR(RUN(f, Allreduce, Iallreduce, in, out, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP, "MPI_REPLACE");
        EXPECT_ERROR(RUN(f, Reduce, Ireduce, in, out, 1, MPI_FLOAT, MPI_BAND, 1, WORLD), MPI_ERR_OP, "MPI_BAND",
                     "MPI_FLOAT");
        EXPECT_ERROR(RUN(f, Reduce, Ireduce, MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 1, WORLD), MPI_ERR_BUFFER,
                     "sendbuf is MPI_IN_PLACE");
        EXPECT_ERROR(RUN(f, Scan, Iscan, in, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "recvbuf is a null");
        EXPECT_ERROR(RUN(f, Exscan, Iexscan, in, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "same memory");
    }
    EXPECT_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, negative, places, MPI_INT, WORLD), MPI_ERR_COUNT, "recvcounts");
    EXPECT_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, ones, NULL, MPI_INT, WORLD), MPI_ERR_ARG, "displs is a null");
    EXPECT_ERROR(MPI_Allgatherv(in, 1, MPI_INT, NULL, (int[]){0, 1}, places, MPI_INT, WORLD), MPI_ERR_BUFFER,
                 "recvbuf");
    EXPECT_ERROR(MPI_Reduce_scatter(in, out, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "recvcounts");
    EXPECT_ERROR(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG, "request is a null");
    EXPECT_ERROR(MPI_Reduce_local(in, in, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER, "same memory");
    EXPECT_ERROR(MPI_Op_free(&op), MPI_ERR_OP, "MPI_SUM", "predefined");
    EXPECT_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG, "user_fn is a null");
    MPI_Type_free(&raw);
    expect_usable(WORLD);
}

CASE(two_groups_have_no_scans_and_nothing_in_place, .ranks = {2}, .ferrule_only = true)
{
    MPI_Comm inter;

    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Scan(in, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM, "intercommunicator");
    EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER, "intercommunicator");
    EXPECT_ERROR(MPI_Allgather(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, inter), MPI_ERR_BUFFER, "intercommunicator");
    EXPECT_ERROR(MPI_Bcast(in, 1, MPI_INT, 1, inter), MPI_ERR_ROOT, "root is 1", "remote group");
    MPI_Comm_free(&inter);
}

enum { CALLS = 9, GUARD = 0x5a };

static int call(int which, int form, const char *send, char *receive, int bytes)
{
    const MPI_Datatype type = MPI_UINT8_T;

    switch (which) {
    case 0: return RUN(form, Bcast, Ibcast, receive, bytes, type, 0, WORLD);
    case 1: return RUN(form, Reduce, Ireduce, send, receive, bytes, type, MPI_SUM, 0, WORLD);
    case 2: return RUN(form, Allreduce, Iallreduce, send, receive, bytes, type, MPI_SUM, WORLD);
    case 3: return RUN(form, Reduce_scatter_block, Ireduce_scatter_block, send, receive, bytes, type, MPI_SUM, WORLD);
    case 4: return RUN(form, Scan, Iscan, send, receive, bytes, type, MPI_SUM, WORLD);
    case 5: return RUN(form, Scatter, Iscatter, send, bytes, type, receive, bytes, type, 0, WORLD);
    case 6: return RUN(form, Gather, Igather, send, bytes, type, receive, bytes, type, 0, WORLD);
    case 7: return RUN(form, Allgather, Iallgather, send, bytes, type, receive, bytes, type, WORLD);
    default: return RUN(form, Alltoall, Ialltoall, send, bytes, type, receive, bytes, type, WORLD);
    }
}

/* One rank has another length than the rest. Some rank must say so, and nothing may be written past any buffer. */
static void try_mismatches(const int lengths[], int count, int first_call)
{
    const size_t room = (size_t)lengths[count - 1] * size + 1;
    char *send = zeroed(room, 1), *receive = zeroed(room, 1);

    errors_return();
    for (int pair = 0; pair < count * count; pair++)
        for (int which = first_call; which < CALLS && pair / count != pair % count; which++) {
            const int odd_one = (pair + which) % size, bytes = lengths[rank == odd_one ? pair / count : pair % count];
            const size_t end = (size_t)bytes * (which >= 6 ? size : 1);
            int class, failed;

            context("call %d, rank %d has %d bytes, others %d", which, odd_one, lengths[pair / count],
                    lengths[pair % count]);
            memset(receive + end, GUARD, room - end);
            MPI_Error_class(call(which, pair % 5 == 0 ? NONBLOCKING : BLOCKING, send, receive, bytes), &class);
            EXPECT(class == MPI_SUCCESS || class == MPI_ERR_TRUNCATE || class == MPI_ERR_COUNT);
            EXPECT_BYTES(receive + end, room - end, GUARD);
            failed = class != MPI_SUCCESS;
            EXPECT_OK(MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_SUM, WORLD));
            EXPECT_GE(failed, 1);
        }
    free(send);
    free(receive);
}

CASE(lengths_that_differ_are_an_error_and_never_a_hang, .ranks = {2, 3, 5}, .ferrule_only = true, PATHS,
     .env = "FERRULE_MPI_CHECK=0")
{
    const int lengths[] = {0, 8, 9, 600, 20000, 40000, 300000};

    try_mismatches(lengths, LENGTH(lengths), 0);
}

CASE(lengths_that_differ_are_found_by_relaying_ranks, .ranks = {34}, .env = "FERRULE_MPI_CHECK=0 FERRULE_COLL_SM_ENABLE=0",
     .ferrule_only = true)
{
    const int lengths[] = {1, 256, 257, 600};

    try_mismatches(lengths, LENGTH(lengths), 5);
}
