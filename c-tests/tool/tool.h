/* Finding the tool interface's variables by name. */
#ifndef TOOL_H
#define TOOL_H

#include "check.h"

static inline void start_tools(void)
{
    int provided = -1;
    EXPECT_OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    EXPECT_GE(provided, MPI_THREAD_SINGLE);
}

static inline MPI_T_cvar_handle control(const char *name)
{
    MPI_T_cvar_handle handle;
    int index, count;
    EXPECT_EQ(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static inline MPI_T_pvar_handle variable(MPI_T_pvar_session session, const char *name)
{
    const int class = strstr(name, "_length")  ? MPI_T_PVAR_CLASS_LEVEL
                      : strstr(name, "_bytes") ? MPI_T_PVAR_CLASS_AGGREGATE
                                               : MPI_T_PVAR_CLASS_COUNTER;
    MPI_T_pvar_handle handle;
    int index, count;
    EXPECT_EQ(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    EXPECT_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    EXPECT_EQ(count, 1);
    return handle;
}

static inline unsigned long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value = -1;
    EXPECT_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

/* A standard send to this process, and its receive. */
static inline void send_to_self(int bytes, int tag)
{
    char *out = zeroed(2, bytes + 1), *in = out + bytes;
    fill(out, bytes, tag);
    MPI_Sendrecv(out, bytes, MPI_BYTE, rank, tag, in, bytes, MPI_BYTE, rank, tag, WORLD, MPI_STATUS_IGNORE);
    EXPECT_FILLED(in, bytes, tag);
    free(out);
}

#endif
