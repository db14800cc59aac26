//! Starts our `mpiexec` for a process whose launcher cannot spawn, or that has none.

use std::ffi::{CStr, OsStr};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::{Error, Pmi, Result};

pub(crate) fn start_mpiexec() -> Result<(Pmi, Child)> {
    let program = find_mpiexec()
        .ok_or_else(|| Error("Ferrule's mpiexec is neither beside the library nor in a folder of PATH".into()))?;
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        // The standard streams' numbers are free if the program has closed them.
        let theirs = fcntl_dupfd_cloexec(theirs, 3)?;
        let mut command = Command::new(&program);
        command.arg("--serve-fd").arg(theirs.as_raw_fd().to_string()).stdin(Stdio::null());
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&theirs, FdFlags::empty())?)) };
        std::io::Result::Ok((ours, command.spawn()?))
    };
    let (socket, child) = start().map_err(|error| Error(format!("cannot run {}: {error}", program.display())))?;
    Ok((Pmi::open(socket)?, child))
}

/// The `mpiexec` that has a `ferrule` beside it, and so is not another MPI's.
fn find_mpiexec() -> Option<PathBuf> {
    let library = own_library().unwrap_or_default();
    let in_tree = library.ancestors().skip(2).take(3).map(|prefix| prefix.join("bin"));
    let search = std::env::var_os("PATH").unwrap_or_default();
    let ours = in_tree.chain(std::env::split_paths(&search)).filter(|folder| folder.join("ferrule").is_file());
    ours.map(|folder| folder.join("mpiexec")).find(|program| program.is_file())
}

fn own_library() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`. On success its name is a string that lasts while the library is loaded.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(own_library as *const _, &mut found) != 0 && !found.dli_fname.is_null();
        is_found.then(|| CStr::from_ptr(found.dli_fname))?
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}
