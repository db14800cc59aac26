/* Tables and queues with very many entries, which are added, found and removed in every order. */
#include "../ft/ulfm.h"
#include "../osc/window.h"
#include "../tool/tool.h"

#define EACH(i, n) for (int i = 0; i < (n); i++)

enum { MANY = 9000 };
enum { OLDEST_FIRST, NEWEST_FIRST, SCATTERED, ORDERS };

static int values[2 * MANY];
static MPI_Request requests[MANY];

/* Visits each of 0 to MANY - 1 once as `i` does. */
static int nth(int order, int i)
{
    return order == OLDEST_FIRST ? i : order == NEWEST_FIRST ? MANY - 1 - i : (int)((int64_t)i * 7919 % MANY);
}

static const char *key_named(int number)
{
    static char key[20];
    sprintf(key, "key%d", number);
    return key;
}

static void expect_entry(MPI_Info info, int position, int number, const char *value)
{
    char key[MPI_MAX_INFO_KEY + 1], got[20];
    int found;
    MPI_Info_get_nthkey(info, position, key);
    EXPECT_STR_EQ(key, key_named(number));
    MPI_Info_get(info, key, sizeof got - 1, got, &found);
    EXPECT(found);
    EXPECT_STR_EQ(got, value);
}

CASE(info_keys_keep_their_order_through_deletions, .ranks = {1}, .ferrule_only = true)
{
    MPI_Info info, copy;
    int count;
    MPI_Info_create(&info);
    EACH(order, ORDERS) {
        EACH(i, MANY) MPI_Info_set(info, key_named(i), "old");
        EACH(i, MANY) {
            int k = nth(order, i);
            k % 3 ? MPI_Info_delete(info, key_named(k)) : MPI_Info_set(info, key_named(k), "new");
        }
        MPI_Info_set(info, key_named(1), "last");
        MPI_Info_dup(info, &copy);
        MPI_Info_get_nkeys(copy, &count);
        EXPECT_EQ(count, MANY / 3 + 1);
        EACH(i, MANY / 3) {
            expect_entry(copy, i, 3 * i, "new");
            expect_entry(info, 0, 3 * i, "new");
            MPI_Info_delete(info, key_named(3 * i));
        }
        expect_entry(info, 0, 1, "last");
        MPI_Info_delete(info, key_named(1));
        MPI_Info_free(&copy);
    }
    MPI_Info_free(&info);
}

static int deleted[2 * MANY], deletions;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    deleted[deletions++] = (int)((int *)value - values);
    return MPI_SUCCESS;
}

CASE(attributes_outlive_their_keys_and_go_newest_first, .ranks = {1}, .ferrule_only = true)
{
    static int keys[MANY];
    MPI_Comm comm, copy;
    int *value, found;
    errors_return();
    MPI_Comm_dup(WORLD, &comm);
    EACH(i, MANY) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &values[i]);
    }
    EACH(i, MANY) {
        int k = nth(SCATTERED, i), key = keys[k];
        if (k % 2)
            EXPECT_OK(MPI_Comm_delete_attr(comm, key));
        EXPECT_OK(MPI_Comm_free_keyval(&key));
    }
    EXPECT_EQ(deletions, MANY / 2);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&comm);
    for (int i = 0; i < MANY; i += 2) {
        EXPECT_OK(MPI_Comm_get_attr(copy, keys[i], &value, &found));
        EXPECT(found && value == &values[i]);
    }
    deletions = 0;
    MPI_Comm_free(&copy);
    EXPECT_EQ(deletions, MANY / 2);
    EACH(i, MANY / 2) EXPECT_EQ(deleted[i], MANY - 2 - 2 * i);
    EACH(i, MANY) EXPECT_CLASS(MPI_Comm_get_attr(WORLD, keys[i], &value, &found), MPI_ERR_KEYVAL);
}

#if MPI_VERSION >= 5
static int last_used_code(void)
{
    int *last, found;
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    return *last;
}

