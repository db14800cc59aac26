//! The `mpiexec` and `ferrule` commands.
//!
//! `options` turns a command line into a plan. `host` starts ranks on this machine and owns their processes, sockets
//! and pipes, and `remote` does so on other machines. `pmi::server` holds what the ranks tell each other and does no
//! I/O. `supervisor` joins them in one event loop, and decides when and how the job ends.

mod diagnosis;
mod environment;
mod failure;
mod host;
mod layout;
mod observe;
mod options;
mod placement;
mod pmi;
mod process;
mod program;
mod rank;
mod remote;
mod restart;
mod side_effects;
mod singletons;
mod spool;
mod stdio;
mod supervisor;
mod termination;
mod tool;
mod tree;
mod variables;
mod watched;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use failure::Failure;
use options::Request;
use tool::VERSION;

/// The tunables that the library's crates declare, copied by `build.rs`.
mod library_tunables {
    include!(concat!(env!("OUT_DIR"), "/tunables.rs"));
}

/// Front ends such as Horovod look for one of these names in `mpirun --version`, and then write that launcher's flags.
const DIALECTS: &str =
    "It takes the command lines of Open MPI and of MPICH (HYDRA), and runs programs built for either.";

/// Runs `mpiexec` with the words after its name.
pub fn mpiexec(words: Vec<OsString>) -> ExitCode {
    conclude(options::parse(words).map_err(Failure::usage).and_then(|request| match request {
        Request::Help => print(include_str!("options/help.txt")),
        Request::Version => print(format!("mpiexec: {VERSION}\n{DIALECTS}\n")),
        Request::Helper => remote::helper::run(),
        Request::Run(plan) => {
            plan.warnings.iter().for_each(|warning| failure::warn(warning));
            print(&plan.display)?;
            if plan.is_dry_run { Ok(0) } else { supervisor::run(&plan) }
        }
    }))
}

/// Runs `ferrule` with the words after its name.
pub fn ferrule(words: Vec<OsString>) -> ExitCode {
    conclude(tool::answer(&words).and_then(print))
}

fn print(text: impl AsRef<[u8]>) -> Result<u8, Failure> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Failure::system("write the output", error)),
        _ => Ok(0),
    }
}

fn conclude(result: Result<u8, Failure>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|failure| {
        failure::tell(&failure.message);
        failure.code
    }))
}
