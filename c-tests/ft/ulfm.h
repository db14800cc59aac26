/* What the tests of ULFM share. */
#ifndef ULFM_H
#define ULFM_H

#include "check.h"

#include <signal.h>

#if defined(FERRULE_HEADER) || defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

#ifndef FERRULE_HEADER
/* We have these in every ABI, though the other MPI's own header and library may not. */
__attribute__((weak)) int MPIX_Comm_is_revoked(MPI_Comm comm, int *flag);
__attribute__((weak)) int MPIX_Comm_ishrink(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request);
__attribute__((weak)) int MPIX_Comm_iagree(MPI_Comm comm, int *flag, MPI_Request *request);
__attribute__((weak)) int MPIX_Comm_get_failed(MPI_Comm comm, MPI_Group *group);
__attribute__((weak)) int MPIX_Comm_ack_failed(MPI_Comm comm, int most, int *count);
#endif

#if defined(OPEN_MPI) && !defined(OMPI_HAVE_MPI_EXT_FTMPI)
/* Open MPI 4 has none of it. */
enum { MPIX_ERR_PROC_FAILED = 75, MPIX_ERR_PROC_FAILED_PENDING, MPIX_ERR_REVOKED };
__attribute__((weak)) int MPIX_Comm_revoke(MPI_Comm comm);
__attribute__((weak)) int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm *newcomm);
__attribute__((weak)) int MPIX_Comm_agree(MPI_Comm comm, int *flag);
__attribute__((weak)) int MPIX_Comm_failure_ack(MPI_Comm comm);
__attribute__((weak)) int MPIX_Comm_failure_get_acked(MPI_Comm comm, MPI_Group *group);
#endif

#define CONTINUE "FERRULE_FT_ON_FAILURE=continue"
#define TCP "FERRULE_BTL=self,tcp"
#define LOSING(count) .env = CONTINUE, .victims = count, .ferrule_only = true

static inline void die_if(bool doomed)
{
    if (doomed)
        raise(SIGKILL);
}

static inline int size_of_group(MPI_Group group)
{
    int count = -1;
    EXPECT_OK(MPI_Group_size(group, &count));
    return count;
}

/* Frees the group, and gives a bit for each member's rank in the world. */
static inline unsigned world_ranks(MPI_Group group)
{
    MPI_Group world;
    unsigned bits = 0;

    MPI_Comm_group(WORLD, &world);
    for (int i = 0, there; i < size_of_group(group); i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &there);
        bits |= 1u << there;
    }
    MPI_Group_free(&world);
    if (group != MPI_GROUP_EMPTY)
        MPI_Group_free(&group);
    return bits;
}

static inline unsigned members_of(MPI_Comm comm)
{
    MPI_Group group;
    EXPECT_OK(MPI_Comm_group(comm, &group));
    return world_ranks(group);
}

static inline unsigned failed_in(MPI_Comm comm)
{
    MPI_Group group;
    EXPECT_OK(MPIX_Comm_get_failed(comm, &group));
    return world_ranks(group);
}

static inline void await_failure_of(int victim)
{
    while (!(failed_in(WORLD) >> victim & 1))
        nap(1);
}

#endif
