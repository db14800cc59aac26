/* Probes of derived datatypes: making them, packing with them and sending them. `bytes` is about the packed size. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

struct particle {
    double position[3];
    double unsent[2];
    int kind;
    char flags[3];
};

/* `count` items of `type` lie within `span` bytes. `mask` has a 1 for each byte that they describe. */
struct shape {
    MPI_Datatype type;
    int count;
    size_t span;
    char *mask;
};

static int *lengths, *places;

static void mark(const struct shape *shape, size_t offset, size_t bytes)
{
    if (shape->mask)
        memset(shape->mask + offset, 1, bytes);
}

static void vector_of(struct shape *shape, size_t bytes, int block)
{
    int blocks = (int)(bytes / 8 / block) + 1, stride = 2 * block + 1;
    MPI_Type_vector(blocks, block, stride, MPI_DOUBLE, &shape->type);
    shape->span = 8 * (size_t)blocks * stride;
    for (int i = 0; shape->mask && i < blocks; i++)
        mark(shape, 8 * (size_t)i * stride, 8 * (size_t)block);
}

static void column(struct shape *shape, size_t bytes)
{
    vector_of(shape, bytes, 1);
}

static void rows(struct shape *shape, size_t bytes)
{
    vector_of(shape, bytes, 21);
}

/* Every `step`th of an array of structs. */
static void particles_by(struct shape *shape, size_t bytes, int step)
{
    int members[] = {3, 1, 3}, count = (int)(bytes / 31) + 1;
    MPI_Aint offsets[] = {0, offsetof(struct particle, kind), offsetof(struct particle, flags)};
    MPI_Datatype types[] = {MPI_DOUBLE, MPI_INT, MPI_CHAR}, fields, particle;
    MPI_Type_create_struct(3, members, offsets, types, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(struct particle), &particle);
    MPI_Type_free(&fields);
    if (step == 1) {
        shape->type = particle;
        shape->count = count;
    } else {
        MPI_Type_vector(count, 1, step, particle, &shape->type);
        MPI_Type_free(&particle);
    }
    shape->span = sizeof(struct particle) * count * step;
    for (size_t at = 0; shape->mask && at < shape->span; at += sizeof(struct particle) * step) {
        mark(shape, at, 24);
        mark(shape, at + offsets[1], 7);
    }
}

static void particles(struct shape *shape, size_t bytes)
{
    particles_by(shape, bytes, 1);
}

static void nested(struct shape *shape, size_t bytes)
{
    particles_by(shape, bytes, 2);
}

/* A face, two cells thick, of the inside of a block that is six cells thick along `axis`. */
static void face(struct shape *shape, size_t bytes, int axis)
{
    int side = 1;
    while (16 * (size_t)side * side < bytes)
        side++;
    int sizes[] = {side + 2, side + 2, side + 2}, parts[] = {side, side, side}, starts[] = {1, 1, 1};
    sizes[axis] = 6, parts[axis] = 2;
    MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_C, MPI_DOUBLE, &shape->type);
    shape->span = 8 * (size_t)sizes[0] * sizes[1] * sizes[2];
    for (int x = 1; shape->mask && x <= parts[0]; x++)
        for (int y = 1; y <= parts[1]; y++)
            mark(shape, 8 * (((size_t)x * sizes[1] + y) * sizes[2] + 1), 8 * (size_t)parts[2]);
}

static void thin_face(struct shape *shape, size_t bytes)
{
    face(shape, bytes, 2);
}

static void long_face(struct shape *shape, size_t bytes)
{
    face(shape, bytes, 1);
}

/* Blocks of 1 to 8 ints at uneven distances, or of three each if `is_even`. The shape with a mask draws them. */
static void indexed_by(struct shape *shape, size_t bytes, int is_even)
{
    int blocks = (int)(bytes / (is_even ? 12 : 18)) + 2;
    if (shape->mask) {
        lengths = buffer(3, 2 * sizeof(int) * blocks), places = lengths + blocks;
        unsigned dice = 1;
        for (int i = 0, end = 0; i < blocks; end = places[i] + lengths[i], i++) {
            dice = dice * 1103515245 + 12345;
            lengths[i] = is_even ? 3 : (int)(1 + (dice >> 16) % 8);
            places[i] = end + (int)(1 + (dice >> 24) % 6);
            mark(shape, 4 * (size_t)places[i], 4 * (size_t)lengths[i]);
        }
    }
    if (is_even)
        MPI_Type_create_indexed_block(blocks, 3, places, MPI_INT, &shape->type);
    else
        MPI_Type_indexed(blocks, lengths, places, MPI_INT, &shape->type);
    shape->span = 4 * (size_t)(places[blocks - 1] + lengths[blocks - 1]);
}

static void indexed(struct shape *shape, size_t bytes)
{
    indexed_by(shape, bytes, 0);
}

static void indexed_block(struct shape *shape, size_t bytes)
{
    indexed_by(shape, bytes, 1);
}

