/* The wait, test and get-status families, over active, inactive and null requests. */
#include "message.h"

/* Each rank keeps three receives, between a null and an inactive request. A receive's tag is its index. */
enum { NULL_ONE, FIRST, SECOND, THIRD, INACTIVE_ONE, REQUESTS };

static MPI_Request requests[REQUESTS];
static MPI_Status statuses[REQUESTS];
static int cells[REQUESTS], indices[REQUESTS];

#define OTHER (size - 1 - rank)

static MPI_Status *dirty_statuses(void)
{
    return memset(statuses, 0x5a, sizeof statuses);
}

static void post_idle_requests(void)
{
    for (int i = 0; i < REQUESTS; i++)
        requests[i] = MPI_REQUEST_NULL;
    MPI_Recv_init(&cells[INACTIVE_ONE], 1, MPI_INT, OTHER, INACTIVE_ONE, WORLD, &requests[INACTIVE_ONE]);
}

static void post_receives(void)
{
    post_idle_requests();
    for (int i = FIRST; i <= THIRD; i++)
        MPI_Irecv(&cells[i], 1, MPI_INT, OTHER, i, WORLD, &requests[i]);
}

/* Sends `count` ints to a receive once both ranks are done with what they were checking. */
static void send_to(int index, int count)
{
    const int values[] = {100 + index, 0};
    MPI_Barrier(WORLD);
    EXPECT_OK(MPI_Send(values, count, MPI_INT, OTHER, index, WORLD));
}

static void await_without_freeing(int index)
{
    for (int done = 0; !done;)
        MPI_Request_get_status(requests[index], &done, MPI_STATUS_IGNORE);
}

static void expect_received(int index, const MPI_Status *status)
{
    EXPECT_EQ(cells[index], 100 + index);
    expect_envelope(status, OTHER, index, sizeof(int));
}

