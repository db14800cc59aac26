/* What `mpiexec --check` finds, and what it must let pass. */
#include "check.h"

#define CHECKED .env = "FERRULE_MPI_CHECK=1", .ferrule_only = true

static int in[16], out[16];
static const int ones[4] = {1, 1, 1, 1}, places[4] = {0, 4, 8, 12};

/* Ranks 0 and 1 face ranks 2 and 3. */
static MPI_Comm halves(void)
{
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter);
    MPI_Comm_free(&half);
    return inter;
}

static MPI_Datatype two_fields(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype made;
    MPI_Type_create_struct(2, ones, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){first, second}, &made);
    MPI_Type_commit(&made);
    return made;
}

/* ---- Collectives ---- */

CASE(calls_differ, .ranks = {2}, CHECKED, .dies_saying = "rank 0 called MPI_Bcast, but rank 1 called MPI_Allreduce")
{
    if (rank == 0)
        MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    else
        MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, WORLD);
}

CASE(forms_differ, .ranks = {2}, CHECKED, .dies_saying = "rank 0 called MPI_Barrier, but rank 1 called MPI_Ibarrier")
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Barrier(WORLD);
    else
        MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(a_constructor_meets_a_barrier, .ranks = {2}, CHECKED,
     .dies_saying = "rank 0 called MPI_Comm_dup, but rank 1 called MPI_Barrier")
{
    MPI_Comm copy;
    if (rank == 0)
        MPI_Comm_dup(WORLD, &copy);
    else
        MPI_Barrier(WORLD);
}

CASE(operations_differ, .ranks = {2}, CHECKED,
     .dies_saying = "MPI_COMM_WORLD: rank 0 called MPI_Allreduce with MPI_SUM, but rank 1 called MPI_Allreduce with MPI_MAX")
{
    MPI_Allreduce(in, out, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD);
}

CASE(counts_differ, .ranks = {2}, CHECKED,
     .dies_saying = "rank 0 called MPI_Allreduce to send 2 x MPI_INT, but rank 1 called MPI_Allreduce to receive 1 x MPI_INT")
{
    MPI_Allreduce(in, out, rank ? 1 : 2, MPI_INT, MPI_SUM, WORLD);
}

CASE(roots_differ, .ranks = {2}, CHECKED,
     .dies_saying = "rank 0 called MPI_Bcast with root 0, but rank 1 called MPI_Bcast with root 1")
{
    MPI_Bcast(out, 1, MPI_INT, rank, WORLD);
}

