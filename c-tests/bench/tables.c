/* Probes of growth with the number of objects, or of entries in one object, that are alive at once. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define EACH(i, n) for (int i = 0; i < (n); i++)

/* MPICH has 2,048 communicators and 128 error classes, and a process often has only 1,024 descriptors. */
enum { SIZE = 1000, MOST = 10 * SIZE, FEW = 100, FILES = 30 };

static int keys[MOST], values[2 * MOST];

static void set_attributes(MPI_Comm comm, int n)
{
    EACH(i, n) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &values[i]);
    }
}

static void use_attributes(int n)
{
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    set_attributes(comm, n);
    MPI_Comm_dup(comm, &copy);
    EACH(i, n) {
        int *value, found, k = nth(SCATTERED, i, n);
        MPI_Comm_get_attr(copy, keys[k], &value, &found);
        require(found && value == &values[k], "an attribute is wrong");
        MPI_Comm_delete_attr(comm, keys[k]);
    }
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    EACH(i, n) MPI_Comm_free_keyval(&keys[i]);
}

/* The keys are freed while attributes still use them. */
static void free_keyvals(int n)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    set_attributes(comm, n);
    EACH(i, n) MPI_Comm_free_keyval(&keys[i]), require(keys[i] == MPI_KEYVAL_INVALID, "a key was not freed");
    MPI_Comm_free(&comm);
}

static void info_keys(enum order order, int n)
{
    char key[MPI_MAX_INFO_KEY + 1], value[16];
    MPI_Info info;
    int length, found, count;
    MPI_Info_create(&info);
    EACH(i, n) sprintf(key, "key%d", i), MPI_Info_set(info, key, key);
    EACH(i, n) {
        MPI_Info_get_nthkey(info, nth(order, i, n), key);
        length = sizeof value;
        MPI_Info_get_string(info, key, &length, value, &found);
        require(found && strcmp(key, value) == 0, "a value is wrong");
    }
    EACH(i, n) {
        MPI_Info_get_nthkey(info, (n - i) / 2, key);
        sprintf(key, "key%d", nth(order, i, n));
        MPI_Info_delete(info, key);
    }
    MPI_Info_get_nkeys(info, &count);
    require(count == 0, "a key was not deleted");
    MPI_Info_free(&info);
}

/* Only a library that can remove codes again can repeat this. */
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
static void add_error_codes(int n)
{
    int *last, found, class;
    EACH(i, n) MPI_Add_error_class(&keys[i]);
    EACH(i, n) {
        MPI_Add_error_code(keys[i], &values[i]);
        MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
        MPI_Error_class(values[i], &class);
        require(class == keys[i] && found && *last >= class, "an error class is wrong");
    }
    EACH(i, n) MPI_Remove_error_code(values[i]), MPI_Remove_error_class(keys[i]);
}

static double error_codes(size_t size, long once)
{
    int count = 0;
    (void)once;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (count < 10 * (int)size && MPI_Add_error_class(&keys[count]) == MPI_SUCCESS)
        count++;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    if (count < 10 * (int)size)
        return REFUSED;
    EACH(i, count) MPI_Remove_error_class(keys[count - 1 - i]);
    return growth(add_error_codes, (int)size);
}
#else
static double error_codes(size_t size, long once)
{
    (void)size, (void)once;
    return REFUSED;
}
#endif

static int errors_handled;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    errors_handled++;
}

/* The handlers are freed while communicators still use them. */
static void use_errhandlers(int n)
{
    static MPI_Comm comms[10 * FEW];
    errors_handled = 0;
    EACH(i, n) {
        MPI_Errhandler handler;
        MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
        MPI_Comm_create_errhandler(count_error, &handler);
        MPI_Comm_set_errhandler(comms[i], handler);
        MPI_Errhandler_free(&handler);
    }
    EACH(i, n) MPI_Comm_call_errhandler(comms[i], MPI_ERR_OTHER), MPI_Comm_free(&comms[i]);
    require(errors_handled == n, "a handler was not called");
}

/* Each is made of integers, or is the one before it and an integer more. */
static void make_datatypes(int are_nested, int n)
{
    static MPI_Datatype types[MOST];
    int bytes;
    EACH(i, n) {
        MPI_Datatype parts[] = {are_nested && i > 0 ? types[i - 1] : MPI_INT, MPI_INT};
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8 * (i + 1) + 4 * (i % 2)}, parts, &types[i]);
        if (!are_nested || i == n - 1)
            MPI_Type_commit(&types[i]);
    }
    MPI_Type_size(types[n - 1], &bytes);
    require(bytes == (int)sizeof(int) * (are_nested ? n + 1 : 2), "a type has the wrong size");
    EACH(i, n) MPI_Type_free(&types[nth(SCATTERED, i, n)]);
}

static void make_groups(int n)
{
    static MPI_Group groups[MOST];
    MPI_Group world;
    MPI_Comm_group(WORLD, &world);
    EACH(i, n) MPI_Group_incl(world, 1, &rank, &groups[i]);
    EACH(i, n) {
        int translated = -1;
        MPI_Group_translate_ranks(groups[nth(SCATTERED, i, n)], 1, (int[]){0}, world, &translated);
        require(translated == rank, "a group has the wrong member");
        MPI_Group_free(&groups[nth(SCATTERED, i, n)]);
    }
    MPI_Group_free(&world);
}

static int counter;

