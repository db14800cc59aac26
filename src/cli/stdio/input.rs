//! Passes a terminal's input to a rank, which is in a background process group and may not read it itself.
//! Any other standard input is simply inherited by the rank.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pipe::{PIPE_BUF, PipeFlags, pipe_with};
use rustix::stdio::stdin;

use super::is_ready;

/// How often to try again while the job is in the background: no signal says that `fg` has brought it back.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub struct Relay {
    pipe: OwnedFd,
    unsent: Vec<u8>,
    pub paused_until: Option<Instant>,
}

impl Relay {
    /// Returns the relay and the rank's end of it, if standard input is a terminal.
    pub fn for_terminal() -> io::Result<Option<(Self, OwnedFd)>> {
        if !rustix::termios::isatty(stdin()) {
            return Ok(None);
        }
        let (theirs, pipe) = pipe_with(PipeFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Some((Self { pipe, unsent: Vec::with_capacity(PIPE_BUF), paused_until: None }, theirs)))
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        if self.unsent.is_empty() {
            self.paused_until.is_none().then(|| PollFd::from_borrowed_fd(stdin(), PollFlags::IN))
        } else {
            Some(PollFd::new(&self.pipe, PollFlags::OUT))
        }
    }

    /// Returns false once the input has ended or the rank has closed its end.
    pub fn pump(&mut self, now: Instant) -> bool {
        self.paused_until.take_if(|until| *until <= now);
        if self.unsent.is_empty() && self.paused_until.is_none() && is_ready(stdin(), PollFlags::IN) {
            match rustix::io::read(stdin(), rustix::buffer::spare_capacity(&mut self.unsent)) {
                Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(Errno::IO) => self.paused_until = Some(now + BACKGROUND_PAUSE),
                Ok(0) | Err(_) => return false,
            }
        }
        if self.unsent.is_empty() {
            return true;
        }
        let written = rustix::io::write(&self.pipe, &self.unsent);
        self.unsent.drain(..written.unwrap_or(0));
        matches!(written, Ok(_) | Err(Errno::AGAIN))
    }
}
