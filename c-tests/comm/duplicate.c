/* Duplicates: their own messages, and what they inherit. */
#include <pthread.h>

#include "members.h"

CASE(a_duplicate_keeps_its_messages_apart, .ranks = {2})
{
    MPI_Comm comms[3] = {WORLD};
    MPI_Request requests[3];
    const int values[] = {10, 11, 12};

    MPI_Comm_dup(WORLD, &comms[1]);
    MPI_Comm_dup(comms[1], &comms[2]);
    EXPECT_EQ(comparison_of(comms[1], comms[1]), MPI_IDENT);
    EXPECT_EQ(comparison_of(WORLD, comms[2]), MPI_CONGRUENT);
    EXPECT_EQ(comparison_of(WORLD, MPI_COMM_SELF), MPI_UNEQUAL);
    for (int i = 0; i < 3; i++)
        MPI_Isend(&values[i], 1, MPI_INT, 1 - rank, 0, comms[i], &requests[i]);
    for (int i = 2, got; i >= 0; i--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        EXPECT_EQ(got, values[i]);
    }
    for (int i = 0; i < 3; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    expect_and_free(comms[1], "01");
    expect_and_free(comms[2], "01");
}

CASE(a_nonblocking_duplicate_shows_the_original_as_it_was_at_the_call, .ranks = {3})
{
    MPI_Comm original, copy;
    MPI_Request request;
    MPI_Errhandler handler;
    int key, found, before, after;
    void *value;

    MPI_Comm_dup(WORLD, &original);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(original, key, &before);
    MPI_Comm_set_errhandler(original, MPI_ERRORS_RETURN);
    /* Rank 0 starts last, so the others' calls cannot have waited for it. */
    for (int other = 1; rank == 0 && other < size; other++)
        MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(original, &copy, &request);
    MPI_Comm_set_attr(original, key, &after);
    MPI_Send(NULL, 0, MPI_INT, rank ? 0 : MPI_PROC_NULL, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&original);
    MPI_Comm_get_attr(copy, key, &value, &found);
    EXPECT(found && value == &before);
    MPI_Comm_get_errhandler(copy, &handler);
    EXPECT_EQ(handler, MPI_ERRORS_RETURN);
    MPI_Comm_free_keyval(&key);
    expect_and_free(copy, "012");
}

static int fail_in_rank_0(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    (void)comm, (void)key, (void)state, (void)in, (void)out;
    *flag = 0;
    return rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

CASE(a_copy_callback_that_fails_in_one_rank_strands_no_other, .ranks = {3}, .ferrule_only = true)
{
    MPI_Comm copy;
    int key;

    errors_return();
    MPI_Comm_create_keyval(fail_in_rank_0, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    EXPECT_CLASS(MPI_Comm_dup(WORLD, &copy), rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS);
    EXPECT_EQ(copy == MPI_COMM_NULL, rank == 0);
    if (rank != 0)
        MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_dup(WORLD, &copy);
    expect_and_free(copy, "012");
}

CASE(a_transfer_outlives_its_communicator, .ranks = {2})
{
    char *data = zeroed(MIB, 1);
    MPI_Request request;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) {
        fill(data, MIB, 3);
        MPI_Isend(data, MIB, MPI_BYTE, 1, 0, comm, &request);
    } else {
        MPI_Irecv(data, MIB, MPI_BYTE, 0, 0, comm, &request);
    }
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_FILLED(data, MIB, 3);
    free(data);
}

#if MPI_VERSION >= 4
CASE(hints_are_set_one_by_one_and_never_inherited, .ranks = {2})
{
    const char *tag = "mpi_assert_no_any_tag", *source = "mpi_assert_no_any_source";
    MPI_Info no_tag = info_with(tag, "true"), no_source = info_with(source, "true");
    MPI_Comm first, second, plain;
    MPI_Request request;

    MPI_Info_set(no_tag, "unheard_of", "true");
    MPI_Comm_dup_with_info(WORLD, no_tag, &first);
    EXPECT_STR_EQ(hint_of(first, tag), "true");
    EXPECT_STR_EQ(hint_of(first, source), "false");
    EXPECT_STR_EQ(hint_of(first, "unheard_of"), "");
    MPI_Comm_idup_with_info(first, no_source, &second, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_STR_EQ(hint_of(second, tag), "false");
    MPI_Comm_set_info(second, no_tag);
    EXPECT_STR_EQ(hint_of(second, tag), "true");
    EXPECT_STR_EQ(hint_of(second, source), "true");
    MPI_Comm_dup(second, &plain);
    EXPECT_STR_EQ(hint_of(plain, source), "false");
    MPI_Info_free(&no_tag);
    MPI_Info_free(&no_source);
    expect_and_free(first, "01");
    expect_and_free(second, "01");
    expect_and_free(plain, "01");
}
#endif

enum { THREADS = 4 };
static MPI_Comm parents[THREADS];

static void *make_many(void *argument)
{
    const int thread = (int)(intptr_t)argument;
    MPI_Group reversed = part_of(parents[thread], 3, (int[]){2, 1, 0});

    for (int round = 0; round < 10; round++) {
        MPI_Comm made[3];
        MPI_Comm_dup(parents[thread], &made[0]);
        MPI_Comm_split(parents[thread], 0, -rank, &made[1]);
        MPI_Comm_create_group(WORLD, reversed, thread, &made[2]);
        for (int i = 0; i < 3; i++) {
            int own, got, sent = 100 * thread + 10 * round + i;
            MPI_Comm_rank(made[i], &own);
            EXPECT_EQ(own, i ? 2 - rank : rank);
            MPI_Sendrecv(&sent, 1, MPI_INT, (own + 1) % 3, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, 0, made[i],
                         MPI_STATUS_IGNORE);
            EXPECT_EQ(got, sent);
            MPI_Comm_free(&made[i]);
        }
    }
    MPI_Group_free(&reversed);
    return NULL;
}

CASE(threads_make_communicators_at_once, .ranks = {3}, .threads = MPI_THREAD_MULTIPLE, .seconds = 180)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &parents[i]);
    for (intptr_t i = 0; i < THREADS; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, make_many, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&parents[i]);
}
