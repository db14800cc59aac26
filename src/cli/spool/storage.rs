//! Where a host keeps what a restart needs, in files without names.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use rustix::fs::{FallocateFlags, MemfdFlags};

/// A folder without this much room cannot hold even the head of a message log.
const LEAST_ROOM: u64 = 64 << 10;

#[derive(Clone)]
pub struct Storage {
    /// `ft_log_dir`, if that is set.
    pub folder: Option<PathBuf>,
    /// The most that one file may hold.
    pub limit: u64,
}

impl Default for Storage {
    fn default() -> Self {
        Self { folder: None, limit: ferrule_sys::shared::longest_file() }
    }
}

impl Storage {
    pub fn create(&self) -> io::Result<File> {
        let create_in = |folder: &PathBuf| {
            let file = tempfile::tempfile_in(folder)?;
            rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, LEAST_ROOM.min(self.limit))?;
            Ok(file)
        };
        match &self.folder {
            Some(folder) => create_in(folder),
            // A container may have no folder that can be written.
            None => (create_in(&std::env::temp_dir()).or_else(|_| create_in(&"/var/tmp".into())))
                .or_else(|_| Ok(rustix::fs::memfd_create("ferrule-log", MemfdFlags::CLOEXEC)?.into())),
        }
    }
}
