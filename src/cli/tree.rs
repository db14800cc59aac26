//! The installed tree, found from where this program lies so that the tree can be moved.

use std::path::{Path, PathBuf};

use crate::failure::Failure;

/// The file name of the `LD_AUDIT` module.
pub const AUDIT_MODULE: &str = "libferrule_audit.so";

/// Each ABI's name, as `--abi` takes it, and its main library below the prefix.
pub const ABIS: [(&str, &str); 3] = [
    ("standard", "lib/libmpi_abi.so.1"),
    ("mpich", "lib/ferrule/mpich/libmpi.so.12"),
    ("openmpi", "lib/ferrule/openmpi/libmpi.so.40"),
];

pub fn prefix() -> Result<PathBuf, Failure> {
    let program = std::env::current_exe().map_err(|error| Failure::system("find this program's own path", error))?;
    Ok(program.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned())
}

/// The module that puts prebuilt programs on our libraries.
pub fn audit_module() -> Result<PathBuf, Failure> {
    let module = prefix()?.join("lib/ferrule").join(AUDIT_MODULE);
    let fault = if module.as_os_str().as_encoded_bytes().contains(&b':') {
        "has a colon in its path, which the loader cannot take"
    } else if !module.exists() {
        "is missing"
    } else {
        return Ok(module);
    };
    Err(Failure { code: 1, message: format!("prebuilt programs stay on their own MPI: {} {fault}", module.display()) })
}
