/* Ferrule MPI: for programs that look here for the fault-tolerance calls. mpi.h declares every extension. */
#ifndef FERRULE_MPI_EXT_H
#define FERRULE_MPI_EXT_H

#include <mpi.h>

/* The names by which programs ask whether the calls exist. */
#define OMPI_HAVE_MPI_EXT 1
#define OMPI_HAVE_MPI_EXT_FTMPI 1
#define OMPI_HAVE_MPIX_COMM_GET_FAILED 1
#define OMPI_HAVE_MPIX_COMM_ACK_FAILED 1
#define OMPI_HAVE_MPIX_COMM_ISHRINK 1

/* The same without the X, as the proposal to the MPI Forum has them. */
#define MPI_ERR_PROC_FAILED MPIX_ERR_PROC_FAILED
#define MPI_ERR_PROC_FAILED_PENDING MPIX_ERR_PROC_FAILED_PENDING
#define MPI_ERR_REVOKED MPIX_ERR_REVOKED
#define MPI_FT MPIX_FT

#endif
