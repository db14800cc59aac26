//! Starts the helper on one host. Threads do all the blocking, so a host that is cut off cannot stall the launcher.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::connection;
use super::message::{GREETING, Order, Report, Setup};
use crate::failure::Failure;
use crate::options::Plan;
use crate::process::signals;
use crate::stdio::files::{OutputFile, Redirection};
use crate::stdio::output::{Output, Stream};
use crate::stdio::pattern::Label;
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

/// Returns where to send the helper's orders. `post` is given each of its reports, and last the reason for its end.
pub fn call(
    plan: &Plan,
    host: &str,
    output: &mut Output,
    post: impl Fn(io::Result<Report>) + Send + 'static,
) -> Result<Sender<Order>, Failure> {
    let [theirs, ours] = plan.redirection.split();
    let mut open = |stream| output.files.open(&ours, None, stream, Label::default());
    let files = [open(Stream::Stdout)?, open(Stream::Stderr)?];
    start(plan, host, output, theirs, files, post)
        .map_err(|error| Failure::system(&format!("run {} for host {host}", starter(plan).display()), error))
}

fn starter(plan: &Plan) -> &OsStr {
    plan.remote_shell.as_deref().unwrap_or(if plan.through_srun { "srun" } else { "ssh" }.as_ref())
}

/// The command that runs a helper on `host`.
fn command(plan: &Plan, host: &str) -> io::Result<Command> {
    let (mut command, program) = (Command::new(starter(plan)), std::env::current_exe()?);
    if plan.through_srun {
        // The step has all of the job's share of the node, and its streams pass unchanged and not by lines.
        command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--whole", "--overlap", "--unbuffered"]);
        command.args(["--mpi=none", "--quiet", "--input=all", "--job-name=mpiexec", "--nodelist", host]);
        command.args(plan.het_groups.get(host).map(|group| format!("--het-group={group}")));
        SRUN_DEFAULTS.iter().for_each(|name| _ = command.env_remove(name));
        command.arg(program).arg("--helper");
        return Ok(command);
    }
    if plan.remote_shell.is_none() {
        // It runs in the background, where it could not ask for a password.
        command.args(["-x", "-o", "BatchMode=yes"]);
    }
    let program = shlex::try_quote(&program.to_string_lossy()).map_err(io::Error::other)?.into_owned();
    command.args(&plan.remote_shell_flags).arg(host).arg(format!("{program} --helper"));
    Ok(command)
}

fn start(
    plan: &Plan,
    host: &str,
    output: &mut Output,
    redirection: Redirection,
    [stdout, stderr]: [Option<OutputFile>; 2],
    post: impl Fn(io::Result<Report>) + Send + 'static,
) -> io::Result<Sender<Order>> {
    let mut command = command(plan, host)?;
    command.process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(output.open(Stream::Stderr, Label::default(), None)?.1);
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

    let timeout = Duration::from_secs(HOST_TIMEOUT.get());
    let Plan { ref binding, report_bindings, ref tag, merge_stderr, stdin, .. } = *plan;
    let (binding, tag, heartbeat) = (binding.clone(), tag.clone(), timeout / 4);
    let setup = Order::Setup(Setup { binding, report_bindings, tag, redirection, merge_stderr, stdin, heartbeat });
    let (orders, queued) = mpsc::channel();
    thread::spawn(move || {
        [setup].into_iter().chain(queued).try_for_each(|order| connection::write(&to_helper, &order))
    });
    let streams = [
        pass_on(Stream::Stdout, stdout, output, orders.clone())?,
        pass_on(Stream::Stderr, stderr, output, orders.clone())?,
    ];
    thread::spawn(move || {
        let Err(end) = listen(TimedReader(from_helper, timeout), streams, |report| post(Ok(report)));
        post(Err(end));
    });

    Ok(orders)
}

/// Returns where to send the pieces of a helper's stream.
fn pass_on(
    stream: Stream,
    file: Option<OutputFile>,
    output: &mut Output,
    orders: Sender<Order>,
) -> io::Result<Sender<Vec<u8>>> {
    let mut pipe = File::from(output.open(stream, Label::default(), file)?.1);
    let (sender, pieces) = mpsc::channel::<Vec<u8>>();
    thread::Builder::new().spawn(move || {
        pieces
            .iter()
            .try_for_each(|piece| pipe.write_all(&piece).ok().and(orders.send(Order::OutputTaken(stream)).ok()))
    })?;
    Ok(sender)
}

/// A stream on which silence for so long is an error.
struct TimedReader(ChildStdout, Duration);

impl Read for TimedReader {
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
fn listen(
    from: TimedReader,
    streams: [Sender<Vec<u8>>; 2],
    post: impl Fn(Report),
) -> io::Result<std::convert::Infallible> {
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
        match connection::read(&mut from)? {
            // Our output is closed only when the job is over.
            Report::Output(stream, bytes) => _ = streams[stream as usize].send(bytes),
            Report::Alive => {}
            report => post(report),
        }
    }
}
