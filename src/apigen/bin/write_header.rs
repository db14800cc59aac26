//! Rewrites `include/mpi.h` and `include/mpif.h`.

use ferrule_apigen::{fortran, header};

fn main() -> std::io::Result<()> {
    std::fs::write(header::path(), header::text())?;
    std::fs::write(fortran::include::path(), fortran::include::text())
}
