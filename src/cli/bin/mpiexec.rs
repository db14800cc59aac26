//! The `mpiexec` command.

fn main() -> std::process::ExitCode {
    ferrule_cli::mpiexec(std::env::args_os().skip(1).collect())
}
