//! What a rank has done to files since some point of its run. A replay from that point is right if it finds each file as
//! the first incarnation did, so the ledger knows how that was, and how to put it back.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::process::seccomp::Access;
use crate::spool::{Spool, Storage};

/// The longest file that is copied before it is opened for changes in place.
const LONGEST_COPY: u64 = 32 << 20;
const PIECE: usize = 64 << 10;

/// Changes whenever a file does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    pub(super) len: u64,
    pub(super) modified: (i64, i64),
}

impl Stamp {
    pub(super) fn new(found: &fs::Metadata) -> Self {
        Self { inode: found.ino(), len: found.len(), modified: (found.mtime(), found.mtime_nsec()) }
    }

    pub(super) fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::new)
    }
}

enum Undo {
    Remove,
    Shorten(u64),
    /// From these bytes of the ledger's copies.
    Rewrite(Range<u64>),
}

pub(super) struct Entry {
    first: Access,
    /// As the first access found the file.
    found: Option<Stamp>,
    undo: Option<Undo>,
    /// The reads and the changes of this incarnation, and the most of any earlier one.
    counts: [u64; 2],
    earlier: [u64; 2],
    /// This incarnation has read what only a later point of the run was to write.
    read_ahead: bool,
    /// It has been put back, and this incarnation has yet to change it again.
    pub(super) is_undone: bool,
    pub(super) in_prologue: bool,
    pub(super) changed_after_prologue: bool,
}

impl Entry {
    /// An empty file counts as none, and so stays: programs leave such files to tell a later start what they have done.
    fn is_as_found(&self, now: Option<Stamp>) -> bool {
        now == self.found || self.found.is_none() && now.is_some_and(|now| now.len == 0)
    }

    /// Fails unless the access will do what it did the first time. Says whether it takes away what had been written.
    fn check(&mut self, access: Access, now: Option<Stamp>, sharer: Option<usize>) -> Result<bool, String> {
        let changes = access.changes();
        let is_repeated = self.counts[usize::from(changes)] < self.earlier[usize::from(changes)];
        let (is_as_found, is_rewritten) = (self.is_as_found(now), self.counts[1] > 0);
        let replaces = matches!(access, Access::Replace | Access::Move);
        if let Some(other) = sharer.filter(|_| changes && is_repeated && (replaces || !is_as_found)) {
            return Err(format!("which rank {other} also uses"));
        }
        let extended = matches!(self.first, Access::Append | Access::Update);
        let is_right = match access {
            _ if is_rewritten || !is_repeated && self.earlier[1] == 0 => true,
            Access::Read if !is_as_found && (self.found.is_none() || self.first == Access::Replace) => {
                self.read_ahead = true;
                true
            }
            _ if self.read_ahead => !changes,
            Access::Replace => !extended || self.found.is_none() && is_as_found,
            _ => is_as_found,
        };
        if is_right { Ok(is_repeated && replaces) } else { Err("which is no longer as the rank first found it".into()) }
    }
}

pub(super) struct Ledger {
    pub(super) entries: HashMap<PathBuf, Entry>,
    copies: Spool,
}

impl Ledger {
    pub(super) fn new(storage: &Storage) -> Self {
        Self { entries: HashMap::new(), copies: Spool::new(storage) }
    }

    /// See [`Entry::check`]. The error follows the file's name.
    pub(super) fn check(
        &mut self,
        path: &Path,
        access: Access,
        now: Option<Stamp>,
        sharer: Option<usize>,
    ) -> Result<bool, String> {
        self.entries.get_mut(path).map_or(Ok(false), |entry| entry.check(access, now, sharer))
    }

    /// Counts an access that is about to be made.
    pub(super) fn note(&mut self, path: &Path, access: Access, now: Option<Stamp>, in_prologue: bool) {
        let entry = self.entries.entry(path.to_owned()).or_insert(Entry {
            first: access,
            found: now,
            undo: None,
            counts: [0; 2],
            earlier: [0; 2],
            read_ahead: false,
            is_undone: false,
            in_prologue,
            changed_after_prologue: false,
        });
        let changes = access.changes();
        if changes && entry.counts[1] == 0 && entry.earlier[1] == 0 && entry.is_as_found(now) {
            entry.undo = match (access, now) {
                (Access::Replace | Access::Move | Access::Read, _) => None,
                (_, None) => Some(Undo::Remove),
                (Access::Append, Some(now)) => Some(Undo::Shorten(now.len)),
                (_, Some(now)) => (now.len <= LONGEST_COPY).then(|| copy(path, &mut self.copies)).flatten(),
            };
        } else if changes && access != Access::Append {
            entry.undo.take_if(|undo| matches!(undo, Undo::Shorten(_)));
        }
        entry.counts[usize::from(changes)] += 1;
        entry.is_undone &= !changes;
        entry.changed_after_prologue |= changes && !in_prologue;
    }

    /// A new incarnation begins.
    pub(super) fn rewind(&mut self) {
        for entry in self.entries.values_mut() {
            entry.earlier = [0, 1].map(|kind| entry.earlier[kind].max(entry.counts[kind]));
            (entry.counts, entry.read_ahead) = ([0; 2], false);
        }
    }

    /// Puts the `chosen` files back as they were found, where that is possible, and returns those that had changed.
    pub(super) fn undo(&mut self, chosen: impl Fn(&Path, &Entry) -> bool) -> Result<Vec<PathBuf>, String> {
        let mut undone = Vec::new();
        for (path, entry) in &mut self.entries {
            let Some(undo) = entry.undo.as_ref().filter(|_| chosen(path, entry)) else { continue };
            let now = Stamp::of(path);
            let outcome = match undo {
                _ if entry.is_as_found(now) => continue,
                Undo::Remove => fs::remove_file(path),
                Undo::Shorten(len) if now.is_none_or(|now| now.len < *len) => continue,
                Undo::Shorten(len) => File::options().write(true).open(path).and_then(|file| file.set_len(*len)),
                Undo::Rewrite(range) => File::create(path).and_then(|mut file| {
                    let piece = |at: u64| self.copies.read(at, PIECE.min((range.end - at) as usize));
                    range.clone().step_by(PIECE).try_for_each(|at| file.write_all(&piece(at)?))
                }),
            };
            outcome.map_err(|error| format!("{path:?} cannot be put back as it was: {error}"))?;
            (entry.found, entry.is_undone) = (Stamp::of(path), true);
            undone.push(path.clone());
        }
        Ok(undone)
    }
}

fn copy(path: &Path, copies: &mut Spool) -> Option<Undo> {
    let (start, mut file, mut piece) = (copies.end(), File::open(path).ok()?.take(LONGEST_COPY), vec![0; PIECE]);
    loop {
        match file.read(&mut piece) {
            Ok(0) => return Some(Undo::Rewrite(start..copies.end())),
            Ok(len) if copies.push(&piece[..len]) => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return None,
        }
    }
}
