//! Runs the random tester of `c-tests/random` on each transport, with kills, and under a tool that makes mistakes.
//!
//! `RANDOM_SEEDS` asks each test for more plans than CI has time for, `RANDOM_KILLS` for more kills, and `RANDOM_SEED`
//! for other ones.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use crate::compile::Compiler;
use crate::job::{Job, Launcher, Outcome};
use crate::options::Options;
use crate::trial::Trial;

const SM: &[&str] = &["FERRULE_BTL=self,sm"];
const TCP: &[&str] = &["FERRULE_BTL=self,tcp"];
const MX: &[&str] = &["FERRULE_BTL=self,mx", "MX_EMULATOR_NICS=10G:00aa01,2G:00aa02", "MX_EMULATOR_REORDER=1"];

/// Small buffers, so that rings fill, senders are held back and collectives change to shared memory at once.
const CRAMPED: &[&str] = &[
    "FERRULE_BTL=self,sm",
    "FERRULE_BTL_SM_BUFFER_BUDGET=0",
    "FERRULE_BTL_SM_EAGER_LIMIT=1k",
    "FERRULE_PML_UNEXPECTED_LIMIT=32k",
    "FERRULE_COLL_SM_THRESHOLD=0",
    "FERRULE_IO_BUFFER_SIZE=8k",
];

/// A name, its settings, and the sizes of its worlds.
const TRANSPORTS: [(&str, &[&str], &[u32]); 5] = [
    ("sm", SM, &[1, 2, 3, 7]),
    ("nocma", &["FERRULE_BTL=self,sm", "nocma"], &[2, 5]),
    ("cramped", CRAMPED, &[2, 3]),
    ("tcp", TCP, &[2, 5]),
    ("mx", MX, &[2, 3]),
];

/// Each mistake of `spoiler.c`, the ranks that it needs, and what the tester must say.
const MISTAKES: [(&str, u32, &str); 4] = [
    ("byte", 2, "byte * is 0x*, expected 0x* (1 are wrong)"),
    ("guard", 2, "byte -1 of *, a guard, is 0x"),
    ("message_order", 1, "expected"),
    ("operand_order", 2, "allreduce* with a composition*expected 0x"),
];

const STEPS: u32 = 24;
/// Peers spin, and so crawl on a busy machine.
const STEPS_ON_A_PEER: u32 = 8;
const STEPS_IN_THREADS: u32 = 4;
const STEPS_WITH_KILLS: u32 = 12;
/// As in `c-tests/random/main.c`.
const STEPS_BETWEEN_SAVES: u32 = 4;
const KILLED: i32 = 128 + 9;

#[derive(Clone, Copy)]
struct Tester<'a> {
    compiler: &'a Compiler,
    launcher: &'a Launcher<'a>,
    stage: Option<&'a Path>,
    settings: &'a [&'a str],
}

/// What decides a run's output.
struct Plan {
    seed: u32,
    ranks: u32,
    steps: u32,
    without: &'static [&'static str],
}

pub fn trials<'a>(options: &'a Options, compiler: &'a Compiler, launcher: &'a Launcher) -> Vec<Trial<'a>> {
    let tester = |settings| Tester { compiler, launcher, stage: options.stage(), settings };
    let mut trials = Vec::new();
    if options.stage().is_none() || options.foreign_mpicc.is_some() {
        let steps = if options.stage().is_some() { STEPS } else { STEPS_ON_A_PEER };
        for ranks in 1..=3 {
            trials.push(trial(format!("a_plan_passes/n{ranks}"), move |dice| tester(&[]).pass(dice, ranks, steps)));
        }
        return trials;
    }
    for (name, settings, sizes) in TRANSPORTS {
        for &ranks in sizes {
            let name = format!("a_plan_passes/{name}/n{ranks}");
            trials.push(trial(name, move |dice| tester(settings).pass(dice, ranks, STEPS)));
        }
    }
    for (name, settings, _) in TRANSPORTS {
        trials.push(trial(format!("four_threads_pass/{name}"), move |dice| tester(settings).pass_in_threads(dice)));
    }
    for (name, settings) in [("sm", SM), ("tcp", TCP)] {
        for (suffix, saves) in [("", false), ("_checkpoints", true)] {
            let name = format!("killed_ranks_replay/{name}{suffix}");
            trials.push(trial(name, move |dice| tester(settings).kill_ranks(dice, saves)));
        }
    }
    for (name, settings) in [("sm", SM), ("tcp", TCP), ("mx", MX)] {
        trials.push(trial(format!("a_job_killed_whole_restarts/{name}"), move |dice| tester(settings).kill_jobs(dice)));
    }
    for (mistake, ranks, says) in MISTAKES {
        trials.push(trial(format!("a_mistake_is_caught/{mistake}"), move |_| tester(SM).catch(mistake, ranks, says)));
    }
    trials
}