static void expect_empty(const MPI_Status *status)
{
    expect_envelope(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    EXPECT(!was_cancelled(status));
}

/* Each family is tested once, through calls of these shapes. They return whether the call succeeded in its search. */
struct family {
    bool (*one)(MPI_Request *, MPI_Status *);
    bool (*any)(int count, int *index, MPI_Status *);
    bool (*all)(int count);
    int (*some)(int count, MPI_Request *, int *completed, int *indices, MPI_Status *);
    bool blocks, frees;
};

static bool wait_one(MPI_Request *request, MPI_Status *status)
{
    return MPI_Wait(request, status) == MPI_SUCCESS;
}

static bool wait_any(int count, int *index, MPI_Status *status)
{
    return MPI_Waitany(count, requests, index, status) == MPI_SUCCESS;
}

static bool wait_all(int count)
{
    return MPI_Waitall(count, requests, dirty_statuses()) == MPI_SUCCESS;
}

/* Makes a call that sets `flag`, and returns the flag. */
#define RETURN_FLAG(call) \
    int flag = -1;        \
    call;                 \
    EXPECT_NE(flag, -1);  \
    return flag

static bool test_one(MPI_Request *request, MPI_Status *status)
{
    RETURN_FLAG(MPI_Test(request, &flag, status));
}

static bool test_any(int count, int *index, MPI_Status *status)
{
    RETURN_FLAG(MPI_Testany(count, requests, index, &flag, status));
}

static bool test_all(int count)
{
    RETURN_FLAG(MPI_Testall(count, requests, &flag, dirty_statuses()));
}

static bool inspect_one(MPI_Request *request, MPI_Status *status)
{
    RETURN_FLAG(MPI_Request_get_status(*request, &flag, status));
}

static const struct family WAIT = {wait_one, wait_any, wait_all, MPI_Waitsome, .blocks = true, .frees = true};
static const struct family TEST = {test_one, test_any, test_all, MPI_Testsome, .blocks = false, .frees = true};

/* Checks that a receive was reported, and freed only by a family that frees. Leaves it freed. */
static void expect_completed(struct family family, int index, const MPI_Status *status)
{
    MPI_Status again;

    expect_received(index, status);
    EXPECT_EQ(requests[index] == MPI_REQUEST_NULL, family.frees);
    EXPECT_NE(requests[INACTIVE_ONE], MPI_REQUEST_NULL);
    if (!family.frees) {
        MPI_Wait(&requests[index], dirty(&again));
        expect_received(index, &again);
    }
}

static void check_nothing_is_complete(struct family family)
{
    int index = -7, completed = -7;

    EXPECT(!family.one(&requests[FIRST], MPI_STATUS_IGNORE));
    EXPECT(!family.any(REQUESTS, &index, MPI_STATUS_IGNORE));
    EXPECT_EQ(index, MPI_UNDEFINED);
    EXPECT(!family.all(REQUESTS));
    family.some(REQUESTS, requests, &completed, indices, statuses);
    EXPECT_EQ(completed, 0);
}

static void check_one_and_any(struct family family)
{
    int index = -7;
    MPI_Status status;

    send_to(THIRD, 1);
    while (!family.any(REQUESTS, &index, dirty(&status)))
        continue;
    EXPECT_EQ(index, THIRD);
    expect_completed(family, THIRD, &status);
    for (int i = FIRST; i <= SECOND; i++) {
        send_to(i, 1);
        while (!family.one(&requests[i], dirty(&status)))
            continue;
        /* Only calls that return several statuses may write the error field. */
        EXPECT_EQ(status.MPI_ERROR, 0x5a5a5a5a);
        expect_completed(family, i, &status);
    }
}

static void check_some(struct family family)
{
    int completed = 0;

    send_to(FIRST, 1);
    send_to(THIRD, 1);
    await_without_freeing(FIRST);
    await_without_freeing(THIRD);
    family.some(REQUESTS, requests, &completed, indices, dirty_statuses());
    EXPECT_EQ(completed, 2);
    EXPECT_EQ(1 << indices[0] | 1 << indices[1], 1 << FIRST | 1 << THIRD);
    for (int i = 0; i < completed; i++)
        expect_completed(family, indices[i], &statuses[i]);
    send_to(SECOND, 1);
    do
        family.some(REQUESTS, requests, &completed, indices, dirty_statuses());
    while (completed == 0 && !family.blocks);
    EXPECT_EQ(completed, 1);
    EXPECT_EQ(indices[0], SECOND);
    expect_completed(family, SECOND, &statuses[0]);
}

static void check_all(struct family family)
{
    send_to(FIRST, 1);
    send_to(SECOND, 1);
    await_without_freeing(FIRST);
    if (!family.blocks) {
        EXPECT(!family.all(REQUESTS));
        EXPECT_NE(requests[FIRST], MPI_REQUEST_NULL);
    }
    send_to(THIRD, 1);
    while (!family.all(REQUESTS))
        continue;
    expect_empty(&statuses[NULL_ONE]);
    expect_empty(&statuses[INACTIVE_ONE]);
    for (int i = FIRST; i <= THIRD; i++)
        expect_completed(family, i, &statuses[i]);
}

static void check_active_requests(struct family family)
{
    void (*const checks[])(struct family) = {check_one_and_any, check_some, check_all};

    for (int i = 0; i < LENGTH(checks); i++) {
        memset(cells, 0, sizeof cells);
        post_receives();
        if (!family.blocks)
            check_nothing_is_complete(family);
        checks[i](family);
        MPI_Request_free(&requests[INACTIVE_ONE]);
    }
}

static void check_idle_requests(struct family family)
{
    MPI_Status status;

    post_idle_requests();
    for (int count = 0; count <= REQUESTS; count++) {
        int index = -7, completed = -7;

        context("%d requests", count);
        EXPECT(family.any(count, &index, dirty(&status)));
        EXPECT_EQ(index, MPI_UNDEFINED);
        expect_empty(&status);
        family.some(count, requests, &completed, indices, statuses);
        EXPECT_EQ(completed, MPI_UNDEFINED);
        EXPECT(family.all(count));
        for (int i = 0; i < count; i++) {
            expect_empty(&statuses[i]);
            EXPECT(family.one(&requests[i], dirty(&status)));
            expect_empty(&status);
        }
    }
    EXPECT_OK(MPI_Request_free(&requests[INACTIVE_ONE]));
}

CASE(waits_complete_active_requests, .ranks = {1, 2})
{
    check_active_requests(WAIT);
}

CASE(waits_return_at_once_on_null_and_inactive_requests, .ranks = {1})
{
    check_idle_requests(WAIT);
}

CASE(tests_complete_only_what_has_arrived, .ranks = {1, 2})
{
    check_active_requests(TEST);
}

CASE(tests_succeed_on_null_and_inactive_requests, .ranks = {1})
{
    check_idle_requests(TEST);
}

CASE(get_status_reports_one_request_and_keeps_it, .ranks = {1, 2})
{
    MPI_Status status;

    post_receives();
    EXPECT(inspect_one(&requests[NULL_ONE], dirty(&status)));
    expect_empty(&status);
    for (int i = FIRST; i <= THIRD; i++) {
        EXPECT(!inspect_one(&requests[i], MPI_STATUS_IGNORE));
        send_to(i, 1);
        while (!inspect_one(&requests[i], dirty(&status)))
            continue;
        expect_completed((struct family){.frees = false}, i, &status);
    }
    MPI_Request_free(&requests[INACTIVE_ONE]);
}

#if MPI_VERSION >= 5
static bool inspect_any(int count, int *index, MPI_Status *status)
{
    RETURN_FLAG(MPI_Request_get_status_any(count, requests, index, &flag, status));
}

static bool inspect_all(int count)
{
    RETURN_FLAG(MPI_Request_get_status_all(count, requests, &flag, dirty_statuses()));
}

static int inspect_some(int count, MPI_Request *list, int *completed, int *found, MPI_Status *results)
{
    return MPI_Request_get_status_some(count, list, completed, found, results);
}

static const struct family INSPECT = {inspect_one, inspect_any, inspect_all, inspect_some, false, false};

CASE(get_status_reports_several_requests_and_keeps_them, .ranks = {1, 2})
{
    check_active_requests(INSPECT);
}

CASE(get_status_succeeds_on_null_and_inactive_requests, .ranks = {1})
{
    check_idle_requests(INSPECT);
}
#endif

/* Leaves all three receives complete, the second with a truncated message. */
static void fail_the_second(void)
{
    errors_return();
    post_receives();
    for (int i = FIRST; i <= THIRD; i++)
        send_to(i, i == SECOND ? 2 : 1);
    await_without_freeing(THIRD);
}

static void finish_the_others(void)
{
    EXPECT_OK(MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE));
    MPI_Request_free(&requests[INACTIVE_ONE]);
}

