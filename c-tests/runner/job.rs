//! Runs one job, in an empty directory and under a time limit, and collects what it printed.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};

use crate::compile::Compiler;
use crate::options::{Options, Target};

const DEFAULT_SECONDS: u32 = 60;

/// The exit code of `timeout` when the limit is reached.
const TIMED_OUT: i32 = 124;

/// Open MPI 4 and 5 need telling that root may run more ranks than there are cores.
const PEER_SETTINGS: [&str; 5] = [
    "CHECK_ON_PEER=1",
    "OMPI_ALLOW_RUN_AS_ROOT=1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    "OMPI_MCA_rmaps_base_oversubscribe=1",
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
];

/// Peers listen on every interface that they find.
const LOOPBACK_ONLY: [&str; 7] =
    ["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"];

#[derive(Default)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// `None` starts the program with no launcher.
    pub ranks: Option<u32>,
    /// Each is `NAME=VALUE` or `nocma`.
    pub settings: Vec<String>,
    pub seconds: Option<u32>,
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// As a shell needs it, so that a failed job can be pasted and run again.
    command_line: String,
}

pub struct Launcher<'a> {
    target: &'a Target,
    nocma: PathBuf,
    scratch: PathBuf,
    jobs_started: AtomicUsize,
}

impl<'a> Launcher<'a> {
    pub fn new(options: &'a Options, compiler: &Compiler) -> Result<Self> {
        let scratch = compiler.directory.join(format!("scratch-{}", std::process::id()));
        let nocma = compiler.plain_program("nocma")?;
        Ok(Self { target: &options.target, nocma, scratch, jobs_started: AtomicUsize::new(0) })
    }

    pub fn run(&self, job: &Job) -> Result<Outcome> {
        let home = self.scratch.join(self.jobs_started.fetch_add(1, Relaxed).to_string());
        fs::create_dir_all(home.join("work"))?;
        let (words, seconds) = (self.command_line(job)?, job.seconds.unwrap_or(DEFAULT_SECONDS));
        // Files, not pipes: a process that outlived the launcher would hold a pipe open for ever.
        let status = Command::new("timeout")
            .args(["-k", "5", &seconds.to_string()])
            .args(&words)
            .current_dir(home.join("work"))
            .env_remove("LD_LIBRARY_PATH") // Cargo points it at its own, unstaged, libraries.
            .stdin(Stdio::null())
            .stdout(File::create(home.join("stdout"))?)
            .stderr(File::create(home.join("stderr"))?)
            .status()
            .context("cannot run timeout")?;
        let outcome = Outcome {
            status,
            stdout: read_text(&home.join("stdout"))?,
            stderr: read_text(&home.join("stderr"))?,
            command_line: shlex::try_join(words.iter().map(|word| word.to_str().unwrap_or("?")))?,
        };
        fs::remove_dir_all(&home)?;
        // `timeout` dies by its own signal when it has had to kill the job.
        ensure!(status.code().is_some_and(|code| code != TIMED_OUT), "killed, or not done in {seconds} s\n{outcome}");
        Ok(outcome)
    }

    fn command_line(&self, job: &Job) -> Result<Vec<OsString>> {
        let (mut words, mpiexec): (Vec<OsString>, _) = match self.target {
            Target::Stage(stage) => {
                let mut words = vec!["env".into(), format!("CHECK_STAGE={}", stage.display()).into()];
                if job.settings.iter().any(|setting| setting == "FERRULE_BTL=self,mx") {
                    let emulator = stage.join("lib/ferrule/mx-emulator/libmyriexpress.so");
                    words.push(format!("FERRULE_BTL_MX_LIBRARY={}", emulator.display()).into());
                }
                (words, stage.join("bin/mpiexec"))
            }
            Target::Peer { mpiexec } => {
                let words = LOOPBACK_ONLY.into_iter().chain(["env"]).chain(PEER_SETTINGS);
                (words.map(OsString::from).collect(), mpiexec.clone())
            }
        };
        let (variables, wrappers): (Vec<_>, Vec<_>) = job.settings.iter().partition(|word| word.contains('='));
        words.extend(variables.into_iter().map(OsString::from));
        for wrapper in wrappers {
            ensure!(wrapper == "nocma", "the setting `{wrapper}` is neither NAME=VALUE nor nocma");
            words.push(self.nocma.clone().into());
        }
        if let Some(ranks) = job.ranks {
            words.extend([mpiexec.into(), "-n".into(), ranks.to_string().into()]);
        }
        words.extend(job.command.iter().cloned());
        Ok(words)
    }
}

impl Drop for Launcher<'_> {
    fn drop(&mut self) {
        // It does not exist if no job ran.
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

impl Outcome {
    /// Each pattern must be in a line of standard error. In a pattern, `*` stands for any text.
    pub fn expect_to_say(&self, patterns: &[&str]) -> Result<()> {
        for pattern in patterns {
            let holds =
                |line| pattern.split('*').try_fold(line, |rest: &str, piece| Some(rest.split_once(piece)?.1)).is_some();
            ensure!(self.stderr.lines().any(holds), "no line says: {pattern}\n{self}");
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const MOST_LINES: usize = 20;
        writeln!(out, "$ {}\n{}", self.command_line, self.status)?;
        for (stream, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            text.lines().take(MOST_LINES).try_for_each(|line| writeln!(out, "{stream}: {line}"))?;
            if let more @ 1.. = text.lines().skip(MOST_LINES).count() {
                writeln!(out, "{stream}: ({more} more lines)")?;
            }
        }
        Ok(())
    }
}
