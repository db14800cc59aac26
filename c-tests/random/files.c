/* A file of which every rank keeps a model. In each phase the ranks read or write parts that do not overlap. */
#include "random.h"

#include <unistd.h>

enum access { AT, AT_ALL, POINTER, POINTER_ALL, ACCESSES };

static const char *const SUFFIXES[] = {"_at", "_at_all", "", "_all"};

struct file {
    const struct comm *comm;
    MPI_File handle;
    unsigned char *model;
    int bytes;
    char path[64];
};

/* The file is cut into rows, each with one block for every rank and perhaps a hole. */
struct view {
    struct basic basic;
    int start, block, row; /* The start is in bytes, the others in elements. */
    int columns[MOST_RANKS];
};

/* Makes what each rank has written visible to all. */
static void publish(const struct file *file)
{
    doing("MPI_File_sync");
    MPI_File_sync(file->handle);
    MPI_Barrier(file->comm->handle);
    MPI_File_sync(file->handle);
}

static void copy_through_view(struct file *file, const struct view *view, int member, int first, int elements,
                              char *flat, bool writes)
{
    int width = view->basic.width;
    for (int i = first, run; i < first + elements; i += run, flat += run * width) {
        int element = i / view->block * view->row + view->columns[member] * view->block + i % view->block;
        unsigned char *place = file->model + view->start + element * width;
        run = MIN(view->block - i % view->block, first + elements - i);
        memcpy(writes ? (void *)place : flat, writes ? (void *)flat : place, run * width);
    }
}

static void set_view(const struct file *file, const struct view *view)
{
    MPI_Datatype block, row;
    int start = view->columns[file->comm->me] * view->block;
    MPI_Type_create_indexed_block(1, view->block, &start, view->basic.type, &block);
    MPI_Type_create_resized(block, 0, view->row * view->basic.width, &row);
    MPI_Type_commit(&row);
    MPI_File_set_view(file->handle, view->start, view->basic.type, row, "native", MPI_INFO_NULL);
    MPI_Type_free(&block);
    MPI_Type_free(&row);
}

/* `verb` is read or write. */
#define ACCESS(verb, buffer)                                                                                           \
    switch (access + ACCESSES * form) {                                                                                \
    case AT: MPI_File_##verb##_at(handle, first, DATA(buffer), status); break;                                         \
    case AT_ALL: MPI_File_##verb##_at_all(handle, first, DATA(buffer), status); break;                                 \
    case POINTER: MPI_File_##verb(handle, DATA(buffer), status); break;                                                \
    case POINTER_ALL: MPI_File_##verb##_all(handle, DATA(buffer), status); break;                                      \
    case ACCESSES + AT: MPI_File_i##verb##_at(handle, first, DATA(buffer), &task->request); break;                     \
    case ACCESSES + AT_ALL: MPI_File_i##verb##_at_all(handle, first, DATA(buffer), &task->request); break;             \
    case ACCESSES + POINTER: MPI_File_i##verb(handle, DATA(buffer), &task->request); break;                            \
    case ACCESSES + POINTER_ALL: MPI_File_i##verb##_all(handle, DATA(buffer), &task->request); break;                  \
    case 2 * ACCESSES + AT_ALL:                                                                                        \
        MPI_File_##verb##_at_all_begin(handle, first, DATA(buffer));                                                   \
        MPI_File_##verb##_at_all_end(handle, (buffer)->base, status);                                                  \
        break;                                                                                                         \
    default:                                                                                                           \
        MPI_File_##verb##_all_begin(handle, DATA(buffer));                                                             \
        MPI_File_##verb##_all_end(handle, (buffer)->base, status);                                                     \
    }

