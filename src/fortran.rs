//! The standard ABI's Fortran: the common blocks that our `mpif.h` and module declare.

use ferrule_ffi::fortran::{Fortran, Sentinels};

use crate::ThisAbi;

ferrule_ffi::common_blocks!(ferrulempi_: 88, ferrulempic_: 2);
ferrule_ffi::export_ignored_statuses!(place!(ferrulempi_ + 24), place!(ferrulempi_ + 56));

impl Fortran for ThisAbi {
    #[inline(always)]
    fn sentinels() -> Sentinels {
        Sentinels {
            bottom: place!(ferrulempi_ + 0),
            in_place: place!(ferrulempi_ + 4),
            buffer_automatic: place!(ferrulempi_ + 8),
            unweighted: place!(ferrulempi_ + 12),
            weights_empty: place!(ferrulempi_ + 16),
            errcodes_ignore: place!(ferrulempi_ + 20),
            status_ignore: place!(ferrulempi_ + 24),
            statuses_ignore: place!(ferrulempi_ + 56),
            argv_null: place!(ferrulempic_ + 0),
            argvs_null: place!(ferrulempic_ + 1),
        }
    }
}
