//! Guards the program's own files against a replay, which does again whatever the rank did to them.
//!
//! A file that the rank has to itself is written again, after what it had appended or changed in place has been undone.
//! Anything else that would come out differently is refused while the call still waits, and that ends the job.
//!
//! An error here completes the sentence "rank 1 cannot be restarted, because".

mod ledger;
mod names;
mod sharing;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ferrule_sys::host::digest;

use self::ledger::{Entry, Ledger, Stamp};
use self::names::Names;
pub use self::sharing::Sharing;
use crate::process::seccomp::{Access, Answer, Call};
use crate::spool::Storage;

/// How far a file server's clock may lag behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(600);

impl Access {
    fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Look)
    }
}

/// A file that the rank has opened for appending before `MPI_Init`. As long as it is written only then, it is a record of
/// the starts of processes, and each incarnation may add to it.
struct StartRecord {
    found: Option<Stamp>,
    /// As this incarnation's `MPI_Init` found it.
    at_init: Option<Option<Stamp>>,
}

pub struct Files {
    storage: Storage,
    /// Since the start of the process.
    whole: Ledger,
    /// Since each of the last two checkpoints.
    since: BTreeMap<u64, Ledger>,
    names: Names,
    /// The checkpoint that this incarnation has passed last, where 0 is the end of the prologue.
    passed: Option<u64>,
    /// This incarnation has skipped to that checkpoint.
    has_skipped: bool,
    has_joined: bool,
    start_records: HashMap<PathBuf, StartRecord>,
    last_changes: HashMap<PathBuf, Access>,
    /// The threads that have opened files for writing.
    writers: HashSet<u32>,
    /// Those that have opened the library's own files. A rank in a container cannot tell us its process id.
    library_threads: HashSet<u32>,
    /// By the digest of a path that this rank changes, another rank that uses it.
    sharers: HashMap<u64, usize>,
    /// By digest, the files that the replay has taken back and may not have written again. `None` outside a replay.
    incomplete: Option<HashMap<u64, PathBuf>>,
    announced: HashSet<(u64, bool)>,
    /// Uses of files that [`Sharing`] has yet to hear of: a digest, and whether it is a change.
    pub announcements: Vec<(u64, bool)>,
    /// No rank has written a file that is older than this, in seconds since the epoch.
    job_start: i64,
    /// Why some calls have gone unseen.
    pub blind: Option<String>,
    /// The calls are the library's own.
    pub is_paused: bool,
}

impl Files {
    pub fn new(storage: &Storage) -> Self {
        let job_start = (SystemTime::now() - CLOCK_SKEW).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self {
            storage: storage.clone(),
            whole: Ledger::new(storage),
            since: BTreeMap::new(),
            names: Names::default(),
            passed: None,
            has_skipped: false,
            has_joined: false,
            start_records: HashMap::new(),
            last_changes: HashMap::new(),
            writers: HashSet::new(),
            library_threads: HashSet::new(),
            sharers: HashMap::new(),
            incomplete: None,
            announced: HashSet::new(),
            announcements: Vec::new(),
            job_start: job_start.as_secs() as i64,
            blind: None,
            is_paused: false,
        }
    }

    /// Fails if the call must not be made.
    pub fn check_call(&mut self, call: &Call) -> Result<Answer, String> {
        if self.is_paused {
            self.library_threads.insert(call.thread());
            return Ok(Answer::Proceed);
        }
        let accesses = call.accesses().unwrap_or_else(|error| {
            self.blind = Some(format!("cannot look into its process: {error}"));
            Vec::new()
        });
        if accesses.iter().any(|(_, access)| access.changes()) && self.writers.insert(call.thread()) {
            let mounts = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
            if mounts(&call.thread().to_string()).is_some_and(|theirs| Some(theirs) != mounts("self")) {
                self.blind = Some("it writes in a mount namespace of its own".into());
            }
        }
        let mut answer = Answer::Proceed;
        for (path, access) in &accesses {
            let is_hidden = self.names.hides(path);
            match access {
                Access::Look | Access::Read if is_hidden => return Ok(Answer::NotFound),
                Access::Look => continue,
                Access::Make => {}
                Access::Remove => self.admit(path, Access::Replace)?,
                _ => self.admit(path, *access)?,
            }
            answer = self.names.note(path, *access, self.passed);
        }
        Ok(answer)
    }

    /// Whether the next incarnation's calls that only look at files must be seen too.
    pub fn hides_any(&self) -> bool {
        self.names.hides_any()
    }