/* The forms are blocking, nonblocking, and split for a collective access. */
static void call(MPI_File handle, struct task *task, enum access access, int form, int first, MPI_Status *status)
{
    if (access >= POINTER)
        MPI_File_seek(handle, first, MPI_SEEK_SET);
    if (task->out) {
        ACCESS(write, task->out)
    } else {
        ACCESS(read, task->in)
    }
    if (form == NONBLOCKING) {
        poll_tasks();
        maybe_pause();
        MPI_Wait(&task->request, status);
    }
    if (access >= POINTER) {
        MPI_Offset position;
        MPI_File_get_position(handle, &position);
        EXPECT(position, first + task->elements, task->what);
    }
}

/* Gives the task a buffer to write from, or one that expects `flat`. */
static void give_buffer(struct task *task, bool writes, uint64_t key, struct basic basic, const void *flat,
                        int elements)
{
    struct dice own = own_dice(key);
    struct buffer *buffer = buffer_of(layout_draw(&own, basic, elements), elements);
    buffer_write(buffer, writes ? BOTH : EXPECTED, flat, elements);
    *(writes ? &task->out : &task->in) = buffer;
    task->has_count = true;
    task->elements = elements;
}

static void access_through_views(struct dice *dice, struct file *file, bool writes)
{
    const struct comm *comm = file->comm;
    struct view view = {.basic = draw_basic(dice), .start = below(dice, 64)};
    int room = (file->bytes - view.start) / view.basic.width, columns = comm->size + below(dice, 2);
    view.block = 1 + draw_bytes(dice, (room / columns - 1) * view.basic.width) / view.basic.width;
    view.block = MAX(view.block, room / columns / 500);
    view.row = view.block * columns;
    shuffle(dice, view.columns, comm->size);
    set_view(file, &view);
    enum access access = below(dice, ACCESSES);
    int form = below(dice, access == AT_ALL || access == POINTER_ALL ? 3 : 2), visible = room / view.row * view.block;
    struct task *task = NULL;
    int my_first = 0;
    for (int member = 0; member < comm->size; member++) {
        int first = below(dice, visible / 2 + 1), elements = one_in(dice, 8) ? 0 : below(dice, visible - first + 1);
        uint64_t key = mix(roll(dice), comm->world[member]);
        char *flat = pattern(key, elements * view.basic.width);
        copy_through_view(file, &view, member, first, elements, flat, writes);
        if (member == comm->me) {
            task = task_new("%s MPI_File_%s%s of %d x %d bytes, in blocks of %d", form == 2 ? "split" : FORMS[form],
                            writes ? "write" : "read", SUFFIXES[access], elements, view.basic.width, view.block);
            give_buffer(task, writes, key, view.basic, flat, elements);
            my_first = first;
        }
        free(flat);
    }
    MPI_Status status;
    call(file->handle, task, access, form, my_first, &status);
    task_end(task, &status);
}

