//! Fortran's `mpif.h` and `use mpi`, from the same exports as C. `routine` decides what each C parameter is in Fortran,
//! and the other modules write that out: the entries of an ABI, `mpif.h`, the module, and the companion libraries.

pub mod companion;
mod entry;
pub mod include;
pub mod module;
mod predefined;
mod role;
mod routine;

pub(crate) use entry::{entries, extension_entries};
