//! The reading side of a PMI-1 connection. One request at a time awaits its reply.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use ferrule_protocol::diagnosis::{self, Question};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::{Error, Result};

/// One line from the launcher. Launchers differ in which fields they send, and in their order.
pub struct Reply(pub(crate) String);

impl Reply {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn succeeded(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0")
    }

    pub(crate) fn number(&self, key: &str) -> Option<i32> {
        self.get(key)?.parse().ok().filter(|number| *number >= 0)
    }
}

pub(crate) fn lost(cause: impl std::fmt::Display) -> Error {
    Error(format!("lost the connection to the launcher: {cause}"))
}

struct Socket(Arc<UnixStream>);

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(bytes)
    }
}

pub(crate) struct Replies {
    socket: BufReader<Socket>,
    /// Where lines come from, if a thread reads the socket.
    pub(crate) diverted: Option<Receiver<Reply>>,
    /// The latest that has come. They come unasked, between replies.
    pub(crate) question: Option<Question>,
    /// Replies that have been read, and not yet received.
    unreceived: VecDeque<Reply>,
    /// Whether the next reply is to a request that has been given up.
    pub(crate) is_next_unwanted: bool,
}

impl Replies {
    pub(crate) fn new(socket: Arc<UnixStream>) -> Self {
        let (diverted, question, unreceived, is_next_unwanted) = Default::default();
        Self { socket: BufReader::new(Socket(socket)), diverted, question, unreceived, is_next_unwanted }
    }

    pub(crate) fn receive(&mut self) -> Result<Reply> {
        loop {
            if let Some(reply) = self.unreceived.pop_front() {
                return Ok(reply);
            }
            self.read_line()?;
        }
    }

    /// Waits for the reply to a request that has been given up, if there is one.
    pub(crate) fn skip_unwanted(&mut self) -> Result<()> {
        while self.is_next_unwanted {
            self.read_line()?;
        }
        Ok(())
    }

    /// Reads the lines that have come, after waiting so long for the first. Says whether there is a reply to receive.
    pub(crate) fn catch_up(&mut self, mut timeout: Duration) -> Result<bool> {
        loop {
            match self.diverted.as_ref().map(|lines| lines.recv_timeout(timeout)) {
                Some(Ok(line)) => self.sort(line),
                None if self.is_readable(timeout) => self.read_line()?,
                _ => return Ok(!self.unreceived.is_empty()),
            }
            timeout = Duration::ZERO;
        }
    }

    fn is_readable(&self, timeout: Duration) -> bool {
        let mut interest = [PollFd::new(&*self.socket.get_ref().0, PollFlags::IN)];
        !self.socket.buffer().is_empty()
            || rustix::event::poll(&mut interest, Timespec::try_from(timeout).ok().as_ref()) == Ok(1)
    }

    fn read_line(&mut self) -> Result<()> {
        let mut line = Reply(String::new());
        if let Some(lines) = &self.diverted {
            let timeout = self.socket.get_ref().0.read_timeout().ok().flatten();
            line = lines.recv_timeout(timeout.unwrap_or(Duration::MAX)).map_err(|_| lost("it hung up"))?;
        } else if self.socket.read_line(&mut line.0).map_err(lost)? == 0 {
            return Err(lost("it hung up"));
        }
        self.sort(line);
        Ok(())
    }

    fn sort(&mut self, line: Reply) {
        match diagnosis::decode(line.0.as_bytes()) {
            Some(question) => self.question = Some(question),
            None if std::mem::take(&mut self.is_next_unwanted) => {}
            None => self.unreceived.push_back(line),
        }
    }
}
