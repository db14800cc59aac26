//! Kills ranks of the program `chaos` at seeded random moments, and expects what an undisturbed run prints.
//!
//! `CHAOS_KILLS=500` asks each test for more kills than CI has time for, and `CHAOS_SEED` for other moments.

use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use crate::compile::Compiler;
use crate::job::{Job, Launcher, Outcome};
use crate::trial::Trial;

const RANKS: usize = 4;
const STEPS: &str = "40";
const EXIT_CODE: i32 = 3;

#[derive(Clone, Copy)]
struct Chaos<'a> {
    compiler: &'a Compiler,
    launcher: &'a Launcher<'a>,
    transports: &'static str,
    /// The steps between checkpoints, or 0.
    every: u32,
}

pub fn trials<'a>(compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let chaos = |transports, every| Chaos { compiler, launcher, transports, every };
    let restarts = [
        ("sm", "self,sm", 0),
        ("tcp", "self,tcp", 0),
        ("sm_checkpoints", "self,sm", 7),
        ("tcp_checkpoints", "self,tcp", 7),
    ];
    let restarts = restarts.map(|(name, transports, every)| {
        Trial::new(format!("chaos::killed_ranks_replay/{name}"), move || chaos(transports, every).kill_ranks())
    });
    let jobs = Trial::new("chaos::a_job_killed_whole_restarts".into(), move || chaos("self,sm", 2).kill_jobs());
    restarts.into_iter().chain([jobs]).collect()
}

fn setting(variable: &str, default: u64) -> Result<u64> {
    Ok(std::env::var(variable).map_or(Ok(default), |value| value.parse())?)
}

/// Each rank's lines, in their order.
fn by_rank<'a>(outcome: &'a Outcome, word: &str) -> Vec<&'a str> {
    let mut lines: Vec<_> = outcome.stdout.lines().filter(|line| line.contains(word)).collect();
    lines.sort_by_key(|line| line.split(' ').nth(1));
    lines
}

impl Chaos<'_> {
    /// `kills` holds the rank, the incarnation and the microseconds of each.
    fn run(self, folder: &TempDir, flags: &[&str], kills: &[(usize, u64, u64)]) -> Result<Outcome> {
        let kills: Vec<_> =
            kills.iter().map(|(rank, incarnation, delay)| format!("{rank}:{incarnation}:{delay}")).collect();
        let settings = vec![
            format!("CHAOS_KILLS={}", kills.join(" ")),
            format!("CHAOS_LIVES={}/lives-", folder.path().display()),
            format!("FERRULE_BTL={}", self.transports),
            format!("FERRULE_FT_CHECKPOINT_DIR={}", if self.every > 0 { folder.path() } else { "".as_ref() }.display()),
        ];
        let mut command: Vec<_> = flags.iter().map(Into::into).collect();
        command.push(self.compiler.mpi_program("chaos")?.into());
        command.extend([STEPS.into(), self.every.to_string().into(), EXIT_CODE.to_string().into()]);
        self.launcher.run(&Job { command, ranks: Some(RANKS as u32), settings, seconds: Some(120) })
    }

    /// The undisturbed run, and its microseconds.
    fn undisturbed(self, flags: &[&str]) -> Result<(Outcome, u64)> {
        self.compiler.mpi_program("chaos")?;
        let start = Instant::now();
        let outcome = self.run(&TempDir::new()?, flags, &[])?;
        let is_right = outcome.status.code() == Some(EXIT_CODE) && by_rank(&outcome, ", balance 0").len() == RANKS;
        ensure!(is_right, "the undisturbed run went wrong\n{outcome}");
        Ok((outcome, start.elapsed().as_micros() as u64))
    }

    fn kill_ranks(self) -> Result<()> {
        const FLAGS: &[&str] = &["--on-failure", "restart"];
        let (expected, _) = self.undisturbed(&[])?;
        let (_, mut span) = self.undisturbed(FLAGS)?;
        let (mut random, mut left) = (Rng::with_seed(setting("CHAOS_SEED", 1)?), setting("CHAOS_KILLS", 12)?);
        while left > 0 {
            // Victims may die at one moment, and again during their replays.
            let (together, mut kills) = (random.u64(..span), Vec::new());
            for rank in random.clone().choose_multiple(0..RANKS, random.usize(1..=RANKS)) {
                kills.push((rank, 1, if random.bool() { together } else { random.u64(..span) }));
                kills.extend((2..random.u64(2..5)).map(|incarnation| (rank, incarnation, random.u64(..span / 2))));
            }
            let folder = TempDir::new()?;
            let outcome = self.run(&folder, FLAGS, &kills)?;
            ensure!(outcome.status == expected.status, "the exit status differs\n{outcome}");
            ensure!(by_rank(&outcome, "") == by_rank(&expected, ""), "the output differs\n{outcome}");
            let mut restarts = 0;
            for rank in 0..RANKS {
                let line = format!("ferrule: rank {rank} was killed by signal 9 ");
                let said = outcome.stderr.lines().filter(|said| said.starts_with(&line)).count();
                let incarnations = std::fs::read(folder.path().join(format!("lives-{rank}")))?.len();
                let planned = kills.iter().filter(|(victim, ..)| *victim == rank).count();
                ensure!(
                    incarnations == said + 1 && said <= planned,
                    "rank {rank} had {incarnations} incarnations\n{outcome}"
                );
                restarts += said;
            }
            let others = outcome.stderr.lines().count() - restarts;
            ensure!(others == expected.stderr.lines().count(), "it said more than one line a restart\n{outcome}");
            left = left.saturating_sub(restarts as u64);
            // The machine may have been busier when the span was taken.
            span = if restarts == 0 { (span * 3 / 4).max(1000) } else { span };
        }
        Ok(())
    }

    /// Under the default policy one kill takes the whole job. Most of this program's time goes into its checkpoints.
    fn kill_jobs(self) -> Result<()> {
        let (expected, mut span) = self.undisturbed(&[])?;
        let (mut random, mut left) = (Rng::with_seed(setting("CHAOS_SEED", 1)?), setting("CHAOS_KILLS", 12)?);
        while left > 0 {
            let (folder, mut killed) = (TempDir::new()?, 0);
            let restart = ["--restart", &folder.path().to_string_lossy()].map(String::from);
            let outcome = loop {
                let kill = (killed < 4).then(|| (random.usize(..RANKS), killed + 1, random.u64(..span / 2)));
                let outcome = self.run(&folder, &[&restart[0], &restart[1]], kill.as_slice())?;
                if outcome.status.code() != Some(128 + 9) {
                    break outcome;
                }
                killed += 1;
            };
            let is_same = outcome.status == expected.status && by_rank(&outcome, "ends") == by_rank(&expected, "ends");
            ensure!(is_same, "after {killed} kills the answer differs\n{outcome}");
            left = left.saturating_sub(killed);
            span = if killed == 0 { (span * 3 / 4).max(1000) } else { span };
        }
        Ok(())
    }
}
