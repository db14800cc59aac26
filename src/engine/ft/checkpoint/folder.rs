//! A folder of checkpoints: a subfolder of files for each, and a manifest that names the one that counts. A file gets
//! its name only once it is whole and on the disk, so the manifest's renaming is the one step that commits.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use super::format::{self, Contents, Identity};
use crate::Result;
use crate::io::failure;

const MANIFEST: &str = "manifest";
const SUBFOLDER: &str = "checkpoint-";

#[derive(Clone)]
pub(super) struct Folder(pub(super) PathBuf);

/// A rank's file, which has not been checked yet.
pub(super) struct Stored {
    path: PathBuf,
    bytes: Mmap,
    whose: (Identity, u64),
}

impl Stored {
    pub(super) fn contents(&self) -> Result<Contents<'_>> {
        format::read_rank(&self.bytes, self.whose).map_err(|fault| error!(Io, "{:?} {fault}", self.path))
    }
}

fn write_whole(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let (folder, draft) = (path.parent().expect("a file is in a folder"), path.with_extension("new"));
    let attempt = || {
        fs::create_dir_all(folder)?;
        let file = File::create(&draft)?;
        write(&mut BufWriter::new(&file))?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(folder)?.sync_all()
    };
    attempt().map_err(|cause| {
        // It may never have been made.
        _ = fs::remove_file(&draft);
        failure("write", path, &cause)
    })
}

impl Folder {
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        fs::canonicalize(&self.0).is_ok_and(|own| fs::canonicalize(&other.0).is_ok_and(|other| own == other))
    }

    /// The checkpoint that counts, if there is one.
    pub(super) fn committed(&self) -> Result<Option<Identity>> {
        let path = self.0.join(MANIFEST);
        match fs::read(&path) {
            Ok(bytes) => format::read_manifest(&bytes).map(Some).map_err(|fault| error!(Io, "{path:?} {fault}")),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(failure("read", &path, &cause)),
        }
    }

    pub(super) fn commit(&self, identity: Identity) -> Result<()> {
        // The subfolder's own name must be on the disk before a manifest that relies on it.
        File::open(&self.0).and_then(|folder| folder.sync_all()).map_err(|cause| failure("write", &self.0, &cause))?;
        let text = format::manifest(identity);
        write_whole(&self.0.join(MANIFEST), |file| file.write_all(text.as_bytes()).and_then(|()| file.flush()))
    }

    fn path_of(&self, (identity, rank): (Identity, u64)) -> PathBuf {
        self.0.join(format!("{SUBFOLDER}{}/rank-{rank}", identity.number))
    }

    pub(super) fn write(
        &self,
        whose: (Identity, u64),
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<()> {
        write_whole(&self.path_of(whose), write)
    }

    pub(super) fn open(&self, whose: (Identity, u64)) -> Result<Stored> {
        let path = self.path_of(whose);
        // SAFETY: no file of a checkpoint is changed once it has its name.
        let bytes = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
        Ok(Stored { bytes: bytes.map_err(|cause| failure("read", &path, &cause))?, path, whose })
    }

    /// Takes back a rank's part of a checkpoint that has failed. What cannot be removed only takes room.
    pub(super) fn withdraw(&self, whose: (Identity, u64)) {
        let path = self.path_of(whose);
        _ = fs::remove_file(&path);
        _ = path.parent().map(fs::remove_dir);
    }

    /// Removes our own files of the checkpoints before `number`, and nothing else.
    pub(super) fn remove_before(&self, number: u64) {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let number_in = |entry: &fs::DirEntry, prefix| {
            entry.file_name().to_str()?.strip_prefix(prefix)?.trim_end_matches(".new").parse::<u64>().ok()
        };
        for old in entries(&self.0).filter(|entry| number_in(entry, SUBFOLDER).is_some_and(|old| old < number)) {
            let ours = entries(&old.path()).filter(|entry| number_in(entry, "rank-").is_some());
            ours.for_each(|entry| _ = fs::remove_file(entry.path()));
            _ = fs::remove_dir(old.path());
        }
    }
}