/* Each handle has a session of its own. */
static void count_with_handles(int n)
{
    static MPI_T_pvar_session sessions[MOST];
    static MPI_T_pvar_handle handles[MOST];
    int count, failed = 0;
    EACH(i, n) {
        failed |= MPI_T_pvar_session_create(&sessions[i]);
        failed |= MPI_T_pvar_handle_alloc(sessions[i], counter, NULL, &handles[i], &count);
        failed |= MPI_T_pvar_start(sessions[i], MPI_T_PVAR_ALL_HANDLES);
    }
    EACH(i, n) failed |= MPI_T_pvar_handle_free(sessions[i], &handles[i]) | MPI_T_pvar_session_free(&sessions[i]);
    require(!failed, "a call of the tool interface failed");
}

static double tool_handles(size_t size, long once)
{
    int provided, count, class = -1, bind = -1, unused, no_text = 0;
    MPI_Datatype type;
    MPI_T_enum enumeration;
    (void)once;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_get_num(&count);
    for (counter = 0; counter < count; counter++, no_text = 0)
        if (MPI_T_pvar_get_info(counter, NULL, &no_text, &unused, &class, &type, &enumeration, NULL, &no_text, &bind,
                                &unused, &unused, &unused) == MPI_SUCCESS &&
            class == MPI_T_PVAR_CLASS_COUNTER && bind == MPI_T_BIND_NO_OBJECT)
            break;
    double ratio = counter < count ? growth(count_with_handles, (int)size) : REFUSED;
    MPI_T_finalize();
    return ratio;
}

static void attach_regions(enum order order, int n)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    EACH(i, n) MPI_Win_attach(win, &values[2 * nth(order, i, n)], sizeof *values);
    EACH(i, n) MPI_Win_detach(win, &values[2 * nth(order, i, n)]);
    MPI_Win_free(&win);
}

/* Each region is written to just after it is attached, and just before it is detached. */
static void access_regions(int n)
{
    MPI_Aint own, base;
    MPI_Win win;
    MPI_Get_address(values, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, 1 - rank, 0, &base, 1, MPI_AINT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    EACH(step, 2 * n) {
        int k = nth(SCATTERED, step % n, n);
        if (step < n)
            MPI_Win_attach(win, &values[2 * k], sizeof *values);
        MPI_Barrier(WORLD);
        MPI_Put(&step, 1, MPI_INT, 1 - rank, base + 2 * k * (MPI_Aint)sizeof *values, 1, MPI_INT, win);
        MPI_Win_flush(1 - rank, win);
        MPI_Barrier(WORLD);
        MPI_Win_sync(win);
        require(values[2 * k] == step, "wrong data arrived");
        if (step >= n)
            MPI_Win_detach(win, &values[2 * k]);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void make_communicators(int n)
{
    static MPI_Comm comms[10 * FEW];
    EACH(i, n) MPI_Comm_dup(WORLD, &comms[i]);
    EACH(i, n) {
        int sum = i;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
        require(sum == ranks * i, "a sum is wrong");
        MPI_Comm_free(&comms[i]);
    }
}

static void make_windows(int n)
{
    static MPI_Win windows[10 * FEW];
    EACH(i, n) values[i] = -1, MPI_Win_create(&values[i], sizeof *values, 1, MPI_INFO_NULL, WORLD, &windows[i]);
    EACH(i, n) {
        MPI_Win_fence(0, windows[i]);
        MPI_Put(&i, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, windows[i]);
        MPI_Win_fence(0, windows[i]);
        require(values[i] == i, "wrong data arrived");
        MPI_Win_free(&windows[i]);
    }
}

static void open_files(int n)
{
    static MPI_File files[10 * FILES];
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    EACH(i, n) MPI_File_open(WORLD, "many.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &files[i]);
    EACH(i, n) {
        MPI_Offset size = -1;
        MPI_File_get_size(files[i], &size);
        require(size == 0, "a new file is not empty");
        MPI_File_close(&files[i]);
    }
}

GROWTH(attributes, use_attributes(n))
GROWTH(keyvals, free_keyvals(n))
GROWTH(info_oldest, info_keys(OLDEST_FIRST, n))
GROWTH(info_newest, info_keys(NEWEST_FIRST, n))
GROWTH(info_scattered, info_keys(SCATTERED, n))
GROWTH(errhandlers, use_errhandlers(n))
GROWTH(datatypes, make_datatypes(0, n))
GROWTH(nested_datatypes, make_datatypes(1, n))
GROWTH(groups, make_groups(n))
GROWTH(regions_rising, attach_regions(OLDEST_FIRST, n))
GROWTH(regions_falling, attach_regions(NEWEST_FIRST, n))
GROWTH(regions_scattered, attach_regions(SCATTERED, n))
GROWTH(region_accesses, access_regions(n))
GROWTH(communicators, make_communicators(n))
GROWTH(windows, make_windows(n))
GROWTH(files, open_files(n))

const struct probe probes[] = {
    {"growth-attributes", attributes, SIZE / 2},
    {"growth-keyvals", keyvals, SIZE / 2},
    {"growth-info-oldest", info_oldest, SIZE / 2},
    {"growth-info-newest", info_newest, SIZE / 2},
    {"growth-info-scattered", info_scattered, SIZE / 2},
    {"growth-error-codes", error_codes, SIZE / 2},
    {"growth-errhandlers", errhandlers, FEW},
    {"growth-datatypes", datatypes, FEW},
    {"growth-nested-datatypes", nested_datatypes, FEW},
    {"growth-groups", groups, 2 * FEW},
    {"growth-tool-handles", tool_handles, SIZE / 2},
    {"growth-regions-rising", regions_rising, SIZE},
    {"growth-regions-falling", regions_falling, SIZE},
    {"growth-regions-scattered", regions_scattered, SIZE},
    {"growth-region-accesses", region_accesses, SIZE / 2},
    {"growth-communicators", communicators, FEW},
    {"growth-windows", windows, FEW / 2},
    {"growth-files", files, FILES},
    {NULL, NULL, 0},
};
