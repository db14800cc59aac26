//! What outlives a rank's process on its host: its message log, its pipes, what it did to files, and how it was started.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use ferrule_protocol::contact::LOG_REQUEST;
use ferrule_protocol::{LOG_VARIABLE, Policy};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::files::Files;
use super::inherited::Inherited;
use crate::failure::Failure;
use crate::pmi::wire::{Fields, number};
use crate::process::seccomp::{Answer, Call, Filter};
use crate::program::Image;
use crate::rank::{News, Rank};
use crate::spool::{Spool, Storage};
use crate::stdio::input::Relay;
use crate::stdio::output::{Output, PipeId};
use crate::stdio::repeats::Repeats;

tunable!(
    WATCH_FILES,
    "ft_watch_files",
    Kind::Flag { default: true },
    "Whether `mpiexec` guards the program's own files against a replay. Without it a restart may damage them unnoticed."
);
tunable!(
    LOG_FOLDER,
    "ft_log_dir",
    Kind::Text { default: "", check: |_| Ok(()) },
    "The folder on each host for message logs, which are files without names. Empty means the first of `$TMPDIR` or `/tmp`, `/var/tmp` and memory that has room."
);

/// What the ranks' hosts need to know, if ranks are to be restarted.
pub fn log_folder() -> Option<String> {
    (Policy::current() == Policy::Restart).then(|| LOG_FOLDER.text())
}

/// A tunable as the rank will have it. A helper on another host does not have the job's settings itself.
fn setting(image: &Image, name: &str) -> &'static tunable::Tunable {
    let tunable = tunable::find(name).expect("it is one of ours");
    let start = tunable.variable() + "=";
    if let Some(value) = image.environment.iter().find_map(|entry| entry.to_str().ok()?.strip_prefix(&start)) {
        // The launcher has checked it.
        let _ = tunable.set(value);
    }
    tunable
}

pub struct Kept {
    pub rank: Rank,
    pub image: Image,
    pub node_rank: usize,
    /// Standard output and standard error. Every incarnation writes into the same pipes.
    pub pipes: Vec<(PipeId, OwnedFd)>,
    pub filter: Option<Filter>,
    pub log: File,
    storage: Storage,
    files: Files,
    inherited: Inherited,
    /// How much of standard input the prologue takes.
    prologue_input: u64,
    /// Why a replay cannot skip to a checkpoint, by its number.
    unskippable: BTreeMap<u64, String>,
}

/// What becomes of a line from the rank.
pub enum Served {
    Reply(&'static [u8]),
    /// The rank is to be sent its log.
    Log,
    PassOn,
    /// The job ends, and the rank gets no answer.
    Refused(Failure),
}

impl Kept {
    pub fn new(
        rank: &Rank,
        image: &Image,
        node_rank: usize,
        pipes: Vec<(PipeId, OwnedFd)>,
        output: &mut Output,
    ) -> io::Result<Self> {
        let folder = rank.log_folder.as_deref().filter(|folder| !folder.is_empty());
        let limit = setting(image, "ft_log_limit").get().min(Storage::default().limit);
        let storage = Storage { folder: folder.map(Into::into), limit };
        let log = storage.create().map_err(|error| {
            let folder = folder.unwrap_or("$TMPDIR");
            io::Error::other(format!("cannot make its message log in {folder} (ft_log_dir): {error}"))
        })?;
        let kept = Self {
            rank: rank.clone(),
            image: image.clone(),
            node_rank,
            pipes,
            filter: setting(image, "ft_watch_files").is_on().then(|| Filter::new(false)),
            log,
            files: Files::new(&storage),
            inherited: Inherited::now(),
            storage,
            prologue_input: 0,
            unskippable: BTreeMap::new(),
        };
        kept.tell_filters(output, |repeats| repeats.keep_in(Spool::new(&kept.storage)));
        Ok(kept)
    }

    /// For the rank that reads standard input.
    pub fn relay(&self) -> Relay {
        let may_save =
            ["ft_checkpoint_dir", "ft_restart_dir"].iter().any(|name| !setting(&self.image, name).text().is_empty());
        Relay::recording(Spool::new(&self.storage), may_save)
    }

    /// Tells the rank that it has a log.
    pub fn variable() -> Option<CString> {
        CString::new(format!("{LOG_VARIABLE}=1")).ok()
    }

    /// This incarnation runs without its filter.
    pub fn go_unwatched(&mut self, error: &io::Error) {
        self.files.blind = Some(format!("seccomp: {error}"));
    }

