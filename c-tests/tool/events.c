/* The events of requests and messages, and how they are delivered. */
#include <pthread.h>

#include "tool.h"

#if MPI_VERSION >= 4
struct data {
    unsigned long long request;
    MPI_Count bytes;
    int peer, tag, is_send;
};

static MPI_T_event_registration listen_to(const char *suffix, MPI_Comm comm, MPI_T_event_cb_function *callback)
{
    char name[128];
    int index;
    MPI_T_event_registration registration;

    snprintf(name, sizeof name, "pml_%s", suffix);
    EXPECT_EQ(MPI_T_event_get_index(name, &index), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_event_handle_alloc(index, &comm, MPI_INFO_NULL, &registration), MPI_SUCCESS);
    EXPECT_OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, (void *)suffix, callback));
    return registration;
}

static const char *const EVENTS[] = {
    "request_activated", "request_matched_unexpected", "request_inserted_in_posted_queue",
    "request_removed_from_posted_queue", "request_transfer_began", "request_transfer_ended", "request_completed",
    "request_notified", "message_arrived", "message_matched_posted", "message_inserted_in_unexpected_queue",
    "message_removed_from_unexpected_queue"};

static char story[2048];
static struct data told[32];
static int events_told;
static MPI_Count last_time;
static MPI_T_event_instance last_instance;

/* Adds the event's name, without its first word, to the story. */
static void tell(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *name)
{
    MPI_Count time, now;
    int source = -1, tag;

    (void)registration, (void)safety;
    EXPECT_LE(events_told, LENGTH(told) - 1);
    sprintf(story + strlen(story), "%s ", strchr(name, '_') + 1);
    EXPECT_OK(MPI_T_event_copy(instance, &told[events_told]));
    EXPECT_OK(MPI_T_event_read(instance, 3, &tag));
    EXPECT_EQ(tag, told[events_told++].tag);
    EXPECT_EQ(MPI_T_event_read(instance, 5, &tag), MPI_T_ERR_INVALID_INDEX);
    MPI_T_event_get_source(instance, &source);
    MPI_T_event_get_timestamp(instance, &time);
    EXPECT_OK(MPI_T_source_get_timestamp(source, &now));
    EXPECT(last_time <= time && time <= now);
    last_time = time, last_instance = instance;
}

static void listen_to_all(void)
{
    start_tools();
    for (int i = 0; i < LENGTH(EVENTS); i++)
        listen_to(EVENTS[i], WORLD, tell);
}