static void seek_shared(const struct file *file, int position)
{
    MPI_File_set_view(file->handle, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_seek_shared(file->handle, position, MPI_SEEK_SET);
}

static void expect_shared_position(const struct file *file, int expected)
{
    MPI_Offset position;
    MPI_Barrier(file->comm->handle);
    MPI_File_get_position_shared(file->handle, &position);
    EXPECT(position, expected, "the shared file pointer");
    MPI_Barrier(file->comm->handle);
}

static void access_in_rank_order(struct dice *dice, struct file *file, bool writes)
{
    const struct comm *comm = file->comm;
    int position = below(dice, file->bytes / 2);
    struct task *task = task_new("ordered file %s", writes ? "write" : "read");
    MPI_Status status;
    seek_shared(file, position);
    for (int member = 0; member < comm->size; member++) {
        int bytes = draw_bytes(dice, file->bytes / 2 / comm->size);
        uint64_t key = mix(roll(dice), comm->world[member]);
        char *flat = pattern(key, bytes);
        if (writes)
            memcpy(file->model + position, flat, bytes);
        if (member == comm->me)
            give_buffer(task, writes, key, (struct basic){MPI_BYTE, 1}, file->model + position, bytes);
        position += bytes;
        free(flat);
    }
    if (writes)
        MPI_File_write_ordered(file->handle, DATA(task->out), &status);
    else
        MPI_File_read_ordered(file->handle, DATA(task->in), &status);
    task_end(task, &status);
    expect_shared_position(file, position);
}

/* Each rank adds a record at the shared pointer. They must lie side by side in some order, and are then replaced. */
static void race_for_the_pointer(struct dice *dice, struct file *file)
{
    const struct comm *comm = file->comm;
    int start = below(dice, file->bytes / 2), bytes = 8 + draw_bytes(dice, file->bytes / 2 / comm->size - 8);
    int total = bytes * comm->size, found = 0;
    uint64_t key = roll(dice);
    struct task *task = task_new("write of %d bytes at the shared pointer", bytes);
    char *record = pattern(mix(key, world_rank), bytes), *all = allocate(total);
    MPI_Status status;
    give_buffer(task, true, key, (struct basic){MPI_BYTE, 1}, record, bytes);
    seek_shared(file, start);
    maybe_pause();
    if (one_in(&actor.whim, 2)) {
        MPI_File_write_shared(file->handle, DATA(task->out), &status);
    } else {
        MPI_File_iwrite_shared(file->handle, DATA(task->out), &task->request);
        MPI_Wait(&task->request, &status);
    }
    task_end(task, &status);
    publish(file);
    expect_shared_position(file, start + total);
    MPI_File_read_at(file->handle, start, all, total, MPI_BYTE, &status);
    for (int i = 0; i < comm->size; i++)
        found += memcmp(all + i * bytes, record, bytes) == 0;
    EXPECT(found, 1, "this rank's records at the shared pointer");
    publish(file);
    if (comm->me == 0)
        MPI_File_write_at(file->handle, start, file->model + start, total, MPI_BYTE, &status);
    free(record);
    free(all);
}

static void check_without_mpi(const struct file *file)
{
    FILE *stream = fopen(file->path, "r");
    char *content = allocate(file->bytes + 1);
    if (!stream)
        fail("cannot open %s", file->path);
    EXPECT(fread(content, 1, file->bytes + 1, stream), file->bytes, "a closed file");
    expect_bytes(content, file->model, file->bytes, "a closed file");
    fclose(stream);
    free(content);
}

void use_file(struct dice *dice, const struct comm *comm)
{
    struct file file = {.comm = comm, .bytes = 128 + 32 * comm->size + 3 * draw_bytes(dice, LONGEST / 4)};
    MPI_Offset size;
    MPI_Info hints;
    file.model = pattern(mix(roll(dice), comm->world[0]), file.bytes);
    snprintf(file.path, sizeof file.path, "data-%d-%d", action_tag(), comm->world[0]);
    doing("opening %s for %d bytes", file.path, file.bytes);
    MPI_Info_create(&hints);
    if (one_in(dice, 2))
        MPI_Info_set(hints, "cb_buffer_size", "16384");
    EXPECT(MPI_File_open(comm->handle, file.path, MPI_MODE_CREATE | MPI_MODE_RDWR, hints, &file.handle), MPI_SUCCESS,
           file.path);
    MPI_Info_free(&hints);
    report_errors_of_file(file.handle);
    MPI_File_set_atomicity(file.handle, one_in(dice, 5));
    if (comm->me == below(dice, comm->size))
        MPI_File_write_at(file.handle, 0, file.model, file.bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    for (int phases = between(dice, 2, 5); phases > 0; phases--) {
        publish(&file);
        int way = below(dice, 7);
        if (way == 0)
            race_for_the_pointer(dice, &file);
        else
            (way == 1 ? access_in_rank_order : access_through_views)(dice, &file, one_in(dice, 2));
    }
    MPI_File_get_size(file.handle, &size);
    EXPECT(size, file.bytes, "a file");
    MPI_File_close(&file.handle);
    MPI_Barrier(comm->handle);
    if (comm->me == 0) {
        check_without_mpi(&file);
        unlink(file.path);
    }
    free(file.model);
}
