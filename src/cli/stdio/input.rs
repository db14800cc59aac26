//! Passes a terminal's input to a rank, which is in a background process group and may not read it itself.
//! Any other standard input is simply inherited by the rank, unless a restarted one must be given it all again.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio::stdin;

use super::is_ready;

/// How often to try again while the job is in the background: no signal says that `fg` has brought it back.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);
const PIECE: usize = 32 << 10;

pub struct Relay {
    /// Closed once the rank has been given everything, or has closed its end.
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
    sent: usize,
    /// Whether `bytes` keeps what has been sent.
    records: bool,
    ended: bool,
    pub paused_until: Option<Instant>,
}

impl Relay {
    /// `None` if the rank may as well inherit standard input.
    pub fn if_needed(records: bool) -> Option<Self> {
        let relay = Self { pipe: None, bytes: Vec::new(), sent: 0, records, ended: false, paused_until: None };
        (records || rustix::termios::isatty(stdin())).then_some(relay)
    }

    /// Starts from the first byte, and returns the rank's end of a new pipe.
    pub fn connect(&mut self) -> io::Result<OwnedFd> {
        let (theirs, pipe) = pipe_with(PipeFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        self.pipe = (!self.ended || !self.bytes.is_empty()).then_some(pipe);
        self.sent = 0;
        Ok(theirs)
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let pipe = self.pipe.as_ref()?;
        if self.sent == self.bytes.len() {
            self.paused_until.is_none().then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN))
        } else {
            Some(PollFd::new(pipe, PollFlags::OUT))
        }
    }

    pub fn pump(&mut self, now: Instant) {
        self.paused_until.take_if(|until| *until <= now);
        let wants_more = self.pipe.is_some() && self.sent == self.bytes.len() && !self.ended;
        if wants_more && self.paused_until.is_none() && is_ready(stdin(), PollFlags::IN) {
            self.read(now);
        }
        if let Some(pipe) = self.pipe.as_ref().filter(|_| self.sent < self.bytes.len()) {
            match rustix::io::write(pipe, &self.bytes[self.sent..]) {
                Ok(written) => self.sent += written,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => self.pipe = None,
            }
        }
        self.pipe.take_if(|_| self.ended && self.sent == self.bytes.len());
    }

    fn read(&mut self, now: Instant) {
        if !self.records {
            self.bytes.clear();
            self.sent = 0;
        }
        let mut piece = [0; PIECE];
        match rustix::io::read(stdin(), &mut piece) {
            Ok(len @ 1..) => self.bytes.extend(&piece[..len]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::IO) => self.paused_until = Some(now + BACKGROUND_PAUSE),
            Ok(0) | Err(_) => self.ended = true,
        }
    }
}
