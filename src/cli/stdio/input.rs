//! Passes a terminal's input to a rank, which is in a background process group and may not read it itself.
//! Any other standard input is simply inherited by the rank, unless a restarted one must be given it all again.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};
use rustix::stdio::stdin;

use super::is_ready;
use crate::spool::Spool;

/// How often to try again while the job is in the background: no signal says that `fg` has brought it back.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);
const PIECE: usize = 32 << 10;
const USUAL_PIPE_SIZE: usize = 64 << 10;

#[derive(Default)]
pub struct Relay {
    /// Closed once the rank has been given everything, or has closed its end.
    pipe: Option<OwnedFd>,
    /// The piece that is being sent.
    bytes: Vec<u8>,
    sent: usize,
    record: Option<Record>,
    ended: bool,
    pub paused_until: Option<Instant>,
}

/// All input so far, for a rank that may be restarted.
struct Record {
    spool: Spool,
    /// How much this incarnation has been given before the present piece.
    given: u64,
    /// The rank's end of the pipe, which shows how much of that it has not taken.
    theirs: Option<OwnedFd>,
    /// Its job may take checkpoints.
    may_save: bool,
    /// It is given a line only when it has taken the last. No buffer of its own then holds later lines at the end of its
    /// prologue, so we see if it reads any after that.
    by_lines: bool,
}

impl Relay {
    /// `None` if the rank may as well inherit standard input.
    pub fn if_needed() -> Option<Self> {
        rustix::termios::isatty(stdin()).then(Self::default)
    }

    pub fn recording(spool: Spool, may_save: bool) -> Self {
        Self { record: Some(Record { spool, given: 0, theirs: None, may_save, by_lines: false }), ..Self::default() }
    }

    /// Why the input cannot be given again, if it cannot.
    pub fn why_not_kept(&self) -> Option<&str> {
        self.record.as_ref()?.spool.fault.as_deref()
    }

    /// Starts from the first byte, and returns the rank's end of a new pipe.
    pub fn connect(&mut self) -> io::Result<OwnedFd> {
        let (theirs, pipe) = pipe_with(PipeFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        if let Some(record) = &mut self.record {
            (record.given, record.theirs, record.by_lines) = (0, Some(theirs.try_clone()?), record.may_save);
            if record.by_lines {
                // A pipe of one page has room only while it is empty.
                fcntl_setpipe_size(&pipe, 1)?;
            }
        }
        (self.pipe, self.bytes, self.sent) = (Some(pipe), Vec::new(), 0);
        self.pump(Instant::now());
        Ok(theirs)
    }

    /// The rank is at or past the end of its prologue. Returns how much it has taken from the pipe.
    pub fn end_prologue(&mut self) -> u64 {
        let Some(Record { given, theirs: Some(theirs), by_lines, .. }) = &mut self.record else { return 0 };
        if std::mem::take(by_lines) {
            // A small pipe is only slower.
            let _ = fcntl_setpipe_size(&*theirs, USUAL_PIPE_SIZE);
        }
        (*given + self.sent as u64).saturating_sub(rustix::io::ioctl_fionread(&*theirs).unwrap_or(0))
    }

    /// Whether the record has more than this incarnation has been given, with the present piece.
    fn is_repeating(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.given + (self.bytes.len() as u64) < record.spool.end())
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let pipe = self.pipe.as_ref()?;
        if self.sent == self.bytes.len() && !self.is_repeating() {
            self.paused_until.is_none().then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN))
        } else {
            Some(PollFd::new(pipe, PollFlags::OUT))
        }
    }

    pub fn pump(&mut self, now: Instant) {
        self.paused_until.take_if(|until| *until <= now);
        if self.pipe.is_some() && self.sent == self.bytes.len() {
            self.fetch(now);
        }
        if let Some(pipe) = self.pipe.as_ref().filter(|_| self.sent < self.bytes.len()) {
            let rest = &self.bytes[self.sent..];
            let piece = match &self.record {
                Some(Record { by_lines: true, .. }) if !is_ready(pipe.as_fd(), PollFlags::OUT) => return,
                Some(Record { by_lines: true, .. }) => {
                    rest.split_inclusive(|byte| *byte == b'\n').next().unwrap_or(rest)
                }
                _ => rest,
            };
            match rustix::io::write(pipe, piece) {
                Ok(written) => self.sent += written,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => self.pipe = None,
            }
        }
        if self.ended && self.sent == self.bytes.len() && !self.is_repeating() {
            self.pipe = None;
        }
    }

    /// Takes the next piece, if there is one now.
    fn fetch(&mut self, now: Instant) {
        self.record.iter_mut().for_each(|record| record.given += self.sent as u64);
        self.bytes.clear();
        self.sent = 0;
        if let Some(record) = self.record.as_ref().filter(|_| self.is_repeating()) {
            self.bytes = record.spool.read(record.given, PIECE).expect("the input's own file can be read");
        } else if !self.ended && self.paused_until.is_none() && is_ready(stdin(), PollFlags::IN) {
            self.read(now);
            self.record
                .iter_mut()
                .filter(|_| !self.bytes.is_empty())
                .for_each(|record| _ = record.spool.push(&self.bytes));
        }
    }

    fn read(&mut self, now: Instant) {
        let mut piece = [0; PIECE];
        match rustix::io::read(stdin(), &mut piece) {
            Ok(len @ 1..) => self.bytes.extend(&piece[..len]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::IO) => self.paused_until = Some(now + BACKGROUND_PAUSE),
            Ok(0) | Err(_) => self.ended = true,
        }
    }
}
