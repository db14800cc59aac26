//! What our launcher reports unasked under `--on-failure continue`: which processes have ended, and the words that
//! ranks have asked it to relay to everyone. A thread reads the launcher's socket, and hands replies on to whoever
//! asked.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ferrule_sys::host;
use rustc_hash::FxHashSet;
use rustix::process::{Signal, getpid, kill_process};

use crate::{Error, Peer, Policy, ProcessName, Reply, Result, Runtime};

/// A transport may notice a death before the launcher does, but not by this long.
pub const REPORT_DELAY: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub enum LauncherEvent {
    Failed(ProcessName),
    /// It exited in good order. This is told only once some process has failed.
    Departed(ProcessName),
    Relayed(Vec<u64>),
}

#[derive(Default)]
struct Record {
    unread: Vec<LauncherEvent>,
    ended: FxHashSet<ProcessName>,
}

/// Stays empty under any other policy.
#[derive(Default)]
pub struct LauncherEvents {
    has_unread: AtomicBool,
    /// No session is open, so the process does not depend on the launcher.
    resting: AtomicBool,
    record: Mutex<Record>,
    posted: Condvar,
}

impl LauncherEvent {
    fn parse(line: &Reply) -> Option<Self> {
        let name =
            || Some(ProcessName { job: host::digest(&line.get("kvsname")?), rank: line.get("rank")?.parse().ok()? });
        match line.get("cmd")? {
            "failed" => name().map(Self::Failed),
            "departed" => name().map(Self::Departed),
            "relayed" => {
                let words = line.get("words")?.split(',').map(|word| u64::from_str_radix(word, 16).ok());
                words.collect::<Option<_>>().map(Self::Relayed)
            }
            _ => None,
        }
    }
}

impl LauncherEvents {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn has_unread(&self) -> bool {
        self.has_unread.load(Relaxed)
    }

    pub fn take(&self) -> Vec<LauncherEvent> {
        let mut record = self.record();
        self.has_unread.store(false, Relaxed);
        std::mem::take(&mut record.unread)
    }

    pub fn set_resting(&self, resting: bool) {
        self.resting.store(resting, Relaxed);
    }

    fn post(&self, event: LauncherEvent) {
        let mut record = self.record();
        if let LauncherEvent::Failed(name) | LauncherEvent::Departed(name) = event {
            record.ended.insert(name);
        }
        record.unread.push(event);
        self.has_unread.store(true, Relaxed);
        self.posted.notify_all();
    }

    /// Starts the thread, and returns the lines that are not launcher events.
    fn read(self: Arc<Self>, socket: UnixStream, wake: impl Fn() + Send + 'static) -> std::io::Result<Receiver<Reply>> {
        let (replies, receiver) = mpsc::channel();
        ferrule_sys::thread::spawn_quiet("ferrule-watch", move || {
            for line in BufReader::new(socket).lines().map_while(std::io::Result::ok).map(Reply) {
                match LauncherEvent::parse(&line) {
                    Some(event) => {
                        self.post(event);
                        wake();
                    }
                    // The receiver lives as long as the process.
                    None => _ = replies.send(line),
                }
            }
            if !self.resting.load(Relaxed) {
                // A script around the program was killed, and the others have been told that this rank is dead.
                let _ = kill_process(getpid(), Signal::KILL);
                // SAFETY: `_exit` has no preconditions. The first process of a PID namespace cannot signal itself.
                unsafe { libc::_exit(128 + libc::SIGKILL) };
            }
        })?;
        Ok(receiver)
    }
}

impl Runtime {
    /// Asks for launcher events, if the policy calls for them. `wake` runs in another thread after each.
    pub fn watch(&self, wake: impl Fn() + Send + 'static) -> Result<()> {
        if Policy::current() != Policy::Continue {
            return Ok(());
        }
        let pmi =
            self.launcher.pmi().filter(|_| self.job.own_launcher).ok_or_else(|| {
                Error("ft_on_failure is continue, which needs Ferrule's mpiexec to start the job".into())
            })?;
        let launcher_events = Arc::clone(&self.launcher_events);
        pmi.divert(|socket| launcher_events.read(socket, wake))?;
        pmi.send(b"cmd=watch\n")
    }

    /// Under `continue`, tells the launcher that from now on the job can go on without this process.
    pub fn become_expendable(&self) -> Result<()> {
        self.tell_watching_launcher("cmd=expendable\n")
    }

    /// Under `continue`, has the launcher pass `words` to all its processes, even if this one dies at once. The same
    /// words are passed on only once.
    pub fn relay(&self, words: &[u64]) -> Result<()> {
        let words: Vec<_> = words.iter().map(|word| format!("{word:x}")).collect();
        self.tell_watching_launcher(&format!("cmd=relay words={}\n", words.join(",")))
    }

    fn tell_watching_launcher(&self, line: &str) -> Result<()> {
        let pmi = self.launcher.pmi().filter(|_| Policy::current() == Policy::Continue);
        pmi.map_or(Ok(()), |pmi| pmi.send(line.as_bytes()))
    }

    /// Whether the launcher has reported the end of `peer`.
    pub fn has_ended(&self, peer: Peer) -> bool {
        self.launcher_events.record().ended.contains(&self.processes.name(peer))
    }

    /// For a transport that has lost `peer`, or an unknown process: whether the launcher has reported an end that explains it.
    pub fn knows_of_end(&self, peer: Option<Peer>) -> bool {
        peer.map_or_else(|| !self.launcher_events.record().ended.is_empty(), |peer| self.has_ended(peer))
    }

    /// Under `continue`, gives the launcher its time to report the end of `peer`.
    pub fn await_report_of_end(&self, peer: Peer) {
        if Policy::current() == Policy::Continue {
            let name = self.processes.name(peer);
            let is_silent = |record: &mut Record| !record.ended.contains(&name);
            drop(self.launcher_events.posted.wait_timeout_while(
                self.launcher_events.record(),
                REPORT_DELAY,
                is_silent,
            ));
        }
    }
}
