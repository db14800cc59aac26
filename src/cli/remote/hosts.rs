//! The launcher's side of its helpers. Threads do all the blocking, so a host that is cut off cannot stall the launcher.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::channel::{self, Mailbox};
use super::message::{GREETING, Order, Report, Setup};
use crate::failure::Failure;
use crate::host::Rank;
use crate::options::Plan;
use crate::pmi::Member;
use crate::process::{Exit, signals};
use crate::program::Image;
use crate::stdio::output::{Output, Stream};
use crate::watched::wait;

tunable!(
    HOST_TIMEOUT,
    "mpiexec_host_timeout",
    Kind::Number { default: 30, min: 1, max: 1 << 30 },
    "How many seconds another host may stay silent, at its start or later, before `mpiexec` ends the job."
);

/// Settings that are meant for the user's own steps, and would garble a helper's stream or narrow its processors.
const SRUN_DEFAULTS: [&str; 6] =
    ["SLURM_LABELIO", "SLURM_CPU_BIND", "SLURM_STDOUTMODE", "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_EXACT"];

/// What the supervisor must act on.
pub enum News {
    Pmi(Member, Vec<u8>),
    Exited(Member, Exit),
    Failed(Failure),
}

struct Remote {
    orders: Sender<Order>,
    /// False once its helper's output has ended or fallen silent.
    is_open: bool,
}

pub struct Remotes<'a> {
    plan: &'a Plan,
    hosts: BTreeMap<&'a str, Remote>,
    running: BTreeMap<Member, &'a str>,
    exited: BTreeMap<Member, &'a str>,
    /// An error is the end of that host's helper.
    reports: Mailbox<(String, io::Result<Report>)>,
    /// Lets the thread that reads our standard input read once more.
    input_wanted: Option<Sender<()>>,
    ending: bool,
}

impl<'a> Remotes<'a> {
    pub fn new(plan: &'a Plan) -> io::Result<Self> {
        let (hosts, running, exited) = Default::default();
        Ok(Self { plan, hosts, running, exited, reports: Mailbox::new()?, input_wanted: None, ending: false })
    }

    /// A rank that the host then cannot start comes back as [`News::Failed`].
    pub fn start(
        &mut self,
        host: &'a str,
        image: &Image,
        ranks: Vec<Rank>,
        output: &mut Output,
    ) -> Result<(), Failure> {
        if !self.hosts.contains_key(host) {
            let command = self.starter().display();
            let remote = self
                .call(host, output)
                .map_err(|error| Failure::system(&format!("run {command} for host {host}"), error))?;
            self.hosts.insert(host, remote);
        }
        if ranks.iter().any(|rank| rank.job == 0 && self.plan.stdin == Some(rank.rank)) {
            self.input_wanted = Some(forward_input(self.hosts[host].orders.clone()));
        }
        self.running.extend(ranks.iter().map(|rank| (rank.member, host)));
        let here = || std::ffi::CString::new(std::env::current_dir().ok()?.into_os_string().into_encoded_bytes()).ok();
        self.hosts[host]
            .order(Order::Start(Image { directory: image.directory.clone().or_else(here), ..image.clone() }, ranks));
        Ok(())
    }

