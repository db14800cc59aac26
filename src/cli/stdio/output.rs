//! Carries the ranks' output from their pipes to ours. A slow reader holds the ranks back, never the launcher.
//! So does another rank's unfinished line.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, Mode, OFlags, fstat};
use rustix::io::Errno;
use rustix::pipe::{PIPE_BUF, PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

use super::files::{Files, OutputFile};
use super::is_ready;
use super::merge::Merger;
use super::pattern::Label;
use super::repeats::Repeats;
use crate::watched::Watched;

/// Enough reads to empty a pipe, and a bound in case a process that we cannot kill keeps filling it.
const LAST_READS: usize = 256;
const PIECE: usize = 64 << 10;
/// The source that the launcher's own messages come from; pipes are numbered after it.
const LAUNCHER: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

struct Sink {
    fd: BorrowedFd<'static>,
    /// The same terminal, opened not to block: one that is ready may still take less than a write.
    terminal: Option<OwnedFd>,
    is_file: bool,
    broken: bool,
    merger: Merger,
}

#[derive(Clone, Copy)]
pub struct PipeId(usize);

struct Pipe {
    /// The position of its sink.
    sink: usize,
    /// How often it has been read since the job ended.
    last_reads: usize,
    /// For a rank that may be restarted, with its number.
    repeats: Option<(usize, Repeats)>,
    file: Option<OutputFile>,
}

pub struct Output {
    pipes: Watched<Pipe>,
    last_pipe: usize,
    /// The pipe that was read last, so that all get their turn.
    last_read: usize,
    /// The pipes that a merger has no room for, each with its sink.
    paused: BTreeMap<usize, usize>,
    congested_since: Option<Instant>,
    /// The job has ended, so a pipe that is empty is closed.
    is_closing: bool,
    /// One sink if both streams go to the same place; else standard output, then standard error.
    sinks: Vec<Sink>,
    pub files: Files,
    /// Why a file could not be written, until `pump` has returned it.
    file_error: Option<Errno>,
    buffer: Vec<u8>,
}

impl Output {
    pub fn new() -> io::Result<Self> {
        let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
        let (out, err) = (fstat(stdout)?, fstat(stderr)?);
        let sink = |fd, mode| {
            let is_file = FileType::from_raw_mode(mode) == FileType::RegularFile;
            Sink { fd, terminal: reopen_terminal(fd), is_file, broken: false, merger: Merger::default() }
        };
        let mut sinks = vec![sink(stdout, out.st_mode)];
        if (out.st_dev, out.st_ino) != (err.st_dev, err.st_ino) {
            sinks.push(sink(stderr, err.st_mode));
        }
        Ok(Self {
            pipes: Watched::new()?,
            last_pipe: LAUNCHER,
            last_read: LAUNCHER,
            paused: BTreeMap::new(),
            congested_since: None,
            is_closing: false,
            sinks,
            files: Files::default(),
            file_error: None,
            buffer: Vec::new(),
        })
    }

    pub fn streams_meet(&self) -> bool {
        self.sinks.len() == 1
    }

    fn sink_of(&self, stream: Stream) -> usize {
        (stream as usize).min(self.sinks.len() - 1)
    }

    /// Returns a new pipe and its writing end. Its lines go to `stream` with `tag` before each, or as `file` says.
    pub fn open(&mut self, stream: Stream, tag: Label, file: Option<OutputFile>) -> io::Result<(PipeId, OwnedFd)> {
        let sink = self.sink_of(stream);
        let is_shown_output = stream == Stream::Stdout && file.as_ref().is_none_or(|file| file.is_also_shown);
        let terminal = if is_shown_output { terminal_like(self.sinks[sink].fd).ok() } else { None };
        let (ours, theirs) = terminal.map_or_else(|| pipe_with(PipeFlags::CLOEXEC), Ok)?;
        self.last_pipe += 1;
        self.pipes.insert(self.last_pipe, ours, Pipe { sink, last_reads: 0, repeats: None, file })?;
        self.sinks[sink].merger.open(self.last_pipe, tag);
        Ok((PipeId(self.last_pipe), theirs))
    }

    /// Makes a pipe drop what a later incarnation of `rank` writes again.
    pub fn drop_repeats(&mut self, PipeId(pipe): PipeId, rank: usize, carries_stderr: bool) {
        if let Some((_, pipe)) = self.pipes.get(pipe) {
            pipe.repeats = Some((rank, Repeats::new(carries_stderr)));
        }
    }

    /// Takes what is in such a pipe now, and then tells its filter something.
    pub fn after_all_written(&mut self, PipeId(pipe): PipeId, tell: impl FnOnce(&mut Repeats)) {
        self.empty(pipe, Instant::now());
        if let Some((_, Pipe { repeats: Some((_, repeats)), .. })) = self.pipes.get(pipe) {
            tell(repeats);
        }
    }

    /// Queues a message of the launcher's for standard error.
    pub fn say(&mut self, message: &str) {
        let (sink, now) = (self.sink_of(Stream::Stderr), Instant::now());
        self.sinks[sink].merger.push(LAUNCHER, crate::failure::line(message).as_bytes(), now);
        self.sinks[sink].merger.advance(now);
    }

    pub fn has_writers(&self) -> bool {
        !self.pipes.is_empty()
    }

    pub fn has_backlog(&self) -> bool {
        self.sinks.iter().any(|sink| !sink.merger.merged.is_empty()) || self.has_leftovers()
    }

    /// Whether something of an ended job has still to be read or merged.
    fn has_leftovers(&self) -> bool {
        self.is_closing && (self.has_writers() || self.sinks.iter().any(|sink| sink.merger.is_holding()))
    }

    pub fn is_congested(&self) -> bool {
        self.sinks.iter().any(|sink| sink.merger.is_congested())
    }

    /// What to wait for before the next [`pump`](Self::pump).
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let writing = self.sinks.iter().filter(|sink| !sink.merger.merged.is_empty());
        let reading = (!self.is_congested()).then(|| PollFd::from_borrowed_fd(self.pipes.as_fd(), PollFlags::IN));
        writing.map(|sink| PollFd::from_borrowed_fd(sink.fd, PollFlags::OUT)).chain(reading)
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.is_congested() {
            return None;
        }
        let merging = self.sinks.iter().filter_map(|sink| sink.merger.deadline(now));
        merging.chain(self.has_leftovers().then_some(now)).min()
    }

    /// Moves what can be moved without waiting. A sink fails once, and swallows its output from then on.
    pub fn pump(&mut self, now: Instant) -> Result<(), Errno> {
        let pause = self.congested_since.take().map(|since| now.saturating_duration_since(since)).unwrap_or_default();
        for sink in &mut self.sinks {
            sink.merger.discount_pause(pause);
            sink.merger.advance(now);
        }
        if self.is_closing {
            self.pipes.keys().into_iter().for_each(|pipe| self.read_leftovers(pipe, now));
        } else if !self.is_congested() {
            self.read_ready(now);
        }
        self.sinks.iter_mut().for_each(|sink| sink.merger.advance(now));
        self.paused.retain(|pipe, sink| self.sinks[*sink].merger.room(*pipe) == 0 || !self.pipes.resume(*pipe));
        let result = self.sinks.iter_mut().try_for_each(Sink::write);
        self.congested_since = self.is_congested().then_some(now);
        result.and_then(|()| self.file_error.take().map_or(Ok(()), Err))
    }

    fn read_ready(&mut self, now: Instant) {
        let mut ready = self.pipes.ready();
        ready.sort_unstable_by_key(|pipe| pipe.wrapping_sub(self.last_read + 1));
        for pipe in ready {
            let Some((_, &mut Pipe { sink, .. })) = self.pipes.get(pipe) else { continue };
            match self.sinks[sink].merger.room(pipe) {
                _ if self.is_congested() => return,
                0 => {
                    self.pipes.pause(pipe);
                    self.paused.insert(pipe, sink);
                }
                room => {
                    self.read(pipe, room, now);
                    self.sinks[sink].merger.release(pipe, now);
                    self.last_read = pipe;
                }
            }
        }
    }

    fn read_leftovers(&mut self, pipe: usize, now: Instant) {
        let Some((fd, Pipe { sink, last_reads, .. })) = self.pipes.get(pipe) else { return };
        let (sink, merger) = (*sink, &self.sinks[*sink].merger);
        if merger.is_congested() {
            return;
        }
        match merger.room(pipe) {
            _ if *last_reads == LAST_READS || !is_ready(fd.as_fd(), PollFlags::IN) => self.close(pipe),
            0 => {}
            room => {
                *last_reads += 1;
                self.read(pipe, room, now);
            }
        }
        self.sinks[sink].merger.release(pipe, now);
    }

    /// From now on, what is in the pipes counts as backlog, unfinished lines too, and they are closed once empty.
    pub fn close_pipes(&mut self) {
        self.is_closing = true;
    }

    fn empty(&mut self, pipe: usize, now: Instant) {
        for _ in 0..LAST_READS {
            if !self.pipes.get(pipe).is_some_and(|(fd, _)| is_ready(fd.as_fd(), PollFlags::IN)) {
                break;
            }
            self.read(pipe, PIECE, now);
        }
    }

    /// Reads once from a pipe that is known to be ready.
    fn read(&mut self, pipe: usize, most: usize, now: Instant) {
        let Some((fd, Pipe { repeats, .. })) = self.pipes.get(pipe) else { return };
        self.buffer.resize(most.min(PIECE), 0);
        let Ok(length @ 1..) = rustix::io::read(fd, &mut self.buffer[..]) else { return self.close(pipe) };
        self.buffer.truncate(length);
        let changed = repeats.as_mut().and_then(|(rank, repeats)| repeats.filter(&mut self.buffer).then_some(*rank));
        self.deliver(pipe, false, now);
        if let Some(rank) = changed {
            self.say(&format!("warning: rank {rank} printed something else in its replay; both versions are shown"));
        }
    }

    /// Passes what is in the buffer to a pipe's file and to its sink.
    fn deliver(&mut self, pipe: usize, is_last: bool, now: Instant) {
        let Some((_, Pipe { sink, file, .. })) = self.pipes.get(pipe) else { return };
        if file.as_ref().is_none_or(|file| file.is_also_shown) && !self.buffer.is_empty() {
            self.sinks[*sink].merger.push(pipe, &self.buffer, now);
        }
        if let Some(Err(error)) = file.as_mut().map(|file| file.write(&self.buffer, is_last))
            && let Some(OutputFile { path, .. }) = file.take()
        {
            self.file_error = Some(Errno::from_io_error(&error).unwrap_or(Errno::IO));
            self.say(&format!("cannot write output to {}: {error}", path.display()));
        }
    }

    fn close(&mut self, pipe: usize) {
        let Some((_, Pipe { sink, repeats, .. })) = self.pipes.get(pipe) else { return };
        let sink = *sink;
        self.buffer.clear();
        self.buffer.extend(repeats.iter_mut().flat_map(|(_, repeats)| repeats.finish()));
        self.deliver(pipe, true, Instant::now());
        self.sinks[sink].merger.close(pipe);
        self.pipes.remove(pipe);
    }
}

