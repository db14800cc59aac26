//! The MPICH ABI's Fortran: the common blocks of MPICH's `mpif.h` and module.

use std::ffi::c_int;

use ferrule_ffi::fortran::{Fortran, Ref, Sentinels, finish, store};

use crate::ThisAbi;

ferrule_ffi::common_blocks!(mpipriv1_: 28, mpipriv2_: 24, mpiprivc_: 2, mpifcmb5_: 4, mpifcmb9_: 4, mpifcmba_: 4);
ferrule_ffi::export_ignored_statuses!(place!(mpipriv1_ + 8), place!(mpipriv2_ + 0));

#[unsafe(no_mangle)]
static mut MPI_F_ERRCODES_IGNORE: Ref = place!(mpipriv2_ + 20);
#[unsafe(no_mangle)]
static mut MPI_F_ARGVS_NULL: Ref = place!(mpiprivc_ + 0);
#[unsafe(no_mangle)]
static mut MPI_F_ARGV_NULL: Ref = place!(mpiprivc_ + 1);

impl Fortran for ThisAbi {
    const HANDLES_ARE_INTEGERS: bool = true;
    const PREDEFINED_KEY_OFFSET: c_int = 1;

    #[inline(always)]
    fn sentinels() -> Sentinels {
        Sentinels {
            bottom: place!(mpipriv1_ + 0),
            in_place: place!(mpipriv1_ + 4),
            status_ignore: place!(mpipriv1_ + 8),
            statuses_ignore: place!(mpipriv2_ + 0),
            errcodes_ignore: place!(mpipriv2_ + 20),
            argvs_null: place!(mpiprivc_ + 0),
            argv_null: place!(mpiprivc_ + 1),
            unweighted: place!(mpifcmb5_ + 0),
            weights_empty: place!(mpifcmb9_ + 0),
            buffer_automatic: place!(mpifcmba_ + 0),
        }
    }
}

/// C code calls this to make MPICH look up the common blocks. The loader has done that for us.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {}

macro_rules! gpu_queries {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_kind: Ref, is_supported: Ref, ierror: Ref) {
            // SAFETY: the program passes a LOGICAL and an INTEGER.
            unsafe {
                store::<c_int>(is_supported, 0);
                finish(ierror, 0);
            }
        }
    )*};
}

gpu_queries! {
    mpix_gpu_query_support mpix_gpu_query_support_ mpix_gpu_query_support__ MPIX_GPU_QUERY_SUPPORT
    pmpix_gpu_query_support pmpix_gpu_query_support_ pmpix_gpu_query_support__ PMPIX_GPU_QUERY_SUPPORT
}
