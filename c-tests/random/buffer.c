/* Buffers that know what they must hold: the data, the holes of their datatype, and a guard at each end. */
#include "random.h"

enum { GUARD = 64 };

void *allocate(size_t bytes)
{
    void *memory = malloc(bytes + 1);
    if (!memory)
        fail("no memory for %zu bytes", bytes);
    return memory;
}

struct buffer *buffer_new(size_t bytes)
{
    struct buffer *buffer = allocate(sizeof *buffer);
    *buffer = (struct buffer){.bytes = bytes, .undefined_from = bytes};
    buffer->base = (unsigned char *)allocate(bytes + 2 * GUARD) + GUARD;
    buffer->expected = (unsigned char *)allocate(bytes + 2 * GUARD) + GUARD;
    buffer_clear(buffer);
    return buffer;
}

/* It takes the layout, and has room for at least so many elements. */
struct buffer *buffer_of(struct layout *layout, int elements)
{
    struct buffer *buffer = buffer_new(layout_span(layout, elements));
    buffer->layout = layout;
    buffer->count = buffer->bytes / layout->extent;
    return buffer;
}

struct buffer *buffer_to_send(uint64_t key, struct basic basic, int elements)
{
    struct dice dice = own_dice(key);
    struct buffer *buffer = buffer_of(layout_draw(&dice, basic, elements), elements);
    buffer_fill(buffer, BOTH, key, elements);
    return buffer;
}

/* It may be longer than the message, which may end inside an item. */
struct buffer *buffer_to_receive(uint64_t key, struct basic basic, int elements)
{
    struct dice dice = own_dice(~key);
    int room = elements + (one_in(&dice, 3) ? below(&dice, 100) : 0);
    struct buffer *buffer = buffer_of(layout_draw(&dice, basic, room), room);
    buffer_fill(buffer, EXPECTED, key, elements);
    return buffer;
}

/* The filling differs between ranks and between buffers, so that a hole which is copied shows. */
void buffer_clear(struct buffer *buffer)
{
    int filling = mix(world_rank, buffer->bytes) | 1;
    memset(buffer->base - GUARD, filling, buffer->bytes + 2 * GUARD);
    memset(buffer->expected - GUARD, filling, buffer->bytes + 2 * GUARD);
}

void buffer_write_at(struct buffer *buffer, enum image image, size_t at, const struct layout *layout, const void *flat,
                     int elements)
{
    layout_scatter(layout, buffer->expected + at, flat, elements);
    if (image == BOTH)
        layout_scatter(layout, buffer->base + at, flat, elements);
}

void buffer_write(struct buffer *buffer, enum image image, const void *flat, int elements)
{
    buffer_write_at(buffer, image, 0, buffer->layout, flat, elements);
}

void buffer_fill(struct buffer *buffer, enum image image, uint64_t key, int elements)
{
    void *flat = pattern(key, (size_t)elements * buffer->layout->width);
    buffer_write(buffer, image, flat, elements);
    free(flat);
}

static void compare(const unsigned char *found, const unsigned char *expected, long from, long to, size_t bytes,
                    const char *what)
{
    if (memcmp(found + from, expected + from, to - from) == 0)
        return;
    long first = to - 1, wrong = 0;
    for (long i = to - 1; i >= from; i--)
        if (found[i] != expected[i])
            first = i, wrong++;
    fail("%s: byte %ld of %zu%s is 0x%02x, expected 0x%02x (%ld are wrong)", what, first, bytes,
         first < 0 || first >= (long)bytes ? ", a guard," : "", found[first], expected[first], wrong);
}

void expect_bytes(const void *found, const void *expected, size_t bytes, const char *what)
{
    compare(found, expected, 0, bytes, bytes, what);
}

void buffer_check(const struct buffer *buffer, const char *what)
{
    if (!buffer)
        return;
    compare(buffer->base, buffer->expected, -GUARD, buffer->undefined_from, buffer->bytes, what);
    compare(buffer->base, buffer->expected, buffer->bytes, buffer->bytes + GUARD, buffer->bytes, what);
    uint64_t sum = 0;
    for (size_t i = 0; i < buffer->undefined_from / 8; i++)
        sum += ((const uint64_t *)buffer->base)[i];
    actor.digest += buffer->racy ? 1 : mix(sum, buffer->bytes);
}

/* It is spoiled first, so that a library which still reads it sends wrong data. */
void buffer_free(struct buffer *buffer)
{
    if (!buffer)
        return;
    explicit_bzero(buffer->base, buffer->bytes);
    layout_free(buffer->layout);
    free(buffer->base - GUARD);
    free(buffer->expected - GUARD);
    free(buffer);
}
