//! What outlives a rank's process on its host: its message log, its pipes, and how it was started.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use ferrule_protocol::{LOG_VARIABLE, Policy};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use crate::host::Rank;
use crate::pmi::wire::{Fields, number};
use crate::program::Image;
use crate::stdio::output::{Output, PipeId};

tunable!(
    LOG_FOLDER,
    "ft_log_dir",
    Kind::Text { default: "", check: |_| Ok(()) },
    "The folder on each host for message logs, which are files without names. Empty means `$TMPDIR`, or else `/tmp`."
);

/// What the ranks' hosts need to know, if ranks are to be restarted.
pub fn log_folder() -> Option<String> {
    (Policy::current() == Policy::Restart).then(|| LOG_FOLDER.text())
}

pub struct Kept {
    pub rank: Rank,
    pub image: Image,
    pub seat: usize,
    /// Standard output and standard error. Every life writes into the same pipes.
    pub pipes: Vec<(PipeId, OwnedFd)>,
    log: File,
}

impl Kept {
    pub fn new(rank: &Rank, image: &Image, seat: usize, pipes: Vec<(PipeId, OwnedFd)>) -> io::Result<Self> {
        let folder = rank.log_folder.as_ref().filter(|folder| !folder.is_empty());
        let folder = folder.map_or_else(std::env::temp_dir, PathBuf::from);
        let log = tempfile::tempfile_in(&folder).map_err(|error| {
            io::Error::other(format!("cannot make its message log in {} (ft_log_dir): {error}", folder.display()))
        })?;
        Ok(Self { rank: rank.clone(), image: image.clone(), seat, pipes, log })
    }

    /// Tells the rank where its log is.
    pub fn variable(&self) -> Option<CString> {
        CString::new(format!("{LOG_VARIABLE}=/proc/{}/fd/{}", std::process::id(), self.log.as_raw_fd())).ok()
    }

    pub fn rewind(&self, output: &mut Output) {
        self.pipes.iter().for_each(|(pipe, _)| output.after_all_written(*pipe, |repeats| repeats.rewind()));
    }

    /// Serves a request that ties the rank's output to a checkpoint, and returns the reply. Other lines give `None`.
    pub fn serve(&self, line: &[u8], output: &mut Output) -> Option<&'static [u8]> {
        let fields = Fields::parse(line);
        let (command, checkpoint) = (fields.get("cmd").ok()?, fields.get("checkpoint").and_then(number).ok()?);
        for (pipe, _) in &self.pipes {
            match command {
                b"ferrule_mark" => output.after_all_written(*pipe, |repeats| repeats.mark(checkpoint)),
                b"ferrule_skip" => output.after_all_written(*pipe, |repeats| repeats.skip_to(checkpoint)),
                _ => return None,
            }
        }
        Some(b"cmd=ferrule_done rc=0")
    }
}
