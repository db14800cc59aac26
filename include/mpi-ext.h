/* Ferrule MPI: for programs that look here for the fault-tolerance calls, which mpi.h declares, or ask about GPUs. */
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

/* No GPU's memory may be passed to MPI. The answers are compiled in, because the standard ABI has no such symbols. */
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
#define MPIX_CUDA_AWARE_SUPPORT 0
#define MPIX_ROCM_AWARE_SUPPORT 0

static __inline__ int MPIX_Query_rocm_support(void) { return 0; }

/* An mpi.h of MPICH's ABI has the rest already. */
#ifndef MPIX_GPU_SUPPORT_CUDA
#define MPIX_GPU_SUPPORT_CUDA 0
#define MPIX_GPU_SUPPORT_ZE 1
#define MPIX_GPU_SUPPORT_HIP 2

static __inline__ int MPIX_Query_cuda_support(void) { return 0; }
static __inline__ int MPIX_Query_hip_support(void) { return 0; }
static __inline__ int MPIX_Query_ze_support(void) { return 0; }

static __inline__ int MPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    (void)gpu_type;
    *is_supported = 0;
    return MPI_SUCCESS;
}
#endif

#endif
