/* Random datatypes. Each constructor is paired with the standard's rule for where it puts its parts. */
#include "random.h"

enum { MOST_PARTS = 2048 };

struct basic draw_basic(struct dice *dice)
{
    const struct basic basics[] = {{MPI_BYTE, 1}, {MPI_SHORT, 2}, {MPI_INT, 4}, {MPI_UINT64_T, 8}, {MPI_DOUBLE, 8}};
    return basics[below(dice, LENGTH(basics))];
}

/* Its elements are adjacent until the caller moves them. */
struct layout *layout_new(MPI_Datatype type, int width, int elements, size_t extent)
{
    struct layout *layout = allocate(sizeof *layout + elements * sizeof(size_t));
    *layout = (struct layout){.type = type, .width = width, .elements = elements, .extent = extent};
    layout->dense = extent == (size_t)width * elements;
    for (int i = 0; i < elements; i++)
        layout->offsets[i] = (size_t)i * width;
    return layout;
}

struct layout *layout_basic(struct basic basic)
{
    return layout_new(basic.type, basic.width, 1, basic.width);
}

/* Blocks of unequal lengths, some empty, that lie in memory in another order than in the type. */
static MPI_Datatype draw_irregular(struct dice *dice, const struct layout *part, int parts, int *places)
{
    int lengths[16], starts[16], order[16], blocks = between(dice, 1, 16), left = parts, end = 0;
    MPI_Aint bytes[16];
    MPI_Datatype types[16], type;
    for (int i = 0; i < blocks; i++) {
        lengths[i] = i == blocks - 1 ? left : below(dice, left / 2 + 2) % (left + 1);
        left -= lengths[i];
    }
    shuffle(dice, order, blocks);
    for (int i = 0; i < blocks; i++) {
        int block = order[i];
        starts[block] = lengths[block] == 0 || end == 0 ? 0 : end + below(dice, 3);
        end = MAX(end, starts[block] + lengths[block]);
        bytes[block] = starts[block] * part->extent;
        types[block] = part->type;
    }
    for (int i = 0; i < blocks; i++)
        for (int j = 0; j < lengths[i]; j++)
            *places++ = starts[i] + j;
    switch (below(dice, 3)) {
    case 0: MPI_Type_indexed(blocks, lengths, starts, part->type, &type); break;
    case 1: MPI_Type_create_hindexed(blocks, lengths, bytes, part->type, &type); break;
    default: MPI_Type_create_struct(blocks, lengths, bytes, types, &type); break;
    }
    return type;
}

/* Makes a type of so many parts, and frees `part`. */
static struct layout *draw_whole(struct dice *dice, struct layout *part, int parts)
{
    int run = draw_divisor(dice, parts, parts), runs = parts / run, stride = run + below(dice, 3), span = 0;
    int places[MOST_PARTS], starts[MOST_PARTS]; /* In extents of a part. */
    MPI_Datatype type;
    for (int i = 0; i < parts; i++)
        places[i] = i / run * stride + i % run;
    switch (below(dice, 7)) {
    case 0:
        for (int i = 0; i < parts; i++)
            places[i] = i;
        MPI_Type_contiguous(parts, part->type, &type);
        break;
    case 1: MPI_Type_vector(runs, run, stride, part->type, &type); break;
    case 2: MPI_Type_create_hvector(runs, run, stride * part->extent, part->type, &type); break;
    case 3:
        shuffle(dice, starts, runs);
        for (int i = 0; i < runs; i++)
            starts[i] *= stride;
        for (int i = 0; i < parts; i++)
            places[i] = starts[i / run] + i % run;
        MPI_Type_create_indexed_block(runs, run, starts, part->type, &type);
        break;
    case 4:
        for (int i = 0; i < parts; i++)
            places[i] += stride - run;
        span = runs * stride;
        MPI_Type_create_subarray(2, (int[]){runs, stride}, (int[]){runs, run}, (int[]){0, stride - run}, MPI_ORDER_C,
                                 part->type, &type);
        break;
    default: type = draw_irregular(dice, part, parts, places); break;
    }
    for (int i = 0; i < parts; i++)
        span = MAX(span, places[i] + 1);
    size_t extent = span * part->extent;
    if (one_in(dice, 4)) {
        MPI_Datatype tight = type;
        extent += part->width * below(dice, 3);
        MPI_Type_create_resized(tight, 0, extent, &type);
        MPI_Type_free(&tight);
    }
    struct layout *whole = layout_new(type, part->width, parts * part->elements, extent);
    whole->derived = true;
    for (int i = 0; i < whole->elements; i++) {
        size_t offset = places[i / part->elements] * part->extent + part->offsets[i % part->elements];
        whole->dense &= offset == whole->offsets[i];
        whole->offsets[i] = offset;
    }
    layout_free(part);
    return whole;
}

/* The elements of one of its items divide `granule`. */
struct layout *layout_draw(struct dice *dice, struct basic basic, int granule)
{
    struct layout *layout = layout_basic(basic);
    if (one_in(dice, 2))
        return layout;
    for (int depth = between(dice, 1, 2); depth > 0; depth--) {
        int most = granule ? MOST_PARTS : 6;
        layout = draw_whole(dice, layout, draw_divisor(dice, granule / layout->elements, most));
    }
    MPI_Aint lower, extent;
    int size;
    MPI_Type_commit(&layout->type);
    MPI_Type_get_extent(layout->type, &lower, &extent);
    MPI_Type_size(layout->type, &size);
    EXPECT(lower, 0, "a new datatype");
    EXPECT(extent, layout->extent, "a new datatype");
    EXPECT(size, layout->elements * layout->width, "a new datatype");
    return layout;
}

/* The bytes of the items that hold so many elements. */
size_t layout_span(const struct layout *layout, int elements)
{
    return (elements + layout->elements - 1) / layout->elements * layout->extent;
}

static inline void copy_element(void *to, const void *from, int width)
{
    switch (width) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8); break;
    }
}

void layout_scatter(const struct layout *layout, void *memory, const void *flat, int elements)
{
    const char *next = flat;
    if (layout->dense) {
        memcpy(memory, flat, (size_t)elements * layout->width);
        return;
    }
    for (char *item = memory; elements > 0; item += layout->extent, elements -= layout->elements)
        for (int i = 0; i < MIN(elements, layout->elements); i++, next += layout->width)
            copy_element(item + layout->offsets[i], next, layout->width);
}

void layout_gather(const struct layout *layout, const void *memory, void *flat, int elements)
{
    char *next = flat;
    for (const char *item = memory; elements > 0; item += layout->extent, elements -= layout->elements)
        for (int i = 0; i < MIN(elements, layout->elements); i++, next += layout->width)
            copy_element(next, item + layout->offsets[i], layout->width);
}

/* An operation that has started must outlive its type. */
void layout_free_type(struct layout *layout)
{
    if (layout->derived)
        MPI_Type_free(&layout->type);
    layout->derived = false;
}

void layout_free(struct layout *layout)
{
    if (layout)
        layout_free_type(layout);
    free(layout);
}