    fn refusal(&self, reason: &str) -> Failure {
        Failure { code: 1, message: format!("rank {} cannot be restarted, because {reason}", self.rank.rank) }
    }

    fn tell_filters(&self, output: &mut Output, tell: impl Fn(&mut Repeats)) {
        self.pipes.iter().for_each(|(pipe, _)| output.after_all_written(*pipe, &tell));
    }

    /// Makes ready for the next incarnation. `input` is given if this rank reads it.
    pub fn rewind(&mut self, output: &mut Output, input: Option<&Relay>) -> Result<(), Failure> {
        if let Some(fault) = input.and_then(Relay::why_not_kept) {
            return Err(self.refusal(&format!("its standard input could not be kept: {fault}")));
        }
        self.tell_filters(output, Repeats::rewind);
        if self.filter.is_some() {
            self.inherited.check_unused().and_then(|()| self.files.rewind()).map_err(|reason| self.refusal(&reason))?;
            self.filter = Some(Filter::new(self.files.hides_any()));
        }
        Ok(())
    }

    /// `None` if the call must not be made.
    pub(super) fn admit(&mut self, call: &Call, news: &mut Vec<News>) -> Option<Answer> {
        let checked = self.files.check_call(call);
        news.extend(self.files.announcements.drain(..).map(|(file, changes)| {
            News::Pmi(self.rank.member, format!("cmd=ferrule_file file={file} changes={}", u8::from(changes)).into())
        }));
        checked.map_err(|reason| news.push(News::Failed(self.refusal(&reason)))).ok()
    }

    /// Takes the supervisor's answer to what `admit` has told it.
    pub(super) fn share(&mut self, line: &[u8], news: &mut Vec<News>) {
        let fields = Fields::parse(line);
        if let (Ok(file), Ok(other)) = (fields.get("file").and_then(number), fields.get("rank").and_then(number))
            && let Err(reason) = self.files.share(file, other)
        {
            news.push(News::Failed(self.refusal(&reason)));
        }
    }

    /// Follows the rank's course by the lines that it sends. `input` is given if this rank reads it.
    pub fn serve(&mut self, line: &[u8], output: &mut Output, input: Option<&mut Relay>) -> Served {
        const DONE: Served = Served::Reply(b"cmd=ferrule_done rc=0");
        let fields = Fields::parse(line);
        let value = |name| fields.get(name).and_then(number::<u64>).unwrap_or(0);
        let served = match fields.get("cmd").unwrap_or_default() {
            _ if line == LOG_REQUEST.as_bytes() => Ok(Served::Log),
            b"init" => {
                self.files.join();
                Ok(Served::PassOn)
            }
            b"ferrule_own_files" => {
                self.files.is_paused = value("own") != 0;
                Ok(DONE)
            }
            b"ferrule_caught_up" => {
                self.files.catch_up();
                Ok(DONE)
            }
            b"ferrule_mark" => {
                let taken = input.map_or(0, |input| input.end_prologue().saturating_sub(value("unread")));
                self.tell_filters(output, |repeats| repeats.mark(value("checkpoint")));
                self.mark(value("checkpoint"), taken).map(|()| DONE)
            }
            b"ferrule_skip" => {
                let checkpoint = value("checkpoint");
                input.map(Relay::end_prologue);
                self.tell_filters(output, |repeats| repeats.skip_to(checkpoint));
                self.unskippable
                    .get(&checkpoint)
                    .cloned()
                    .map_or_else(|| self.files.skip_to(checkpoint), Err)
                    .map(|()| DONE)
            }
            b"ferrule_leave" => self.files.leave().map(|()| Served::PassOn),
            _ => Ok(Served::PassOn),
        };
        served.unwrap_or_else(|reason| Served::Refused(self.refusal(&reason)))
    }

    /// The program has `taken` so much of its standard input.
    fn mark(&mut self, checkpoint: u64, taken: u64) -> Result<(), String> {
        if checkpoint == 0 {
            self.prologue_input = taken;
            return self.files.end_prologue();
        }
        let input = (taken != self.prologue_input)
            .then(|| "it read standard input between MPIX_Checkpoint_restore and its checkpoint".to_owned());
        self.unskippable.retain(|number, _| number + 1 == checkpoint);
        self.unskippable.extend(self.files.mark(checkpoint).or(input).map(|reason| (checkpoint, reason)));
        Ok(())
    }
}
