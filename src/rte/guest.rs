//! A process whose launcher cannot spawn, or that has none, starts our `mpiexec` to do that, and becomes its guest.

use std::ffi::{CStr, OsStr};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::singleton::Singleton;
use crate::{Card, Error, Launcher, Pmi, Result, Runtime};

/// Tells both launchers how the process ends.
struct Guest {
    own: Box<dyn Launcher>,
    host: Pmi,
    /// Never waited for: it lives as long as the jobs that it has started, which may be longer than this process.
    _mpiexec: Child,
}

impl Runtime {
    /// A connection that takes requests to spawn.
    pub fn spawner(&mut self) -> Result<&mut Pmi> {
        if self.launcher.pmi().is_none() {
            let (host, mpiexec) = start_mpiexec()?;
            let own = std::mem::replace(&mut self.launcher, Box::new(Singleton));
            self.launcher = Box::new(Guest { own, host, _mpiexec: mpiexec });
        }
        Ok(self.launcher.pmi().expect("a guest has a connection"))
    }
}

fn start_mpiexec() -> Result<(Pmi, Child)> {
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

impl Launcher for Guest {
    fn publish(&mut self, rank: u32, card: &Card) -> Result<()> {
        self.own.publish(rank, card)
    }

    fn lookup(&mut self, rank: u32) -> Result<Card> {
        self.own.lookup(rank)
    }

    fn hosts(&mut self, size: u32) -> Option<Vec<u32>> {
        self.own.hosts(size)
    }

    fn suspend(&mut self) -> Result<()> {
        self.host.suspend().and(self.own.suspend())
    }

    fn resume(&mut self) -> Result<()> {
        self.host.resume().and(self.own.resume())
    }

    fn leave(&mut self) {
        self.own.leave();
    }

    fn abort(&mut self, code: i32) {
        self.host.abort(code);
        self.own.abort(code);
    }

    fn pmi(&mut self) -> Option<&mut Pmi> {
        Some(&mut self.host)
    }
}