static void contiguous(struct shape *shape, size_t bytes)
{
    MPI_Type_contiguous((int)(bytes / 4), MPI_INT, &shape->type);
    mark(shape, 0, shape->span = bytes);
}

typedef void maker(struct shape *shape, size_t bytes);

static maker *chosen_maker(void)
{
    static const struct {
        const char *name;
        maker *make;
    } MAKERS[] = {{"column", column},       {"rows", rows},           {"struct", particles},
                  {"nested", nested},       {"thin-face", thin_face}, {"long-face", long_face},
                  {"indexed", indexed},     {"indexed-block", indexed_block}, {"contiguous", contiguous}};
    for (size_t i = 0; i < sizeof MAKERS / sizeof *MAKERS; i++)
        if (has(MAKERS[i].name))
            return MAKERS[i].make;
    require(0, "no such shape");
    return NULL;
}

/* No shape is thinner than this. */
static size_t most_span(size_t bytes)
{
    return 8 * bytes + 4 * KIB;
}

static struct shape describe(size_t bytes)
{
    struct shape shape = {.count = 1, .mask = calloc(most_span(bytes), 1)};
    chosen_maker()(&shape, bytes);
    MPI_Type_commit(&shape.type);
    return shape;
}

static unsigned char byte_of(int origin, size_t offset)
{
    return (unsigned char)(pattern(origin, offset) >> 56);
}

static unsigned char *filled(int which, const struct shape *shape, int origin)
{
    unsigned char *data = buffer(which, shape->span);
    for (size_t i = 0; i < shape->span; i++)
        data[i] = byte_of(origin, i);
    return data;
}

/* Requires the described bytes to be those of `origin`, and the holes those of `owner`. Frees the shape. */
static void conclude(struct shape *shape, const unsigned char *data, int origin, int owner)
{
    int right = 1;
    for (size_t i = 0; i < shape->span; i++)
        right &= data[i] == byte_of(shape->mask[i] ? origin : owner, i);
    require(right, "wrong data arrived");
    MPI_Type_free(&shape->type);
    free(shape->mask);
}

static double make_type(size_t bytes, long iterations)
{
    struct shape model = describe(bytes);
    maker *make = chosen_maker();
    int size, right = 1, expected = 0;
    for (size_t i = 0; i < model.span; i++)
        expected += model.mask[i];
    start_clock();
    for (long i = 0; i < iterations; i++) {
        struct shape shape = {.count = 1};
        make(&shape, bytes);
        MPI_Type_commit(&shape.type);
        MPI_Type_size(shape.type, &size);
        right &= size * shape.count == expected;
        MPI_Type_free(&shape.type);
    }
    double seconds = stop_clock();
    require(right, "the type has a wrong size");
    MPI_Type_free(&model.type);
    free(model.mask);
    return seconds / iterations;
}

/* Packs from one buffer and unpacks into another. */
static double pack(size_t bytes, long iterations)
{
    struct shape shape = describe(bytes);
    unsigned char *from = filled(0, &shape, rank), *to = filled(1, &shape, NOTHING_YET);
    void *packed = buffer(2, shape.span);
    start_clock();
    for (long i = 0; i < iterations; i++) {
        int end = 0, position = 0;
        MPI_Pack(from, shape.count, shape.type, packed, (int)shape.span, &end, MPI_COMM_WORLD);
        MPI_Unpack(packed, end, &position, to, shape.count, shape.type, MPI_COMM_WORLD);
    }
    double seconds = stop_clock();
    conclude(&shape, to, rank, NOTHING_YET);
    return seconds / iterations;
}

/* One way of a ping-pong. */
static double send_typed(size_t bytes, long iterations)
{
    struct shape shape = describe(bytes);
    unsigned char *data = filled(0, &shape, rank);
    start_clock();
    for (long i = 0; i < 2 * iterations; i++) {
        if (i % 2 == rank)
            MPI_Send(data, shape.count, shape.type, 1 - rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(data, shape.count, shape.type, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    double seconds = stop_clock();
    conclude(&shape, data, 0, rank);
    return seconds / (2.0 * iterations);
}

/* One step of all ranks' data round the ring. */
static double shift_typed(size_t bytes, long iterations)
{
    struct shape shape = describe(bytes);
    unsigned char *sides[2] = {filled(0, &shape, rank), filled(1, &shape, NOTHING_YET)};
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    start_clock();
    for (long i = 0; i < iterations; i++) {
        MPI_Request requests[2];
        MPI_Irecv(sides[1 - i % 2], shape.count, shape.type, previous, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(sides[i % 2], shape.count, shape.type, next, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, no_statuses);
    }
    double seconds = stop_clock();
    int origin = (int)((rank + ranks - iterations % ranks) % ranks);
    conclude(&shape, sides[iterations % 2], origin, iterations % 2 ? NOTHING_YET : rank);
    return seconds / iterations;
}

const struct probe probes[] = {
    {"make-type", make_type, KIB},
    {"pack", pack, KIB},
    {"send-typed", send_typed, KIB},
    {"shift-typed", shift_typed, KIB},
    {NULL, NULL, 0},
};