    fn admit(&mut self, path: &Path, access: Access) -> Result<(), String> {
        let found = fs::symlink_metadata(path).ok();
        let is_no_data = |found: &fs::Metadata| !(found.is_file() || found.is_dir() && access == Access::Move);
        if found.as_ref().is_some_and(|found| access == Access::Create || is_no_data(found)) {
            return Ok(());
        }
        let (now, file, changes) = (found.as_ref().map(Stamp::new), digest(&path), access.changes());
        if (changes || now.is_some_and(|now| now.modified.0 >= self.job_start))
            && self.announced.insert((file, changes))
        {
            self.announcements.push((file, changes));
        }
        if access == Access::Append && !self.has_joined && !self.whole.entries.contains_key(path) {
            self.start_records.entry(path.to_owned()).or_insert(StartRecord { found: now, at_init: None });
            return Ok(());
        }
        if changes && let Some(record) = self.start_records.remove(path) {
            self.enter_start_record(path, &record);
        }
        let takes_back = self
            .check(path, access, now)
            .map_err(|rest| format!("its replay would {} {path:?}, {rest}", if changes { "change" } else { "read" }))?;
        self.note_incomplete(takes_back.then(|| path.to_owned()));
        // After the second checkpoint no replay runs from the start to here.
        if self.passed < Some(2) || self.whole.entries.contains_key(path) {
            self.whole.note(path, access, now, self.passed.is_none());
        }
        if let Some(ledger) = self.passed.and_then(|checkpoint| self.since.get_mut(&checkpoint)) {
            ledger.note(path, access, now, false);
        }
        if changes {
            self.last_changes.insert(path.to_owned(), access);
        }
        Ok(())
    }

    fn check(&mut self, path: &Path, access: Access, now: Option<Stamp>) -> Result<bool, String> {
        const SKIPPED: &str = "and then skip what the rank wrote there before its checkpoint";
        let (sharer, may_skip) = (self.sharers.get(&digest(&path)).copied(), !self.since.is_empty());
        match self.passed.and_then(|checkpoint| self.since.get_mut(&checkpoint)) {
            Some(ledger) => {
                let was_extended = matches!(self.last_changes.get(path), Some(Access::Append));
                if self.has_skipped && access == Access::Replace && was_extended && !ledger.entries.contains_key(path) {
                    return Err(SKIPPED.into());
                }
                ledger.check(path, access, now, sharer)
            }
            None => {
                let is_ahead = self.whole.entries.get(path).is_some_and(|entry| entry.changed_after_prologue);
                if self.passed.is_none() && may_skip && is_ahead && access.changes() {
                    return Err(SKIPPED.into());
                }
                self.whole.check(path, access, now, sharer)
            }
        }
    }

    fn note_incomplete(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        if let Some(incomplete) = &mut self.incomplete {
            incomplete.extend(paths.into_iter().map(|path| (digest(&path.as_path()), path)));
        }
    }

    fn enter_start_record(&mut self, path: &Path, record: &StartRecord) {
        self.whole.note(path, Access::Append, record.found, true);
        self.last_changes.insert(path.to_owned(), Access::Append);
    }

    /// Takes those start records for ordinary files that have turned out to be none.
    fn review_start_records(&mut self) {
        let is_ordinary = |path: &PathBuf, record: &mut StartRecord| {
            let len = |stamp: Option<Stamp>| stamp.map_or(0, |stamp| stamp.len);
            record.at_init.is_some_and(|at_init| len(at_init) == len(record.found) || Stamp::of(path) != at_init)
        };
        for (path, record) in self.start_records.extract_if(is_ordinary).collect::<Vec<_>>() {
            self.enter_start_record(&path, &record);
        }
    }

    /// The rank has called `MPI_Init`.
    pub fn join(&mut self) {
        if !std::mem::replace(&mut self.has_joined, true) {
            self.start_records.iter_mut().for_each(|(path, record)| record.at_init = Some(Stamp::of(path)));
        }
    }

    /// Another rank has used a file that this one changes.
    pub fn share(&mut self, file: u64, other: usize) -> Result<(), String> {
        self.sharers.insert(file, other);
        match self.incomplete.as_ref().and_then(|incomplete| incomplete.get(&file)) {
            Some(path) => Err(format!("rank {other} has opened {path:?} while the replay was writing it again")),
            None => Ok(()),
        }
    }

    pub fn catch_up(&mut self) {
        self.incomplete = None;
    }

    fn undo(&mut self, checkpoint: u64, chosen: impl Fn(&Entry) -> bool) -> Result<(), String> {
        let ledger = self.since.get_mut(&checkpoint).unwrap_or(&mut self.whole);
        let undone = ledger.undo(|path, entry| chosen(entry) && !self.sharers.contains_key(&digest(&path)))?;
        self.note_incomplete(undone);
        Ok(())
    }

