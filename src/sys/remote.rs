//! Single-copy access to another process's memory (cross-memory attach). Containers often refuse it, so every caller
//! has another way.

use std::io;

use libc::{c_ulong, iovec, pid_t};
use rustix::process::{PTracer, Pid, set_ptracer};

/// Lets `launcher` and its descendants, which are the other ranks, reach this process where Yama would forbid it.
pub fn admit_descendants_of(launcher: Pid) {
    // Fails where there is no Yama, and then nothing needs permitting.
    let _ = set_ptracer(PTracer::ProcessID(launcher));
}

/// Copies `len` bytes at `remote` in process `pid` to `local`.
///
/// # Safety
/// `local` must be writable for `len` bytes.
pub unsafe fn read(pid: u32, remote: u64, local: *mut u8, len: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the local range; the kernel checks the remote one.
    unsafe { transfer(libc::process_vm_readv, pid, remote, local, len) }
}

/// Copies `len` bytes at `local` to `remote` in process `pid`.
///
/// # Safety
/// `local` must be readable for `len` bytes, and the other process must expect the write.
pub unsafe fn write(pid: u32, remote: u64, local: *const u8, len: usize) -> io::Result<()> {
    // SAFETY: as for `read`.
    unsafe { transfer(libc::process_vm_writev, pid, remote, local.cast_mut(), len) }
}

type Call = unsafe extern "C" fn(pid_t, *const iovec, c_ulong, *const iovec, c_ulong, c_ulong) -> isize;

unsafe fn transfer(call: Call, pid: u32, remote: u64, local: *mut u8, len: usize) -> io::Result<()> {
    // One call moves at most 2 GiB.
    let mut done = 0;
    while done < len {
        let here = iovec { iov_base: local.wrapping_add(done).cast(), iov_len: len - done };
        let there = iovec { iov_base: (remote as usize + done) as *mut _, iov_len: len - done };
        // SAFETY: the caller vouches for the local range.
        match unsafe { call(pid as pid_t, &here, 1, &there, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            moved => done += moved as usize,
        }
    }
    Ok(())
}
