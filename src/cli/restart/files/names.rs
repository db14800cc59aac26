//! The names that a rank has made and removed. Its replay must find the same ones as the first incarnation did.
//!
//! What the rank has made stays, since other ranks may count on it, but is hidden from the replay until that makes it again.
//! What it has removed is gone, and a replay could miss it without a call that we see, so then there is no replay.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use ferrule_sys::host::digest;

use super::ledger::Stamp;
use crate::process::seccomp::{Access, Answer};

/// A file of up to this length may be all that tells a program that it has been started before.
const LONGEST_MARKER: u64 = 32;

/// The checkpoint that a part of the run begins with, where 0 is the end of the prologue. `None` is the prologue.
type Period = Option<u64>;

/// What the rank did first to a name in some period.
#[derive(Clone, Copy, PartialEq)]
enum First {
    Made,
    Emptied,
    Used,
    Removed,
}

#[derive(Default)]
struct History {
    first: HashMap<PathBuf, First>,
    /// What it was about to remove or rename, and a replay would need.
    taken: BTreeMap<PathBuf, Stamp>,
}

#[derive(Default)]
pub(super) struct Names {
    periods: BTreeMap<Period, History>,
    /// The digests of all that the rank has ever made or emptied.
    own: HashSet<u64>,
    hidden: HashMap<PathBuf, Period>,
    /// What the rank has removed after the checkpoint that it has skipped to, and has yet to remove again.
    missing: HashSet<PathBuf>,
}

impl Names {
    pub(super) fn hides(&self, path: &Path) -> bool {
        self.hidden.contains_key(path)
    }

    pub(super) fn hides_any(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// Takes note of an access that is about to be made, and says how to give it the outcome that it had the first time.
    pub(super) fn note(&mut self, path: &Path, access: Access, period: Period) -> Answer {
        let found = fs::symlink_metadata(path).ok();
        if self.hidden.remove(path).is_some() && found.is_some() {
            match access {
                Access::Make => return Answer::Succeed,
                // If this fails, so will the rank's own call.
                Access::Remove if fs::remove_file(path).is_ok() => return Answer::NotFound,
                _ => {}
            }
        }
        let is_rebuilt = |first: Option<&First>| matches!(first, Some(First::Made | First::Emptied));
        let is_of_prologue = is_rebuilt(self.periods.get(&None).and_then(|prologue| prologue.first.get(path)));
        let history = self.periods.entry(period).or_default();
        let first = match (access, &found) {
            (Access::Look, _) | (Access::Make | Access::Create, Some(_)) => return Answer::Proceed,
            (Access::Remove, None) if self.missing.remove(path) => return Answer::Succeed,
            (Access::Read | Access::Move | Access::Remove, None) => return Answer::Proceed,
            (_, None) => First::Made,
            (Access::Replace, _) => First::Emptied,
            (Access::Remove, _) => First::Removed,
            _ => First::Used,
        };
        let first = *history.first.entry(path.to_owned()).or_insert(first);
        if matches!(first, First::Made | First::Emptied) {
            self.own.insert(digest(&path));
        }
        match (access, found) {
            (Access::Move, Some(found)) if found.is_dir() => _ = history.taken.insert(path.into(), Stamp::new(&found)),
            (Access::Move | Access::Remove, Some(found)) if first == First::Used && !is_of_prologue => {
                history.taken.entry(path.into()).or_insert(Stamp::new(&found));
            }
            _ => {}
        }
        Answer::Proceed
    }

    /// Fails if a replay of `period` would miss a file. One that was removed unread is not missed if it has been made
    /// again, or was the rank's own.
    pub(super) fn check(&self, period: Period) -> Result<(), String> {
        let Some(history) = self.periods.get(&period) else { return Ok(()) };
        let now = |path: &Path| fs::symlink_metadata(path).ok().as_ref().map(Stamp::new);
        let taken = history.taken.iter().filter(|(path, then)| now(path) != Some(**then)).map(|(path, _)| path);
        let removed = history.first.iter().filter(|(path, first)| {
            **first == First::Removed && !self.own.contains(&digest(&path.as_path())) && now(path).is_none()
        });
        match taken.chain(removed.map(|(path, _)| path)).min() {
            Some(path) => Err(format!("it has removed or renamed {path:?}, which its replay would not find")),
            None => Ok(()),
        }
    }

    /// Hides what the rank has made, but for the markers by which programs tell that they have been started before.
    pub(super) fn rewind(&mut self, is_start_record: impl Fn(&Path) -> bool) {
        let (mut made, mut has_marker) = (Vec::new(), false);
        self.missing.clear();
        for (period, history) in &self.periods {
            for (path, _) in history.first.iter().filter(|(_, first)| **first == First::Made) {
                let Ok(found) = fs::symlink_metadata(path) else { continue };
                let is_empty = match found.is_dir() {
                    true => fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
                    false => found.is_file() && found.len() == 0,
                };
                if is_empty || is_start_record(path) {
                    has_marker = true;
                } else {
                    made.push((path, *period, found.is_file() && found.len() <= LONGEST_MARKER));
                }
            }
        }
        let hidden = made.into_iter().filter(|(.., is_short)| has_marker || !is_short);
        self.hidden = hidden.map(|(path, period, _)| (path.clone(), period)).collect();
    }

    pub(super) fn skip_to(&mut self, checkpoint: u64) {
        self.hidden.retain(|_, period| *period >= Some(checkpoint));
        let since = self.periods.get(&Some(checkpoint)).into_iter().flat_map(|history| &history.first);
        let removed = since.filter(|(path, first)| **first == First::Removed && !path.exists());
        self.missing = removed.map(|(path, _)| path.clone()).collect();
    }

    /// The rank is at a checkpoint. A replay may still go on from the one before.
    pub(super) fn mark(&mut self, checkpoint: u64) {
        self.periods.retain(|period, _| period.is_none_or(|number| number + 1 == checkpoint));
        self.hidden.clear();
        self.missing.clear();
    }
}