CASE(a_posted_receive_and_its_send_tell_their_stories, .ranks = {2}, .ferrule_only = true)
{
    int cells[5] = {0};
    MPI_Request request;

    listen_to_all();
    if (rank == 0) {
        await_flag("posted");
        MPI_Send(cells, 3, MPI_INT, 1, 7, WORLD);
    } else {
        MPI_Irecv(cells, 5, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        raise_flag("posted");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    /* Neither a collective nor another communicator shows. */
    MPI_Barrier(WORLD);
    MPI_Sendrecv_replace(cells, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    EXPECT_EQ(MPI_T_event_copy(last_instance, &told[31]), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_finalize();

    const struct data first = told[0], last = told[events_told - 1];
    if (rank == 0) {
        EXPECT_STR_EQ(story, "activated completed notified ");
    } else {
        EXPECT_STR_EQ(story, "activated inserted_in_posted_queue arrived removed_from_posted_queue matched_posted "
                             "completed notified ");
        EXPECT(first.bytes == 20 && first.peer == MPI_ANY_SOURCE && first.tag == MPI_ANY_TAG && told[2].request == 0);
    }
    EXPECT(first.request != 0 && last.request == first.request);
    EXPECT(last.bytes == 12 && last.peer == 1 - rank && last.tag == 7 && last.is_send == (rank == 0));
}

CASE(an_unexpected_rendezvous_tells_its_story, .ranks = {2}, .ferrule_only = true, .variants = {"nocma"})
{
    char *data = zeroed(4, MIB);

    listen_to_all();
    if (rank == 0) {
        await_flag("listening");
        MPI_Send(data, 4 * MIB, MPI_BYTE, 1, 0, WORLD);
    } else {
        raise_flag("listening");
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(data, 4 * MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_T_finalize();
    EXPECT_STR_EQ(story, rank == 0 ? "activated transfer_began transfer_ended completed notified "
                                   : "arrived inserted_in_unexpected_queue activated removed_from_unexpected_queue "
                                     "matched_unexpected transfer_began transfer_ended completed notified ");
    free(data);
}

CASE(finalize_delivers_the_last_events, .ranks = {1}, .own_init = true, .ferrule_only = true)
{
    MPI_Init(NULL, NULL);
    rank = 0;
    start_tools();
    listen_to("request_notified", WORLD, tell);
    send_to_self(1, 0);
    MPI_Finalize();
    EXPECT_STR_EQ(story, "notified notified ");
    MPI_T_finalize();
}

static long calls, dropped, calls_when_freed = -1;
static int burst;

/* The first call sends `burst` messages. No call may begin inside another. */
static void count(MPI_T_event_instance instance, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state)
{
    static _Atomic int inside;

    (void)instance, (void)registration, (void)safety, (void)state;
    EXPECT_EQ(inside++, 0);
    if (calls++ == 0)
        for (int i = 0; i < burst; i++)
            send_to_self(0, 1);
    inside--;
}

static void on_dropped(MPI_Count events, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety,
                       void *state)
{
    (void)registration, (void)safety;
    EXPECT(source == 0 && strcmp(state, "message_arrived") == 0);
    dropped += events;
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state)
{
    (void)registration, (void)safety;
    *(long *)state = calls;
}

CASE(a_callback_may_communicate_and_a_flood_is_reported_as_dropped, .ranks = {1}, .ferrule_only = true)
{
    start_tools();
    MPI_T_event_registration registration = listen_to("message_arrived", WORLD, count);
    MPI_T_event_set_dropped_handler(registration, on_dropped);
    burst = 70000;
    send_to_self(0, 0);
    MPI_T_event_handle_free(registration, &calls_when_freed, on_free);
    EXPECT_GE(dropped, 1);
    EXPECT_EQ(calls_when_freed + dropped, 1 + burst);
    send_to_self(0, 0);
    EXPECT_EQ(MPI_T_event_handle_free(registration, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_finalize();
    EXPECT_EQ(calls, calls_when_freed);
}

static void *send_many(void *tag)
{
    for (int i = 0; i < 500; i++)
        send_to_self(8, (int)(intptr_t)tag);
    return NULL;
}

CASE(threads_lose_no_events, .ranks = {1}, .threads = MPI_THREAD_MULTIPLE, .ferrule_only = true)
{
    pthread_t threads[4];

    start_tools();
    listen_to("request_completed", WORLD, count);
    for (intptr_t i = 0; i < LENGTH(threads); i++)
        pthread_create(&threads[i], NULL, send_many, (void *)i);
    for (int i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    MPI_T_finalize();
    EXPECT_EQ(calls, 2 * 500 * LENGTH(threads));
}

CASE(the_least_restricted_callback_runs, .ranks = {1}, .ferrule_only = true)
{
    start_tools();
    MPI_T_event_registration registration = listen_to("message_arrived", WORLD, tell);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, NULL, count);
    send_to_self(0, 0);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, NULL);
    EXPECT(events_told == 1 && calls == 0);
    send_to_self(0, 0);
    MPI_T_finalize();
    EXPECT(events_told == 1 && calls == 1);
}

static void expect_empty(MPI_Info *info)
{
    int keys;
    MPI_Info_get_nkeys(*info, &keys);
    EXPECT_EQ(keys, 0);
    MPI_Info_free(info);
}

CASE(the_source_is_the_clock_and_hints_are_ignored, .ranks = {1}, .ferrule_only = true)
{
    int sources;
    MPI_Count per_second, most, ticks;
    MPI_T_source_order order;
    MPI_Info hints, used;
    MPI_Comm null = MPI_COMM_NULL;

    start_tools();
    MPI_T_source_get_num(&sources);
    EXPECT_OK(MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, &order, &per_second, &most, &used));
    EXPECT(sources == 1 && order == MPI_T_SOURCE_ORDERED);
    expect_empty(&used);
    const double before = MPI_Wtime();
    MPI_T_source_get_timestamp(0, &ticks);
    EXPECT(before - 1e-6 <= (double)ticks / per_second && (double)ticks / per_second <= MPI_Wtime() + 1e-6);
    EXPECT_EQ(MPI_T_source_get_timestamp(1, &ticks), MPI_T_ERR_INVALID_INDEX);

    MPI_T_event_registration registration = listen_to("message_arrived", WORLD, tell);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "colour", "blue");
    EXPECT_OK(MPI_T_event_handle_set_info(registration, hints));
    EXPECT_OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_NONE, hints));
    MPI_Info_free(&hints);
    MPI_T_event_handle_get_info(registration, &used);
    expect_empty(&used);
    MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_NONE, &used);
    expect_empty(&used);
    EXPECT_EQ(MPI_T_event_handle_alloc(0, &null, MPI_INFO_NULL, &registration), MPI_T_ERR_INVALID);
    EXPECT_EQ(MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration), MPI_T_ERR_INVALID);
    EXPECT_EQ(MPI_T_event_handle_alloc(-1, NULL, MPI_INFO_NULL, &registration), MPI_T_ERR_INVALID_INDEX);
    MPI_T_finalize();
}
#endif
