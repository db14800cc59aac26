//! The Open MPI ABI's Fortran: the common blocks of Open MPI's `mpif.h` and modules.

use ferrule_ffi::fortran::{Fortran, Sentinels};

use crate::ThisAbi;

ferrule_ffi::common_blocks!(
    mpi_fortran_bottom_: 4,
    mpi_fortran_in_place_: 4,
    mpi_fortran_status_ignore_: 24,
    mpi_fortran_statuses_ignore_: 24,
    mpi_fortran_errcodes_ignore_: 4,
    mpi_fortran_unweighted_: 4,
    mpi_fortran_weights_empty_: 4,
    mpi_fortran_argv_null_: 1,
    mpi_fortran_argvs_null_: 1,
);
ferrule_ffi::export_ignored_statuses!(place!(mpi_fortran_status_ignore_ + 0), place!(mpi_fortran_statuses_ignore_ + 0));

impl Fortran for ThisAbi {
    #[inline(always)]
    fn sentinels() -> Sentinels {
        Sentinels {
            bottom: place!(mpi_fortran_bottom_ + 0),
            in_place: place!(mpi_fortran_in_place_ + 0),
            buffer_automatic: std::ptr::null_mut(),
            status_ignore: place!(mpi_fortran_status_ignore_ + 0),
            statuses_ignore: place!(mpi_fortran_statuses_ignore_ + 0),
            errcodes_ignore: place!(mpi_fortran_errcodes_ignore_ + 0),
            unweighted: place!(mpi_fortran_unweighted_ + 0),
            weights_empty: place!(mpi_fortran_weights_empty_ + 0),
            argv_null: place!(mpi_fortran_argv_null_ + 0),
            argvs_null: place!(mpi_fortran_argvs_null_ + 0),
        }
    }
}
