//! Prints a source file that the Makefile compiles: the module `mpi`, or an ABI's Fortran companion library.

use std::process::ExitCode;

use ferrule_apigen::fortran::{companion, module};

fn main() -> ExitCode {
    let text = match std::env::args().nth(1).as_deref() {
        Some("module") => module::text(),
        Some("mpich") => companion::mpich(),
        Some("openmpi") => companion::openmpi_modules(),
        Some("openmpi-f08") => companion::openmpi_f08(),
        _ => {
            eprintln!("usage: fortran-source module|mpich|openmpi|openmpi-f08");
            return ExitCode::FAILURE;
        }
    };
    print!("{text}");
    ExitCode::SUCCESS
}
