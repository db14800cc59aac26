//! Linux processes: starting them cheaply, signalling them, and making sure that none outlives the launcher.

pub mod groups;
pub mod limits;
pub mod seccomp;
pub mod signals;
pub mod start;

use std::ffi::c_void;

/// How a process ended.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(i32),
}

impl From<rustix::process::WaitStatus> for Exit {
    fn from(status: rustix::process::WaitStatus) -> Self {
        status.terminating_signal().map_or(Self::Code(status.exit_status().unwrap_or(1) as u8), Self::Signal)
    }
}

/// A stack for a child that shares the launcher's memory.
struct Stack(Vec<u128>);

impl Stack {
    fn new(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes.div_ceil(size_of::<u128>())))
    }

    fn top(&mut self) -> *mut c_void {
        self.0.spare_capacity_mut().as_mut_ptr_range().end.cast()
    }
}

/// Turns the result of `clone` into the child's id.
fn cloned(result: i32) -> std::io::Result<rustix::process::Pid> {
    rustix::process::Pid::from_raw(result.max(0)).ok_or_else(std::io::Error::last_os_error)
}