/// If `ours` is a terminal, a pseudo-terminal to use as a pipe: stdio then writes each line at once, as it would
/// without a launcher.
fn terminal_like(ours: BorrowedFd<'_>) -> Result<(OwnedFd, OwnedFd), Errno> {
    let size = termios::tcgetwinsize(ours)?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&writer, size)?;
    Ok((reader, writer))
}

fn reopen_terminal(fd: BorrowedFd<'_>) -> Option<OwnedFd> {
    // The name of a pseudo-terminal's master would open a new one.
    let name = termios::ttyname(fd, Vec::new()).ok().filter(|name| !name.to_bytes().ends_with(b"ptmx"))?;
    rustix::fs::open(name, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).ok()
}

impl Sink {
    fn write(&mut self) -> Result<(), Errno> {
        let backlog = &mut self.merger.merged;
        if self.broken {
            backlog.clear();
        }
        while !backlog.is_empty() && (self.is_file || is_ready(self.fd, PollFlags::OUT)) {
            let bytes = backlog.as_slices().0;
            // A pipe that is ready takes this much without blocking.
            let length = if self.is_file { bytes.len() } else { bytes.len().min(PIPE_BUF) };
            match rustix::io::write(self.terminal.as_ref().map_or(self.fd, AsFd::as_fd), &bytes[..length]) {
                Ok(written) => drop(backlog.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => {
                    self.broken = true;
                    backlog.clear();
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
