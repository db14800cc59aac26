// Reaches the few parts of Open MPI 4.1's C++ bindings that its header makes every C++ program import.
#include <cassert>
#include <cstdio>
#include <mpi.h>

int main()
{
    MPI_Init(nullptr, nullptr);
    assert(MPI_Comm(MPI::Intracomm()) == MPI_COMM_NULL);

    MPI::Datatype pair = MPI::Datatype(MPI_INT).Create_contiguous(2);
    pair.Free();
    assert(MPI_Datatype(pair) == MPI_DATATYPE_NULL);

    MPI_Win handle;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &handle);
    MPI::Win window(handle);
    window.Free();
    assert(MPI_Win(window) == MPI_WIN_NULL);

    std::puts("OK");
    return MPI_Finalize();
}