/* A call may stop at the failure, and leave other requests pending. */
static void expect_error_field(int index, MPI_Status *status)
{
    int class = -1;

    MPI_Error_class(status->MPI_ERROR, &class);
    if (class == MPI_ERR_PENDING && index != SECOND)
        EXPECT_OK(MPI_Wait(&requests[index], status));
    else
        EXPECT_EQ(class, index == SECOND ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    if (index != SECOND)
        expect_received(index, status);
    EXPECT_EQ(requests[index], MPI_REQUEST_NULL);
}

CASE(calls_on_all_put_each_error_in_its_status, .ranks = {2})
{
    for (int tests = 0; tests < 2; tests++) {
        int flag;

        fail_the_second();
        dirty_statuses();
        if (tests)
            EXPECT_CLASS(MPI_Testall(REQUESTS, requests, &flag, statuses), MPI_ERR_IN_STATUS);
        else
            EXPECT_CLASS(MPI_Waitall(REQUESTS, requests, statuses), MPI_ERR_IN_STATUS);
        EXPECT_EQ(statuses[NULL_ONE].MPI_ERROR, MPI_SUCCESS);
        for (int i = FIRST; i <= THIRD; i++)
            expect_error_field(i, &statuses[i]);
        MPI_Request_free(&requests[INACTIVE_ONE]);
    }
}

CASE(calls_on_some_put_each_error_in_its_status, .ranks = {2})
{
    for (int tests = 0; tests < 2; tests++) {
        int completed = 0;

        fail_the_second();
        EXPECT_CLASS((tests ? TEST : WAIT).some(REQUESTS, requests, &completed, indices, dirty_statuses()),
                     MPI_ERR_IN_STATUS);
        EXPECT_EQ(completed, 3);
        for (int i = 0; i < completed; i++)
            expect_error_field(indices[i], &statuses[i]);
        MPI_Request_free(&requests[INACTIVE_ONE]);
    }
}

CASE(calls_on_one_or_any_return_the_error_itself, .ranks = {2})
{
    int flag = 0, index = -7;

    fail_the_second();
    EXPECT_CLASS(MPI_Waitany(1, &requests[SECOND], &index, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_EQ(index, 0);
    finish_the_others();
    fail_the_second();
    EXPECT_CLASS(MPI_Testany(1, &requests[SECOND], &index, &flag, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT(flag);
    finish_the_others();
    fail_the_second();
    EXPECT_CLASS(MPI_Test(&requests[SECOND], &flag, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_EQ(requests[SECOND], MPI_REQUEST_NULL);
    finish_the_others();
}

/* Open MPI returns success. */
CASE(an_error_is_reported_even_if_statuses_are_ignored, .ranks = {2}, .wrong_peers = PEER_OPEN_MPI)
{
    fail_the_second();
    EXPECT_CLASS(MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    MPI_Request_free(&requests[INACTIVE_ONE]);
}

CASE(a_requests_error_goes_to_its_own_communicators_handler, .ranks = {2})
{
    const int out[2] = {0};
    int in;
    MPI_Request request;
    MPI_Comm lenient;

    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    MPI_Irecv(&in, 1, MPI_INT, OTHER, 0, lenient, &request);
    MPI_Send(out, 2, MPI_INT, OTHER, 0, lenient);
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    MPI_Comm_free(&lenient);
}
