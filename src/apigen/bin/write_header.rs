//! Rewrites `include/mpi.h`.

use ferrule_apigen::header;

fn main() -> std::io::Result<()> {
    std::fs::write(header::path(), header::text())
}