CASE(error_classes_know_their_codes, .ranks = {1}, .ferrule_only = true)
{
    int *classes = values, *codes = values + MANY, class, before = last_used_code();
    errors_return();
    EACH(i, MANY) MPI_Add_error_class(&classes[i]);
    EACH(i, MANY) {
        MPI_Add_error_code(classes[i], &codes[i]);
        EXPECT_EQ(last_used_code(), classes[MANY - 1]);
    }
    EACH(i, MANY) {
        int k = nth(SCATTERED, i);
        MPI_Error_class(codes[k], &class);
        EXPECT_EQ(class, classes[k]);
        EXPECT_CLASS(MPI_Remove_error_class(class), MPI_ERR_OTHER);
        EXPECT_OK(MPI_Remove_error_code(codes[k]));
        EXPECT_OK(MPI_Remove_error_class(class));
    }
    EXPECT_EQ(last_used_code(), before);
}
#endif

/* Cancels all but every third request. */
static void cancel_most(int order)
{
    MPI_Status status;
    int cancelled;
    context("order %d", order);
    EACH(i, MANY)
        if (nth(order, i) % 3)
            MPI_Cancel(&requests[nth(order, i)]);
    EACH(i, MANY)
        if (i % 3) {
            MPI_Wait(&requests[i], &status);
            MPI_Test_cancelled(&status, &cancelled);
            EXPECT(cancelled);
        }
}

CASE(receives_that_are_not_cancelled_keep_their_order, .ranks = {1})
{
    EACH(order, ORDERS) {
        EACH(i, MANY) {
            values[i] = -1;
            MPI_Irecv(&values[i], 1, MPI_INT, i % 5 ? 0 : MPI_ANY_SOURCE, 0, WORLD, &requests[i]);
        }
        cancel_most(order);
        for (int i = 0; i < MANY; i += 3)
            MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
        EACH(i, MANY) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            EXPECT_EQ(values[i], i % 3 ? -1 : i);
        }
    }
}

/* With two ranks the receiver is away while the sends start, so most are still queued when they are cancelled. */
CASE(sends_that_are_not_cancelled_keep_their_order, .ranks = {1, 2}, .ferrule_only = true)
{
    int got, found;
    EACH(order, ORDERS) {
        if (rank == 0) {
            EACH(i, MANY) values[i] = i, MPI_Issend(&values[i], 1, MPI_INT, size - 1, 0, WORLD, &requests[i]);
            raise_flag(key_named(order));
            cancel_most(order);
        }
        await_flag(key_named(order));
        MPI_Barrier(WORLD);
        for (int i = 0; i < MANY && rank == size - 1; i += 3) {
            MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(got, i);
        }
        EACH(i, rank == 0 ? MANY : 0) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        EXPECT(!found);
        MPI_Barrier(WORLD);
    }
}

