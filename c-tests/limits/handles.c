/* Handles are many, and a stale one is refused even when a new object has taken its place. */
#include "check.h"

enum { MANY = 100000 };

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

CASE(a_hundred_thousand_of_each_local_kind_live_at_once, .ranks = {1}, .ferrule_only = true)
{
    struct {
        MPI_Datatype type;
        MPI_Group group;
        MPI_Info info;
        MPI_Op op;
        MPI_Request request;
        int key, cell;
    } *all = zeroed(MANY, sizeof *all);

    for (int i = 0; i < MANY; i++) {
        MPI_Type_contiguous(i, MPI_BYTE, &all[i].type);
        MPI_Comm_group(WORLD, &all[i].group);
        MPI_Info_create(&all[i].info);
        MPI_Op_create(add, i % 2, &all[i].op);
        MPI_Irecv(&all[i].cell, 1, MPI_INT, 0, i, WORLD, &all[i].request);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &all[i].key, NULL);
    }
    for (int i = 0, got; i < MANY; i++) {
        MPI_Type_size(all[i].type, &got);
        EXPECT_EQ(got, i);
        MPI_Op_commutative(all[i].op, &got);
        EXPECT_EQ(got, i % 2);
        MPI_Send(&i, 1, MPI_INT, 0, i, WORLD);
        MPI_Wait(&all[i].request, MPI_STATUS_IGNORE);
        EXPECT_EQ(all[i].cell, i);
        EXPECT_OK(MPI_Type_free(&all[i].type));
        EXPECT_OK(MPI_Group_free(&all[i].group));
        EXPECT_OK(MPI_Info_free(&all[i].info));
        EXPECT_OK(MPI_Op_free(&all[i].op));
        EXPECT_OK(MPI_Comm_free_keyval(&all[i].key));
    }
    free(all);
}

CASE(a_stale_datatype_or_request_is_not_taken_for_its_successor, .ranks = {1}, .ferrule_only = true)
{
    MPI_Datatype type;
    MPI_Request request;
    int cell = 0, bytes;

    errors_return();
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Irecv(&cell, 1, MPI_INT, 0, 0, WORLD, &request);
    const MPI_Datatype stale_type = type;
    const MPI_Request stale_request = request;
    for (int i = 1; i <= 1000; i++) {
        MPI_Type_free(&type);
        MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_EQ(cell, i);

        MPI_Type_contiguous(2, MPI_INT, &type);
        MPI_Irecv(&cell, 1, MPI_INT, 0, 0, WORLD, &request);
        EXPECT_ERROR(MPI_Type_size(stale_type, &bytes), MPI_ERR_TYPE, "has been freed");
        EXPECT_ERROR(MPI_Wait(&(MPI_Request){stale_request}, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "has been freed");
    }
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

CASE(every_int_that_is_not_negative_is_a_tag, .ranks = {2}, .ferrule_only = true)
{
    MPI_Status status;
    int *bound, found, got;

    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    EXPECT(found && *bound == INT32_MAX);
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, *bound, &got, 1, MPI_INT, 1 - rank, MPI_ANY_TAG, WORLD, dirty(&status));
    EXPECT(got == 1 - rank && status.MPI_TAG == INT32_MAX);
}
