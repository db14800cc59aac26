/* Operations under way. They are completed in any order by every wait and test call, and checked as each completes. */
#include "random.h"

#include <sched.h>
#include <stdarg.h>

enum method { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS, GET_STATUSES, METHODS };

struct task *task_new(const char *format, ...)
{
    struct task *task = allocate(sizeof *task);
    *task = (struct task){.request = MPI_REQUEST_NULL};
    va_list values;
    va_start(values, format);
    vsnprintf(task->what, sizeof task->what, format, values);
    va_end(values);
    doing("%s", task->what);
    size_t used = strlen(task->what);
    snprintf(task->what + used, sizeof task->what - used, ", from action %d", actor.action);
    return task;
}

void task_expect(struct task *task, int source, int tag, int elements)
{
    task->has_envelope = task->has_count = true;
    task->source = source;
    task->tag = tag;
    task->elements = elements;
}

static void check_status(const struct task *task, const MPI_Status *status)
{
    if (status && task->has_envelope) {
        int cancelled;
        MPI_Test_cancelled(status, &cancelled);
        EXPECT(cancelled, false, task->what);
        EXPECT(status->MPI_SOURCE, task->source, task->what);
        EXPECT(status->MPI_TAG, task->tag, task->what);
    }
    if (status && task->has_count) {
        const struct layout *layout = (task->in ? task->in : task->out)->layout;
        int count, elements;
        MPI_Get_count(status, layout->type, &count);
        MPI_Get_elements(status, layout->type, &elements);
        EXPECT(elements, task->elements, task->what);
        EXPECT(count, elements % layout->elements ? MPI_UNDEFINED : elements / layout->elements, task->what);
    }
}

/* The status is null if the call gave none. */
void task_check(struct task *task, const MPI_Status *status)
{
    check_status(task, status);
    buffer_check(task->in, task->what);
    buffer_check(task->out, task->what);
}

void task_end(struct task *task, const MPI_Status *status)
{
    task_check(task, status);
    EXPECT(task->request != MPI_REQUEST_NULL, task->persistent, task->what);
    if (task->persistent)
        MPI_Request_free(&task->request);
    buffer_free(task->in);
    buffer_free(task->out);
    free(task->arguments);
    free(task);
}

/* Completes and checks it, and keeps it for another round. */
void task_wait(struct task *task)
{
    MPI_Status status;
    if (one_in(&actor.whim, 4))
        for (int done = false; MPI_Test(&task->request, &done, &status), !done;)
            sched_yield();
    else
        MPI_Wait(&task->request, &status);
    task_check(task, &status);
}

void task_defer(struct task *task)
{
    actor.tasks = realloc(actor.tasks, (actor.task_count + 1) * sizeof *actor.tasks);
    if (!actor.tasks)
        fail("no memory for a task");
    actor.tasks[actor.task_count++] = task;
}

/* The calls that look without completing. Returns how many are done. */
static int peek(enum method method, int length, MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int done;
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
    if (method == GET_STATUSES)
        switch (below(&actor.whim, 3)) {
        case 0: MPI_Request_get_status_all(length, requests, &done, statuses); return done ? length : 0;
        case 1: MPI_Request_get_status_any(length, requests, indices, &done, statuses); return done;
        default: MPI_Request_get_status_some(length, requests, &done, indices, statuses); return done;
        }
#else
    (void)method, (void)length, (void)indices;
#endif
    MPI_Request_get_status(requests[0], &done, statuses);
    return done;
}

/* Makes one call on some of the tasks. Returns how many it completed. */
static int complete_some(enum method method)
{
    int total = actor.task_count, length = one_in(&actor.whim, 2) ? total : between(&actor.whim, 1, total);
    int chosen[total], indices[length], done = 0, flag;
    MPI_Request requests[length];
    MPI_Status statuses[length];
    bool ignored = method < GET_STATUS && one_in(&actor.whim, 8);
    MPI_Status *one = ignored ? MPI_STATUS_IGNORE : statuses, *many = ignored ? MPI_STATUSES_IGNORE : statuses;
    shuffle(&actor.whim, chosen, total);
    memset(statuses, 0x55, sizeof statuses);
    for (int i = 0; i < length; i++) {
        requests[i] = actor.tasks[chosen[i]]->request;
        indices[i] = i;
        /* With a persistent request, MPICH's MPI_Testall may fail and MPI_Request_get_status gives no status. */
        if (options.spares_mpich && actor.tasks[chosen[i]]->persistent && (method == TESTALL || method >= GET_STATUS))
            method = TESTSOME;
    }
    switch (method) {
    case WAIT: MPI_Wait(requests, one), done = 1; break;
    case WAITALL: MPI_Waitall(length, requests, many), done = length; break;
    case WAITANY: MPI_Waitany(length, requests, indices, one), done = 1; break;
    case WAITSOME: MPI_Waitsome(length, requests, &done, indices, many); break;
    case TEST: MPI_Test(requests, &done, one); break;
    case TESTALL: MPI_Testall(length, requests, &flag, many), done = flag ? length : 0; break;
    case TESTANY: MPI_Testany(length, requests, indices, &done, one); break;
    case TESTSOME: MPI_Testsome(length, requests, &done, indices, many); break;
    default: done = peek(method, length, requests, indices, statuses); break;
    }
    if (done < (method < TEST) || done > length)
        fail("a wait or test of %d active requests completed %d", length, done);
    for (int i = 0; i < done; i++) {
        int index = indices[i];
        if (index < 0 || index >= length || !actor.tasks[chosen[index]])
            fail("a wait or test of %d requests gave the index %d, out of range or twice", length, index);
        struct task *task = actor.tasks[chosen[index]];
        if (method >= GET_STATUS) {
            check_status(task, &statuses[i]);
            MPI_Test(&requests[index], &flag, &statuses[i]);
            EXPECT(flag, true, task->what);
        }
        task->request = requests[index];
        task_end(task, ignored ? NULL : &statuses[i]);
        actor.tasks[chosen[index]] = NULL;
    }
    for (int i = 0; i < length; i++)
        if (actor.tasks[chosen[i]] && actor.tasks[chosen[i]]->request != requests[i])
            fail("%s: a call changed the request without reporting it", actor.tasks[chosen[i]]->what);
    actor.task_count = 0;
    for (int i = 0; i < total; i++)
        if (actor.tasks[i])
            actor.tasks[actor.task_count++] = actor.tasks[i];
    return done;
}

void poll_tasks(void)
{
    if (actor.task_count > 0)
        complete_some(between(&actor.whim, TEST, METHODS - 1));
}

/* Every rank must have been given its part in them by now, so no batch may be open. */
void finish_tasks(void)
{
    doing("completing %d requests", actor.task_count);
    while (actor.task_count > 0) {
        /* One method is kept until it succeeds: each must make progress by itself. */
        enum method method = below(&actor.whim, METHODS);
        while (complete_some(method) == 0)
            sched_yield();
    }
    free(actor.tasks);
    actor.tasks = NULL;
}