CASE(one_type_of_many_differs, .ranks = {5}, CHECKED,
     .dies_saying = "rank 1 called MPI_Ibcast to send 2 x MPI_INT, but rank 3 called MPI_Ibcast to receive 2 x MPI_FLOAT")
{
    MPI_Request request;
    MPI_Ibcast(out, 2, rank == 3 ? MPI_FLOAT : MPI_INT, 1, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

#if MPI_VERSION >= 4
CASE(persistent_operations_differ, .ranks = {2}, CHECKED,
     .dies_saying = "rank 0 called MPI_Scan_init with MPI_MIN, but rank 1 called MPI_Scan_init with MPI_PROD")
{
    MPI_Request request;
    MPI_Scan_init_c(in, out, 1, MPI_INT, rank ? MPI_PROD : MPI_MIN, WORLD, MPI_INFO_NULL, &request);
    MPI_Request_free(&request);
}
#endif

/* The root comes last, when the others have all said the same. */
CASE(one_count_of_a_gatherv_differs, .ranks = {4}, CHECKED,
     .dies_saying = "rank 2 called MPI_Igatherv to send 1 x MPI_INT, but rank 0 called MPI_Igatherv to receive 3 x MPI_INT")
{
    MPI_Request request;
    if (rank != 1)
        MPI_Recv(NULL, 0, MPI_INT, (rank + 3) % 4, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Igatherv(in, 1, MPI_INT, out, (int[]){1, 1, 3, 1}, places, MPI_INT, 0, WORLD, &request);
    if (rank != 0)
        MPI_Send(NULL, 0, MPI_INT, (rank + 1) % 4, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(one_type_of_an_alltoallw_differs, .ranks = {3}, CHECKED,
     .dies_saying = "rank 2 called MPI_Alltoallw to send 1 x MPI_INT, but rank 1 called MPI_Alltoallw to receive 1 x MPI_UNSIGNED")
{
    MPI_Datatype sent[3] = {MPI_INT, MPI_INT, MPI_INT}, received[3] = {MPI_INT, MPI_INT, rank == 1 ? MPI_UNSIGNED : MPI_INT};
    MPI_Alltoallw(in, ones, places, sent, out, ones, places, received, WORLD);
}

CASE(shares_of_a_reduce_scatter_differ, .ranks = {2}, CHECKED, .dies_saying = "the counts differ in collective")
{
    MPI_Reduce_scatter(in, out, (int[]){1 + rank, 2 - rank}, MPI_INT, MPI_SUM, WORLD);
}

CASE(neighbours_differ, .ranks = {2}, CHECKED,
     .dies_saying = "rank 1 called MPI_Neighbor_alltoallv to send 2 x MPI_INT, but rank 0 called MPI_Neighbor_alltoallv to receive 1 x")
{
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, ones, 0, &ring);
    MPI_Neighbor_alltoallv(in, (int[]){1 + rank, 1}, places, MPI_INT, out, ones, places, MPI_INT, ring);
}

CASE(roots_differ_across_an_intercommunicator, .ranks = {4}, CHECKED, .dies_saying = "the roots differ in collective 1")
{
    MPI_Bcast(out, 1, MPI_INT, (int[]){MPI_ROOT, MPI_PROC_NULL, 1, 1}[rank], halves());
}

CASE(counts_differ_across_an_intercommunicator, .ranks = {4}, CHECKED,
     .dies_saying = "to send 2 x MPI_INT, but rank 3 called MPI_Allgather to receive 1 x MPI_INT")
{
    MPI_Allgather(in, rank < 2 ? 2 : 3, MPI_INT, out, (int[]){3, 3, 2, 1}[rank], MPI_INT, halves());
}

CASE(a_member_never_calls, .ranks = {2}, CHECKED, .dies_saying = "on the copy, but its rank 1 never did")
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_name(copy, "the copy");
    if (rank == 0)
        MPI_Bcast(in, 1, MPI_INT, 0, copy);
    MPI_Comm_free(&copy);
}

CASE(a_root_may_still_run_ahead, .ranks = {2}, CHECKED)
{
    if (rank == 1)
        await_flag("sent");
    for (int round = 0; round < 200; round++) {
        int value = rank == 0 ? round : -1;
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        EXPECT_EQ(value, round);
        if (rank == 0 && round == 99)
            raise_flag("sent");
    }
}

/* ---- Messages ---- */

CASE(a_receive_has_the_wrong_type, .ranks = {2}, CHECKED,
     .dies_saying = "tag 7 on MPI_COMM_WORLD: rank 0 called MPI_Send to send 3 x MPI_INT, but rank 1 called MPI_Recv to receive 4 x MPI_FLOAT")
{
    if (rank == 0)
        MPI_Send(in, 3, MPI_INT, 1, 7, WORLD);
    else
        MPI_Recv(out, 4, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

CASE(a_late_field_has_the_wrong_type, .ranks = {2}, CHECKED,
     .dies_saying = "rank 1 called MPI_Recv_init to receive 2 x a derived type of 12 bytes: at byte 12 of the data, MPI_FLOAT meets MPI_INT")
{
    MPI_Datatype pair = two_fields(MPI_INT, MPI_FLOAT), triple;
    MPI_Request request;
    MPI_Type_create_struct(2, ones, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){pair, MPI_INT}, &triple);
    MPI_Type_commit(&triple);
    if (rank == 0)
        MPI_Ssend_init(in, 3, pair, 1, 0, WORLD, &request);
    else
        MPI_Recv_init(out, 2, triple, 0, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(a_matched_receive_has_the_wrong_type, .ranks = {1}, CHECKED,
     .dies_saying = "rank 0 called MPI_Send to send 1 x MPI_INT, but rank 0 called MPI_Mrecv to receive 1 x MPI_FLOAT")
{
    MPI_Message message;
    MPI_Send(in, 1, MPI_INT, 0, 0, WORLD);
    MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(out, 1, MPI_FLOAT, &message, MPI_STATUS_IGNORE);
}

CASE(types_that_match_pass, .ranks = {2}, CHECKED)
{
    MPI_Datatype pair = two_fields(MPI_INT, MPI_FLOAT);
    const struct {
        MPI_Datatype type;
        int count;
    } sides[][2] = {
        {{MPI_INT, 2}, {MPI_2INT, 1}},  {{MPI_INT, 1}, {pair, 2}},      {{pair, 2}, {MPI_PACKED, 16}},
        {{MPI_PACKED, 8}, {pair, 1}},   {{MPI_BYTE, 4}, {MPI_FLOAT, 1}}, {{MPI_DOUBLE, 0}, {MPI_INT, 1}},
    };
    fill(in, sizeof in, 3);
    for (int index = 0; index < LENGTH(sides); index++) {
        MPI_Status status;
        if (rank == 0) {
            MPI_Send(in, sides[index][0].count, sides[index][0].type, 1, 0, WORLD);
        } else {
            memset(out, 0, sizeof out);
            MPI_Recv(out, sides[index][1].count, sides[index][1].type, 0, 0, WORLD, &status);
            EXPECT_FILLED(out, count_of(&status, MPI_BYTE), 3);
        }
    }
    MPI_Type_free(&pair);
}

CASE(messages_that_pass_each_other_keep_their_types, .ranks = {1}, CHECKED)
{
    const int number = 5;
    const double real = 2.5;
    double got;
    MPI_Message message;
    MPI_Request requests[3];
    MPI_Isend(&number, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
    MPI_Isend(&real, 1, MPI_DOUBLE, 0, 0, WORLD, &requests[1]);
    MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Recv(&got, 1, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Mrecv(out, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    EXPECT(got == real && out[0] == number);

    MPI_Issend(&number, 1, MPI_INT, 0, 1, WORLD, &requests[2]);
    MPI_Cancel(&requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    got = 0;
    MPI_Sendrecv(&real, 1, MPI_DOUBLE, 0, 1, &got, 1, MPI_DOUBLE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    EXPECT_REAL_EQ(got, real);
}

/* ---- Requests ---- */

CASE(a_send_is_never_waited_for, .ranks = {3}, CHECKED,
     .dies_saying = "rank 0 leaked 1 request from MPI_Isend, never completed; 2 other ranks leaked 2 more")
{
    MPI_Request request;
    MPI_Isend(in, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &request);
    MPI_Recv(out, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}
