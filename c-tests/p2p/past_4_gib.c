/* Messages longer than 32 bits can count. The buffers map one window again and again, so they cost little memory;
 * the head and the tail are memory of their own, where an offset or a length that wrapped round would show. */
#include "message.h"

#include <sys/mman.h>
#include <unistd.h>

enum { WINDOW = MIB, WINDOWS = 4097, HEAD_SEED = 1, BODY_SEED, TAIL_SEED };
static const MPI_Count BYTES = (MPI_Count)WINDOW * WINDOWS;

static unsigned char *map_buffer(void)
{
    const int access = PROT_READ | PROT_WRITE, alias = MAP_SHARED | MAP_FIXED | MAP_POPULATE;
    const int file = memfd_create("window", MFD_CLOEXEC);
    unsigned char *buffer = mmap(NULL, BYTES, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    EXPECT_NE(buffer, MAP_FAILED);
    EXPECT_EQ(ftruncate(file, WINDOW), 0);
    for (size_t i = 1; i < WINDOWS - 1; i++)
        EXPECT_NE(mmap(buffer + i * WINDOW, WINDOW, access, alias, file, 0), MAP_FAILED);
    close(file);
    return buffer;
}

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype windows_apart(int count, MPI_Aint stride)
{
    MPI_Datatype window, type;
    MPI_Type_contiguous(WINDOW, MPI_BYTE, &window);
    MPI_Type_create_hvector(count, 1, stride, window, &type);
    MPI_Type_free(&window);
    return committed(type);
}

static void receive_and_check(void)
{
    unsigned char *buffer = map_buffer();
    MPI_Count elements = -1;
    MPI_Status status;

#if MPI_VERSION >= 4
    MPI_Recv_c(buffer, BYTES, MPI_BYTE, SENDER, 0, WORLD, dirty(&status));
    MPI_Get_count_c(&status, MPI_BYTE, &elements);
    EXPECT_EQ(elements, BYTES);
#else
    MPI_Recv(buffer, 1, windows_apart(WINDOWS, WINDOW), SENDER, 0, WORLD, dirty(&status));
#endif
    MPI_Get_elements_x(&status, MPI_BYTE, &elements);
    EXPECT_EQ(elements, BYTES);
    EXPECT_EQ(count_of(&status, MPI_BYTE), MPI_UNDEFINED);
    EXPECT_EQ(count_of(&status, MPI_INT64_T), BYTES / 8);
    EXPECT_FILLED(buffer, WINDOW, HEAD_SEED);
    EXPECT_FILLED(buffer + WINDOW, WINDOW, BODY_SEED);
    EXPECT_FILLED(buffer + BYTES - WINDOW, WINDOW, TAIL_SEED);
}

/* Frees the type. */
static void fill_and_send(unsigned char *buffer, size_t tail, MPI_Datatype type)
{
    fill(buffer, WINDOW, HEAD_SEED);
    fill(buffer + WINDOW, WINDOW, BODY_SEED);
    fill(buffer + tail, WINDOW, TAIL_SEED);
    MPI_Send(buffer, 1, type, RECEIVER, 0, WORLD);
    MPI_Type_free(&type);
}

CASE(a_contiguous_message_arrives_whole, .ranks = {2}, .variants = {"nocma"}, .seconds = 180)
{
    if (rank == SENDER)
        fill_and_send(map_buffer(), BYTES - WINDOW, windows_apart(WINDOWS, WINDOW));
    else
        receive_and_check();
}

CASE(a_repeating_layout_arrives_whole, .ranks = {2}, .seconds = 180)
{
    const int lengths[] = {WINDOW, 1, WINDOW};
    const MPI_Aint places[] = {0, WINDOW, 2 * WINDOW};
    MPI_Datatype parts[] = {MPI_BYTE, windows_apart(WINDOWS - 2, 0), MPI_BYTE}, whole;

    MPI_Type_create_struct(3, lengths, places, parts, &whole);
    MPI_Type_free(&parts[1]);
    if (rank == SENDER) {
        fill_and_send(zeroed(3, WINDOW), 2 * WINDOW, committed(whole));
    } else {
        MPI_Type_free(&whole);
        receive_and_check();
    }
}
