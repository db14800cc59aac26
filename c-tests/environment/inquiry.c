/* Questions about the library and the machine, the clock, and memory. */
#include "check.h"

#include <unistd.h>

#ifdef FERRULE_HEADER
#include <mpi-ext.h>
#endif

CASE(the_versions_are_known_before_init, .ranks = {1}, .own_init = true)
{
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int version = -1, subversion = -1, length = -1;

    EXPECT_OK(MPI_Get_version(&version, &subversion));
    EXPECT_GE(10 * version + subversion, 10 * MPI_VERSION + MPI_SUBVERSION);
    EXPECT_OK(MPI_Get_library_version(text, &length));
    EXPECT_GE(length, 1);
    EXPECT(!on_ferrule || (length == (int)strlen(text) && strstr(text, "Ferrule MPI ") == text));
    MPI_Init(NULL, NULL);
    MPI_Finalize();
}

#ifdef FERRULE_HEADER
CASE(no_gpu_is_supported, .ranks = {1}, .ferrule_only = true)
{
    int is_supported = -1;

    EXPECT_EQ(MPIX_CUDA_AWARE_SUPPORT | MPIX_ROCM_AWARE_SUPPORT, 0);
    EXPECT_EQ(MPIX_Query_cuda_support() | MPIX_Query_rocm_support(), 0);
    EXPECT_EQ(MPIX_Query_hip_support() | MPIX_Query_ze_support(), 0);
    EXPECT_OK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &is_supported));
    EXPECT_EQ(is_supported, 0);
}
#endif

CASE(the_processor_is_named_like_the_host, .ranks = {1})
{
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    int length = -1;

    EXPECT_OK(MPI_Get_processor_name(name, &length));
    EXPECT_EQ(gethostname(host, sizeof host), 0);
    EXPECT_STR_EQ(name, host);
    EXPECT_EQ(length, strlen(name));
}

CASE(the_clock_counts_seconds, .ranks = {1})
{
    const double before = MPI_Wtime();
    nap(20);
    EXPECT(MPI_Wtime() - before >= 0.019);
    EXPECT(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    EXPECT_OK(MPI_Pcontrol(1));
}

CASE(allocated_memory_holds_data, .ranks = {1})
{
    const int lengths[] = {0, 1, 5000, 3 * MIB};
    void *blocks[LENGTH(lengths)];

    for (int i = 0; i < LENGTH(lengths); i++) {
        EXPECT_OK(MPI_Alloc_mem(lengths[i], MPI_INFO_NULL, &blocks[i]));
        fill(blocks[i], lengths[i], i);
    }
    for (int i = 0; i < LENGTH(lengths); i++) {
        EXPECT_FILLED(blocks[i], lengths[i], i);
        EXPECT_OK(MPI_Free_mem(blocks[i]));
    }
}

CASE(allocation_honours_an_alignment_and_refuses_nonsense, .ranks = {1}, .ferrule_only = true)
{
    MPI_Info info;
    void *block;

    errors_return();
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    EXPECT_OK(MPI_Alloc_mem(10, info, &block));
    EXPECT_EQ((uintptr_t)block % 65536, 0);
    EXPECT_OK(MPI_Free_mem(block));
    EXPECT_ERROR(MPI_Free_mem(block), MPI_ERR_BASE, "did not come from MPI_Alloc_mem");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "48");
    EXPECT_ERROR(MPI_Alloc_mem(10, info, &block), MPI_ERR_INFO_VALUE, "48", "power of two");
    EXPECT_ERROR(MPI_Alloc_mem(-1, MPI_INFO_NULL, &block), MPI_ERR_ARG, "size is -1");
    EXPECT_CLASS(MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &block), MPI_ERR_NO_MEM);
    MPI_Info_free(&info);
}

#ifdef MPI_ABI_VERSION
static int number_in(MPI_Info info, const char *key)
{
    char value[16];
    int room = sizeof value, found = 0;
    MPI_Info_get_string(info, key, &room, value, &found);
    EXPECT(found);
    return atoi(value);
}

CASE(the_abi_describes_itself, .ranks = {1})
{
    int major = -1, minor = -1;
    MPI_Info info;

    EXPECT_OK(MPI_Abi_get_version(&major, &minor));
    EXPECT_EQ(major, MPI_ABI_VERSION);
    EXPECT_EQ(minor, MPI_ABI_SUBVERSION);
    EXPECT_OK(MPI_Abi_get_info(&info));
    EXPECT_EQ(number_in(info, "mpi_aint_size"), sizeof(MPI_Aint));
    EXPECT_EQ(number_in(info, "mpi_count_size"), sizeof(MPI_Count));
    EXPECT_EQ(number_in(info, "mpi_offset_size"), sizeof(MPI_Offset));
    MPI_Info_free(&info);
}

CASE(the_fortran_properties_can_be_confirmed_but_not_changed, .ranks = {1}, .ferrule_only = true)
{
    int32_t yes = -1, no = -1;
    int is_set = 0;
    MPI_Info info;

    errors_return();
    EXPECT_OK(MPI_Abi_get_fortran_info(&info));
#ifdef FERRULE_HEADER
    EXPECT_EQ(number_in(info, "mpi_integer_size"), 4);
#else
    EXPECT_EQ(info, MPI_INFO_NULL);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_integer_size", "4");
#endif
    EXPECT_OK(MPI_Abi_set_fortran_info(info));
    MPI_Info_set(info, "mpi_integer_size", "8");
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "mpi_integer_size is 8");
    MPI_Info_free(&info);

    EXPECT_OK(MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set));
    EXPECT(is_set && yes == 1 && no == 0);
    EXPECT_OK(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no));
    yes = -1;
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no), MPI_ERR_ABI, "logical_true");
}
#endif