    fn starter(&self) -> &'a OsStr {
        self.plan.remote_shell.as_deref().unwrap_or(if self.plan.through_srun { "srun" } else { "ssh" }.as_ref())
    }

    /// The command that runs a helper on `host`.
    fn command(&self, host: &str) -> io::Result<Command> {
        let (mut command, program) = (Command::new(self.starter()), std::env::current_exe()?);
        if self.plan.through_srun {
            // The step has all of the job's share of the node, and its streams pass unchanged and not by lines.
            command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--whole", "--overlap", "--unbuffered"]);
            command.args(["--mpi=none", "--quiet", "--input=all", "--job-name=mpiexec", "--nodelist", host]);
            SRUN_DEFAULTS.iter().for_each(|name| _ = command.env_remove(name));
            command.arg(program).arg("--helper");
            return Ok(command);
        }
        if self.plan.remote_shell.is_none() {
            // It runs in the background, where it could not ask for a password.
            command.args(["-x", "-o", "BatchMode=yes"]);
        }
        let program = shlex::try_quote(&program.to_string_lossy()).map_err(io::Error::other)?.into_owned();
        command.arg(host).arg(format!("{program} --helper"));
        Ok(command)
    }

    fn call(&self, host: &str, output: &mut Output) -> io::Result<Remote> {
        let mut command = self.command(host)?;
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(output.open(Stream::Stderr, String::new())?.1);
        // SAFETY: both are plain system calls.
        unsafe {
            command.pre_exec(|| {
                signals::unblock_all();
                Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
            })
        };
        // `Groups::reap` collects it.
        let mut child = command.spawn()?;
        let (to_helper, from_helper) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");

        let (orders, queued) = mpsc::channel();
        thread::spawn(move || queued.iter().try_for_each(|order: Order| channel::write(&to_helper, &order)));
        let (name, slot, patience) = (host.to_owned(), self.reports.slot(), Duration::from_secs(HOST_TIMEOUT.get()));
        let stdout = File::from(output.open(Stream::Stdout, String::new())?.1);
        thread::spawn(move || {
            let Err(end) =
                listen(Impatient(from_helper, patience), stdout, |report| slot.post((name.clone(), Ok(report))));
            slot.post((name, Err(end)));
        });

        let Plan { ref binding, report_bindings, ref tag, merge_stderr, stdin, .. } = *self.plan;
        let (binding, tag, heartbeat) = (binding.clone(), tag.clone(), patience / 4);
        let remote = Remote { orders, is_open: true };
        remote.order(Order::Setup(Setup { binding, report_bindings, tag, merge_stderr, stdin, heartbeat }));
        Ok(remote)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether any helper may still send output.
    pub fn are_open(&self) -> bool {
        self.hosts.values().any(|remote| remote.is_open)
    }

    /// Says whether the rank is one of ours.
    pub fn send_line(&self, member: Member, line: &[u8]) -> bool {
        self.running.get(&member).map(|host| self.hosts[host].order(Order::Pmi(member, line.to_vec()))).is_some()
    }

    /// Starts a killed rank again, and says whether it is one of ours.
    pub fn restart(&mut self, member: Member) -> bool {
        let Some(host) = self.exited.remove(&member) else { return false };
        self.running.insert(member, host);
        self.hosts[host].order(Order::Restart(member));
        true
    }

    pub fn signal(&self, signal: Signal) {
        self.hosts.values().for_each(|remote| remote.order(Order::Signal(signal.as_raw())));
    }

    /// Kills `first` and every later rank, and forgets them.
    pub fn withdraw_from(&mut self, first: Member) {
        self.running.split_off(&first);
        self.hosts.values().for_each(|remote| remote.order(Order::Withdraw(first)));
    }

    /// Tells every helper to kill what is left and to exit.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.ending, true) {
            self.hosts.values().for_each(|remote| remote.order(Order::End));
        }
    }

    pub fn news(&mut self) -> Vec<News> {
        self.reports.take().into_iter().filter_map(|(host, report)| self.digest(&host, report)).collect()
    }

    fn digest(&mut self, host: &str, report: io::Result<Report>) -> Option<News> {
        match report {
            Ok(Report::Pmi(member, line)) => self.running.contains_key(&member).then_some(News::Pmi(member, line)),
            Ok(Report::Exited(member, exit)) => {
                self.exited.insert(member, self.running.remove(&member)?);
                Some(News::Exited(member, exit))
            }
            Ok(Report::Failed(Failure { code, message })) => {
                Some(News::Failed(Failure { code, message: format!("host {host}: {message}") }))
            }
            Ok(Report::WantsInput) => self.input_wanted.as_ref().and_then(|wanted| wanted.send(()).ok()).and(None),
            Ok(Report::Output(_) | Report::Alive) => None,
            Err(error) => {
                self.hosts.get_mut(host)?.is_open = false;
                let cause = if error.kind() == io::ErrorKind::UnexpectedEof {
                    "its connection ended".into()
                } else {
                    error.to_string()
                };
                (!self.ending).then(|| News::Failed(Failure { code: 1, message: format!("lost host {host}: {cause}") }))
            }
        }
    }
}

impl AsFd for Remotes<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }
}

impl Remote {
    fn order(&self, order: Order) {
        // If the helper is gone, its listener says so.
        let _ = self.orders.send(order);
    }
}

/// A stream on which silence for so long is an error.
struct Impatient(ChildStdout, Duration);

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let deadline = Instant::now() + self.1;
        while !wait(vec![PollFd::new(&self.0, PollFlags::IN)], Some(deadline)) {
            if Instant::now() >= deadline {
                return Err(io::Error::other(format!(
                    "it has been silent for {} s (mpiexec_host_timeout)",
                    self.1.as_secs()
                )));
            }
        }
        self.0.read(buffer)
    }
}

/// Passes on all that a helper says, and returns why it has stopped.
fn listen(from: Impatient, mut stdout: File, post: impl Fn(Report)) -> io::Result<std::convert::Infallible> {
    let mut from = BufReader::new(from);
    let mut line = Vec::new();
    while line != GREETING.as_bytes() {
        line.clear();
        if from.read_until(b'\n', &mut line)? == 0 {
            return Err(io::Error::other(
                "no helper started there; the same Ferrule must be installed at the same path",
            ));
        }
    }
    loop {
        match channel::read(&mut from)? {
            // Our output is closed only when the job is over.
            Report::Output(bytes) => _ = stdout.write_all(&bytes),
            Report::Alive => {}
            report => post(report),
        }
    }
}

/// Sends our standard input to a helper, one piece at first and one more for each message on the returned channel.
fn forward_input(orders: Sender<Order>) -> Sender<()> {
    let (wanted, requests) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        for () in [()].into_iter().chain(requests) {
            let length = loop {
                match rustix::io::read(rustix::stdio::stdin(), &mut buffer[..]) {
                    // A terminal cannot be read from the background.
                    Err(rustix::io::Errno::IO | rustix::io::Errno::AGAIN) => thread::sleep(Duration::from_millis(200)),
                    result => break result.unwrap_or(0),
                }
            };
            if orders.send(Order::Input(buffer[..length].to_vec())).is_err() || length == 0 {
                return;
            }
        }
    });
    wanted
}
