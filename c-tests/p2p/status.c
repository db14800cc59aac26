/* Reading and writing the fields of a status. */
#include "message.h"

static const MPI_Count HUGE_COUNT = ((MPI_Count)1 << 40) + 3;

static MPI_Datatype ints(int count)
{
    MPI_Datatype type;
    MPI_Type_contiguous(count, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static MPI_Status status_of_receiving(int count, MPI_Datatype as)
{
    int out[10] = {0}, in[10];
    MPI_Status status;
    MPI_Sendrecv(out, count, MPI_INT, 0, 6, in, 2, as, 0, 6, WORLD, dirty(&status));
    return status;
}

CASE(a_partial_item_has_elements_but_no_count, .ranks = {1})
{
    MPI_Datatype five = ints(5);

    for (int count = 0; count <= 10; count++) {
        const MPI_Status status = status_of_receiving(count, five);
        MPI_Count elements = -1;

        context("%d ints", count);
        EXPECT_EQ(count_of(&status, five), count % 5 ? MPI_UNDEFINED : count / 5);
        EXPECT_EQ(elements_of(&status, five), count);
        MPI_Get_elements_x(&status, five, &elements);
        EXPECT_EQ(elements, count);
    }
    MPI_Type_free(&five);
}

CASE(an_empty_datatype_counts_zero, .ranks = {1})
{
    MPI_Datatype empty = ints(0);
    const MPI_Status status = status_of_receiving(0, empty);

    EXPECT_EQ(count_of(&status, empty), 0);
    EXPECT_EQ(elements_of(&status, empty), 0);
    MPI_Type_free(&empty);
}

CASE(set_elements_counts_basic_elements, .ranks = {1})
{
    MPI_Datatype five = ints(5);
    MPI_Status status;

    MPI_Status_set_elements(dirty(&status), five, 15);
    EXPECT_EQ(elements_of(&status, five), 15);
    EXPECT_EQ(count_of(&status, five), 3);
    MPI_Status_set_elements(dirty(&status), five, 7);
    EXPECT_EQ(elements_of(&status, five), 7);
    EXPECT_EQ(count_of(&status, five), MPI_UNDEFINED);
    MPI_Type_free(&five);
}

CASE(a_huge_count_and_the_cancelled_flag_keep_apart, .ranks = {1})
{
    MPI_Status status;

    for (int cancelled = 0; cancelled < 2; cancelled++) {
        MPI_Count elements = -1;

        MPI_Status_set_cancelled(dirty(&status), cancelled);
        MPI_Status_set_elements_x(&status, MPI_INT, HUGE_COUNT);
        EXPECT_EQ(was_cancelled(&status), cancelled);
        MPI_Status_set_cancelled(&status, !cancelled);
        EXPECT_EQ(was_cancelled(&status), !cancelled);
        MPI_Get_elements_x(&status, MPI_INT, &elements);
        EXPECT_EQ(elements, HUGE_COUNT);
        EXPECT_EQ(count_of(&status, MPI_INT), MPI_UNDEFINED);
        EXPECT_EQ(elements_of(&status, MPI_INT), MPI_UNDEFINED);
        EXPECT_EQ(status.MPI_SOURCE, 0x5a5a5a5a);
        EXPECT_EQ(status.MPI_TAG, 0x5a5a5a5a);
    }
}

CASE(a_receive_leaves_the_error_field_alone, .ranks = {1})
{
    EXPECT_EQ(status_of_receiving(1, MPI_INT).MPI_ERROR, 0x5a5a5a5a);
}

#if MPI_VERSION >= 5
CASE(large_count_accessors_hold_more_than_32_bits, .ranks = {1})
{
    MPI_Count count = -1, elements = -1;
    MPI_Datatype five = ints(5);
    MPI_Status status;

    MPI_Status_set_elements_c(dirty(&status), MPI_INT, 5 * HUGE_COUNT);
    MPI_Get_count_c(&status, five, &count);
    MPI_Get_elements_c(&status, five, &elements);
    EXPECT_EQ(count, HUGE_COUNT);
    EXPECT_EQ(elements, 5 * HUGE_COUNT);
    MPI_Status_set_elements_c(&status, MPI_INT, (MPI_Count)1 << 60);
    MPI_Get_count_c(&status, five, &count);
    EXPECT_EQ(count, MPI_UNDEFINED);
    MPI_Type_free(&five);
}

CASE(accessors_read_and_write_the_public_fields, .ranks = {1})
{
    const int sources[] = {12, MPI_ANY_SOURCE, MPI_PROC_NULL}, tags[] = {34, MPI_ANY_TAG, 0};
    const int errors[] = {MPI_ERR_TRUNCATE, MPI_SUCCESS, MPI_ERR_PENDING};
    MPI_Status status = status_of_receiving(2, MPI_INT);

    for (int i = 0; i < LENGTH(sources); i++) {
        int source = -7, tag = -7, error = -7;

        MPI_Status_set_source(&status, sources[i]);
        MPI_Status_set_tag(&status, tags[i]);
        MPI_Status_set_error(&status, errors[i]);
        expect_envelope(&status, sources[i], tags[i], 2 * sizeof(int));
        EXPECT_EQ(status.MPI_ERROR, errors[i]);
        MPI_Status_get_source(&status, &source);
        MPI_Status_get_tag(&status, &tag);
        MPI_Status_get_error(&status, &error);
        EXPECT_EQ(source, sources[i]);
        EXPECT_EQ(tag, tags[i]);
        EXPECT_EQ(error, errors[i]);
    }
}
#endif

/* The standard does not ask for this, but every peer does it. */
CASE(waitall_marks_each_status_as_a_success, .ranks = {1})
{
    int out = 5, in = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2];

    MPI_Irecv(&in, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
    MPI_Isend(&out, 1, MPI_INT, 0, 0, WORLD, &requests[1]);
    dirty(&statuses[1]);
    EXPECT_OK(MPI_Waitall(2, requests, dirty(statuses)));
    EXPECT_EQ(in, 5);
    EXPECT_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    EXPECT_EQ(statuses[1].MPI_ERROR, MPI_SUCCESS);
}
