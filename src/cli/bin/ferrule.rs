//! The `ferrule` command.

fn main() -> std::process::ExitCode {
    ferrule_cli::ferrule(std::env::args_os().skip(1).collect())
}
