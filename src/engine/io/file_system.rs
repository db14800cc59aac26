//! The kinds of file system that are treated apart.

use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileSystem {
    /// Reads, writes and mappings all use the one page cache of this host.
    Local,
    /// One of those.
    Ext4,
    /// The same once a file is open for writing. Until then a mapping may be of a lower layer's copy.
    Overlay,
    Nfs,
    Lustre,
    Other,
}

impl FileSystem {
    pub(super) fn is_local(self) -> bool {
        matches!(self, Self::Local | Self::Ext4)
    }

    pub(super) fn of(file: &impl AsRawFd) -> Self {
        // SAFETY: the call is given room for its facts.
        Self::found_by(|facts| unsafe { libc::fstatfs(file.as_raw_fd(), facts) })
    }

    pub(super) fn at(path: &Path) -> Self {
        let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return Self::Other };
        // SAFETY: as above, and the path is a string.
        Self::found_by(|facts| unsafe { libc::statfs(path.as_ptr(), facts) })
    }

    fn found_by(call: impl FnOnce(*mut libc::statfs) -> c_int) -> Self {
        const XFS: libc::__fsword_t = 0x5846_5342;
        const LUSTRE: libc::__fsword_t = 0x0bd0_0bd0;
        let mut facts = MaybeUninit::uninit();
        if call(facts.as_mut_ptr()) != 0 {
            return Self::Other;
        }
        // SAFETY: a call that succeeds fills `facts`.
        match unsafe { facts.assume_init() }.f_type {
            libc::EXT4_SUPER_MAGIC => Self::Ext4,
            XFS | libc::BTRFS_SUPER_MAGIC | libc::TMPFS_MAGIC => Self::Local,
            libc::OVERLAYFS_SUPER_MAGIC => Self::Overlay,
            libc::NFS_SUPER_MAGIC => Self::Nfs,
            LUSTRE => Self::Lustre,
            _ => Self::Other,
        }
    }
}
