//! Single-copy access to another process's memory (cross-memory attach). Containers often refuse it, so every caller
//! has another way. A process id must come from a process with the same [`pid_space`](crate::host::pid_space).

use std::io;
use std::ops::Range;

use libc::{c_ulong, iovec, pid_t};
use rustix::process::{PTracer, Pid, set_ptracer};

/// Lets `launcher` and its descendants, which are the other ranks, reach this process where Yama would forbid it.
pub fn admit_descendants_of(launcher: Pid) {
    // Fails where there is no Yama, and then nothing needs permitting.
    let _ = set_ptracer(PTracer::ProcessID(launcher));
}

/// Whether the kernel lets this process read the memory of process `pid`.
pub fn is_permitted(pid: u32) -> bool {
    // Permission is checked before the address is.
    gather(pid, std::slice::from_ref(&(0..1)), &mut [0])
        .err()
        .is_none_or(|error| error.raw_os_error() == Some(libc::EFAULT))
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

/// Fills `local` from the `runs` of addresses in process `pid`, which together are as long as it is.
pub fn gather(pid: u32, runs: &[Range<usize>], local: &mut [u8]) -> io::Result<()> {
    // SAFETY: the slice is writable.
    unsafe { transfer_runs(libc::process_vm_readv, pid, runs, local.as_mut_ptr(), local.len()) }
}

/// Spreads `local` over the `runs` of addresses in process `pid`, which together are as long as it is.
///
/// # Safety
/// The other process must expect the write.
pub unsafe fn scatter(pid: u32, runs: &[Range<usize>], local: &[u8]) -> io::Result<()> {
    // SAFETY: the slice is readable.
    unsafe { transfer_runs(libc::process_vm_writev, pid, runs, local.as_ptr().cast_mut(), local.len()) }
}

/// `len` must be below the 2 GiB that one call moves.
unsafe fn transfer_runs(call: Call, pid: u32, runs: &[Range<usize>], local: *mut u8, len: usize) -> io::Result<()> {
    let mut done = 0;
    for batch in runs.chunks(libc::UIO_MAXIOV as usize) {
        let there: Vec<_> =
            batch.iter().map(|run| iovec { iov_base: run.start as *mut _, iov_len: run.len() }).collect();
        let here = iovec { iov_base: local.wrapping_add(done).cast(), iov_len: batch.iter().map(Range::len).sum() };
        done += here.iov_len;
        assert!(done <= len);
        // SAFETY: the local range lies within the caller's.
        match unsafe { call(pid as pid_t, &here, 1, there.as_ptr(), there.len() as c_ulong, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            moved if moved as usize != here.iov_len => return Err(io::Error::from_raw_os_error(libc::EFAULT)),
            _ => {}
        }
    }
    Ok(())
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