/// Each test draws plans of its own, so that together they cover more.
fn trial<'a>(name: String, body: impl Fn(&mut Rng) -> Result<()> + Sync + 'a) -> Trial<'a> {
    Trial::new(format!("random::{name}"), move || {
        let seed = name.bytes().fold(setting("RANDOM_SEED", 1)?, |seed, byte| seed.wrapping_mul(31) ^ u64::from(byte));
        body(&mut Rng::with_seed(seed))
    })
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

/// The option that kills one incarnation of a rank: at its start, or soon after it enters a step, the restore or a
/// save.
fn draw_kill(dice: &mut Rng, incarnation: u32, steps: u32, saves: bool) -> String {
    let (place, visits) = match dice.u32(..10) {
        0 => ("start", 1),
        1 if saves => ("restore", 1),
        2..5 if saves => ("save", steps.div_ceil(STEPS_BETWEEN_SAVES)),
        _ => ("step", steps),
    };
    let longest = 100 << dice.u32(..8);
    format!("{incarnation}:{place}:{}:{}", dice.u32(1..=visits), dice.u32(..longest))
}

impl Tester<'_> {
    fn run(self, plan: &Plan, flags: &[&str], options: &[String]) -> Result<Outcome> {
        let settings = self.settings.iter().map(ToString::to_string).collect();
        let mut command: Vec<OsString> = flags.iter().map(Into::into).collect();
        command.push(self.compiler.folder_program("random")?.into());
        command.extend(["--seed", &plan.seed.to_string(), "--steps", &plan.steps.to_string()].map(Into::into));
        command.extend(plan.without.iter().flat_map(|topic| ["--without", topic]).map(Into::into));
        command.extend(self.stage.is_none().then(|| "--spare-mpich".into()));
        command.extend(options.iter().map(Into::into));
        self.launcher.run(&Job { command, ranks: Some(plan.ranks), settings, seconds: Some(180) })
    }

    fn undisturbed(self, plan: &Plan) -> Result<Outcome> {
        self.undisturbed_with(plan, &[])
    }

    fn undisturbed_with(self, plan: &Plan, options: &[String]) -> Result<Outcome> {
        let outcome = self.run(plan, &[], options)?;
        ensure!(outcome.status.success() && by_rank(&outcome, "passed").len() == plan.ranks as usize, "{outcome}");
        ensure!(outcome.stderr.is_empty() || self.stage.is_none(), "a healthy job prints nothing\n{outcome}");
        Ok(outcome)
    }

    fn pass(self, dice: &mut Rng, ranks: u32, steps: u32) -> Result<()> {
        for _ in 0..setting("RANDOM_SEEDS", 1)? {
            self.undisturbed(&Plan { seed: dice.u32(..), ranks, steps, without: &[] })?;
        }
        Ok(())
    }

    fn pass_in_threads(self, dice: &mut Rng) -> Result<()> {
        for _ in 0..setting("RANDOM_SEEDS", 1)? {
            let plan = Plan { seed: dice.u32(..), ranks: dice.u32(2..=3), steps: STEPS_IN_THREADS, without: &[] };
            self.undisturbed_with(&plan, &["--four-threads".into()])?;
        }
        Ok(())
    }

    /// Victims may die together, and again during their replays.
    fn kill_ranks(self, dice: &mut Rng, saves: bool) -> Result<()> {
        until_enough_kills(|| {
            let (seed, ranks) = (dice.u32(..), dice.u32(1..=5));
            let plan = Plan { seed, ranks, steps: STEPS_WITH_KILLS, without: &["windows", "files", "threads"] };
            let expected = self.undisturbed(&plan)?;
            let (mut flags, mut options) = (vec!["--on-failure", "restart"], Vec::new());
            if saves {
                flags.extend(["--checkpoint-dir", "saved"]);
                options.push("--checkpoints".into());
            }
            let (together, victims) = (draw_kill(dice, 1, plan.steps, saves), dice.usize(1..=ranks as usize));
            for rank in dice.choose_multiple(0..ranks, victims) {
                let first = if dice.bool() { together.clone() } else { draw_kill(dice, 1, plan.steps, saves) };
                let later =
                    (2..dice.u32(2..5)).map(|incarnation| draw_kill(dice, incarnation, STEPS_BETWEEN_SAVES, saves));
                options.extend([first].into_iter().chain(later).map(|kill| format!("--kill={rank}:{kill}")));
            }
            let outcome = self.run(&plan, &flags, &options)?;
            ensure!(outcome.status.success(), "{outcome}");
            ensure!(by_rank(&outcome, "") == by_rank(&expected, ""), "the output differs\n{outcome}");
            let is_restart = |line: &str| line.contains(" was killed by signal 9 ") && line.contains("restarting it");
            ensure!(outcome.stderr.lines().all(is_restart), "it said more than one line a restart\n{outcome}");
            Ok(outcome.stderr.lines().count() as u64)
        })
    }

    /// Under the default policy one kill takes the whole job, so windows, files and threads can take part.
    fn kill_jobs(self, dice: &mut Rng) -> Result<()> {
        until_enough_kills(|| {
            let plan = Plan { seed: dice.u32(..), ranks: dice.u32(1..=5), steps: STEPS_WITH_KILLS, without: &[] };
            let (expected, saved) = (self.undisturbed(&plan)?, TempDir::new()?);
            let (flags, mut kills) = (["--restart", &saved.path().to_string_lossy()], 0);
            loop {
                let mut options = vec!["--checkpoints".into()];
                if kills < 4 {
                    let kill = draw_kill(dice, 1, STEPS_BETWEEN_SAVES + 1, true);
                    options.push(format!("--kill={}:{kill}", dice.u32(..plan.ranks)));
                }
                let outcome = self.run(&plan, &flags, &options)?;
                let is_known = |line| expected.stdout.lines().any(|known| known == line);
                let is_right = outcome.stdout.lines().all(is_known) && !outcome.stderr.contains("random: ");
                ensure!(is_right, "after {kills} kills the output differs\n{outcome}");
                if outcome.status.code() != Some(KILLED) || options.len() == 1 {
                    let is_whole = by_rank(&outcome, "passed") == by_rank(&expected, "passed");
                    ensure!(outcome.status.success() && is_whole, "after {kills} kills the job fails\n{outcome}");
                    return Ok(kills);
                }
                kills += 1;
            }
        })
    }

    fn catch(self, mistake: &str, ranks: u32, says: &str) -> Result<()> {
        let preload = format!("LD_PRELOAD={}", self.compiler.mpi_tool("spoiler")?.display());
        let tester = Tester { settings: &[&format!("SPOIL={mistake}"), &preload], ..self };
        let plan = Plan { seed: 1, ranks, steps: 200, without: &["windows", "files", "threads", "pauses"] };
        let outcome = tester.run(&plan, &[], &[])?;
        ensure!(!outcome.status.success(), "the job should have failed\n{outcome}");
        let repeat = format!("random: repeat * with:* mpiexec -n {ranks} *--seed 1 --steps 200");
        outcome.expect_to_say(&[&format!("random: seed 1, step *{says}"), &repeat])
    }
}

/// `round` returns how many kills it made. A job may end before the moment of a kill, but not every job.
fn until_enough_kills(mut round: impl FnMut() -> Result<u64>) -> Result<()> {
    let (wanted, mut kills, mut rounds) = (setting("RANDOM_KILLS", 6)?, 0, 0);
    while kills < wanted {
        kills += round()?;
        rounds += 1;
        ensure!(rounds < 10 + 2 * kills, "only {kills} kills fell in {rounds} jobs");
    }
    Ok(())
}
