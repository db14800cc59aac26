//! Both ends of `ferrule status`. A launcher listens on an abstract Unix socket, which is no file and goes with the
//! process. It reads nothing from callers, and each end hangs up on a process of another user.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

use crate::failure::Failure;

/// How long the launcher waits for ranks to answer, and for a caller to read.
const RANKS_TIMEOUT: Duration = Duration::from_secs(1);
const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_CALLERS: usize = 8;

/// What the names of this user's sockets begin with. The process id follows, and a number that no one can take first.
fn prefix() -> String {
    format!("ferrule-status/{}/", geteuid().as_raw())
}

fn is_own_user(socket: &UnixStream) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == geteuid())
}

pub struct StatusServer {
    title: String,
    /// A job runs just as well without one.
    listener: Option<UnixListener>,
    callers: Vec<UnixStream>,
    reply_at: Option<Instant>,
}

impl StatusServer {
    pub fn open(title: String) -> Self {
        let listen = || {
            let name = format!("{}{}/{:x}", prefix(), std::process::id(), RandomState::new().hash_one(0));
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        Self { title, listener: listen().ok(), callers: Vec::new(), reply_at: None }
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        let listener = self.listener.as_ref().filter(|_| self.callers.len() < MOST_CALLERS)?;
        Some(PollFd::new(listener, PollFlags::IN))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.reply_at
    }

    /// Takes a caller if there is one, and says whether the ranks must now be asked.
    pub fn admit(&mut self, now: Instant) -> bool {
        match self.listener.as_ref().filter(|_| self.callers.len() < MOST_CALLERS).map(UnixListener::accept) {
            Some(Ok((caller, _))) if is_own_user(&caller) => self.callers.push(caller),
            // With no descriptor to spare, the listener would stay readable for ever.
            Some(Err(error)) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                self.listener = None
            }
            _ => {}
        }
        let is_first = !self.callers.is_empty() && self.reply_at.is_none();
        self.reply_at = self.reply_at.or(is_first.then_some(now + RANKS_TIMEOUT));
        is_first
    }

    pub fn is_due(&self, now: Instant, all_have_answered: bool) -> bool {
        self.reply_at.is_some_and(|at| all_have_answered || at <= now)
    }

    pub fn reply(&mut self, ranks: &str) {
        let text = format!("job {}: {}\n{ranks}\n", std::process::id(), self.title);
        self.reply_at = None;
        for mut caller in self.callers.drain(..) {
            // A caller that has left needs no reply.
            let _ = caller.set_write_timeout(Some(RANKS_TIMEOUT)).and_then(|()| caller.write_all(text.as_bytes()));
        }
    }
}

/// The status of this user's job whose launcher has the process id `job`, or of all of them.
pub fn fetch(job: Option<&str>) -> Result<String, Failure> {
    let not_a_job = |word| Failure::usage(format!("JOB is \"{word}\", but must be the process id of an mpiexec"));
    let job = job.map(|word| word.parse::<u32>().map_err(|_| not_a_job(word))).transpose()?;
    let sockets = std::fs::read("/proc/net/unix").map_err(|error| Failure::system("read /proc/net/unix", error))?;
    let (sockets, prefix) = (String::from_utf8_lossy(&sockets), prefix());
    let launchers = sockets.lines().filter_map(|line| {
        let name = line.rsplit_once(" @")?.1;
        Some((name.strip_prefix(&prefix)?.split('/').next()?.parse::<u32>().ok()?, name))
    });
    let launchers: BTreeSet<_> = launchers.filter(|(pid, _)| job.is_none_or(|job| job == *pid)).collect();
    // All are called before any is heard, so that their waits overlap.
    let calls: Vec<_> = launchers.into_iter().filter_map(|(pid, name)| Some((pid, call(name).ok()?))).collect();
    let mut text = String::new();
    for (pid, mut socket) in calls.into_iter().filter(|(_, socket)| is_own_user(socket)) {
        if socket.read_to_string(&mut text).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            text += &format!("job {pid}: its mpiexec does not answer, and may be stopped\n");
        }
    }
    let message = match job {
        _ if !text.is_empty() => return Ok(text),
        Some(job) => format!("no mpiexec of yours on this host has the process id {job}"),
        None => "no mpiexec of yours is running on this host".into(),
    };
    Err(Failure { code: 1, message })
}

fn call(name: &str) -> io::Result<UnixStream> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let socket = UnixStream::from(socket);
    // The limit on writing also bounds the wait for a place in the listener's queue.
    socket.set_write_timeout(Some(LAUNCHER_TIMEOUT))?;
    socket.set_read_timeout(Some(LAUNCHER_TIMEOUT))?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    Ok(socket)
}