    /// Before a new incarnation begins.
    pub fn rewind(&mut self) -> Result<(), String> {
        if let Some(reason) = &self.blind {
            return Err(format!("its files could not be watched ({reason}); ft_watch_files=0 restarts it unguarded"));
        }
        self.review_start_records();
        let last = self.since.keys().next_back().copied().unwrap_or(0);
        self.names.check(None).and(self.names.check(Some(last)))?;
        self.names.rewind(|path| self.start_records.contains_key(path));
        self.start_records.values_mut().for_each(|record| record.at_init = None);
        self.since.values_mut().chain([&mut self.whole]).for_each(Ledger::rewind);
        (self.passed, self.has_skipped, self.has_joined, self.is_paused) = (None, false, false, false);
        self.incomplete = Some(HashMap::new());
        self.writers.clear();
        self.library_threads.clear();
        let may_skip = !self.since.is_empty();
        self.undo(0, |entry| !may_skip || entry.in_prologue && !entry.changed_after_prologue)
    }

    /// The files of the program's that are open now, in the rank's process or in one that writes for it.
    fn open_files(&mut self) -> Vec<OpenFile> {
        self.review_start_records();
        self.writers.retain(|thread| Path::new(&format!("/proc/{thread}")).exists());
        self.library_threads.retain(|thread| Path::new(&format!("/proc/{thread}")).exists());
        let written = self.writers.iter().flat_map(|thread| open_in(*thread)).filter(|open| open.is_writable);
        let is_known = |open: &OpenFile| match open.is_writable {
            true => self.last_changes.contains_key(&open.path),
            false => self.whole.entries.get(&open.path).is_some_and(|entry| entry.in_prologue),
        };
        written.chain(self.library_threads.iter().flat_map(|thread| open_in(*thread))).filter(is_known).collect()
    }

    /// The rank has come to the end of its prologue, and does not skip.
    pub fn end_prologue(&mut self) -> Result<(), String> {
        if !self.since.is_empty() {
            self.names.check(Some(0))?;
        }
        self.passed = Some(0);
        // Writes go unseen, so a file that stays open counts as written.
        for open in self.open_files().iter().filter(|open| open.is_writable) {
            self.whole.entries.entry(open.path.clone()).and_modify(|entry| entry.changed_after_prologue = true);
        }
        if self.since.is_empty() { Ok(()) } else { self.undo(0, |entry| !entry.in_prologue) }
    }

    /// The rank is at a checkpoint. Returns why no replay can skip to that, if none can.
    pub fn mark(&mut self, checkpoint: u64) -> Option<String> {
        self.names.mark(checkpoint);
        self.since.retain(|number, _| number + 1 == checkpoint);
        self.since.insert(checkpoint, Ledger::new(&self.storage));
        (self.passed, self.has_skipped) = (Some(checkpoint), false);
        // Part of such a file may be in a buffer, and an incarnation that skips would not be at the same place in it.
        let open = self.open_files().into_iter().find(|open| open.is_writable || open.has_moved())?;
        Some(format!("it had {:?} open at its checkpoint; close files before a save", open.path))
    }

    pub fn skip_to(&mut self, checkpoint: u64) -> Result<(), String> {
        (self.passed, self.has_skipped) = (Some(checkpoint), true);
        self.names.check(Some(checkpoint))?;
        self.names.skip_to(checkpoint);
        self.undo(checkpoint, |_| true)
    }

    /// The rank is about to exit.
    pub fn leave(&self) -> Result<(), String> {
        let mut entries = self.since.values().chain([&self.whole]).flat_map(|ledger| &ledger.entries);
        match entries.find(|(_, entry)| entry.is_undone) {
            Some((path, _)) => Err(format!("its replay has not written {path:?} again")),
            None => Ok(()),
        }
    }
}

struct OpenFile {
    path: PathBuf,
    is_writable: bool,
    /// Its file in `/proc/PID/fdinfo`.
    details: PathBuf,
}

impl OpenFile {
    fn has_moved(&self) -> bool {
        fs::read_to_string(&self.details).is_ok_and(|details| !details.starts_with("pos:\t0\n"))
    }
}

fn open_in(thread: u32) -> impl Iterator<Item = OpenFile> {
    fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten().filter_map(move |link| {
        Some(OpenFile {
            path: fs::read_link(link.path()).ok()?,
            // The link's own mode shows how the file was opened.
            is_writable: link.metadata().ok()?.mode() & libc::S_IWUSR != 0,
            details: Path::new(&format!("/proc/{thread}/fdinfo")).join(link.file_name()),
        })
    })
}
