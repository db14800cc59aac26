//! A job under test. Every wait has a generous limit, and a test that fails leaves no process.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub const MPIEXEC: &str = env!("CARGO_BIN_EXE_mpiexec");
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Shell functions for ranks: `ask` sends a PMI request and leaves the answer in `reply`; `stay` never returns.
pub const PRELUDE: &str = r#"
ask() { printf '%s\n' "$@" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
init() { ask 'cmd=init pmi_version=1 pmi_subversion=1'; }
stay() { exec sleep 1000; }
"#;

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub struct Job {
    pub child: Child,
    pub stdout: Option<BufReader<ChildStdout>>,
}

/// `mpiexec FLAGS`, where a word `SCRIPT` in the flags stands for a shell that runs `script`.
pub fn command(flags: &str, script: &str) -> Command {
    let mut command = Command::new(MPIEXEC);
    command.args(["--abi", "none"]);
    for word in flags.split_whitespace() {
        match word {
            "SCRIPT" => command.args(["bash", "-c", &format!("{PRELUDE}{script}")]),
            _ => command.arg(word),
        };
    }
    command.env("MPIEXEC", MPIEXEC).stdin(Stdio::null());
    command
}

/// The flag for a stand-in for `ssh`, made in `folder`, that runs its command here.
pub fn remote_shell(folder: &Path) -> String {
    let file = folder.join("rsh");
    // A file that this process had open for writing could still be open in another test's child, and refuse to run.
    let write = r#"printf '#!/bin/sh\nexec sh -c "exec $2"\n' >"$0"; chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(&file).status().unwrap().success());
    format!("-launcher-exec {}", file.display())
}

pub fn run(flags: &str, script: &str) -> Outcome {
    Job::start(&mut command(flags, script)).finish()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The state letter that `ps` would show, or `Z` for a process that is gone.
pub fn state(pid: &str) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").and_then(|(_, rest)| rest.chars().next()).unwrap_or('Z')
}

fn slurp(stream: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<String> {
    std::thread::spawn(|| stream.map_or(String::new(), |stream| std::io::read_to_string(stream).unwrap()))
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let command = command.env("MPIEXEC_TIMEOUT", TIME_LIMIT.as_secs().to_string());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: child.stdout.take().map(BufReader::new), child }
    }

    pub fn line(&mut self) -> String {
        self.stdout.as_mut().unwrap().lines().next().unwrap().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        let (out, err) = (slurp(self.stdout.take()), slurp(self.child.stderr.take()));
        eventually("the job has ended", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        let code = status.code().or(status.signal().map(|signal| -signal)).unwrap();
        Outcome { code, out: out.join().unwrap(), err: err.join().unwrap() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Outcome {
    /// The sorted lines of a job that must have gone well and said nothing else.
    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        assert_eq!((self.code, &*self.err), (0, ""), "{}", self.out);
        let mut lines: Vec<_> = self.out.lines().collect();
        lines.sort_unstable();
        lines
    }

    #[track_caller]
    pub fn assert_failed(&self, code: i32, cause: &str) {
        let last = self.err.lines().last().unwrap_or_default();
        assert!(
            self.code == code && last.starts_with("ferrule: ") && last.contains(cause),
            "{} {}",
            self.code,
            self.err
        );
    }
}
