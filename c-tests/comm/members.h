/* Checks who is in a communicator, by passing messages on it. */
#ifndef MEMBERS_H
#define MEMBERS_H

#include "check.h"

/* `digits` are the ranks in MPI_COMM_WORLD of the processes that the communicator's messages reach, in order. */
static inline void expect_reaches(MPI_Comm comm, const char *digits)
{
    int inter, count;
    char found[11] = "", mine = (char)('0' + rank);
    MPI_Request requests[20];

    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &count);
    for (int i = 0; i < count; i++) {
        MPI_Irecv(&found[i], 1, MPI_CHAR, i, 0, comm, &requests[2 * i]);
        MPI_Isend(&mine, 1, MPI_CHAR, i, 0, comm, &requests[2 * i + 1]);
    }
    for (int i = 0; i < 2 * count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    EXPECT_STR_EQ(found, digits);
}

/* The same, and frees it. No digits stand for MPI_COMM_NULL. */
static inline void expect_and_free(MPI_Comm comm, const char *digits)
{
    if (*digits) {
        expect_reaches(comm, digits);
        MPI_Comm_free(&comm);
    }
    EXPECT_EQ(comm, MPI_COMM_NULL);
}

/* The members of a communicator's own group that have these ranks. */
static inline MPI_Group part_of(MPI_Comm comm, int count, const int ranks[])
{
    MPI_Group whole, part;
    MPI_Comm_group(comm, &whole);
    MPI_Group_incl(whole, count, ranks, &part);
    MPI_Group_free(&whole);
    return part;
}

static inline int comparison_of(MPI_Comm first, MPI_Comm second)
{
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

#if MPI_VERSION >= 4
/* The value of a key, or an empty string, until the next call. */
static inline const char *value_in(MPI_Info info, const char *key)
{
    static char value[256];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    return found ? value : "";
}

static inline const char *hint_of(MPI_Comm comm, const char *key)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    const char *value = value_in(info, key);
    MPI_Info_free(&info);
    return value;
}
#endif

static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

#endif
