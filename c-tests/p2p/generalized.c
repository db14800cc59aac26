/* Generalized requests: the user completes them, and the library calls back. */
#include "message.h"

#include <pthread.h>

struct task {
    MPI_Request request;
    char calls[16]; /* q for query, f for free, c and C for cancel before and after completion */
    int query_code, free_code;
};

static void note(struct task *task, char call)
{
    const size_t used = strlen(task->calls);
    EXPECT_LE(used, sizeof task->calls - 2);
    task->calls[used] = call;
}

/* Calls MPI from inside the callback, as every real one does. */
static int on_query(void *state, MPI_Status *status)
{
    struct task *task = state;

    note(task, 'q');
    status->MPI_SOURCE = 3;
    status->MPI_TAG = 4;
    MPI_Status_set_elements(status, MPI_BYTE, 5);
    MPI_Status_set_cancelled(status, task->calls[0] == 'c');
    return task->query_code;
}

static int on_free(void *state)
{
    struct task *task = state;
    note(task, 'f');
    return task->free_code;
}

static int on_cancel(void *state, int complete)
{
    note(state, complete ? 'C' : 'c');
    return MPI_SUCCESS;
}

static MPI_Request start(struct task *task)
{
    MPI_Grequest_start(on_query, on_free, on_cancel, task, &task->request);
    return task->request;
}

CASE(waiting_queries_and_then_frees, .ranks = {1})
{
    struct task task = {0};
    MPI_Request request = start(&task);
    MPI_Status status;

    expect_pending(&request);
    MPI_Grequest_complete(request);
    EXPECT_STR_EQ(task.calls, "");
    MPI_Wait(&request, dirty(&status));
    EXPECT_STR_EQ(task.calls, "qf");
    EXPECT_EQ(request, MPI_REQUEST_NULL);
    expect_envelope(&status, 3, 4, 5);
    EXPECT(!was_cancelled(&status));
}

CASE(the_query_has_a_status_even_if_the_caller_ignores_it, .ranks = {1})
{
    struct task task = {0};
    MPI_Request request = start(&task);
    int done = 0;

    MPI_Grequest_complete(request);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    EXPECT(done);
    EXPECT_STR_EQ(task.calls, "qf");
}

CASE(get_status_queries_without_freeing, .ranks = {1})
{
    struct task task = {0};
    MPI_Request request = start(&task);
    MPI_Status status;
    int done = 0;

    MPI_Grequest_complete(request);
    MPI_Request_get_status(request, &done, dirty(&status));
    EXPECT(done);
    expect_envelope(&status, 3, 4, 5);
    EXPECT_STR_EQ(task.calls, "q");
    MPI_Wait(&request, &status);
    EXPECT_STR_EQ(task.calls, "qqf");
}

CASE(the_later_of_free_and_complete_calls_back, .ranks = {1})
{
    struct task early = {0}, late = {0};
    MPI_Request requests[] = {start(&early), start(&late)};

    MPI_Grequest_complete(late.request);
    MPI_Request_free(&requests[1]);
    EXPECT_STR_EQ(late.calls, "f");
    MPI_Request_free(&requests[0]);
    EXPECT_STR_EQ(early.calls, "");
    MPI_Grequest_complete(early.request);
    EXPECT_STR_EQ(early.calls, "f");
}

CASE(cancel_says_whether_the_request_was_complete, .ranks = {1})
{
    struct task task = {0};
    MPI_Request request = start(&task);
    MPI_Status status;

    MPI_Cancel(&request);
    expect_pending(&request);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    MPI_Wait(&request, dirty(&status));
    EXPECT_STR_EQ(task.calls, "cCqf");
    EXPECT(was_cancelled(&status));
}

/* Open MPI drops the free callback's error. */
CASE(a_callbacks_error_is_the_calls_error, .ranks = {1}, .wrong_peers = PEER_OPEN_MPI)
{
    struct task good = {0}, bad_query = {.query_code = MPI_ERR_OTHER}, bad_free = {.free_code = MPI_ERR_ARG};
    MPI_Request requests[] = {start(&good), start(&bad_query), start(&bad_free)};
    MPI_Status statuses[2];

    errors_return();
    for (int i = 0; i < LENGTH(requests); i++)
        MPI_Grequest_complete(requests[i]);
    EXPECT_CLASS(MPI_Wait(&requests[2], MPI_STATUS_IGNORE), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    EXPECT_OK(statuses[0].MPI_ERROR);
    EXPECT_CLASS(statuses[1].MPI_ERROR, MPI_ERR_OTHER);
}

static void *complete_later(void *state)
{
    const struct task *task = state;
    nap(50);
    MPI_Grequest_complete(task->request);
    return NULL;
}

CASE(another_thread_wakes_the_waiter, .ranks = {1, 2}, .threads = MPI_THREAD_MULTIPLE)
{
    struct task task = {0};
    MPI_Request requests[] = {MPI_REQUEST_NULL, start(&task)};
    pthread_t thread;
    int index = -1;

    MPI_Irecv(NULL, 0, MPI_BYTE, rank, 0, WORLD, &requests[0]);
    EXPECT_EQ(pthread_create(&thread, NULL, complete_later, &task), 0);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    EXPECT_EQ(index, 1);
    EXPECT_STR_EQ(task.calls, "qf");
    MPI_Send(NULL, 0, MPI_BYTE, rank, 0, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}
