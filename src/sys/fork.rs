//! What a forked child lets go of. While it held its parent's sockets, no one would see the parent's end, and frames
//! for the parent would wait for ever.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::{Mutex, PoisonError};

/// Each with its socket's inode, which tells whether the number has been closed and used again since.
static SOCKETS: Mutex<BTreeMap<RawFd, (u64, u64)>> = Mutex::new(BTreeMap::new());

fn inode_of(socket: BorrowedFd<'_>) -> Option<(u64, u64)> {
    rustix::fs::fstat(socket).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

pub fn close_in_children(socket: BorrowedFd<'_>) {
    let entry = inode_of(socket).map(|inode| (socket.as_raw_fd(), inode));
    SOCKETS.lock().unwrap_or_else(PoisonError::into_inner).extend(entry);
}

/// Closes those sockets, and gives up the parent's exports.
///
/// # Safety
/// This must be a child that has just been forked, and that will neither use nor drop the sockets' owners.
pub unsafe fn let_go() {
    crate::exports::forget();
    crate::host::forget_pid_space();
    // The thread that held the lock, if one did, is not in this process.
    let Ok(mut sockets) = SOCKETS.try_lock() else { return };
    for (number, inode) in std::mem::take(&mut *sockets) {
        // SAFETY: the kernel refuses a number that is not open, and the caller gives up the sockets.
        unsafe {
            if inode_of(BorrowedFd::borrow_raw(number)) == Some(inode) {
                rustix::io::close(number);
            }
        }
    }
}
