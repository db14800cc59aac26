/* A message buffer that is contiguous or strided, with guard bytes in every gap and at both ends. */
#ifndef MESSAGE_H
#define MESSAGE_H

#include "check.h"

/* A strided layout is named by its block length. The two share no factor with each other or with a fragment's size. */
enum layout { CONTIGUOUS = 0, SHORT_BLOCKS = 61, LONG_BLOCKS = 1009 };

enum { GUARD = 0xee, MARGIN = 64, GAP = 3 };

/* Lengths that between them reach every protocol: empty, inline, eager, pipelined and single-copy. */
static const int PROTOCOL_SIZES[] = {0, 1, 40, 300, 3000, 9000, 40000, 140000, MIB + 5};

/* A variant in which senders soon have to hold their eager messages back. */
#define SMALL_BACKLOG "FERRULE_PML_UNEXPECTED_LIMIT=64k"
/* A variant in which every long message is stored past the cache. */
#define PAST_CACHE "FERRULE_PML_CACHE_SHARE=1"

struct message {
    unsigned char *data;
    int count;
    MPI_Datatype type;
    int bytes, block; /* of the payload, and of each whole block in it */
};

/* The buffer, count and datatype arguments of a call. */
#define BUFFER(message) (message).data, (message).count, (message).type

static inline size_t message_span(const struct message *message)
{
    return (size_t)message->bytes + (size_t)(message->bytes / message->block) * GAP;
}

/* Room for `bytes` of payload, all of it guard bytes so far. */
static inline struct message message_blank(int bytes, enum layout layout)
{
    struct message message = {NULL, bytes, MPI_BYTE, bytes, layout == CONTIGUOUS ? bytes + 1 : (int)layout};
    const size_t whole = message_span(&message) + 2 * MARGIN;
    unsigned char *memory = malloc(whole);

    EXPECT(memory != NULL);
    message.data = (unsigned char *)memset(memory, GUARD, whole) + MARGIN;
    if (layout != CONTIGUOUS) {
        const int blocks = bytes / message.block, lengths[] = {1, bytes % message.block};
        const MPI_Aint places[] = {0, (MPI_Aint)blocks * (message.block + GAP)};
        MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};

        MPI_Type_vector(blocks, message.block, message.block + GAP, MPI_BYTE, &parts[0]);
        MPI_Type_create_struct(2, lengths, places, parts, &message.type);
        MPI_Type_commit(&message.type);
        MPI_Type_free(&parts[0]);
        message.count = 1;
    }
    return message;
}

static inline void message_write(struct message *message, uint64_t seed)
{
    /* Spreads the pattern out in place, last block first. */
    fill(message->data, message->bytes, seed);
    for (int index = message->bytes / message->block; index > 0; index--) {
        const int start = index * message->block, left = message->bytes - start;
        unsigned char *block = message->data + start + (size_t)index * GAP;
        memmove(block, message->data + start, left < message->block ? left : message->block);
        memset(block - GAP, GUARD, GAP);
    }
}

static inline struct message message_filled(int bytes, enum layout layout, uint64_t seed)
{
    struct message message = message_blank(bytes, layout);
    message_write(&message, seed);
    return message;
}

/* Copies the payload out, and checks that nothing around it was written. The caller frees the copy. */
static inline unsigned char *message_payload(const struct message *message)
{
    unsigned char *payload = malloc(message->bytes + 1);
    const unsigned char *block = message->data;
    int done = 0;

    EXPECT(payload != NULL);
    for (; message->bytes - done >= message->block; done += message->block, block += message->block + GAP) {
        memcpy(payload + done, block, message->block);
        EXPECT_BYTES(block + message->block, GAP, GUARD);
    }
    memcpy(payload + done, block, message->bytes - done);
    EXPECT_BYTES(message->data - MARGIN, MARGIN, GUARD);
    EXPECT_BYTES(message->data + message_span(message), MARGIN, GUARD);
    return payload;
}

/* The first `bytes` of the payload are the seed's pattern, and nothing else was written. */
static inline void expect_message(const struct message *message, int bytes, uint64_t seed)
{
    unsigned char *payload = message_payload(message);
    EXPECT_FILLED(payload, bytes, seed);
    EXPECT_BYTES(payload + bytes, message->bytes - bytes, GUARD);
    free(payload);
}

static inline void message_free(struct message *message)
{
    free(message->data - MARGIN);
    if (message->type != MPI_BYTE)
        MPI_Type_free(&message->type);
}

static inline void expect_envelope(const MPI_Status *status, int source, int tag, int bytes)
{
    EXPECT_EQ(status->MPI_SOURCE, source);
    EXPECT_EQ(status->MPI_TAG, tag);
    EXPECT_EQ(count_of(status, MPI_BYTE), bytes);
}

/* Receives a contiguous message, and checks its envelope and its pattern. */
static inline void expect_arrival(int bytes, uint64_t seed, int source, int tag, MPI_Comm comm)
{
    struct message in = message_blank(bytes, CONTIGUOUS);
    MPI_Status status;

    EXPECT_OK(MPI_Recv(BUFFER(in), source, tag, comm, dirty(&status)));
    expect_envelope(&status, source, tag, bytes);
    expect_message(&in, bytes, seed);
    message_free(&in);
}

static inline bool was_cancelled(const MPI_Status *status)
{
    int flag = -1;
    MPI_Test_cancelled(status, &flag);
    EXPECT_NE(flag, -1);
    return flag;
}

static inline bool is_waiting(int source, int tag, MPI_Comm comm)
{
    int found = -1;
    MPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE);
    EXPECT_NE(found, -1);
    return found;
}

/* Gives the library many chances to complete a request that it must not complete. */
static inline void expect_pending(MPI_Request *request)
{
    for (int attempt = 0; attempt < 20; attempt++) {
        int done = -1;
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
        EXPECT_EQ(done, 0);
    }
}

/* Most cases send from the first rank to the last, so that a world of one sends to itself. */
#define SENDER 0
#define RECEIVER (size - 1)

#endif
