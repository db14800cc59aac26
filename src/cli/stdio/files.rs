//! Writes the ranks' output to files. A file is emptied when the job first opens it, and then only appended to, so
//! streams may share it. The host of a rank writes its files, but for those that all hosts share, which the launcher does.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::output::Stream;
use super::pattern::{Label, Pattern};
use crate::failure::Failure;
use crate::rank::Rank;

/// The most of an unfinished line that is kept out of a shared file.
const LONG_LINE: usize = 1 << 20;
/// Labels may multiply what was read, so it is written in pieces of about this size.
const PIECE: usize = 64 << 10;

/// Where the flags send each stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Redirection {
    /// Absolute paths, for standard output and standard error.
    pub names: [Option<Pattern>; 2],
    /// Whether what goes to a file is shown too.
    pub is_also_shown: bool,
}

impl Redirection {
    /// Splits it into the part for another host to write, and the part for the launcher.
    pub fn split(&self) -> [Self; 2] {
        let only = |is_own| self.names.clone().map(|name| name.filter(|name| name.tells_hosts_apart() == is_own));
        [true, false].map(|is_own| Self { names: only(is_own), ..*self })
    }
}

#[derive(Default)]
pub struct Files {
    emptied: HashSet<PathBuf>,
}

/// One stream's way into a file.
pub struct OutputFile {
    file: File,
    pub path: PathBuf,
    pub is_also_shown: bool,
    label: Label,
    /// Other streams go there too, so it is written by whole lines.
    is_shared: bool,
    held: Vec<u8>,
    is_in_line: bool,
}

impl Files {
    /// `None` if the stream goes to no file. With no rank, it is the stream of another host.
    pub fn open(
        &mut self,
        redirection: &Redirection,
        rank: Option<&Rank>,
        stream: Stream,
        label: Label,
    ) -> Result<Option<OutputFile>, Failure> {
        let Redirection { names, is_also_shown } = redirection;
        let Some(name) = &names[stream as usize] else { return Ok(None) };
        let path = PathBuf::from(OsString::from_vec(name.label(rank, stream).current()));
        let is_shared = !name.tells_ranks_apart() || names[0] == names[1] && !name.tells_streams_apart();
        let mut open = || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            let file = File::options().create(true).append(true).open(&path)?;
            if self.emptied.insert(path.clone()) && file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            io::Result::Ok(file)
        };
        let file = open().map_err(|error| Failure::system(&format!("write output to {}", path.display()), error))?;
        let (is_also_shown, held) = (*is_also_shown, Vec::new());
        Ok(Some(OutputFile { file, path, is_also_shown, label, is_shared, held, is_in_line: false }))
    }
}

impl OutputFile {
    /// `is_last` says that the stream ends with these bytes.
    pub fn write(&mut self, bytes: &[u8], is_last: bool) -> io::Result<()> {
        self.held.extend(bytes);
        let unfinished = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(end) => bytes.len() - end - 1,
            None => self.held.len(),
        };
        let kept = if self.is_shared && !is_last && unfinished <= LONG_LINE { unfinished } else { 0 };
        let (length, label, mut piece) = (self.held.len() - kept, self.label.current(), Vec::new());
        for line in self.held[..length].split_inclusive(|&byte| byte == b'\n') {
            if !std::mem::replace(&mut self.is_in_line, !line.ends_with(b"\n")) {
                piece.extend(&label);
            }
            piece.extend(line);
            if piece.len() >= PIECE {
                self.file.write_all(&std::mem::take(&mut piece))?;
            }
        }
        self.held.drain(..length);
        self.held.shrink_to(2 * kept);
        self.file.write_all(&piece)
    }
}
