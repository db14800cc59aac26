//! `assertions ABI [CC_FLAGS...]` prints a C program that checks an ABI against the `mpi.h` that `cc CC_FLAGS` finds.

use std::process::{Command, ExitCode, Stdio};

use ferrule_apigen::assertions::{ABIS, program};

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().unwrap_or_default();
    let Some(abi) = ABIS.iter().find(|abi| abi.name == name) else {
        eprintln!("usage: assertions {} [CC_FLAGS...]", ABIS.map(|abi| abi.name).join("|"));
        return ExitCode::FAILURE;
    };
    let preprocess = ["-E", "-dD", "-include", "mpi.h", "-x", "c", "/dev/null"];
    match Command::new("cc").args(arguments).args(preprocess).stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => {
            print!("{}", program(abi, &String::from_utf8_lossy(&output.stdout)));
            ExitCode::SUCCESS
        }
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("assertions: cannot run cc: {error}");
            ExitCode::FAILURE
        }
    }
}