/* Each RTS is retracted, from among as many that stay. */
CASE(a_revocation_ends_only_its_own_sends, .ranks = {2}, .ferrule_only = true)
{
    MPI_Comm comms[2];
    int got;
    errors_return();
    EACH(k, 2) MPI_Comm_dup(WORLD, &comms[k]);
    EACH(i, rank == 0 ? MANY : 0) values[i] = i, MPI_Issend(&values[i], 1, MPI_INT, 1, 0, comms[i % 2], &requests[i]);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        EXPECT_OK(MPIX_Comm_revoke(comms[1]));
        EACH(i, MANY / 2) EXPECT_CLASS(MPI_Wait(&requests[2 * i + 1], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < MANY; i += 2) {
        if (rank == 0) {
            EXPECT_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        } else {
            EXPECT_OK(MPI_Recv(&got, 1, MPI_INT, 0, 0, comms[0], MPI_STATUS_IGNORE));
            EXPECT_EQ(got, i);
        }
    }
    EACH(k, 2) MPI_Comm_free(&comms[k]);
}

/* Reads the next rank's `count` values from `first` on, and gives the class of the outcome. */
static int read_values(struct window w, int first, int count)
{
    int got[2], class, target = next_rank();
    int code = MPI_Get(got, count, MPI_INT, target, w.at[target] + first * (MPI_Aint)sizeof *got, count, MPI_INT, w.win);
    MPI_Error_class(code ? code : MPI_Win_flush(target, w.win), &class);
    EACH(i, class == MPI_SUCCESS ? count : 0) EXPECT_EQ(got[i], first + i + target);
    return class;
}

/* The origin looks now after every change, and now only after thousands. */
CASE(an_origin_follows_what_is_attached, .ranks = {2}, EVERY_PATH, .ferrule_only = true)
{
    struct window w = {.at = zeroed(2, sizeof *w.at)};
    MPI_Aint own;
    EACH(i, MANY + 1) values[i] = i + rank;
    MPI_Get_address(values, &own);
    MPI_Allgather(&own, 1, MPI_AINT, w.at, 1, MPI_AINT, WORLD);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, w.win);
    EACH(order, ORDERS) EACH(step, 2 * MANY) {
        int i = step % MANY, k = nth(order, i), attaches = step < MANY;
        EXPECT_OK(attaches ? MPI_Win_attach(w.win, &values[k], sizeof *values) : MPI_Win_detach(w.win, &values[k]));
        if (i % 3000 >= 5 && i < MANY - 50)
            continue;
        context("order %d, step %d", order, step);
        MPI_Barrier(WORLD);
        EXPECT_EQ(read_values(w, k, 1), attaches ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        EXPECT_EQ(read_values(w, nth(order, i / 2), 1), attaches ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        if (i < MANY - 1) {
            EXPECT_EQ(read_values(w, nth(order, i + 1), 1), attaches ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
        } else if (attaches) {
            EXPECT_EQ(read_values(w, MANY / 2, 2), MPI_SUCCESS);
            EXPECT_EQ(read_values(w, MANY - 1, 2), MPI_ERR_RMA_RANGE);
            EXPECT_CLASS(MPI_Win_attach(w.win, (char *)&values[k] + 1, 1), MPI_ERR_RMA_ATTACH);
        }
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(w.win);
    MPI_Win_free(&w.win);
}

static void message_to_self(MPI_Comm comm)
{
    int got = -1;
    MPI_Sendrecv(&size, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    EXPECT_EQ(got, size);
}

CASE(each_tool_session_counts_from_its_own_start, .ranks = {1}, .ferrule_only = true)
{
    static MPI_T_pvar_session sessions[MANY];
    static MPI_T_pvar_handle handles[MANY];
    start_tools();
    EACH(i, MANY) {
        EXPECT_OK(MPI_T_pvar_session_create(&sessions[i]));
        handles[i] = variable(sessions[i], "btl_self_eager_messages_sent");
        EXPECT_OK(MPI_T_pvar_start(sessions[i], MPI_T_PVAR_ALL_HANDLES));
        message_to_self(WORLD);
    }
    EACH(i, MANY) {
        int k = nth(SCATTERED, i);
        EXPECT_EQ(value_of(sessions[k], handles[k]), MANY - k + i);
        if (k % 2)
            EXPECT_OK(MPI_T_pvar_handle_free(sessions[k], &handles[k]));
        EXPECT_OK(MPI_T_pvar_session_free(&sessions[k]));
        message_to_self(WORLD);
    }
    MPI_T_finalize();
}

#if MPI_VERSION >= 4
static void count_event(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety,
                        void *count)
{
    (void)instance, (void)registration, (void)safety;
    ++*(int *)count;
}

CASE(each_communicator_raises_only_its_own_events, .ranks = {1}, .ferrule_only = true)
{
    enum { COMMS = MANY / 10 };
    static MPI_Comm comms[COMMS];
    static MPI_T_event_registration registrations[COMMS];
    int index;
    start_tools();
    EXPECT_OK(MPI_T_event_get_index("pml_message_arrived", &index));
    EACH(i, COMMS) {
        MPI_Comm_dup(WORLD, &comms[i]);
        EXPECT_OK(MPI_T_event_handle_alloc(index, &comms[i], MPI_INFO_NULL, &registrations[i]));
        EXPECT_OK(MPI_T_event_register_callback(registrations[i], MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, &values[i],
                                                count_event));
    }
    EACH(i, COMMS) {
        EACH(k, i % 3) message_to_self(comms[i]);
        EXPECT_OK(MPI_T_event_handle_free(registrations[i], NULL, NULL));
        message_to_self(comms[i]);
        MPI_Comm_free(&comms[i]);
    }
    EACH(i, COMMS) EXPECT_EQ(values[i], i % 3);
    MPI_T_finalize();
}
#endif
